"""Fixtures for the tests that drive the built program."""

import functools
import json
import os
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from safetensors.numpy import load_file

from models.cases import TINY_CASES, TINY_TEXT
from server.serving import Server
from support.scoring import Scored
from support.turns import turn

ROOT = Path(__file__).resolve().parent.parent


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    if not hasattr(item.config, "workerinput"):
        return (yield)
    with turn(Path(item.config.option.basetemp).parent, item.get_closest_marker("alone") is not None):
        return (yield)


class Pestle:
    """Runs the program under test: PESTLE_BIN, else the test build."""

    def __init__(self, cache):
        self.binary = str(Path(os.environ.get("PESTLE_BIN", ROOT / "build/test/bin/pestle")).resolve())
        self.cache = cache

    def environment(self, changes=None):
        """The caller's environment with a private cache; a change to None unsets a variable."""
        # A launcher that ends removes Open MPI's folder, even while another is starting in it.
        private = {"PESTLE_CACHE": self.cache, "OMPI_MCA_orte_tmpdir_base": self.cache.parent}
        merged = {**os.environ, **private, **(changes or {})}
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


@pytest.fixture
def unpaced(monkeypatch):
    """Drafts guess at every step. Left to the clock, they may make no guess, and so go untested."""
    monkeypatch.setenv("PESTLE_WITHOUT", "pacing")


@pytest.fixture(scope="session")
def score(pestle, tmp_path_factory):
    """Runs `pestle score --logits` and returns what it wrote."""

    def run(model, *flags, text=TINY_TEXT, **options):
        folder = tmp_path_factory.mktemp("score")
        text_file, logits_file = folder / "text.txt", folder / "logits.safetensors"
        text_file.write_text(text, encoding="utf-8")
        result = pestle("score", model, "--file", text_file, "--logits", logits_file, *flags, **options)
        tensors = load_file(logits_file)
        logits_file.unlink()
        return Scored(tensors["ids"], tensors["logits"], result.stderr)

    return run


@pytest.fixture(scope="session")
def tiny_case(tmp_path_factory):
    """From a name in `TINY_CASES` to a folder, which must be left as it is."""
    return functools.cache(lambda name: TINY_CASES[name].build().write(tmp_path_factory.mktemp(name)))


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
def package_folder(build_folder):
    folder = build_folder / "python"
    assert (folder / "pestle").is_dir(), "configure with -DPESTLE_PYTHON=ON, as scripts/test.sh does"
    return folder


@pytest.fixture(scope="module")
def package(pestle, package_folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(package_folder)
        patch.setenv("PESTLE_CACHE", os.fspath(pestle.cache))
        yield __import__("pestle")


@pytest.fixture(scope="session")
def build_folder(pestle):
    return Path(pestle.binary).parents[1]


@pytest.fixture(scope="session")
def gpu_venv():
    """It has NVIDIA's headers and compilers, and Triton."""
    if "PESTLE_GPU_VENV" not in os.environ:
        pytest.skip("scripts/test.sh installs the GPU tools")
    return Path(os.environ["PESTLE_GPU_VENV"])
