"""`peers.scorers PEER MODEL THREADS REFERENCE OUTPUT [LIBRARY]` writes logits for the reference's tokens."""

import sys
from pathlib import Path
from typing import Any

import numpy as np

from checks.divergence import read_ids, write_logits
from peers.imports import import_ctranslate2, import_openvino
from peers.libllama import LibLlama


class OpenVino:
    """GenAI gives no logits, so this runs the same model on the runtime beneath it."""

    def __init__(self, folder: Path, threads: int) -> None:
        core = import_openvino().Core()
        self._model = core.compile_model(
            folder / "openvino_model.xml", "CPU", {"INFERENCE_NUM_THREADS": threads}
        )

    def logits(self, ids: list[int]) -> Any:
        inputs = {
            "input_ids": np.array([ids]),
            "attention_mask": np.ones((1, len(ids)), np.int64),
            "position_ids": np.arange(len(ids))[None],
            "beam_idx": np.zeros(1, np.int32),
        }
        return self._model.create_infer_request().infer(inputs)["logits"][0]


class CTranslate2:
    def __init__(self, folder: Path, threads: int) -> None:
        self._generator = import_ctranslate2().Generator(
            str(folder), compute_type="int8", intra_threads=threads
        )

    def logits(self, ids: list[int]) -> Any:
        return np.array(self._generator.forward_batch([ids]))[0]


SCORERS: dict[str, Any] = {"gguf": LibLlama, "openvino": OpenVino, "ctranslate2": CTranslate2}


def score(peer: str, model: str, threads: str, reference: str, output: str, *options: str) -> None:
    scorer = SCORERS[peer](Path(model), int(threads), *options)
    write_logits(Path(output), read_ids(Path(reference)), scorer.logits)


if __name__ == "__main__":
    score(*sys.argv[1:])
