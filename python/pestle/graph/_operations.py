"""Operations that are no methods. Layers have PyTorch's layouts and arguments."""

from collections.abc import Iterable, Sequence
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from pestle import _checks, _core
from pestle._errors import InvalidArgumentError
from pestle.graph._array import Array, Operand, any_axis, any_size, as_buffer, core_of, integers

Pair = int | Sequence[int]
Boundary = Literal["constant", "edge", "wrap", "reflect", "symmetric", "valid"]


def _if_given(value: object, name: str) -> list[_core.Array]:
    return [] if value is None else [core_of(value, name)]


def _pair(value: object, name: str) -> list[int]:
    sides = integers(value, name)
    if len(sides) not in (1, 2):
        raise InvalidArgumentError(f"{name} must be one number or two, not {len(sides)}")
    return [sides[0], sides[-1]]


def _beyond(boundary: object, fill: object) -> tuple[int, float]:
    names = get_args(Boundary)
    if _checks.text(boundary, "boundary") not in names:
        raise InvalidArgumentError(f"boundary must be one of {', '.join(names)}, not {boundary!r}")
    return names.index(boundary), _checks.real(fill, "fill")


def _window(size: Pair, stride: Pair | None, padding: Pair) -> tuple[list[int], list[int], list[int]]:
    return _pair(size, "size"), _pair(size if stride is None else stride, "stride"), _pair(padding, "padding")


def maximum(a: Operand, b: Operand) -> Array:
    return Array(core_of(a, "a").maximum(core_of(b, "b")))


def minimum(a: Operand, b: Operand) -> Array:
    return Array(core_of(a, "a").minimum(core_of(b, "b")))


def sqrt(x: Operand) -> Array:
    return Array(core_of(x, "x").sqrt())


def exp(x: Operand) -> Array:
    """It is 0 below -87, where e^x is about to become subnormal."""
    return Array(core_of(x, "x").exp())


def log(x: Operand) -> Array:
    return Array(core_of(x, "x").log())


def sin(x: Operand) -> Array:
    return Array(core_of(x, "x").sin())


def cos(x: Operand) -> Array:
    return Array(core_of(x, "x").cos())


def tanh(x: Operand) -> Array:
    return Array(core_of(x, "x").tanh())


def sigmoid(x: Operand) -> Array:
    return Array(core_of(x, "x").sigmoid())


def relu(x: Operand) -> Array:
    return Array(core_of(x, "x").relu())


def silu(x: Operand) -> Array:
    return Array(core_of(x, "x").silu())


def gelu(x: Operand, *, approximate: bool = False) -> Array:
    """With `approximate`, the form that has a tanh."""
    return Array(core_of(x, "x").gelu(_checks.flag(approximate, "approximate")))


def concatenate(parts: Iterable[Operand], axis: int = 0) -> Array:
    cores = _checks.items(parts, "parts", "a list of arrays", core_of)
    return Array(_core.concatenate(cores, any_axis(axis, "axis")))


def pad(x: Operand, axis: int, before: int, after: int, fill: float = 0) -> Array:
    sizes = any_size(before, "before"), any_size(after, "after")
    return Array(core_of(x, "x").pad(any_axis(axis, "axis"), *sizes, _checks.real(fill, "fill")))


def gather(x: Operand, indices: Operand, axis: int = 0) -> Array:
    """NumPy's `take`. A run that meets an index out of range raises an error."""
    return Array(core_of(x, "x").gather(core_of(indices, "indices", np.int32), any_axis(axis, "axis")))


def matmul(a: Operand, b: Operand) -> Array:
    return Array(core_of(a, "a").matmul(core_of(b, "b")))


def linear(x: Operand, weight: Operand, bias: "Operand | None" = None) -> Array:
    """The weight is outputs x inputs."""
    return Array(core_of(x, "x").linear(core_of(weight, "weight"), _if_given(bias, "bias")))


def softmax(x: Operand, axis: int = -1) -> Array:
    return Array(core_of(x, "x").softmax(any_axis(axis, "axis")))


def log_softmax(x: Operand, axis: int = -1) -> Array:
    return Array(core_of(x, "x").log_softmax(any_axis(axis, "axis")))


def layer_norm(
    x: Operand, weight: "Operand | None" = None, bias: "Operand | None" = None, eps: float = 1e-5
) -> Array:
    """Over as many last axes as the weight has, or over one."""
    parameters = _if_given(weight, "weight"), _if_given(bias, "bias")
    return Array(core_of(x, "x").layer_norm(*parameters, _checks.real(eps, "eps")))


def rms_norm(x: Operand, weight: "Operand | None" = None, eps: float = 1e-6) -> Array:
    return Array(core_of(x, "x").rms_norm(_if_given(weight, "weight"), _checks.real(eps, "eps")))


def batch_norm(
    x: Operand, running_mean: Operand, running_var: Operand, weight: Operand, bias: Operand, eps: float = 1e-5
) -> Array:
    """With stored statistics, along axis 1. It is folded into the weights before it where it can be."""
    statistics = core_of(running_mean, "running_mean"), core_of(running_var, "running_var")
    parameters = core_of(weight, "weight"), core_of(bias, "bias")
    return Array(core_of(x, "x").batch_norm(*statistics, *parameters, _checks.real(eps, "eps")))


def conv2d(
    x: Operand,
    weight: Operand,
    bias: "Operand | None" = None,
    *,
    stride: Pair = 1,
    padding: Pair = 0,
    dilation: Pair = 1,
    groups: int = 1,
) -> Array:
    """`x` is batch x channels x height x width; the weight, outputs x channels / groups x height x width."""
    parameters = core_of(weight, "weight"), _if_given(bias, "bias")
    steps = _pair(stride, "stride"), _pair(padding, "padding"), _pair(dilation, "dilation")
    return Array(core_of(x, "x").conv2d(*parameters, *steps, any_size(groups, "groups")))


def max_pool2d(x: Operand, size: Pair, *, stride: Pair | None = None, padding: Pair = 0) -> Array:
    return Array(core_of(x, "x").max_pool2d(*_window(size, stride, padding)))


def avg_pool2d(x: Operand, size: Pair, *, stride: Pair | None = None, padding: Pair = 0) -> Array:
    """Padding counts, as zeros."""
    return Array(core_of(x, "x").avg_pool2d(*_window(size, stride, padding)))


def shift(
    x: Operand, offsets: int | Sequence[int], boundary: Boundary = "constant", fill: float = 0
) -> Array:
    """At each point, the value at that point plus `offsets`, which are for the last axes."""
    return Array(core_of(x, "x").shift(integers(offsets, "offsets"), *_beyond(boundary, fill)))


def stencil(x: Operand, weights: ArrayLike, boundary: Boundary = "constant", fill: float = 0) -> Array:
    """The weighted sum of each point's neighbours, along the last axes.

    `weights` has 2 * halo + 1 values along each, with the point in the middle. Boundaries are as in
    `numpy.pad`; with "valid", the halo is the array's own rim, and the result leaves it out.
    """
    core, window = core_of(x, "x"), as_buffer(weights, "weights", np.float32)
    if any(size % 2 == 0 for size in window.shape):
        raise InvalidArgumentError(
            f"stencil of {tuple(core.shape())} and {window.shape}: the weights need odd sizes"
        )
    halo = [size // 2 for size in window.shape]
    return Array(core.stencil(window.ravel().tolist(), halo, *_beyond(boundary, fill)))
