"""Does to a tiny model what other tools' quantizers do, and says which weights the result stands for."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from support.raw_safetensors import Tensor
from support.tiny_models import TinyModel

Parts = dict[str, Tensor]
"""By the ending of their names, after the module's."""

_CODES = np.arange(127)
E4M3 = np.where(_CODES < 8, _CODES / 8 * 2.0**-6, (1 + _CODES % 8 / 8) * 2.0 ** (_CODES // 8 - 7))
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])


def _nearest(values: Any, magnitudes: Any) -> tuple[Any, Any]:
    """The codes, whose top bit is the sign, and their values."""
    places = np.searchsorted((magnitudes[1:] + magnitudes[:-1]) / 2, np.abs(values))
    sign_bit = 1 << (len(magnitudes) - 1).bit_length()
    return (places + sign_bit * (values < 0)).astype(np.uint8), np.copysign(magnitudes[places], values)


def _words(codes: Any, axis: int, order: tuple[int, ...] = tuple(range(8))) -> Any:
    """Eight codes to a word along that axis; nibble i has the one at `order[i]`."""
    moved = np.moveaxis(codes.astype(np.uint32), axis, -1)
    moved = np.pad(moved, [(0, 0), (0, -moved.shape[1] % 8)]).reshape(len(moved), -1, 8)
    words = np.bitwise_or.reduce(moved[..., order] << np.arange(0, 32, 4, dtype=np.uint32), axis=-1)
    return np.moveaxis(words, -1, axis)


def _i32(words: Any) -> Tensor:
    return Tensor.of(words.astype(np.uint32).view(np.int32), "I32")


@dataclass(frozen=True)
class Fp8:
    config: dict[str, Any]
    block: tuple[int, int]
    """A side of 0 is the matrix's."""
    ending: str = ".weight_scale_inv"
    scale_type: str = "F32"

    def __call__(self, weights: Any) -> tuple[Parts, Any]:
        rows, columns = (
            np.arange(size) // (side or size) for size, side in zip(weights.shape, self.block, strict=True)
        )
        peaks = np.zeros((rows[-1] + 1, columns[-1] + 1))
        np.maximum.at(peaks, (rows[:, None], columns), np.abs(weights))
        scales = Tensor.of(peaks / 448, self.scale_type)
        each = scales.array().astype(np.float32)[rows[:, None], columns]
        codes, values = _nearest(weights / each, E4M3)
        parts = {
            ".weight": Tensor("F8_E4M3", codes.shape, codes.tobytes()),
            self.ending: replace(scales, shape=()) if self.block == (0, 0) else scales,
            ".input_scale": Tensor.of(1.0),
        }
        return parts, values.astype(np.float32) * each


@dataclass(frozen=True)
class Int4:
    config: dict[str, Any]
    group: int
    """0 for whole rows."""
    symmetric: bool = False
    scale_type: str = "F16"
    reordered: bool = False

    def __call__(self, weights: Any) -> tuple[Parts, Any]:
        inputs = weights.shape[1]
        groups = (np.arange(inputs) * (7 if self.reordered else 1) % inputs) // (self.group or inputs)
        low, high = (
            np.stack([bound(weights[:, groups == each], axis=1) for each in range(groups.max() + 1)], axis=1)
            for bound in (np.min, np.max)
        )
        scales = Tensor.of(
            (2 * np.maximum(high, -low) if self.symmetric else high - low) / 15, self.scale_type
        ).array()
        scales = scales.astype(np.float32)
        zeros = np.full(low.shape, 8) if self.symmetric else np.clip(np.round(-low / scales), 0, 15)
        if not self.symmetric:
            zeros[1, 0] = 0  # GPTQ's first format stores one less, which borrows from the next.
        codes = np.clip(np.round(weights / scales[:, groups]) + zeros[:, groups], 0, 15)
        values = (codes - zeros[:, groups]).astype(np.float32) * scales[:, groups]
        return self._lay_out(codes, zeros, scales, groups), values

    def _lay_out(self, codes: Any, zeros: Any, scales: Any, groups: Any) -> Parts:
        method = self.config["quant_method"]
        if method == "compressed-tensors":
            parts = {
                ".weight_packed": _i32(_words(codes, 1)),
                ".weight_scale": Tensor.of(scales, self.scale_type),
                ".weight_shape": Tensor.of(codes.shape, "I64"),
            }
            parts |= {} if self.symmetric else {".weight_zero_point": _i32(_words(zeros, 0))}
            return parts | ({".weight_g_idx": _i32(groups)} if self.reordered else {})
        parts = {".scales": Tensor.of(scales.T, self.scale_type)}
        if method == "awq":
            order = (0, 2, 4, 6, 1, 3, 5, 7)
            return parts | {
                ".qweight": _i32(_words(codes.T, 1, order)),
                ".qzeros": _i32(_words(zeros.T, 1, order)),
            }
        less = np.uint32(0 if self.config.get("checkpoint_format") == "gptq_v2" else 0x11111111)
        return parts | {
            ".qweight": _i32(_words(codes.T, 0)),
            ".qzeros": _i32(_words(zeros.T, 1) - less),
            ".g_idx": _i32(groups),
        }


