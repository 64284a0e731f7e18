import json
import os

import pytest

from cli.models import endless
from server.scripted import saying
from support.tiny_encoders import NORMALIZE, bert, pooling
from support.tiny_models import CHATML, llama


@pytest.fixture(scope="session")
def chat_model(tmp_path_factory):
    return llama(chat_template=CHATML).write(tmp_path_factory.mktemp("chat"))


@pytest.fixture(scope="session")
def endless_model(tmp_path_factory):
    """Greedily, it follows a newline with "la" on line after line."""
    return endless(chat_template=CHATML).write(tmp_path_factory.mktemp("endless"))


@pytest.fixture
def script(serve, tmp_path_factory):
    return lambda *reply, **options: serve(saying(*reply, **options).write(tmp_path_factory.mktemp("script")))


@pytest.fixture(scope="session")
def embedder(tmp_path_factory):
    """It has 64 dimensions and a context of 300 tokens."""
    model = bert().with_modules(pooling("mean"), NORMALIZE, max_seq_length=300)
    return model.write(tmp_path_factory.mktemp("embedder"))


@pytest.fixture(scope="session")
def reranker(tmp_path_factory):
    return bert(labels=1).write(tmp_path_factory.mktemp("reranker"))


@pytest.fixture
def gate(tmp_path):
    """As --chat-template, it holds the load up until it is written to."""
    os.mkfifo(tmp_path / "gate")
    return tmp_path / "gate"


@pytest.fixture
def write_config(tmp_path):
    """From a file's top and its models' tables to the arguments that name it."""

    def write(top=None, **models):
        def lines(table):
            return [f"{key} = {json.dumps(value, default=str)}" for key, value in table.items()]

        text = lines(top or {})
        for name, table in models.items():
            text += [f"[models.{name}]", *lines(table)]
        (tmp_path / "pestle.toml").write_text("\n".join(text))
        return "--config", tmp_path / "pestle.toml"

    return write
