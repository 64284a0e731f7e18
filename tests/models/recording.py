"""What is kept of a reference model's outputs, and how far other logits are from it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

FOLDER = Path(__file__).with_name("recorded")

Array = NDArray[Any]


def log_softmax(logits: Array) -> Array:
    shifted: Array = logits.astype(np.float64)
    shifted -= shifted.max(axis=-1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return shifted


def spread_ids(positions: int, count: int, vocabulary: int) -> Array:
    """`count` ids for each position. A prime stride walks the whole vocabulary before it repeats."""
    return np.arange(positions * count).reshape(positions, count) * 7919 % vocabulary


@dataclass(frozen=True)
class Recording:
    arrays: dict[str, Array]

    @classmethod
    def of(cls, ids: Array, logits: Array, *, spread: int, top: int, whole_rows: list[int]) -> Self:
        """Keeps `spread` scattered and `top` likeliest log-probabilities a position, and all in some rows."""
        logprobs = log_softmax(logits).astype(np.float32)
        top_ids = np.argsort(-logprobs, axis=-1, kind="stable")[:, :top]
        arrays = {
            "ids": ids.astype(np.int32),
            "spread": np.take_along_axis(logprobs, spread_ids(len(ids), spread, logits.shape[1]), axis=-1),
            "top_ids": top_ids.astype(np.int32),
            "top": np.take_along_axis(logprobs, top_ids, axis=-1),
            "whole_rows": np.array(whole_rows, np.int32),
            "whole": logprobs[whole_rows],
        }
        return cls(arrays)

    @classmethod
    def load(cls, name: str) -> Self:
        return cls(load_file(FOLDER / f"{name}.safetensors"))

    def save(self, name: str) -> None:
        save_file(
            {k: np.ascontiguousarray(v) for k, v in self.arrays.items()}, FOLDER / f"{name}.safetensors"
        )

    def add_reply(self, name: str, prompt_ids: list[int], ids: list[int]) -> None:
        self.arrays[f"{name}.prompt_ids"] = np.array(prompt_ids, np.int32)
        self.arrays[f"{name}.ids"] = np.array(ids, np.int32)

    def reply(self, name: str) -> dict[str, list[int]]:
        """A greedy reply, under the keys that `pestle run --json` uses."""
        return {key: self.arrays[f"{name}.{key}"].tolist() for key in ("prompt_ids", "ids")}

    def add_saved_form(self, config: dict[str, Any], renamed: dict[str, str]) -> None:
        text = json.dumps([config, renamed], separators=(",", ":"))
        self.arrays["saved"] = np.frombuffer(text.encode(), np.uint8)

    def saved_form(self) -> tuple[dict[str, Any], dict[str, str]]:
        """The config that `save_pretrained` wrote, and its names for those tensors that it renamed."""
        config, renamed = json.loads(self.arrays["saved"].tobytes())
        return config, renamed

    def worst_error(self, logits: Array) -> float:
        """The largest distance from a recorded log-probability; NaN if any is NaN."""
        logprobs, kept = log_softmax(logits), self.arrays
        positions, spread = kept["spread"].shape
        errors = [
            np.take_along_axis(logprobs, spread_ids(positions, spread, logits.shape[1]), -1) - kept["spread"],
            np.take_along_axis(logprobs, kept["top_ids"], -1) - kept["top"],
            logprobs[kept["whole_rows"]] - kept["whole"],
        ]
        return float(np.abs(np.concatenate([each.ravel() for each in errors])).max())