def _gptq(group: int, symmetric: bool, reordered: bool = False, **more: Any) -> Int4:
    config = {
        "quant_method": "gptq",
        "bits": 4,
        "group_size": group or -1,
        "sym": symmetric,
        "desc_act": reordered,
    }
    return Int4(config | more, group, symmetric, reordered=reordered)


def compressed(layout: str, **weights: Any) -> dict[str, Any]:
    groups = {"group_0": {"targets": ["Linear"], "weights": weights}}
    return {
        "quant_method": "compressed-tensors",
        "format": layout,
        "config_groups": groups,
        "quantization_status": "compressed",
    }


def _packed(group: int, symmetric: bool, reordered: bool = False) -> Int4:
    strategy = (
        {"strategy": "group", "group_size": group} if group else {"strategy": "channel", "group_size": None}
    )
    config = compressed("pack-quantized", type="int", num_bits=4, symmetric=symmetric, **strategy)
    return Int4(config, group, symmetric, "BF16", reordered)


def _floats(block: tuple[int, int], **strategy: Any) -> Fp8:
    return Fp8(
        compressed("float-quantized", type="float", num_bits=8, **strategy), block, ".weight_scale", "BF16"
    )


FP8_SCHEMES = {
    "fp8-block": Fp8({"quant_method": "fp8", "weight_block_size": [128, 128]}, (128, 128)),
    "fp8-small-block": Fp8({"quant_method": "fp8", "weight_block_size": [48, 40]}, (48, 40)),
    "fp8-tensor": Fp8({"quant_method": "fp8", "weight_block_size": None}, (0, 0), scale_type="BF16"),
    "compressed-fp8-channel": _floats((1, 0), strategy="channel"),
    "compressed-fp8-block": _floats((64, 128), strategy="block", block_structure=[64, 128]),
}
INT4_SCHEMES = {
    "gptq": _gptq(128, True),
    "gptq-32": _gptq(32, True),
    "gptq-zeros": _gptq(64, False),
    "gptq-v2-rows": _gptq(0, False, checkpoint_format="gptq_v2"),
    "gptq-reordered": _gptq(128, False, True),
    "awq": Int4({"quant_method": "awq", "bits": 4, "group_size": 128, "version": "GEMM"}, 128),
    "compressed": _packed(128, True),
    "compressed-32": _packed(32, True),
    "compressed-16": _packed(16, True),
    "compressed-zeros": _packed(128, False),
    "compressed-rows": _packed(0, True),
    "compressed-reordered": _packed(32, True, True),
}
SCHEMES: dict[str, Fp8 | Int4] = FP8_SCHEMES | INT4_SCHEMES


def _twins(
    model: TinyModel, config: dict[str, Any], pattern: str, convert: Callable[[str, Any], tuple[Parts, Any]]
) -> tuple[TinyModel, TinyModel]:
    stored, floats = dict(model.tensors), dict(model.tensors)
    for name in filter(re.compile(pattern).search, model.tensors):
        parts, values = convert(name, stored.pop(name).array().astype(np.float32))
        stored |= parts
        floats[name] = Tensor.of(values)
    return TinyModel(model.config | {"quantization_config": config}, stored, model.files), replace(
        model, tensors=floats
    )


def quantized(
    model: TinyModel, scheme: Fp8 | Int4, modules: str = r"_proj(_with_mqa)?"
) -> tuple[TinyModel, TinyModel]:
    """The quantized checkpoint, and one with the same weights as floats."""

    def convert(name: str, weights: Any) -> tuple[Parts, Any]:
        parts, values = scheme(weights)
        return {name.removesuffix(".weight") + ending: part for ending, part in parts.items()}, values

    return _twins(model, scheme.config, rf"{modules}\.weight$", convert)


def with_mxfp4(model: TinyModel) -> tuple[TinyModel, TinyModel]:
    """The same for gpt-oss's experts."""

    def convert(name: str, weights: Any) -> tuple[Parts, Any]:
        blocks = weights.swapaxes(1, 2).reshape(len(weights), weights.shape[2], -1, 32)
        exponents = np.ceil(np.log2(np.abs(blocks).max(axis=-1, keepdims=True) / 6))
        codes, values = _nearest(blocks / 2**exponents, E2M1)
        parts = {
            f"{name}_blocks": Tensor.of(codes[..., ::2] | codes[..., 1::2] << 4, "U8"),
            f"{name}_scales": Tensor.of(exponents[..., 0] + 127, "U8"),
        }
        return parts, (values * 2**exponents).reshape(*blocks.shape[:2], -1).swapaxes(1, 2)

    return _twins(model, {"quant_method": "mxfp4"}, r"experts\.\w+_proj$", convert)
