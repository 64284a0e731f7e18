"""A GGUF model that tests can edit, quantize and write, by way of the `gguf` package."""

import dataclasses
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import gguf
import numpy as np
from numpy.typing import NDArray

TYPES = gguf.GGMLQuantizationType
# Where a block has its scale's F16, and its minimum's, with the size that centres random codes.
FACTORS: dict[str, dict[int, float]] = {
    "Q8_0": {0: 1},
    "Q4_0": {0: 1},
    "Q4_1": {0: 1, 2: -7.5},
    "Q5_0": {0: 1},
    "Q5_1": {0: 1, 2: -15.5},
    "Q2_K": {80: 1, 82: 1.5},
    "Q3_K": {108: 1},
    "Q4_K": {0: 1, 2: 7.5},
    "Q5_K": {0: 1, 2: 15.5},
    "Q6_K": {208: 1},
    "IQ4_NL": {0: 1},
    "IQ4_XS": {0: 1},
    "MXFP4": {},
}


@dataclasses.dataclass
class Blocks:
    """A tensor as it is stored. Its last side counts bytes."""

    type: str
    data: NDArray[np.uint8]

    def values(self) -> NDArray[np.float32]:
        return np.asarray(gguf.dequantize(self.data, TYPES[self.type]), dtype=np.float32)


def random_blocks(name: str, like: NDArray[np.float32], kind: str) -> Blocks:
    """Random codes and scales, whose weights are about as large as those given."""
    if kind not in FACTORS:
        return Blocks(kind, gguf.quantize(np.ascontiguousarray(like), TYPES[kind]).view(np.uint8))
    weights, size = gguf.GGML_QUANT_SIZES[TYPES[kind]]
    random = np.random.RandomState(zlib.crc32(name.encode()))
    blocks = random.randint(0, 256, (like.size // weights, size), dtype=np.uint8)
    # Some are negative, and the smallest are subnormal.
    shares = random.uniform(0.5, 1.5, (len(blocks), 1)) * random.choice([-1, 1], (len(blocks), 1))

    def scaled(factor: float) -> Blocks:
        for place, ratio in FACTORS[kind].items():
            blocks[:, place : place + 2] = (shares * factor * ratio).astype("<f2").view(np.uint8)
        if kind == "MXFP4":
            blocks[:, :1] = np.round(127 + np.log2(np.abs(shares) * factor))
        return Blocks(kind, blocks.reshape(*like.shape[:-1], -1))

    return scaled(float(like.std() / scaled(1).values().std()))


@dataclasses.dataclass
class GgufModel:
    architecture: str
    metadata: dict[str, Any]
    tensors: dict[str, Any]
    """Arrays of floats, or `Blocks`."""

    def with_types(self, kind_of: Callable[[str], str | None]) -> Self:
        """Replaces the matrices that llama.cpp would quantize, unless their type is None."""
        tensors = dict(self.tensors)
        for name, values in self.tensors.items():
            stays = values.ndim == 1 or any(
                part in name for part in ("conv1d", "conv.conv", "gate_inp", "norm")
            )
            if not stays and name.endswith(".weight") and (kind := kind_of(name)):
                tensors[name] = random_blocks(name, values, kind)
        return dataclasses.replace(self, tensors=tensors)

    def dequantized(self) -> Self:
        tensors = {
            name: each.values() if isinstance(each, Blocks) else each for name, each in self.tensors.items()
        }
        return dataclasses.replace(self, tensors=tensors)

    def write(self, path: Path, **options: int) -> Path:
        """Returns the file, or the first shard."""
        writer = gguf.GGUFWriter(path, self.architecture, **options)
        for key, value in self.metadata.items():
            own = key if key.startswith(("general.", "tokenizer.")) else f"{self.architecture}.{key}"
            kind = gguf.GGUFValueType.get_type([] if isinstance(value, bytes) else value)
            writer.add_key_value(own, value, kind)
        for name, each in self.tensors.items():
            if isinstance(each, Blocks):
                writer.add_tensor(name, each.data, raw_dtype=TYPES[each.type])
            else:
                writer.add_tensor(name, np.ascontiguousarray(each, dtype=np.float32))
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return Path(writer.format_shard_names(path)[0])
