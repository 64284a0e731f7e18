"""The measure of quality, on distributions whose divergence is known."""

import math

import numpy as np
import pytest

from checks.divergence import WINDOW, divergence, write_logits
from harness.timing import CannotRun

IDS = [0] * WINDOW + [1] * 3


def logits_file(path, row_of, ids=IDS):
    write_logits(path, ids, lambda window: np.array([row_of(token) for token in window]))
    return path


def test_every_position_counts_and_the_reference_weighs_the_terms(tmp_path):
    p, q = np.array([0.7, 0.2, 0.1]), np.array([0.25, 0.5, 0.25])
    reference = logits_file(tmp_path / "p", lambda _: np.log(p))
    other = logits_file(tmp_path / "q", lambda token: np.log(q if token else p) - 100)
    kl, top1 = divergence(reference, other)
    assert kl == pytest.approx((p * np.log(p / q)).sum() * 3 / len(IDS), abs=1e-6)
    assert top1 == WINDOW / len(IDS)


@pytest.mark.parametrize(
    ("ids", "logit", "message"), [(IDS[::-1], 0, "other tokens"), (IDS, math.nan, "not finite")]
)
def test_logits_that_cannot_be_compared_are_refused(tmp_path, ids, logit, message):
    reference = logits_file(tmp_path / "p", lambda _: [0, 1])
    with pytest.raises(CannotRun, match=message):
        divergence(reference, logits_file(tmp_path / "q", lambda _: [logit, 1], ids))
