import pytest
from tokenizers import Tokenizer

from cli.models import with_bos
from support.tiny_models import CHATML, llama


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """A random model with a chat template, whose tokenizer adds a BOS."""
    return with_bos(llama(chat_template=CHATML)).write(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="session")
def reference(model):
    return Tokenizer.from_file(str(model / "tokenizer.json"))
