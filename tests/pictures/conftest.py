import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def probe(pestle):
    """Runs probe.cpp, and returns what it says on stderr."""

    def run(*words, status=0):
        program = Path(pestle.binary).parent.parent / "tests/picture_probe"
        done = subprocess.run(
            [program, *map(str, words)], env=pestle.environment(), capture_output=True, text=True, check=False
        )
        assert done.returncode == status, done.stderr
        return done.stderr

    return run
