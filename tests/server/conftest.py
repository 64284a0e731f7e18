from contextlib import ExitStack, contextmanager

import pytest

from cli.models import endless
from server.serving import Server
from support.tiny_encoders import NORMALIZE, bert, pooling
from support.tiny_models import CHATML, llama


@contextmanager
def servers(pestle, tmp_path_factory):
    with ExitStack() as running:

        def start(*arguments, env=None, prefix=(), wait=True):
            """Starts `pestle serve ARGUMENTS` on a free port, and with `wait` waits for its models."""
            server = Server(pestle, tmp_path_factory.mktemp("server") / "log", arguments, env, prefix)
            running.callback(server.stop)
            server.wait_until_listening()
            if wait:
                server.wait_for_log("ready: ")
            return server

        yield start


@pytest.fixture
def serve(pestle, tmp_path_factory):
    with servers(pestle, tmp_path_factory) as start:
        yield start


@pytest.fixture(scope="module")
def serve_module(pestle, tmp_path_factory):
    with servers(pestle, tmp_path_factory) as start:
        yield start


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
