"""The benchmark's bookkeeping, with made-up results in place of timings."""

import pytest

from harness.report import Comparison, as_markdown
from harness.timing import CannotRun, Entrant, Result, Trials, alternate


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


def steady(name, value, **options):
    return Entrant(name, {"": lambda: value}, **options)


@pytest.mark.parametrize("lower_is_better", [False, True])
def test_peers_that_cannot_set_the_target_leave_early_and_are_labelled(lower_is_better):
    speeds = {"Pestle": 1, "best": 100, "close": 80, "behind": 60, "far behind": 40, "inexact": 900}
    entrants = [
        steady(name, 1 / speed if lower_is_better else speed, sets_target=name != "inexact")
        for name, speed in speeds.items()
    ]
    results = alternate(entrants, 5, lower_is_better)
    assert [len(each.samples) for each in results] == [5, 5, 5, 2, 1, 1]
    comparison = Comparison("model", "work", "unit", 1, results, lower_is_better)
    assert comparison.best_peer.name == "best"
    assert "far behind: 2 runs only" in as_markdown({}, [comparison])


def test_settings_are_chosen_by_their_rehearsals_and_timed_on_the_full_work():
    rehearsals = {"a": lambda: 1, "b": lambda: 2}
    peer = Entrant("peer", {"a": crash, "b": lambda: 7}, rehearsals=rehearsals)
    assert alternate([peer], 1)[0].samples == [7]


def test_a_row_is_not_met_against_peers_that_miss_the_quality_line():
    results = [Result("Pestle", samples=[9]), Result("inexact", samples=[1], sets_target=False)]
    assert Comparison("model", "work", "tok/s", 1, results).verdict == "not measured"


@pytest.mark.parametrize(("warms_itself", "runs"), [(False, 2), (True, 1)])
def test_a_later_run_reuses_the_trial_of_settings(tmp_path, warms_itself, runs):
    calls = []
    settings = {label: lambda label=label: calls.append(label) or len(label) for label in ("x", "faster")}
    peer = Entrant("peer", settings, trial_name="peer, model", warms_itself=warms_itself)
    alternate([peer], 1, trials=Trials(tmp_path / "trials.json"))
    assert "x" in calls
    calls.clear()
    alternate([peer], 1, trials=Trials(tmp_path / "trials.json"))
    assert calls == ["faster"] * runs


def test_without_trials_a_peer_gets_its_best_setting_so_far_or_else_its_first(tmp_path):
    def setting(skip, **settings):
        peer = Entrant("peer", settings, trial_name="peer", warms_itself=True)
        return alternate([peer], 1, trials=Trials(tmp_path / "trials.json", skip))[0].setting

    assert setting(True, usual=lambda: 1, faster=lambda: 2) == "usual"
    assert setting(False, usual=lambda: 1, faster=lambda: 2) == "faster"
    assert setting(True, usual=lambda: 1, faster=lambda: 2, untried=lambda: 3) == "faster"
