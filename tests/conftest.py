"""Fixtures for the tests that drive the built program."""

import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


class Pestle:
    """Runs the program under test: PESTLE_BIN, else the test build."""

    def __init__(self, cache):
        self.binary = str(Path(os.environ.get("PESTLE_BIN", ROOT / "build/test/bin/pestle")).resolve())
        self.cache = cache

    def environment(self, changes=None):
        """The caller's environment with a private cache; a change to None unsets a variable."""
        merged = {**os.environ, "PESTLE_CACHE": self.cache, **(changes or {})}
        return {name: str(value) for name, value in merged.items() if value is not None}

    def __call__(self, *args, status=0, stdin=b"", env=None, prefix=(), timeout=600):
        command = [*prefix, self.binary, *map(str, args)]
        done = subprocess.run(
            command, input=stdin, capture_output=True, env=self.environment(env), timeout=timeout, check=False
        )
        result = subprocess.CompletedProcess(
            command, done.returncode, done.stdout.decode(), done.stderr.decode(errors="replace")
        )
        assert result.returncode == status, result.stderr
        return result

    def json(self, *args, **options):
        return json.loads(self(*args, "--json", **options).stdout)

    def error(self, *args, status=1, **options):
        """What the program says on stderr as it fails."""
        return self(*args, status=status, **options).stderr


@pytest.fixture(scope="session")
def pestle(tmp_path_factory):
    return Pestle(tmp_path_factory.mktemp("pestle-cache"))
