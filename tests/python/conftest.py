import subprocess
import sys
import textwrap

import pytest

from cli.models import endless
from support.tiny_encoders import NORMALIZE, bert, pooling
from support.tiny_models import CHATML, llama


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    models = {
        "decoder": llama(chat_template=CHATML),
        "endless": endless(chat_template=CHATML),
        "embedder": bert().with_modules(pooling("mean"), NORMALIZE),
        "reranker": bert(labels=1),
    }
    return {name: model.write(tmp_path_factory.mktemp(name)) for name, model in models.items()}


@pytest.fixture
def start_script(pestle, package_folder, folders):
    """Starts Python on a script that has `pestle`, and the folders as DECODER, ENDLESS and so on."""
    started = []

    def start(text, env=None):
        prelude = "import os, signal, sys, threading, time, pestle\n"
        prelude += "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        prelude += "".join(f"{name.upper()} = {str(folder)!r}\n" for name, folder in folders.items())
        process = subprocess.Popen(
            [sys.executable, "-u", "-W", "ignore::DeprecationWarning", "-c", prelude + textwrap.dedent(text)],
            env=pestle.environment({"PYTHONPATH": package_folder, "OPENBLAS_NUM_THREADS": 1, **(env or {})}),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        process.kill()
        process.communicate()
