"""Models of real size as `pestle quantize` writes them, beside the GGUF files that people download."""

import json
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import count
from pathlib import Path

from checks.quality import Quality, peer_quality, stored_quality
from harness.chat_prompts import CHATS
from harness.programs import Workload
from harness.report import Comparison, Limit
from harness.session import Session
from harness.timing import CannotRun, Entrant, Result, log
from models.checkpoints import Model, parameters_per_token
from peers import gguf_types
from rows.draft_tasks import COPYING
from rows.drafts import Replies

# The type whose quality counts.
STANDARD = {"q4": "Q4_K_M", "q8": "Q8_0", "none": "bf16"}
WIDTHS = ("q4", "q3", "q5", "q6")
PEERS_WIDTHS = ("Q3_K_S", "Q3_K_M", "Q4_0", "IQ4_XS", "IQ4_KS", "Q4_K_M", "Q5_K_S", "Q5_K_M", "Q6_K")
Q4_TYPES = ("Q4_K_M", "Q4_0", "IQ4_XS", "IQ4_KS")
REPLY_TOKENS = 192


def _source(session: Session, model: Model, quant: str) -> Path | str:
    return model.hub_id if quant == "none" else session.models.converted(model, f"pestle-{quant}")


def _peer_scores(session: Session, model: Model, matrix_type: str) -> Quality | None:
    try:
        return peer_quality(session, model, f"gguf-{matrix_type}")
    except CannotRun as error:
        log(f"  {matrix_type}: {error}")
        return None


def _scored(
    session: Session,
    model: Model,
    work: str,
    quants: Sequence[str],
    types: Sequence[str],
    bytes_target: float | None,
) -> Iterator[Comparison]:
    found: dict[str, Quality] = {f"Pestle {each}": stored_quality(session, model, each) for each in quants}
    for each in filter(session.allows, types):
        if scores := _peer_scores(session, model, each):
            found[each] = scores
    counts = {name: name in ("Pestle q4", STANDARD["q4"]) for name in found}
    divergences = [
        Result(name, samples=[each.kl], sets_target=counts[name], note=f"top-1 agreement {each.top1:.1%}")
        for name, each in found.items()
    ]
    sizes = [
        Result(name, samples=[each.weight_bytes / 1e6], sets_target=counts[name])
        for name, each in found.items()
    ]
    kl_target = None if bytes_target is None else 1
    yield Comparison(
        model.name, f"{work}, KL divergence", "nats", kl_target, divergences, lower_is_better=True
    )
    yield Comparison(
        model.name, f"{work}, weights read a token", "MB", bytes_target, sizes, lower_is_better=True
    )


def quality(session: Session, model: Model) -> Iterator[Comparison]:
    return _scored(session, model, "calibrated q4", ["q4"], Q4_TYPES, round(1 / 0.85, 3))


def widths(session: Session, model: Model) -> Iterator[Comparison]:
    """For quality_chart.py."""
    return _scored(session, model, "every width", WIDTHS, PEERS_WIDTHS, None)


def _peers(session: Session, model: Model, quant: str) -> list[Entrant]:
    """Only the types that lose no more than the standard one, or than Pestle if that loses more."""

    @cache
    def most_loss() -> float:
        standard = peer_quality(session, model, f"gguf-{STANDARD[quant]}")
        return max(standard.kl, stored_quality(session, model, quant).kl)

    @cache
    def is_good_enough(matrix_type: str) -> bool:
        if matrix_type == STANDARD[quant]:
            return True
        scores = _peer_scores(session, model, matrix_type)
        return scores is None or scores.kl <= most_loss()

    return gguf_types.peers(session, model, quant, Workload(new=model.decode_tokens), is_good_enough)


def decode(session: Session, model: Model) -> Comparison:
    def pestle() -> float:
        sizes = ["-p", 0, "-n", model.decode_tokens, "-r", 1]
        return float(session.pestle.json("bench", _source(session, model, "q4"), *sizes)["decode_tok_s"])

    results = session.alternate(
        [Entrant("Pestle", {"": pestle}, warms_itself=True), *_peers(session, model, "q4")]
    )
    return Comparison(model.name, "calibrated q4, decode with no draft", "tok/s", 1.5, results)


def race_chats(
    session: Session, source: Path | str, peers: list[Entrant], temperature: float = 0, editing: bool = False
) -> list[Result]:
    """The rounds share out the chats, so that each is answered once."""
    prompts = COPYING.prompts if editing else CHATS
    rounds, replies = count(), []

    def pestle() -> float:
        flags = ["--temperature", temperature, "--seed", 1, "-n", REPLY_TOKENS]
        own = prompts if editing else prompts[next(rounds) % len(prompts) :: session.rounds]
        done = [session.pestle.json("run", source, each, *flags) for each in own]
        replies.extend(done)
        return Replies(done).total("decode_tokens") / Replies(done).total("decode_seconds")

    results = session.alternate([Entrant("Pestle", {"": pestle}, warms_itself=True), *peers])
    if results[0].samples:
        tokens, guessed = (Replies(replies).total(each) for each in ("decode_tokens", "accepted_tokens"))
        results[0].note = f"{tokens / (tokens - guessed):.2f} tokens a step"
    return results


def chat(
    session: Session,
    model: Model,
    *,
    quant: str,
    temperature: float,
    target: float | None,
    editing: bool = False,
) -> Comparison:
    results = race_chats(
        session, _source(session, model, quant), _peers(session, model, quant), temperature, editing
    )
    weights = "unquantized" if quant == "none" else f"calibrated {quant}"
    manner = "greedy" if temperature == 0 else f"temperature {temperature}"
    return Comparison(
        model.name, f"{weights}, {'editing' if editing else 'chat'}, {manner}", "tok/s", target, results
    )


def steps(session: Session, model: Model) -> Iterator[Comparison]:
    """A step of a few rows, beside the longer of reading its bytes and its arithmetic at the peak."""
    source = _source(session, model, "q4")
    folder = session.models.checkpoint(model)
    config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
    operations = 2 * (parameters_per_token(folder) + config["vocab_size"] * config["hidden_size"])
    peak = session.pestle.json("bench", "--kernel", "limits", "--size", 1 << 20)["gops"] * 1e9
    for rows in (4, 8, 16):
        limits: list[float] = []

        def pestle(rows: int = rows, limits: list[float] = limits) -> float:
            sizes = ["-p", 0, "-n", 16, "-r", 1, "--streams", rows, "--bandwidth"]
            run = session.pestle.json("bench", source, *sizes)
            limits.append(
                rows / max(run["decode_bytes_per_step"] / run["read_gb_s"] / 1e9, rows * operations / peak)
            )
            return float(run["decode_tok_s"])

        [own] = session.alternate([Entrant("Pestle", {"": pestle}, warms_itself=True)])
        if not own.samples:
            raise CannotRun(own.failure)
        roofline = Result("the roofline", samples=limits)
        limit = Limit(own.median, roofline.median, "tok/s")
        yield Comparison(
            model.name, f"calibrated q4, steps of {rows} rows", "tok/s", 0.8, [own, roofline], limit=limit
        )
