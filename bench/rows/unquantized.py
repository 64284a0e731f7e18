"""The unquantized rows. Each runs Pestle first, then its peers, on the same work."""

import json
import os
import time
import zlib
from functools import partial
from pathlib import Path
from typing import Any

from harness.corpus import write_corpus
from harness.limits import likwid
from harness.programs import LlamaBench, Workload, llama_first_token, observe, peak_resident_bytes
from harness.report import Comparison
from harness.session import Session
from harness.timing import CannotRun, Entrant, Result, alternate, output_of
from models.checkpoints import Model
from models.conversions import PROMPT_TOKENS

SHORT_PROMPT = "The lighthouse keeper opened the door and"
LONG_PROMPT = (Path(__file__).parents[2] / "tests/models/text.txt").read_text(encoding="utf-8")
PROMPT = Workload(prompt=PROMPT_TOKENS)
DECODE_TOKENS = 128
MEMORY_ALLOWANCE = 100e6
PYTORCH_ATTENTION = ["sdpa", "eager"]
EXPORTED_PEERS = {"OpenVINO": "openvino", "ONNX Runtime": "onnxruntime", "CTranslate2": "ctranslate2"}


class Agreement:
    """Holds each side to the first answer given: a wrong answer's speed means nothing."""

    def __init__(self) -> None:
        self._first: Any = None

    def check(self, answer: object) -> None:
        if self._first is None:
            self._first = answer
        elif answer != self._first:
            raise CannotRun("its output differs from Pestle's")


def generate(session: Session, model: Model, *, tokens: int, kv_cache: bool, target: float) -> Comparison:
    agreement = Agreement()
    prompt_ids = session.pestle.tokenize(model.hub_id, SHORT_PROMPT)
    flags = ["--json"] if kv_cache else ["--json", "--no-kv-cache"]

    def pestle() -> float:
        reply = json.loads(
            output_of(session.pestle.greedy_command(model.hub_id, SHORT_PROMPT, tokens, *flags))
        )
        agreement.check(reply["ids"])
        return tokens / float(reply["timings"]["prompt_seconds"] + reply["timings"]["decode_seconds"])

    def pytorch(attention: str) -> float:
        seconds, ids = session.worker("pytorch", session.models.checkpoint(model)).call(
            "generate", ids=prompt_ids, tokens=tokens, kv_cache=kv_cache, attention=attention
        )
        agreement.check(ids)
        return tokens / seconds

    work = f"{tokens} greedy tokens" + ("" if kv_cache else ", no KV cache")
    settings = {each: partial(pytorch, each) for each in PYTORCH_ATTENTION}
    entrants = [
        Entrant("Pestle", {"": pestle}),
        Entrant("PyTorch generate", settings, trial_name=f"PyTorch, {model.name}, {work}"),
    ]
    return Comparison(model.name, work, "tok/s", target, session.alternate(entrants))


def _llama_prefill_entrants(session: Session, model: Model, program: LlamaBench) -> list[Entrant]:
    def rate(matrix_type: str, flags: list[str]) -> float:
        return program.rate(session.models.gguf(model, matrix_type), PROMPT, session.threads, flags)

    def entrant(name: str, types: tuple[str, ...], rounding: str) -> Entrant:
        settings = {
            " ".join([t, *flags]): partial(rate, t, flags) for t in types for flags in program.settings()
        }
        return Entrant(name, settings, rounding, f"{name}, {model.name}, {PROMPT}", warms_itself=True)

    entrants = [entrant(program.name, ("f32",), "keys and values")]
    if model.narrow_types:
        entrants.append(
            entrant(f"{program.name}, 16-bit", model.narrow_types, "activations, keys and values")
        )
    return entrants


def prepare_prefill(session: Session, model: Model) -> None:
    for form in (*EXPORTED_PEERS.values(), *(f"gguf-{each}" for each in ("f32", *model.narrow_types))):
        session.models.converted(model, form)


def prefill(session: Session, model: Model) -> Comparison:
    ids = session.pestle.tokenize(model.hub_id, LONG_PROMPT)[:PROMPT_TOKENS]
    text = json.loads(output_of([session.pestle.path, "tokenize", model.hub_id, "--decode", "--json", ids]))[
        "text"
    ]
    agreement = Agreement()
    agreement.check(
        json.loads(output_of(session.pestle.greedy_command(model.hub_id, text, 1, "--json")))["ids"]
    )

    def pestle() -> float:
        return float(
            session.pestle.json("bench", model.hub_id, "-p", len(ids), "-n", 0, "-r", 1)["prefill_tok_s"]
        )

    def peer(engine: str, **options: str) -> float:
        folder = (
            session.models.checkpoint(model)
            if engine == "pytorch"
            else session.models.converted(model, engine)
        )
        seconds, token = session.worker(engine, folder).call("next_token", ids=ids, **options)
        agreement.check([token])
        return len(ids) / seconds

    pytorch = {each: partial(peer, "pytorch", attention=each) for each in PYTORCH_ATTENTION}
    entrants = [
        Entrant("Pestle", {"": pestle}, warms_itself=True),
        Entrant("PyTorch", pytorch, trial_name=f"PyTorch, {model.name}, {PROMPT}"),
        *(Entrant(name, {"": partial(peer, engine)}) for name, engine in EXPORTED_PEERS.items()),
    ]
    for program in session.llama_benches:
        entrants += _llama_prefill_entrants(session, model, program)
    results = session.alternate(entrants)
    if not session.llama_benches:
        results.append(Result("llama.cpp", failure="no --llama-bench was given"))
    return Comparison(model.name, f"{len(ids)}-token prompt", "tok/s", 1.15, results)


