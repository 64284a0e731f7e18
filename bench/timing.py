"""The rules of a fair comparison: pinned cores, each side's best settings, alternating runs, medians."""

import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

# Gives each OpenMP thread a core of its own. Unpinned threads sometimes share one and halve a result.
PINNED_OPENMP = {"OMP_PROC_BIND": "close", "OMP_PLACES": "threads"}
# One trial is noisy, so settings that come this close to the best get a second.
CLOSE_TO_BEST = 0.85

Trial = Callable[[], float]


class CannotRun(Exception):
    """A program is missing, crashed or gave a wrong answer."""


def log(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def output_of(command: Sequence[object], env: Mapping[str, str] | None = None) -> str:
    words = [str(word) for word in command]
    try:
        done = subprocess.run(
            words,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env={**os.environ, **(env or {})},
            check=False,
        )
    except OSError as error:
        raise CannotRun(str(error)) from error
    if done.returncode != 0:
        last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise CannotRun(f"{Path(words[0]).name} ended with status {done.returncode}: {last_words[:200]}")
    return done.stdout.decode(errors="replace")


def physical_cores() -> list[int]:
    """One usable processor number for each core."""
    by_core: dict[str, int] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        by_core.setdefault(siblings.read_text() if siblings.exists() else str(cpu), cpu)
    return list(by_core.values())


def isolate(cores: list[int]) -> None:
    """Confines this process and its children to the cores, and drops variables that detune a peer."""
    os.sched_setaffinity(0, cores)
    for name in list(os.environ):
        if name.startswith(("OPENBLAS_", "OMP_", "GOMP_", "KMP_", "MKL_")):
            del os.environ[name]


@dataclass
class Entrant:
    name: str
    settings: Mapping[str, Trial]
    """Ways to run it, by label; the best one is timed."""
    rounding: str = ""
    """What it keeps in fewer than 32 bits, weights aside."""


@dataclass
class Result:
    name: str
    rounding: str = ""
    setting: str = ""
    samples: list[float] = field(default_factory=list)
    failure: str = ""

    @property
    def median(self) -> float:
        return statistics.median(self.samples)


def best_setting(entrant: Entrant, lower_is_better: bool) -> str:
    """Tries each setting, which also warms the entrant up."""

    def merit(label: str) -> float:
        value = entrant.settings[label]()
        return 1 / value if lower_is_better else value

    merits, failures = {}, []
    for label in entrant.settings:
        try:
            merits[label] = merit(label)
        except CannotRun as error:
            log(f"  {entrant.name} {label}: {error}")
            failures.append(error)
    if not merits:
        raise failures[0]
    close = [label for label in merits if merits[label] >= CLOSE_TO_BEST * max(merits.values())]
    return close[0] if len(close) == 1 else max(close, key=lambda label: merits[label] + merit(label))


def alternate(entrants: Sequence[Entrant], rounds: int, lower_is_better: bool = False) -> list[Result]:
    """Runs the entrants in turn, so that a slow minute on the machine costs them all alike."""
    results = [Result(entrant.name, entrant.rounding) for entrant in entrants]
    for number in range(rounds + 1):
        for entrant, result in zip(entrants, results, strict=True):
            try:
                if number == 0:
                    result.setting = best_setting(entrant, lower_is_better)
                elif not result.failure:
                    result.samples.append(entrant.settings[result.setting]())
            except CannotRun as error:
                result.failure, result.samples = str(error), []
        if number > 0:
            log("  " + ", ".join(f"{each.name} {each.samples[-1]:.1f}" for each in results if each.samples))
    return results
