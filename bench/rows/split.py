"""A model split over ranks of one thread, beside one process with as many threads."""

import json
from collections.abc import Iterator
from functools import partial

from harness.programs import Workload, mpirun
from harness.report import Comparison
from harness.session import Session
from harness.timing import Entrant, output_of
from models.checkpoints import Model
from models.conversions import PROMPT_TOKENS

STREAMS = 16


def split(session: Session, model: Model, *, parallel: str, quant: str) -> Iterator[Comparison]:
    def rate(work: Workload, streams: int, ranks: int) -> float:
        sizes = ["-p", work.prompt, "-n", work.new, "--streams", streams, "-r", 1, "--json"]
        command: list[object] = [session.pestle.path, "bench", model.hub_id, "--quant", quant, *sizes]
        command += ["--threads", session.threads // ranks]
        if ranks > 1:
            command = [*mpirun(ranks), *command, "--parallel", parallel]
        return float(json.loads(output_of(command))["prefill_tok_s" if work.prompt else "decode_tok_s"])

    for work, streams in [
        (Workload(new=128), 1),
        (Workload(prompt=PROMPT_TOKENS), 1),
        (Workload(new=32), STREAMS),
    ]:
        entrants = [
            Entrant("Pestle", {"": partial(rate, work, streams, session.threads)}),
            Entrant("Pestle in one process", {"": partial(rate, work, streams, 1)}),
        ]
        name = f"--parallel {parallel}, --quant {quant}, {work}" + (
            f", {streams} streams" if streams > 1 else ""
        )
        yield Comparison(
            model.name, name, "tok/s", 0.8 if parallel == "tensor" else None, session.alternate(entrants)
        )
