import pytest

from cli.models import endless
from support.tiny_encoders import NORMALIZE, bert, pooling
from support.tiny_models import CHATML, llama


@pytest.fixture(scope="session")
def chat_model(tmp_path_factory):
    return llama(chat_template=CHATML).write(tmp_path_factory.mktemp("chat"))


@pytest.fixture(scope="session")
def endless_model(tmp_path_factory):
    """Greedily, it follows a newline with "la" on line after line."""
    return endless(chat_template=CHATML).write(tmp_path_factory.mktemp("endless"))


@pytest.fixture(scope="session")
def embedder(tmp_path_factory):
    """It has 64 dimensions and a context of 300 tokens."""
    model = bert().with_modules(pooling("mean"), NORMALIZE, max_seq_length=300)
    return model.write(tmp_path_factory.mktemp("embedder"))


@pytest.fixture(scope="session")
def reranker(tmp_path_factory):
    return bert(labels=1).write(tmp_path_factory.mktemp("reranker"))
