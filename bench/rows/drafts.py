"""Speculative decoding beside plain decoding, which must give the same tokens."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from harness.programs import Pestle
from harness.report import Comparison
from harness.session import Session
from harness.timing import CannotRun, Entrant, output_of
from models.checkpoints import Model
from rows.draft_tasks import Task

REPEAT_LENGTH = 4


@dataclass(frozen=True)
class Replies:
    """What `run --json` printed for each prompt of a task."""

    each: list[Any]

    @property
    def ids(self) -> list[list[int]]:
        return [reply["ids"] for reply in self.each]

    def total(self, timing: str) -> float:
        return float(sum(reply["timings"][timing] for reply in self.each))

    def rate(self, expected: "Replies") -> float:
        if self.ids != expected.ids:
            raise CannotRun("its tokens differ from those of plain decoding")
        return self.total("decode_tokens") / self.total("decode_seconds")

    def describe_acceptance(self) -> str:
        drafted, accepted = self.total("drafted_tokens"), self.total("accepted_tokens")
        return (
            f"{accepted / drafted:.0%} of {drafted:.0f} drafted tokens accepted" if drafted else "no drafts"
        )

    def describe_repetition(self) -> str:
        tokens = sum(map(len, self.ids))
        repeated = sum(repeated_tokens(reply["prompt_ids"], reply["ids"]) for reply in self.each)
        return f"{repeated / tokens:.0%} of {tokens} tokens repeat earlier text"


def repeated_tokens(prompt: Sequence[int], reply: Sequence[int]) -> int:
    """How many of the reply's tokens end a run of four that came before. Copies and loops both count."""
    ids = [*prompt, *reply]
    seen, count = set(), 0
    for end in range(REPEAT_LENGTH, len(ids) + 1):
        run = tuple(ids[end - REPEAT_LENGTH : end])
        count += end > len(prompt) and run in seen
        seen.add(run)
    return count


def _run(pestle: Pestle, model: Model, task: Task, *flags: str) -> Replies:
    commands = [pestle.command("run", model.hub_id, each, *task.flags, *flags) for each in task.prompts]
    return Replies([json.loads(output_of([*command, "--json"])) for command in commands])


def speculate(session: Session, model: Model, *, task: Task, draft: str, target: float) -> Comparison:
    drafted: list[Replies] = []

    @cache
    def expected() -> Replies:
        return _run(session.pestle, model, task, "--draft", "none")

    def with_draft() -> float:
        drafted.append(_run(session.pestle, model, task, "--draft", draft))
        return drafted[-1].rate(expected())

    def without() -> float:
        return _run(session.pestle, model, task, "--draft", "none").rate(expected())

    # Finding the expected tokens is the plain side's warm-up.
    entrants = [
        Entrant("Pestle", {"": with_draft}),
        Entrant("Pestle without a draft", {"": without}, warms_itself=True),
    ]
    results = session.alternate(entrants)
    if results[0].samples:
        results[0].note = f"{drafted[-1].describe_acceptance()}; {expected().describe_repetition()}"
    return Comparison(model.name, f"--draft {draft}, {task.name}", "tok/s", target, results)
