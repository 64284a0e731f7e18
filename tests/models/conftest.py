from dataclasses import dataclass

import numpy as np
import pytest
from safetensors.numpy import load_file

from models.cases import TINY_TEXT


@dataclass
class Scored:
    ids: np.ndarray
    logits: np.ndarray
    stderr: str

    def assert_same_bits(self, other):
        np.testing.assert_array_equal(self.logits.view(np.uint32), other.logits.view(np.uint32))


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
