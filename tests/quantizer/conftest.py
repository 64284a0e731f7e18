import pytest

from support.tiny_models import CHATML, llama


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    """Its short context keeps the text that it writes short."""
    model = llama(chat_template=CHATML, max_position_embeddings=96, intermediate_size=192, dtype="BF16")
    return model.write(tmp_path_factory.mktemp("original"))


@pytest.fixture(scope="session")
def stored(pestle, original, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    pestle("quantize", original, "--output", folder)
    return folder
