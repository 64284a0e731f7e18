"""What `pestle score --logits` wrote."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray


@dataclass
class Scored:
    ids: NDArray[np.int64]
    logits: NDArray[np.float32]
    stderr: str

    @property
    def log_probabilities(self) -> NDArray[np.float64]:
        shifted = self.logits.astype(np.float64) - self.logits.max(axis=1, keepdims=True)
        return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))

    def divergences(self, other: Self) -> NDArray[np.float64]:
        """From this, the reference, after each token."""
        p, q = self.log_probabilities, other.log_probabilities
        return np.asarray((np.exp(p) * (p - q)).sum(axis=1))

    def mean_kl(self, other: Self) -> float:
        return float(self.divergences(other).mean())

    def assert_same_bits(self, other: Self) -> None:
        np.testing.assert_array_equal(self.logits.view(np.uint32), other.logits.view(np.uint32))
