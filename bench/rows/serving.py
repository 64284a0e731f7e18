"""The rows with many streams at once: the engine alone, and behind its HTTP server."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from harness.corpus import passages
from harness.load import Load, percentile, stream_greedily
from harness.programs import Workload
from harness.report import Comparison
from harness.servers import serving
from harness.session import Session
from harness.timing import PINNED_OPENMP, CannotRun, Entrant, Result, Trial
from models.checkpoints import Model
from peers.llama_streams import LlamaStreams

STREAMS = 16
WORK = Workload(new=64, depth=32)
WARM_UP = Workload(new=4, depth=4)
TARGET = 2
WAITS: dict[str, Callable[[Load], list[float]]] = {
    "time to first token": lambda load: load.first_token_seconds,
    "time between tokens": lambda load: load.between_tokens_seconds,
}
PERCENTILES = {"median": 50, "99th percentile": 99}

PeerTrial = Callable[[str, LlamaStreams, list[str]], float]


def _gguf(session: Session, model: Model) -> Path:
    return session.models.gguf(model, "Q8_0")


def prepare(session: Session, model: Model) -> None:
    _gguf(session, model)


def _race(session: Session, model: Model, pestle: Trial, over_http: PeerTrial | None = None) -> list[Result]:
    """A peer's server takes the settings that were best for its engine alone."""

    def alone(_name: str, peer: LlamaStreams, flags: list[str]) -> float:
        return peer.rate(_gguf(session, model), WORK, flags)

    def entrant(peer: LlamaStreams) -> Entrant:
        name = f"{peer.bench.name} Q8_0"

        def settings(trial: PeerTrial) -> dict[str, Trial]:
            return {" ".join(flags): partial(trial, name, peer, flags) for flags in peer.settings()}

        return Entrant(
            name,
            settings(over_http or alone),
            trial_name=f"{name}, {model.name}, {STREAMS} streams, {WORK}",
            rehearsals=settings(alone),
            warms_itself=True,
        )

    peers = [entrant(LlamaStreams(each, STREAMS, session.threads)) for each in session.llama_benches]
    results = session.alternate([Entrant("Pestle", {"": pestle}, warms_itself=True), *peers])
    return results if peers else [*results, Result("llama.cpp", failure="no --llama-bench was given")]


def streams(session: Session, model: Model) -> Comparison:
    def pestle() -> float:
        sizes = ["--streams", STREAMS, "-p", 0, "-n", WORK.new, "--depth", WORK.depth, "-r", 1]
        return float(session.pestle.json("bench", model.hub_id, "--quant", "q8", *sizes)["decode_tok_s"])

    return Comparison(model.name, f"q8, {STREAMS} streams", "tok/s", TARGET, _race(session, model, pestle))


def distinct_prompts(ids: Sequence[int], count: int, length: int) -> list[list[int]]:
    """Passages that differ in their first token already, so that no cache has any part of them."""
    prompts: dict[int, list[int]] = {}
    start = 0
    while len(prompts) < count:
        if start + length > len(ids):
            raise CannotRun(f"the text is too short for {count} distinct prompts")
        if ids[start] in prompts:
            start += 1
        else:
            prompts[ids[start]] = list(ids[start : start + length])
            start += length
    return list(prompts.values())


def streams_over_http(session: Session, model: Model) -> Iterator[Comparison]:
    ids = session.pestle.tokenize(model.hub_id, "".join(passages()))
    prompts = distinct_prompts(ids, 2 * STREAMS, WORK.depth)
    loads: dict[str, list[Load]] = defaultdict(list)

    def rate(name: str, command: Sequence[object], env: dict[str, str] | None = None) -> float:
        with serving(command, session.work / f"server-{name.split()[0]}.log", env) as (port, _):
            stream_greedily(port, [each[: WARM_UP.depth] for each in prompts[STREAMS:]], WARM_UP.new)
            loads[name].append(stream_greedily(port, prompts[:STREAMS], WORK.new))
        return loads[name][-1].tokens_per_second

    def llama(name: str, peer: LlamaStreams, flags: list[str]) -> float:
        return rate(name, peer.server_command(_gguf(session, model), flags), PINNED_OPENMP)

    def waited(result: Result, wait: str, percent: int) -> Result:
        runs = loads[result.name] if result.samples else []
        return replace(result, samples=[1000 * percentile(WAITS[wait](run), percent) for run in runs])

    pestle = partial(rate, "Pestle", session.pestle.command("serve", model.hub_id, "--quant", "q8"))
    results = _race(session, model, pestle, llama)
    work = f"q8, {STREAMS} streams over HTTP"
    yield Comparison(model.name, work, "tok/s", TARGET, results)
    for wait in WAITS:
        for label, percent in PERCENTILES.items():
            waits = [waited(result, wait, percent) for result in results]
            yield Comparison(model.name, f"{work}, {wait}, {label}", "ms", None, waits, lower_is_better=True)
