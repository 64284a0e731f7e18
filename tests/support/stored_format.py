"""Reads what `pestle quantize` writes, by docs/quantized-format.md alone."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from support.raw_safetensors import Tensor, read_safetensors, write_safetensors

HADAMARD = np.array([[(-1) ** (i & j).bit_count() for j in range(64)] for i in range(64)])
PARTS = ("codes", "transposed_codes", "scales", "multipliers", "means")


def widths(folder: Path) -> dict[str, int]:
    """Of the model's own matrices."""
    tensors = read_safetensors(folder / "model.safetensors")
    names = [name for name in tensors if name.endswith("codes") and not name.startswith("pestle.")]
    return {name.rpartition(".")[0]: tensors[name].shape[2] for name in names}


def decode(tensors: dict[str, Tensor], name: str) -> NDArray[Any]:
    stored = tensors.get(f"{name}.codes") or tensors[f"{name}.transposed_codes"]
    rows, groups, bits = stored.shape
    planes = np.unpackbits(np.frombuffer(stored.data, "u1"), bitorder="little").reshape(
        rows, groups, bits, 64
    )
    codes = np.tensordot(planes, 1 << np.arange(bits), (2, 0)) - 2 ** (bits - 1)
    scales = tensors[f"{name}.scales"]
    multipliers, means = (tensors[f"{name}.{part}"].array() for part in ("multipliers", "means"))
    is_centred = np.frombuffer(scales.data, "<u2").reshape(rows, groups)[:, :1] & 1
    rotated = (codes * scales.array()[:, :, None]) @ HADAMARD
    weights: NDArray[Any] = rotated.reshape(rows, -1)[:, : len(means)] * multipliers + is_centred * means
    return weights if f"{name}.codes" in tensors else weights.T


def write_decoded(folder: Path, output: Path) -> Path:
    """The same model as an ordinary F32 checkpoint."""
    shutil.copytree(folder, output)
    stored = read_safetensors(folder / "model.safetensors")
    tensors = {name: each for name, each in stored.items() if name.rpartition(".")[2] not in PARTS}
    tensors |= {name: Tensor.of(np.ascontiguousarray(decode(stored, name))) for name in widths(folder)}
    write_safetensors(output / "model.safetensors", tensors)
    config = json.loads((folder / "config.json").read_text())
    del config["quantization_config"]
    (output / "config.json").write_text(json.dumps(config))
    return output
