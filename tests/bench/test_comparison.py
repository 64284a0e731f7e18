"""The benchmark's bookkeeping, with made-up results in place of timings."""

import pytest

from report import Comparison, as_markdown
from timing import CannotRun, Entrant, Result, alternate


def crash():
    raise CannotRun("it crashed")


def test_entrants_take_turns_and_the_warm_up_is_not_counted():
    calls = []

    def entrant(name):
        return Entrant(name, {"": lambda: calls.append(name) or len(calls)})

    first, second = alternate([entrant("a"), entrant("b")], rounds=2)
    assert calls == ["a", "b"] * 3
    assert (first.samples, second.samples) == ([3, 5], [4, 6])


@pytest.mark.parametrize(("lower_is_better", "best"), [(False, "large"), (True, "small")])
def test_the_best_setting_that_works_is_timed(lower_is_better, best):
    peer = Entrant("peer", {"broken": crash, "small": lambda: 1, "middling": lambda: 8, "large": lambda: 9})
    assert alternate([peer], 1, lower_is_better)[0].setting == best


def test_a_peer_that_cannot_run_is_named_and_meets_no_target():
    results = alternate([Entrant("Pestle", {"": lambda: 5}), Entrant("peer", {"": crash})], rounds=2)
    comparison = Comparison("model", "work", "tok/s", 1, results)
    assert comparison.verdict == "not measured"
    assert "it crashed" in as_markdown({}, [comparison])


@pytest.mark.parametrize(
    ("lower_is_better", "peer", "ratio", "verdict"),
    [(False, "large", 0.5, "met"), (True, "small", 0.25, "missed")],
)
def test_the_ratio_is_of_medians_against_the_best_peer(lower_is_better, peer, ratio, verdict):
    samples = {"Pestle": [1, 20, 900], "small": [5], "large": [40], "absent": []}
    results = [Result(name, samples=values) for name, values in samples.items()]
    comparison = Comparison("model", "work", "unit", 0.5, results, lower_is_better)
    assert comparison.best_peer.name == peer
    assert (comparison.ratio(comparison.best_peer), comparison.verdict) == (ratio, verdict)
