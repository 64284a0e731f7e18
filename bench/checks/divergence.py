"""`checks.divergence REFERENCE OTHER` compares two files of logits like those of `pestle score --logits`."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

from harness.timing import CannotRun

WINDOW = 512
ROWS_AT_ONCE = 8  # So that they stay in the cache.


def read_ids(file: Path) -> list[int]:
    with safe_open(file, "numpy") as tensors:
        return list(tensors.get_tensor("ids").tolist())


def write_logits(file: Path, ids: list[int], logits_of: Callable[[list[int]], Any]) -> None:
    """Every window starts with an empty context, and every position of it is kept."""
    windows = [logits_of(ids[start : start + WINDOW]) for start in range(0, len(ids), WINDOW)]
    save_file({"ids": np.array(ids, np.int64), "logits": np.concatenate(windows, dtype=np.float32)}, file)


def _log_softmax(logits: Any) -> Any:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def divergence(reference: Path, other: Path) -> tuple[float, float]:
    """Mean KL(reference ‖ other) in nats, and the share of positions with the same likeliest token."""
    ids = read_ids(reference)
    if read_ids(other) != ids:
        raise CannotRun("it scored other tokens than the reference did")
    nats, agreed = 0.0, 0
    with safe_open(reference, "numpy") as first, safe_open(other, "numpy") as second:
        for start in range(0, len(ids), ROWS_AT_ONCE):
            rows = slice(start, min(start + ROWS_AT_ONCE, len(ids)))
            p, q = (_log_softmax(each.get_slice("logits")[rows]) for each in (first, second))
            nats += float((np.exp(p) * (p - q)).sum())
            agreed += int((p.argmax(axis=1) == q.argmax(axis=1)).sum())
    if not np.isfinite(nats):
        raise CannotRun("its logits are not finite")
    return nats / len(ids), agreed / len(ids)


if __name__ == "__main__":
    print("KL {:.6f} nats, top-1 {:.2%}".format(*divergence(*map(Path, sys.argv[1:]))))
