"""A safetensors reader and writer that checks nothing, so that tests can make odd and broken files."""

import json
import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

NUMPY_TYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "I64": "<i8", "I32": "<i4", "U8": "u1", "BOOL": "?"}


@dataclass(frozen=True)
class Tensor:
    dtype: str
    shape: tuple[int, ...]
    data: bytes

    @classmethod
    def of(cls, values: ArrayLike, dtype: str = "F32") -> Self:
        """The values rounded to `dtype`, ties to even."""
        array = np.asarray(values)
        if dtype == "BF16":
            bits = array.astype("<f4").view("<u4").astype(np.uint64)
            stored = ((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16).astype("<u2")
        else:
            stored = array.astype(NUMPY_TYPES[dtype])
        return cls(dtype, array.shape, stored.tobytes())

    def array(self) -> NDArray[Any]:
        """A writable copy; BF16 is widened to float32."""
        if self.dtype == "BF16":
            bits: NDArray[np.uint32] = np.frombuffer(self.data, "<u2").astype("<u4") << 16
            return bits.view(np.float32).reshape(self.shape)
        return np.frombuffer(self.data, NUMPY_TYPES[self.dtype]).reshape(self.shape).copy()


def write_safetensors(
    path: Path,
    tensors: Mapping[str, Tensor],
    *,
    misalign: int = 0,
    edit_header: Callable[[dict[str, Any]], object] | None = None,
) -> None:
    """Writes the tensors in the order given, after a header whose length is `misalign` modulo 8."""
    header: dict[str, Any] = {"__metadata__": {"format": "pt"}}
    offset = 0
    for name, tensor in tensors.items():
        end = offset + len(tensor.data)
        header[name] = {"dtype": tensor.dtype, "shape": list(tensor.shape), "data_offsets": [offset, end]}
        offset = end
    if edit_header:
        edit_header(header)
    text = json.dumps(header).encode()
    text += b" " * ((misalign - len(text)) % 8)
    path.write_bytes(b"".join([struct.pack("<Q", len(text)), text, *(t.data for t in tensors.values())]))


def read_safetensors(path: Path) -> dict[str, Tensor]:
    content = path.read_bytes()
    start = 8 + struct.unpack_from("<Q", content)[0]
    header = json.loads(content[8:start])
    header.pop("__metadata__", None)
    tensors = {}
    for name, entry in header.items():
        begin, end = entry["data_offsets"]
        tensors[name] = Tensor(entry["dtype"], tuple(entry["shape"]), content[start + begin : start + end])
    return tensors
