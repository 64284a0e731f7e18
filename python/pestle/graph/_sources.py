"""Where arrays come from."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from pestle import _checks, _core, _options, _waiting
from pestle._errors import InvalidArgumentError
from pestle._progress import Listener, listener_for
from pestle.graph._array import Array, core_of, integers


def input(name: str, shape: int | Sequence[int], dtype: DTypeLike = np.float32) -> Array:
    """Stands for an array that each run is given. Integers are for `gather`."""
    kind = np.dtype(dtype)
    if kind not in (np.float32, np.int32):
        raise InvalidArgumentError(f"dtype must be float32 or int32, not {kind}")
    return Array(_core.input(_checks.text(name, "name"), integers(shape, "shape"), kind == np.int32))


def constant(values: ArrayLike) -> Array:
    """A copy, as float32, or as int32 if they are integers."""
    return Array(core_of(values, "values", None))


def load_weights(source: _options.Path, *, progress: bool | Listener = True) -> dict[str, Array]:
    """The tensors of a safetensors file, a model's folder or a Hub id, as constants. The files are mapped."""
    task = _core.load_weights(_checks.path(source, "source"))
    return {name: Array(core) for name, core in _waiting.result_of(task, listener_for(progress)).items()}
