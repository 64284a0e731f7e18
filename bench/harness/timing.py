"""The rules of a fair comparison: pinned cores, each side's best settings, alternating runs, medians."""

import json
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
# After one round, and after more: a peer stops if its best run is under this share of the best peer's median.
FAR_BEHIND = (0.5, 0.75)

Trial = Callable[[], float]


class CannotRun(Exception):
    """A program is missing, crashed or gave a wrong answer."""


def log(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def write_whole(file: Path, text: str) -> None:
    """An interruption leaves the old contents or the new."""
    partial = file.with_name(f"{file.name}.partial")
    partial.write_text(text + "\n", encoding="utf-8")
    partial.replace(file)


def output_of(
    command: Sequence[object],
    env: Mapping[str, str] | None = None,
    *,
    folder: Path | None = None,
    with_stderr: bool = False,
) -> str:
    words = [str(word) for word in command]
    try:
        done = subprocess.run(
            words,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env={**os.environ, **(env or {})},
            cwd=folder,
            check=False,
        )
    except OSError as error:
        raise CannotRun(str(error)) from error
    if done.returncode != 0:
        lines = done.stderr.decode(errors="replace").strip().split("\n")
        # ggml follows a failed assertion with a debugger's output.
        last_words = next(
            (line[line.index("GGML_ASSERT") :] for line in lines if "GGML_ASSERT" in line), lines[-1]
        )
        raise CannotRun(f"{Path(words[0]).name} ended with status {done.returncode}: {last_words[:200]}")
    return (done.stdout + done.stderr if with_stderr else done.stdout).decode(errors="replace")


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
    trial_name: str = ""
    """Entrants with the same trial name share one trial of their settings, which later runs reuse."""
    rehearsals: Mapping[str, Trial] | None = None
    """The same settings on less work, to try in their place."""
    warms_itself: bool = False
    sets_target: bool = True
    note: str = ""


@dataclass
class Result:
    name: str
    rounding: str = ""
    setting: str = ""
    samples: list[float] = field(default_factory=list)
    failure: str = ""
    sets_target: bool = True
    note: str = ""
    stopped_early: bool = False

    @property
    def median(self) -> float:
        return statistics.median(self.samples)


class Trials:
    """What each setting has scored. With a file, that outlasts the run."""

    def __init__(self, file: Path | None = None, skip: bool = False) -> None:
        """With `skip`, an entrant gets the best setting of an earlier trial, or else its first."""
        self._file = file
        self._skip = skip
        self._values: dict[str, dict[str, list[float]]] = {}
        if file and file.exists():
            self._values = json.loads(file.read_text(encoding="utf-8"))

    def best_setting(self, entrant: Entrant, lower_is_better: bool) -> str:
        """Tries the settings that have not been tried, and leaves the entrant warm."""
        values = self._values.setdefault(entrant.trial_name, {}) if entrant.trial_name else {}
        warm: set[Trial] = set()

        def merit(label: str, runs: int) -> float:
            while len(values.setdefault(label, [])) < runs and not self._skip:
                trial = (entrant.rehearsals or entrant.settings)[label]
                values[label].append(trial())
                warm.add(trial)
                self._save()
            # Noise only ever slows a run.
            return max(1 / value if lower_is_better else value for value in values[label][:runs])

        labels = list(entrant.settings)
        if self._skip:
            labels = [label for label in labels if values.get(label)] or labels[:1]
        if len(labels) > 1:
            merits, failures = {}, []
            for label in labels:
                try:
                    merits[label] = merit(label, 1)
                except CannotRun as error:
                    log(f"  {entrant.name} {label}: {error}")
                    failures.append(error)
            if not merits:
                raise failures[0]
            labels = [label for label in merits if merits[label] >= CLOSE_TO_BEST * max(merits.values())]
        best = labels[0] if len(labels) == 1 else max(labels, key=lambda label: merit(label, 2))
        if entrant.settings[best] not in warm and not entrant.warms_itself:
            entrant.settings[best]()
        return best

    def _save(self) -> None:
        if self._file:
            write_whole(self._file, json.dumps(self._values, indent=1))


def _stop_the_hopeless(peers: Sequence[Result], share: float, lower_is_better: bool) -> None:
    """More runs of a peer that sets no target, or that is far behind another, would not move the ratio."""

    def merit(value: float) -> float:
        return 1 / value if lower_is_better else value

    running = [peer for peer in peers if peer.samples and not peer.stopped_early]
    leader = max((merit(peer.median) for peer in running if peer.sets_target), default=0)
    for peer in running:
        peer.stopped_early = not peer.sets_target or max(map(merit, peer.samples)) < share * leader


def alternate(
    entrants: Sequence[Entrant], rounds: int, lower_is_better: bool = False, trials: Trials | None = None
) -> list[Result]:
    """Runs Pestle and its peers in turn, so that a slow minute on the machine costs them all alike."""
    trials = trials or Trials()
    results = [Result(e.name, e.rounding, sets_target=e.sets_target, note=e.note) for e in entrants]
    for number in range(rounds + 1):
        for entrant, result in zip(entrants, results, strict=True):
            try:
                if number == 0:
                    result.setting = trials.best_setting(entrant, lower_is_better)
                elif not (result.failure or result.stopped_early):
                    result.samples.append(entrant.settings[result.setting]())
            except CannotRun as error:
                result.failure, result.samples = str(error), []
        if number > 0:
            log(
                "  " + ", ".join(f"{e.name} {e.samples[-1]:.1f}" for e in results if len(e.samples) == number)
            )
        if 0 < number < rounds:
            _stop_the_hopeless(results[1:], FAR_BEHIND[min(number, len(FAR_BEHIND)) - 1], lower_is_better)
    return results
