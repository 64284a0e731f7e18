import pytest

from speech.sounds import syllables, write_sound
from support.tiny_models import CHATML, llama
from support.tiny_whisper import whisper


@pytest.fixture(scope="session")
def listener(tmp_path_factory):
    return whisper().write(tmp_path_factory.mktemp("whisper"))


@pytest.fixture(scope="session")
def talker(tmp_path_factory):
    return llama(chat_template=CHATML).write(tmp_path_factory.mktemp("llama"))


@pytest.fixture(scope="session")
def talk(tmp_path_factory):
    """It takes the tiny model several windows."""
    return write_sound(tmp_path_factory.mktemp("talk") / "talk.wav", syllables(7.3))


@pytest.fixture(scope="session")
def transcript(pestle, listener, talk):
    return pestle.json("transcribe", listener, talk)
