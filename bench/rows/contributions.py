"""What each part of the compiler gives: Pestle against itself with that part turned off, or on."""

import json
import time
from collections.abc import Iterator
from functools import partial

from harness.report import Comparison
from harness.session import Session
from harness.timing import Entrant, output_of
from models.checkpoints import Model
from models.conversions import PROMPT_TOKENS
from rows.unquantized import SHORT_PROMPT

# What PESTLE_WITHOUT says, and flags.
SIDES = {
    "Pestle": ("tuning", []),
    "tuned": ("", []),
    "without the JIT": ("tuning", ["--no-jit"]),
    "without planning": ("tuning,planning", []),
    "without fusion": ("fusion", []),
}
WORK = {
    f"{PROMPT_TOKENS}-token prompt": ("prefill_tok_s", ["-p", PROMPT_TOKENS, "-n", 0]),
    "decode": ("decode_tok_s", ["-p", 0, "-n", 32]),
}


def contributions(session: Session, model: Model) -> Iterator[Comparison]:
    def run(side: str, command: list[object]) -> str:
        without, flags = SIDES[side]
        # Unfused weights are packed differently, and would replace the others in a shared cache.
        cache = session.work / ("cache-unfused" if without == "fusion" else "cache-tuned")
        return output_of([*command, *flags], {"PESTLE_WITHOUT": without, "PESTLE_CACHE": str(cache)})

    def rate(side: str, work: str) -> float:
        key, sizes = WORK[work]
        return float(
            json.loads(run(side, session.pestle.command("bench", model.hub_id, *sizes, "-r", 1, "--json")))[
                key
            ]
        )

    def milliseconds_to_run(side: str) -> float:
        start = time.perf_counter()
        run(side, session.pestle.greedy_command(model.hub_id, SHORT_PROMPT, 1))
        return 1000 * (time.perf_counter() - start)

    run("tuned", session.pestle.command("tune", model.hub_id))
    for work in WORK:
        sides = [Entrant(side, {"": partial(rate, side, work)}) for side in SIDES]
        yield Comparison(model.name, f"{work}, by part", "tok/s", None, session.alternate(sides))
    starts = [
        Entrant(name, {"": partial(milliseconds_to_run, name)}) for name in ("Pestle", "without the JIT")
    ]
    results = session.alternate(starts, lower_is_better=True)
    yield Comparison(model.name, "a whole run for one token", "ms", None, results, lower_is_better=True)
