import os
from pathlib import Path

import pytest


@pytest.fixture(scope="module", params=["emulated:32", "emulated:64"])
def device(request):
    return ["--device", request.param]


@pytest.fixture(scope="session")
def build_folder(pestle):
    return Path(pestle.binary).parents[1]


@pytest.fixture(scope="session")
def gpu_venv():
    """It has NVIDIA's headers and compilers, and Triton."""
    if "PESTLE_GPU_VENV" not in os.environ:
        pytest.skip("scripts/test.sh installs the GPU tools")
    return Path(os.environ["PESTLE_GPU_VENV"])


@pytest.fixture
def driver_calls(pestle, tmp_path):
    """Runs a command with --json, and gives its output and what it asked of the emulated driver."""

    def run(*arguments, env=None):
        log = tmp_path / "calls"
        log.write_text("")
        output = pestle.json(*arguments, env={"PESTLE_EMULATOR_LOG": log, **(env or {})})
        return output, [line.split(" ", 1) for line in log.read_text().splitlines()]

    return run
