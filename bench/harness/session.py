"""What the rows of one benchmark run share: programs, converted models, loaded peers and their settings."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.programs import LlamaBench, Pestle, python_module
from harness.timing import Entrant, Result, Trials, alternate
from harness.workers import Worker
from models.conversions import Conversions


@dataclass
class Session:
    pestle: Pestle
    llama_benches: list[LlamaBench]
    llama_cli: Path | None
    models: Conversions
    trials: Trials
    rounds: int
    peer_types: list[str] = field(default_factory=list)
    """The only GGUF types to try, if there are any."""
    _workers: dict[tuple[object, ...], Worker] = field(default_factory=dict)

    @property
    def threads(self) -> int:
        return self.pestle.threads

    @property
    def work(self) -> Path:
        return self.models.work

    def allows(self, matrix_type: str) -> bool:
        return not self.peer_types or matrix_type in self.peer_types

    def alternate(self, entrants: Sequence[Entrant], lower_is_better: bool = False) -> list[Result]:
        return alternate(entrants, self.rounds, lower_is_better, self.trials)

    def worker(self, engine: str, folder: Path, *options: str) -> Worker:
        threads = 1 if engine == "tokenizers" else self.threads
        return self.resident(
            engine, [*python_module("peers.engines"), engine, folder, threads, *options], threads
        )

    def resident(self, name: str, command: Sequence[object], threads: int) -> Worker:
        key = tuple(command)
        if key not in self._workers:
            self._workers[key] = Worker(command, threads, self.work / f"{name}.log")
        return self._workers[key]

    def close_workers(self) -> None:
        while self._workers:
            self._workers.popitem()[1].close()
