"""The rows that embed sentences of mixed length, from text to unit vectors."""

import json
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from harness.corpus import sentences
from harness.report import Comparison
from harness.session import Session
from harness.timing import CannotRun, Entrant, Trial, output_of
from models.checkpoints import MINILM, Model

SENTENCES = 1000
BASE_SIZE_SENTENCES = 250
"""For models that do eight times MiniLM's work."""
REHEARSED_SHARE = 5
BATCH_TOKENS = (256, 1024, 4096)
TARGETS = {"none": 1.2, "q8": 2.0}
FP32_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Peer:
    name: str
    engine: str
    forms: tuple[str, ...]
    """Those of embedding_export.py; for PyTorch, the number format."""


PEERS = {
    "none": [
        Peer("ONNX Runtime", "onnxruntime", ("onnx", "onnx-fused")),
        Peer("OpenVINO", "openvino", ("openvino",)),
        Peer("PyTorch", "pytorch", ("fp32",)),
    ],
    "q8": [
        Peer("ONNX Runtime int8", "onnxruntime", ("onnx-int8", "onnx-fused-int8")),
        Peer("OpenVINO int8 weights", "openvino", ("openvino-int8",)),
        Peer("OpenVINO static int8", "openvino", ("openvino-static-int8",)),
        Peer("PyTorch int8", "pytorch", ("int8",)),
    ],
}


def _model_argument(session: Session, model: Model, peer: Peer, form: str) -> str:
    if peer.engine == "pytorch":
        return form
    folder = session.models.converted(model, f"embedding-{form}")
    return str(folder / ("model.xml" if peer.engine == "openvino" else "model.onnx"))


def prepare(session: Session, model: Model, quant: str) -> None:
    for peer in PEERS[quant]:
        for form in peer.forms:
            _model_argument(session, model, peer, form)


class _Race:
    def __init__(self, session: Session, model: Model, quant: str) -> None:
        self.session, self.model, self.quant = session, model, quant
        self.count = SENTENCES if model == MINILM else BASE_SIZE_SENTENCES
        self.rehearsed = self.count // REHEARSED_SHARE
        self.output = session.work / "embeddings.npy"
        self.texts = {
            count: session.work / f"sentences-{count}.jsonl" for count in (self.count, self.rehearsed)
        }
        for count, file in self.texts.items():
            file.write_text("".join(json.dumps(text) + "\n" for text in sentences(count)), encoding="utf-8")
        self.errors: dict[str, str] = {}
        self._run(PEERS["none"][-1], "fp32", self.count, 1024, 1)
        self.reference = np.load(self.output)

    def _run(self, peer: Peer, form: str, count: int, budget: int, streams: int) -> float:
        argument = _model_argument(self.session, self.model, peer, form)
        worker = self.session.worker(
            f"{peer.engine}-embedder", self.session.models.checkpoint(self.model), argument
        )
        worker.call("prepare", jsonl=str(self.texts[count]), streams=streams)
        seconds, _ = worker.call("embed", budget=budget, streams=streams)
        worker.call("save", npy=str(self.output))
        return count / seconds

    def _judge(self, name: str) -> None:
        vectors: Any = np.load(self.output)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)  # ModernBERT has no module that does it.
        worst = np.abs(vectors - self.reference).max()
        if self.quant == "none" and not worst <= FP32_TOLERANCE:
            raise CannotRun(f"its vectors differ from PyTorch's by {worst:.1e}")
        distance = np.linalg.norm(vectors - self.reference, axis=1).mean()
        self.errors[name] = f"mean distance from fp32 {distance:.1e}, worst value off by {worst:.1e}"

    def pestle(self) -> float:
        """The whole process counts, with loading; a peer is timed only while it embeds."""
        files: list[str | Path] = ["--jsonl", self.texts[self.count], "--output", self.output]
        start = time.perf_counter()
        output_of(self.session.pestle.command("embed", self.model.hub_id, "--quant", self.quant, *files))
        seconds = time.perf_counter() - start
        self._judge("Pestle")
        return self.count / seconds

    def entrant(self, peer: Peer) -> Entrant:
        def timed(count: int, form: str, budget: int, streams: int) -> float:
            if count != self.count:  # A first run pays for memory, and for compiling each shape.
                self._run(peer, form, count, budget, streams)
            rate = self._run(peer, form, count, budget, streams)
            if count == self.count:
                self._judge(peer.name)
            return rate

        def settings(count: int) -> dict[str, Trial]:
            # Pinned OpenMP threads cannot be shared out among streams.
            all_streams = {1} if peer.engine == "pytorch" else {1, self.session.threads}
            return {
                f"{form}, {budget} tokens a batch, {streams} at once": partial(
                    timed, count, form, budget, streams
                )
                for form in peer.forms
                for streams in sorted(all_streams)
                for budget in BATCH_TOKENS
            }

        trial_name = f"{peer.name}, {self.model.name}, embedding"
        return Entrant(
            peer.name, settings(self.count), trial_name=trial_name, rehearsals=settings(self.rehearsed)
        )


def embed(session: Session, model: Model, quant: str) -> Comparison:
    race = _Race(session, model, quant)
    results = session.alternate([Entrant("Pestle", {"": race.pestle}), *map(race.entrant, PEERS[quant])])
    for result in results:
        result.note = race.errors.get(result.name, "")
    work = f"{'fp32' if quant == 'none' else quant}, {race.count:,} sentences of mixed length"
    return Comparison(model.name, work, "texts/s", TARGETS[quant], results)
