"""Array kernels in each library, as a worker: `peers.array_engines LIBRARY KERNEL THREADS`."""

import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

SHAPES = {
    "chain": (8192, 4096),
    "softmax": (8192, 4096),
    "layer-norm": (8192, 4096),
    "sum": (1 << 26,),
    "stencil": (384, 384, 384),
}
RUNS = 7
Kernel = Callable[[], Any]


def chain(x: Any, y: Any, tanh: Callable[[Any], Any]) -> Any:
    return tanh(x * 1.5 + y) * x - y * 0.25


def seven_points(padded: Any) -> Any:
    """On a cube that has its halo of zeros already, which spares the peers the boundary."""
    inner, low, high = slice(1, -1), slice(None, -2), slice(2, None)
    neighbours = padded[low, inner, inner] + padded[high, inner, inner] + padded[inner, low, inner]
    neighbours = (
        neighbours + padded[inner, high, inner] + padded[inner, inner, low] + padded[inner, inner, high]
    )
    return 0.4 * padded[inner, inner, inner] + 0.1 * neighbours


def operands(name: str) -> list[Any]:
    random, shape = np.random.default_rng(1), SHAPES[name]
    shapes = {"chain": [shape, shape], "layer-norm": [shape, shape[1:], shape[1:]]}.get(name, [shape])
    return [random.random(each, np.float32) for each in shapes]


def bytes_moved(name: str) -> int:
    """Each value is read once, and each result written once."""
    return 4 * int(np.prod(SHAPES[name])) * {"chain": 3, "sum": 1}.get(name, 2)


def pestle_kernel(name: str, values: list[Any], threads: int) -> Kernel:
    from pestle import graph

    weights = np.zeros((3, 3, 3))
    weights[:, 1, 1] = weights[1, :, 1] = weights[1, 1, :] = 0.1
    weights[1, 1, 1] = 0.4
    functions: dict[str, Callable[..., graph.Array]] = {
        "chain": lambda x, y: chain(x, y, graph.tanh),
        "softmax": graph.softmax,
        "layer-norm": graph.layer_norm,
        "sum": lambda x: x.sum(),
        "stencil": lambda x: graph.stencil(x, weights),
    }
    inputs = [graph.input("x", each.shape) for each in values]
    program = graph.compile(inputs, functions[name](*inputs), threads=threads)
    return lambda: program(*values)


def numpy_kernel(name: str, values: list[Any], _threads: int) -> Kernel:
    def softmax(x: Any) -> Any:
        result = x - x.max(-1, keepdims=True)
        np.exp(result, out=result)
        return np.divide(result, result.sum(-1, keepdims=True), out=result)

    def layer_norm(x: Any, weight: Any, bias: Any) -> Any:
        result = x - x.mean(-1, keepdims=True)
        result /= np.sqrt(np.einsum("ij,ij->i", result, result)[:, None] / x.shape[-1] + 1e-5)
        return np.add(np.multiply(result, weight, out=result), bias, out=result)

    functions: dict[str, Callable[..., Any]] = {
        "chain": lambda x, y: chain(x, y, np.tanh),
        "softmax": softmax,
        "layer-norm": layer_norm,
        "sum": np.sum,
        "stencil": seven_points,
    }
    given = [np.pad(values[0], 1)] if name == "stencil" else values
    return lambda: functions[name](*given)


def torch_kernel(name: str, values: list[Any], threads: int, compiled: bool = False) -> Kernel:
    import torch

    torch.set_num_threads(threads)
    functions: dict[str, Callable[..., Any]] = {
        "chain": lambda x, y: chain(x, y, torch.tanh),
        "softmax": lambda x: torch.softmax(x, -1),
        "layer-norm": lambda x, weight, bias: torch.nn.functional.layer_norm(x, weight.shape, weight, bias),
        "sum": lambda x: x.sum(),
        "stencil": seven_points,
    }
    function = torch.compile(functions[name], dynamic=False) if compiled else functions[name]
    given = [torch.from_numpy(np.pad(each, 1) if name == "stencil" else each).clone() for each in values]
    return lambda: function(*given)


LIBRARIES: dict[str, Callable[[str, list[Any], int], Kernel]] = {
    "Pestle": pestle_kernel,
    "NumPy": numpy_kernel,
    "PyTorch": torch_kernel,
    "torch.compile": lambda name, values, threads: torch_kernel(name, values, threads, compiled=True),
}


def serve(library: str, name: str, threads: str) -> None:
    """Answers each line with the median time of a few runs, and a sample of the result."""
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What a library prints must not pass for a reply.
    kernel = LIBRARIES[library](name, operands(name), int(threads))
    sample = np.asarray(kernel()).ravel()[::100_003].tolist()
    for _ in sys.stdin:
        times = []
        for _ in range(RUNS):
            start = time.perf_counter()
            kernel()
            times.append(time.perf_counter() - start)
        print(json.dumps([statistics.median(times), sample]), file=replies, flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])
