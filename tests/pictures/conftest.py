import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image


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


@pytest.fixture
def encode(probe, tmp_path):
    """Gives each picture's text and rows."""

    def run(model, pictures, device="cpu", quant="none"):
        files = [tmp_path / f"{index}.png" for index in range(len(pictures))]
        for file, picture in zip(files, pictures, strict=True):
            Image.fromarray(picture).save(file)
        probe("encode", model, device, quant, *files)
        return [
            (Path(f"{file}.text").read_bytes(), np.fromfile(f"{file}.rows", np.float32)) for file in files
        ]

    return run