def decode_bandwidth(session: Session, model: Model) -> Comparison:
    runs: list[dict[str, float]] = []

    def pestle() -> float:
        runs.append(
            session.pestle.json("bench", model.hub_id, "-p", 0, "-n", DECODE_TOKENS, "-r", 1, "--bandwidth")
        )
        return runs[-1]["decode_gb_s"]

    def latest(key: str) -> float:
        if not runs:
            raise CannotRun("it follows Pestle's run")
        return runs[-1][key]

    entrants = [
        Entrant("Pestle", {"": pestle}),
        Entrant("Pestle's read probe", {"": partial(latest, "read_gb_s")}),
        likwid(session, lambda: int(latest("decode_bytes_per_step"))),
    ]
    results = session.alternate(entrants)
    if results[0].samples:
        step_bytes = latest("decode_bytes_per_step")
        results[
            0
        ].setting = f"{results[0].median * 1e9 / step_bytes:.1f} tok/s, {step_bytes / 1e6:.0f} MB a token"
    return Comparison(model.name, "decode, bytes read", "GB/s", 0.85, results)


def prepare_first_token(session: Session, model: Model) -> None:
    for matrix_type in model.narrow_types:
        session.models.gguf(model, matrix_type)


def first_token(session: Session, model: Model) -> Comparison:
    agreement = Agreement()

    def pestle() -> float:
        run = observe(session.pestle.greedy_command(model.hub_id, SHORT_PROMPT, 1))
        agreement.check(run.output.rstrip())
        return run.seconds_to_first_byte * 1000

    def llama(matrix_type: str, flash_attention: str) -> float:
        if not session.llama_cli:
            raise CannotRun("no --llama-cli was given")
        gguf = session.models.gguf(model, matrix_type)
        run = llama_first_token(session.llama_cli, gguf, SHORT_PROMPT, session.threads, flash_attention)
        agreement.check(run.output.rstrip())
        return run.seconds_to_first_byte * 1000

    settings = {f"{t} -fa {fa}": partial(llama, t, fa) for t in model.narrow_types for fa in ("on", "off")}
    entrants = [
        Entrant("Pestle", {"": pestle}),
        Entrant("llama.cpp", settings, "activations, keys and values"),
    ]
    results = session.alternate(entrants, lower_is_better=True)
    return Comparison(model.name, "process start to first token", "ms", 1, results, lower_is_better=True)


def tokenize(session: Session, model: Model) -> Comparison:
    corpus = session.work / "corpus.jsonl"
    megabytes = write_corpus(corpus) / 1e6
    agreement = Agreement()
    one_core = ["taskset", "-c", min(os.sched_getaffinity(0))]

    def pestle() -> float:
        """The whole process counts, with loading and JSON; the peer is timed only while it encodes."""
        start = time.perf_counter()
        output = output_of([*one_core, session.pestle.path, "tokenize", model.hub_id, "--jsonl", corpus])
        seconds = time.perf_counter() - start
        agreement.check(zlib.crc32(output.encode()))
        return megabytes / seconds

    def tokenizers() -> float:
        worker = session.worker("tokenizers", session.models.checkpoint(model))
        worker.call("read", jsonl=str(corpus))
        seconds, _ = worker.call("encode")
        agreement.check(worker.call("checksum")[1])
        return megabytes / seconds

    entrants = [Entrant("Pestle", {"": pestle}), Entrant("tokenizers", {"encode_batch_fast": tokenizers})]
    work = f"tokenizing {megabytes:.0f} MB, one thread"
    return Comparison(model.name, work, "MB/s", 3, session.alternate(entrants))


def memory(session: Session, model: Model) -> Comparison:
    info = session.pestle.json("inspect", model.hub_id)
    tokens = len(session.pestle.tokenize(model.hub_id, LONG_PROMPT)) + DECODE_TOKENS
    allowed = info["weight_bytes"] + tokens * info["kv_bytes_per_token"] + MEMORY_ALLOWANCE

    def pestle() -> float:
        return (
            peak_resident_bytes(session.pestle.greedy_command(model.hub_id, LONG_PROMPT, DECODE_TOKENS)) / 1e6
        )

    # Unlike a time, the peak hardly varies; the warm-up fills the cache of packed weights.
    results = alternate([Entrant("Pestle", {"": pestle})], rounds=1, lower_is_better=True)
    results.append(Result("weights + KV + 100 MB", samples=[allowed / 1e6]))
    return Comparison(model.name, f"peak memory at {tokens} tokens", "MB", 1, results, lower_is_better=True)
