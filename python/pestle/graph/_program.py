"""Compiling a graph, and running, explaining and profiling it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypedDict, TypeVar, Unpack, cast, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pestle import _checks, _core, _options, _waiting
from pestle._errors import InvalidArgumentError
from pestle.graph._array import Array, as_buffer

Floats = NDArray[np.float32]
Results = TypeVar("Results", Floats, tuple[Floats, ...])


class CompileOptions(TypedDict, total=False):
    """As for `pestle.load`."""

    threads: int | None
    isa: str | None
    device: str | None
    jit: bool | None


@dataclass(frozen=True)
class Profile:
    """What `pestle profile` prints and writes. `data` is its JSON."""

    table: str
    data: dict[str, Any] = field(repr=False)
    trace: str = field(repr=False)
    html: str = field(repr=False)

    def __str__(self) -> str:
        return self.table


def _require_shape(values: NDArray[Any], wanted: Array, name: str) -> None:
    if values.shape != wanted.shape:
        raise InvalidArgumentError(f"run: {name} has the shape {values.shape}, and must have {wanted.shape}")


def _destination(value: object, wanted: Array, name: str) -> Floats:
    if not isinstance(value, np.ndarray):
        _checks.wrong_type(value, name, "a NumPy array")
    flags = value.flags
    if value.dtype != np.float32 or not (flags.c_contiguous and flags.aligned and flags.writeable):
        raise InvalidArgumentError(f"{name} must be a writable, C-contiguous array of float32")
    _require_shape(value, wanted, name)
    return value


class Program(Generic[Results]):
    """A compiled graph, from `compile`. Calls from several threads take turns."""

    __module__ = "pestle.graph"

    def __init__(self, core: _core.Program, inputs: list[Array], outputs: list[Array], single: bool) -> None:
        if not isinstance(core, _core.Program):
            raise TypeError("a Program comes from graph.compile()")
        self._core, self._inputs, self._outputs, self._single = core, inputs, outputs, single

    def __call__(self, *inputs: ArrayLike, out: Results | None = None) -> Results:
        """C-contiguous inputs of the declared type are read in place, and any others converted first.

        The results are written straight to `out`, or to new arrays. They must not overlap the inputs.
        """
        buffers = self._buffers(inputs)
        if out is None:
            results = [np.empty(each.shape, np.float32) for each in self._outputs]
        else:
            given = list(out) if isinstance(out, tuple | list) else [out]
            if len(given) != len(self._outputs):
                raise InvalidArgumentError(f"out must have {len(self._outputs)} arrays, not {len(given)}")
            results = [_destination(each, self._outputs[i], f"out[{i}]") for i, each in enumerate(given)]
        self._core.run(buffers, results)
        return cast(Results, results[0] if self._single else tuple(results))

    def explain(self, *, full: bool = False) -> str:
        """As `pestle explain` does."""
        return self._core.explain(_checks.flag(full, "full"))

    def emit(self, language: str) -> str:
        """Its fused regions as one file of source code. `language` is "cuda", "hip" or "triton"."""
        return self._core.emit(_checks.text(language, "language"))

    def summary(self) -> dict[str, Any]:
        """As `pestle explain --json` does."""
        return dict(json.loads(self._core.explain_as_json()))

    def profile(self, *inputs: ArrayLike, repetitions: int = 5) -> Profile:
        count = _checks.integer(1, 1000)(repetitions, "repetitions")
        table, data, trace, html = self._core.profile(self._buffers(inputs), count)
        return Profile(table, json.loads(data), trace, html)

    def _buffers(self, inputs: Sequence[object]) -> list[NDArray[Any]]:
        if len(inputs) != len(self._inputs):
            raise TypeError(f"the program takes {len(self._inputs)} inputs, not {len(inputs)}")
        buffers = []
        for index, wanted in enumerate(self._inputs):
            buffers.append(as_buffer(inputs[index], f"input {index}", wanted.dtype.type))
            _require_shape(buffers[-1], wanted, f"input {index}")
        return buffers


def _array(value: object, name: str) -> Array:
    if not isinstance(value, Array):
        _checks.wrong_type(value, name, "a graph.Array")
    return value


def _arrays(value: object, name: str) -> list[Array]:
    return (
        [value] if isinstance(value, Array) else _checks.items(value, name, "a list of graph.Array", _array)
    )


@overload
def compile(
    inputs: Array | Sequence[Array], outputs: Array, **options: Unpack[CompileOptions]
) -> Program[Floats]: ...
@overload
def compile(
    inputs: Array | Sequence[Array], outputs: Sequence[Array], **options: Unpack[CompileOptions]
) -> Program[tuple[Floats, ...]]: ...
def compile(
    inputs: Array | Sequence[Array], outputs: Array | Sequence[Array], **options: Unpack[CompileOptions]
) -> Program[Any]:
    """A function from NumPy arrays for `inputs` to those of `outputs`: one array, or a tuple for a list."""
    sources, results = _arrays(inputs, "inputs"), _arrays(outputs, "outputs")
    checks = {name: _options.LOAD[name] for name in CompileOptions.__annotations__}
    task = _core.compile(
        [each._core for each in sources],
        [each._core for each in results],
        _checks.keywords(options, checks, "compile"),
    )
    return Program(_waiting.result_of(task), sources, results, isinstance(outputs, Array))
