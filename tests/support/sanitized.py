"""Cases that differ only in their numbers run the same code, so under a sanitizer a few stand for all."""

import pytest


def sanitizing_only(chosen, cases):
    """Parameters for all the cases, of which a sanitizer's build runs the chosen ones."""
    assert set(chosen) <= set(cases)
    return [pytest.param(case, marks=[pytest.mark.release_only] * (case not in chosen)) for case in cases]
