import subprocess

import pytest

from cli.models import scripted
from support.tiny_models import CHATML


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """Answers any chat, or a text that ends a line, with "Hi!"."""
    return scripted(b"Hi!", chat_template=CHATML).write(tmp_path_factory.mktemp("model"))


@pytest.fixture
def run(pestle, tmp_path):
    """Runs a command outside the checkout, and returns its stdout."""

    def run(*command, env=None, status=0):
        outside = {"PYTHONPATH": None, "LD_LIBRARY_PATH": None, **(env or {})}
        done = subprocess.run(
            list(map(str, command)),
            cwd=tmp_path,
            env=pestle.environment(outside),
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout if status == 0 else done.stderr

    return run
