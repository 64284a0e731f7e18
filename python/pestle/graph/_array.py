"""The array of a graph, and its operators."""

from __future__ import annotations

import math
from collections.abc import Sequence
from types import EllipsisType
from typing import Any, NoReturn, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from pestle import _checks, _core
from pestle._errors import InvalidArgumentError

Operand: TypeAlias = "Array | ArrayLike"
Axes: TypeAlias = int | Sequence[int] | None
Index: TypeAlias = SupportsIndex | slice | EllipsisType | None

any_size = _checks.integer(-(2**62), 2**62)
any_axis = _checks.integer(-_checks.INT32_MAX)


def integers(value: object, name: str, check: _checks.Check[int] = any_size) -> list[int]:
    if isinstance(value, int | np.integer):
        return [check(value, name)]
    return _checks.items(value, name, "an int or a sequence of them", check)


def as_buffer(value: object, name: str, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """The array itself if it is fit to be read in place. By default integers stay integers."""
    values = np.asarray(value)
    if values.dtype.kind not in ("iu" if dtype is np.int32 else "biuf"):
        wanted = "integers" if dtype is np.int32 else "real numbers"
        given = values.dtype.name if isinstance(value, np.ndarray) else type(value).__name__
        raise TypeError(f"{name} must hold {wanted}, not {given}")
    if dtype is None:
        dtype = np.int32 if values.dtype.kind in "iu" else np.float32
    if dtype is np.int32 and values.dtype != np.int32 and not np.array_equal(values.astype(dtype), values):
        raise InvalidArgumentError(f"{name} has an integer that does not fit 32 bits")
    return np.require(values, dtype, ["C_CONTIGUOUS", "ALIGNED"])


def core_of(value: object, name: str, dtype: DTypeLike | None = np.float32) -> _core.Array:
    """Numbers and NumPy arrays become constants."""
    if isinstance(value, Array):
        return value._core
    values = as_buffer(value, name, dtype)
    return _core.constant(values, values.shape)


class Array:
    """Stands for values that a program will compute. It has NumPy's arithmetic and basic indexing."""

    __module__ = "pestle.graph"
    __array_ufunc__ = None  # NumPy then leaves `ndarray + Array` to this class.

    def __init__(self, core: _core.Array) -> None:
        if not isinstance(core, _core.Array):
            raise TypeError("an Array comes from graph.input(), graph.constant() or graph.load_weights()")
        self._core = core

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._core.shape())

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype[np.float32 | np.int32]:
        return np.dtype(np.int32 if self._core.holds_integers() else np.float32)

    @property
    def T(self) -> Array:
        return self.transpose()

    def __repr__(self) -> str:
        return f"<pestle.graph.Array: {self.dtype} {self.shape}>"

    def __array__(self, *_args: object, **_options: object) -> NoReturn:
        raise TypeError("an Array has no values; compile the graph and run it")

    def __bool__(self) -> NoReturn:
        self.__array__()

    def __eq__(self, other: object) -> NoReturn:
        raise TypeError("a graph has no comparisons; give a mask as an input")

    __hash__ = object.__hash__

    def __add__(self, other: Operand) -> Array:
        return Array(self._core.add(core_of(other, "an operand")))

    def __sub__(self, other: Operand) -> Array:
        return Array(self._core.subtract(core_of(other, "an operand")))

    def __mul__(self, other: Operand) -> Array:
        return Array(self._core.multiply(core_of(other, "an operand")))

    def __truediv__(self, other: Operand) -> Array:
        return Array(self._core.divide(core_of(other, "an operand")))

    def __matmul__(self, other: Operand) -> Array:
        return Array(self._core.matmul(core_of(other, "an operand")))

    def __radd__(self, other: Operand) -> Array:
        return Array(core_of(other, "an operand")) + self

    def __rsub__(self, other: Operand) -> Array:
        return Array(core_of(other, "an operand")) - self

    def __rmul__(self, other: Operand) -> Array:
        return Array(core_of(other, "an operand")) * self

    def __rtruediv__(self, other: Operand) -> Array:
        return Array(core_of(other, "an operand")) / self

    def __rmatmul__(self, other: Operand) -> Array:
        return Array(core_of(other, "an operand")) @ self

    def __neg__(self) -> Array:
        return self * -1

    def __abs__(self) -> Array:
        return Array(self._core.abs())

    def __pow__(self, exponent: int) -> Array:
        """For whole exponents from 1, by squaring."""
        if _checks.integer(1)(exponent, "the exponent") == 1:
            return self
        half = self ** (exponent // 2)
        return half * half * self if exponent % 2 else half * half

    def __getitem__(self, key: Index | tuple[Index, ...]) -> Array:
        parts = list(key) if isinstance(key, tuple) else [key]
        unnamed = self.ndim - sum(part is not None and part is not ... for part in parts)
        gaps = [place for place, part in enumerate(parts) if part is ...]
        if unnamed < 0 or len(gaps) > 1:
            raise IndexError(f"too many indices for an array of {self.shape}")
        gap = gaps[0] if gaps else len(parts)
        parts[gap : gap + 1] = [slice(None)] * unnamed
        core, shape, axis = self._core, [], 0
        for part in parts:
            if part is None:
                shape.append(1)
                continue
            size = self.shape[axis]
            if isinstance(part, slice):
                taken = range(size)[part]
                core = core.slice(axis, taken.start, len(taken), taken.step if len(taken) > 1 else 1)
                shape.append(len(taken))
            elif isinstance(part, bool) or not isinstance(part, int | np.integer):
                _checks.wrong_type(part, "an index", "an int, a slice, None or ... (see graph.gather)")
            elif -size <= part < size:
                core = core.slice(axis, int(part) % size, 1, 1)
            else:
                raise IndexError(f"the index {part} is out of range for axis {axis} of {self.shape}")
            axis += 1
        return Array(core.reshape(shape))

    def reshape(self, *shape: int | Sequence[int]) -> Array:
        return Array(self._core.reshape(integers(shape[0] if len(shape) == 1 else shape, "shape")))

    def transpose(self, *axes: int | Sequence[int]) -> Array:
        order = integers(axes[0] if len(axes) == 1 else axes, "axes", any_axis)
        return Array(self._core.transpose(order if axes else list(reversed(range(self.ndim)))))

    def sum(self, axis: Axes = None, *, keepdims: bool = False) -> Array:
        return Array(self._core.sum(*self._reduction(axis, keepdims)))

    def mean(self, axis: Axes = None, *, keepdims: bool = False) -> Array:
        return Array(self._core.mean(*self._reduction(axis, keepdims)))

    def max(self, axis: Axes = None, *, keepdims: bool = False) -> Array:
        return Array(self._core.max(*self._reduction(axis, keepdims)))

    def min(self, axis: Axes = None, *, keepdims: bool = False) -> Array:
        return Array(self._core.min(*self._reduction(axis, keepdims)))

    def _reduction(self, axis: Axes, keepdims: bool) -> tuple[list[int], bool]:
        axes = list(range(self.ndim)) if axis is None else integers(axis, "axis", any_axis)
        return axes, _checks.flag(keepdims, "keepdims")
