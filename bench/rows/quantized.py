"""The rows at 8 and 4 bits: speed, and the quality that goes with it."""

import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from checks.quality import Quality, peer_quality, pestle_quality
from harness.limits import read_limit
from harness.programs import Workload
from harness.report import Comparison, Limit
from harness.session import Session
from harness.timing import CannotRun, Entrant, Result, log
from models.checkpoints import Model, parameters_per_token, with_real_weights
from models.conversions import PROMPT_TOKENS
from peers import gguf_types
from peers.quantized import LINE, PYTHON_PEERS, forms, peers

ALSO_SCORED = {"q8": [], "q4": ["Q4_K_M"]}


def prepare(session: Session, model: Model, *, quant: str) -> None:
    if model.gguf_peers_only:
        gguf_types.prepare(session, model, quant)
        return
    for form in forms(quant):
        try:
            session.models.converted(model, form)
            peer_quality(session, with_real_weights(model), form)
        except CannotRun as error:
            log(f"  {form}: {error}")


def _race(
    session: Session, model: Model, quant: str, work: Workload, *flags: str
) -> tuple[list[Result], list[Any]]:
    """The results, and all that Pestle reported in each of its runs."""
    replies = []
    sizes = ["-p", work.prompt, "-n", work.new, "--depth", work.depth, "-r", 1]

    def pestle() -> float:
        replies.append(
            session.pestle.json("bench", session.models.checkpoint(model), "--quant", quant, *sizes, *flags)
        )
        return float(replies[-1]["prefill_tok_s" if work.prompt else "decode_tok_s"])

    others = (gguf_types.peers if model.gguf_peers_only else peers)(session, model, quant, work)
    entrants = [Entrant("Pestle", {"": pestle}, warms_itself=True), *others]
    results = session.alternate(entrants)
    if not session.llama_benches:
        results.append(Result("llama.cpp", failure="no --llama-bench was given"))
    return results, replies if results[0].samples else []


def decode(
    session: Session, model: Model, *, quant: str, depth: int, target: float, kv: str = "auto"
) -> Comparison:
    work = Workload(new=model.decode_tokens, depth=depth)
    if depth:  # A peer that keeps its context has only one row's runs in it.
        session.close_workers()
    results, replies = _race(session, model, quant, work, "--bandwidth", "--kv", kv)
    limit = None
    if replies:
        reached, probe = (statistics.median(r[key] for r in replies) for key in ("decode_gb_s", "read_gb_s"))
        limit = Limit(reached, read_limit(session, replies[0]["decode_bytes_per_step"], probe), "GB/s")
    name = f"{quant}, {work}" + ("" if kv == "auto" else f", --kv {kv}")
    return Comparison(model.name, name, "tok/s", target, results, limit=limit)


def prefill(session: Session, model: Model, *, quant: str, tokens: int = PROMPT_TOKENS) -> Comparison:
    work = Workload(prompt=tokens)
    results, replies = _race(session, model, quant, work)
    limit = None
    if replies:
        operations = 2 * parameters_per_token(session.models.checkpoint(model))
        try:
            peak = session.pestle.json("bench", "--kernel", "limits", "--size", 1 << 20)["gops"]
            limit = Limit(operations * results[0].median / 1e9, peak, "GOP/s")
        except CannotRun as error:
            log(f"  no hardware limit: {error}")
    target = 2 if model.recurrent or model.experts else 1.5
    if model.real_size:
        target = 2.2 if tokens == PROMPT_TOKENS else 2.5
    return Comparison(model.name, f"{quant}, {work}", "tok/s", target, results, limit=limit)


def quality(session: Session, model: Model, *, quant: str) -> Iterator[Comparison]:
    """Pestle must match llama.cpp in both divergence and size; the others are there to be seen."""
    named_forms = {f"llama.cpp {each}": f"gguf-{each}" for each in (LINE[quant], *ALSO_SCORED[quant])}
    named_forms |= {peer.name: peer.form for peer in PYTHON_PEERS[quant]}
    sides: dict[str, Callable[[], Quality]] = {"Pestle": partial(pestle_quality, session, model, quant)}
    if quant == "q8":
        sides["Pestle with --kv q8"] = partial(pestle_quality, session, model, quant, kv="q8")
    sides |= {name: partial(peer_quality, session, model, form) for name, form in named_forms.items()}

    divergences, sizes = [], []
    for name, measure in sides.items():
        result = partial(Result, name, sets_target=name in ("Pestle", f"llama.cpp {LINE[quant]}"))
        try:
            found = measure()
            divergences.append(result(samples=[found.kl], note=f"top-1 agreement {found.top1:.1%}"))
            sizes.append(result(samples=[found.weight_bytes / 1e6]))
        except CannotRun as error:
            divergences.append(result(failure=str(error)))
            sizes.append(result(failure=str(error)))
    yield Comparison(model.name, f"{quant}, KL divergence", "nats", 1, divergences, lower_is_better=True)
    yield Comparison(model.name, f"{quant}, weights read a token", "MB", 1, sizes, lower_is_better=True)
