"""The peers at 8 and 4 bits: their files, their settings and their standing against the quality line."""

from dataclasses import dataclass
from functools import partial

from checkpoints import Model, with_real_weights
from programs import LlamaBench, Workload
from quality import peer_quality
from session import Session
from timing import CannotRun, Entrant, Trial

# The GGUF type whose quality the others must match.
LINE = {"q8": "Q8_0", "q4": "Q4_0"}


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
ENGINE_OPTIONS: dict[str, list[tuple[str, ...]]] = {
    "openvino-genai": [("PA", "u8"), ("SDPA", "u8")],
    "ctranslate2-int8": [()],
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
    session: Session, model: Model, quant: str, work: Workload, program: LlamaBench
) -> dict[str, Trial]:
    def rate(flags: list[str]) -> float:
        return program.rate(session.models.gguf(model, LINE[quant]), work, session.threads, flags)

    return {" ".join(flags): partial(rate, flags) for flags in program.settings(narrow_kv=work.depth > 0)}


def _python_settings(session: Session, model: Model, work: Workload, peer: PythonPeer) -> dict[str, Trial]:
    def rate(options: tuple[str, ...]) -> float:
        worker = session.worker(peer.engine, session.models.converted(model, peer.form), *options)
        if work.prompt:
            return float(worker.call("prefill_rate", tokens=work.prompt)[1])
        return float(worker.call("decode_rate", depth=work.depth, tokens=work.new)[1])

    return {" ".join(options): partial(rate, options) for options in ENGINE_OPTIONS[peer.engine]}


def peers(session: Session, model: Model, quant: str, work: Workload) -> list[Entrant]:
    """Trials of settings cost as much as the rounds, so they are shared where the outcome is the same."""
    entrants = []
    for program in session.llama_benches:
        _, note = _standing(session, model, quant, f"gguf-{LINE[quant]}")
        settings = _llama_settings(session, model, quant, work, program)
        trial = f"{program.name}, {model.name}, quantized, {work}"
        name = f"{program.name} {LINE[quant]}"
        entrants.append(Entrant(name, settings, trial_name=trial, warms_itself=True, note=note))
    for peer in PYTHON_PEERS[quant]:
        sets_target, note = _standing(session, model, quant, peer.form)
        entrant = Entrant(
            peer.name, _python_settings(session, model, work, peer), sets_target=sets_target, note=note
        )
        entrant.trial_name = f"{peer.engine}, {work}"
        # They decode as they load, but a long prompt needs buffers of its own.
        entrant.warms_itself = not work.prompt
        entrants.append(entrant)
    return entrants
