"""llama.cpp and its forks in every usual type of a width, for the models that no other peer is timed on."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from harness.programs import LlamaBench, Workload, makes_type
from harness.session import Session
from harness.timing import CannotRun, Entrant, log
from models.checkpoints import Model
from models.conversions import PROMPT_TOKENS

TYPES = {"none": ["bf16"], "q8": ["Q8_0"], "q4": ["Q4_0", "Q4_K_M", "IQ4_XS"]}
# A build runs these if the llama-quantize next to it makes them.
FORKS_TYPES = {"q4": ["IQ4_KS"]}


def _reads_joined(session: Session, model: Model, program: LlamaBench) -> bool:
    if not model.recurrent:
        return False
    try:
        program.rate(session.models.gguf(model, "Q8_0", joined=True), Workload(new=1), session.threads, [])
    except CannotRun:
        return False
    return True


def _contestants(
    session: Session, model: Model, quant: str
) -> Iterator[tuple[LlamaBench, str, partial[Path]]]:
    """Each build with each type that it runs, and a function that makes the file."""
    for program in session.llama_benches:
        joined = _reads_joined(session, model, program)
        own = [each for each in FORKS_TYPES.get(quant, []) if makes_type(program.quantizer, each)]
        for each in filter(session.allows, (*TYPES[quant], *own)):
            yield program, each, partial(session.models.gguf, model, each, joined)


def prepare(session: Session, model: Model, quant: str) -> None:
    session.models.checkpoint(model)
    for program, matrix_type, gguf in _contestants(session, model, quant):
        try:
            gguf()
        except CannotRun as error:
            log(f"  {program.name} {matrix_type}: {error}")


def peers(
    session: Session,
    model: Model,
    quant: str,
    work: Workload,
    counts: Callable[[str], bool] = lambda _type: True,
) -> list[Entrant]:
    """Each type has a trial of its own, since repacking helps some and harms others."""

    def rate(program: LlamaBench, gguf: partial[Path], flags: list[str]) -> float:
        return program.rate(gguf(), work, session.threads, flags)

    return [
        Entrant(
            f"{program.name} {matrix_type}",
            {
                " ".join(flags): partial(rate, program, gguf, flags)
                for flags in program.variations(model.experts, long_context=work.prompt > PROMPT_TOKENS)
            },
            trial_name=f"{program.name}, {model.name}, {matrix_type}, {work}",
            warms_itself=True,
        )
        for program, matrix_type, gguf in _contestants(session, model, quant)
        if counts(matrix_type)
    ]
