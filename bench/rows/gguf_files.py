"""Pestle and the peers on the very same GGUF files."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from checks.quality import own_quality, peer_quality
from harness.programs import Workload
from harness.report import Comparison
from harness.session import Session
from harness.timing import Entrant, Result
from models.checkpoints import Model
from models.conversions import PROMPT_TOKENS
from peers import gguf_types
from rows.calibrated import race_chats

WIDTHS = {"Q4_K_M": "q4", "Q8_0": "q8"}


def _files(session: Session, model: Model) -> Iterator[tuple[str, Path]]:
    return ((each, session.models.gguf(model, each)) for each in WIDTHS if session.allows(each))


def _peers(session: Session, model: Model, matrix_type: str, work: Workload) -> list[Entrant]:
    return gguf_types.peers(replace(session, peer_types=[matrix_type]), model, WIDTHS[matrix_type], work)


def quality(session: Session, model: Model) -> Iterator[Comparison]:
    for matrix_type, file in _files(session, model):
        sides = {
            "Pestle": own_quality(session, model, [file]),
            "llama.cpp": peer_quality(session, model, f"gguf-{matrix_type}"),
        }
        results = [Result(name, samples=[each.kl]) for name, each in sides.items()]
        yield Comparison(
            model.name, f"{matrix_type} file, KL divergence", "nats", 1, results, lower_is_better=True
        )


def prefill(session: Session, model: Model) -> Iterator[Comparison]:
    work = Workload(prompt=PROMPT_TOKENS)
    for matrix_type, file in _files(session, model):

        def pestle(file: Path = file) -> float:
            return float(
                session.pestle.json("bench", file, "-p", work.prompt, "-n", 0, "-r", 1)["prefill_tok_s"]
            )

        entrants = [
            Entrant("Pestle", {"": pestle}, warms_itself=True),
            *_peers(session, model, matrix_type, work),
        ]
        yield Comparison(model.name, f"{matrix_type} file, {work}", "tok/s", 2, session.alternate(entrants))


def chat(session: Session, model: Model) -> Iterator[Comparison]:
    for matrix_type, file in _files(session, model):
        results = race_chats(
            session, file, _peers(session, model, matrix_type, Workload(new=model.decode_tokens))
        )
        yield Comparison(model.name, f"{matrix_type} file, chat, greedy", "tok/s", 1.5, results)
