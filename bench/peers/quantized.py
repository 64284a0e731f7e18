"""The peers at 8 and 4 bits: their files, their settings and their standing against the quality line."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

from checks.quality import peer_quality
from harness.programs import LlamaBench, Workload, llama_rate
from harness.session import Session
from harness.timing import CannotRun, Entrant, Trial
from models.checkpoints import Model, with_real_weights

# The GGUF type whose quality the others must match.
LINE = {"q8": "Q8_0", "q4": "Q4_0"}
# Attention takes about half of a step here already, and the context is read in a sixth of the time.
TRIAL_DEPTH = 1024


@dataclass(frozen=True)
class PythonPeer:
    name: str
    form: str
    engine: str


PYTHON_PEERS = {
    "q8": [
        PythonPeer("OpenVINO int8", "openvino-int8", "openvino-genai"),
        PythonPeer("CTranslate2 int8", "ctranslate2-int8", "ctranslate2-int8"),
    ],
    # SmolLM2's rows cannot be split into OpenVINO's usual groups of 128.
    "q4": [
        PythonPeer(f"OpenVINO int4, groups of {size}", f"openvino-int4-{size}", "openvino-genai")
        for size in (32, 64)
    ],
}


def forms(quant: str) -> list[str]:
    return [f"gguf-{LINE[quant]}", *(peer.form for peer in PYTHON_PEERS[quant])]


def _standing(session: Session, model: Model, quant: str, form: str) -> tuple[bool, str]:
    """Whether it sets a target, and why. A peer is spared only by a measured miss."""
    judge = with_real_weights(model)
    try:
        kl, line = (peer_quality(session, judge, each).kl for each in (form, f"gguf-{LINE[quant]}"))
    except CannotRun as error:
        return True, f"quality not measured: {error}"
    note = f"KL {kl:.3g}" + ("" if judge is model else f" on {judge.name}")
    return (True, note) if kl <= line else (False, f"{note}, worse than {LINE[quant]}: sets no target")


def _llama_settings(
    session: Session, model: Model, quant: str, program: LlamaBench, work: Workload
) -> dict[str, Trial]:
    def rate(flags: list[str]) -> float:
        gguf = session.models.gguf(model, LINE[quant])
        if work.depth > TRIAL_DEPTH and program.keeps_depth:
            series = program.series(gguf, work, session.threads, flags, session.rounds)
            return llama_rate(session.resident("llama-bench", series, session.threads).next_line(), work)
        return program.rate(gguf, work, session.threads, flags)

    return {" ".join(flags): partial(rate, flags) for flags in program.settings(narrow_kv=work.depth > 0)}


def _python_settings(session: Session, model: Model, peer: PythonPeer, work: Workload) -> dict[str, Trial]:
    def rate(options: tuple[str, ...]) -> float:
        worker = session.worker(peer.engine, session.models.converted(model, peer.form), *options)
        if work.prompt:
            return float(worker.call("prefill_rate", tokens=work.prompt)[1])
        return float(worker.call("decode_rate", depth=work.depth, tokens=work.new)[1])

    choices: list[tuple[str, ...]] = [()]
    if peer.engine == "openvino-genai":
        choices = list(product(["PA", "SDPA"], ["u8", "f16"] if work.depth else ["u8"]))
    return {" ".join(options): partial(rate, options) for options in choices}


def peers(session: Session, model: Model, quant: str, work: Workload) -> list[Entrant]:
    """Trials of settings cost as much as the rounds, so widths share them, as do a Python peer's models."""
    shallow = replace(work, depth=min(work.depth, TRIAL_DEPTH))

    def entrant(
        name: str, form: str, trial: str, settings: Callable[[Workload], dict[str, Trial]]
    ) -> Entrant:
        sets_target, note = _standing(session, model, quant, form)
        return Entrant(
            name,
            settings(work),
            trial_name=f"{trial}, {shallow}",
            rehearsals=None if shallow == work else settings(shallow),
            # The Python peers decode as they load, but a long prompt needs buffers of its own.
            warms_itself=form.startswith("gguf") or not work.prompt,
            sets_target=sets_target,
            note=note,
        )

    entrants = []
    for program in session.llama_benches:
        settings = partial(_llama_settings, session, model, quant, program)
        trial = f"{program.name}, {model.name}, quantized"
        entrants.append(entrant(f"{program.name} {LINE[quant]}", f"gguf-{LINE[quant]}", trial, settings))
    for peer in PYTHON_PEERS[quant]:
        entrants.append(
            entrant(peer.name, peer.form, peer.engine, partial(_python_settings, session, model, peer))
        )
    return entrants
