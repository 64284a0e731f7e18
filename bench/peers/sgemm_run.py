"""`peers.sgemm_run LIBRARY SYMBOL M N K TRANSPOSE_B` prints the GFLOP/s of one library's cblas_sgemm."""

import ctypes
import os
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

ROW_MAJOR, NO_TRANSPOSE, TRANSPOSE = 101, 111, 112
LEAST_SECONDS = 0.5

Matrix = NDArray[np.float32]


def random_matrix(rows: int, columns: int) -> Matrix:
    """Every page is touched, and the first value starts a cache line, as the libraries advise."""
    memory = np.random.default_rng([rows, columns]).random(rows * columns + 16, dtype=np.float32)
    memory -= 0.5
    start = -memory.ctypes.data % 64 // 4
    return memory[start : start + rows * columns].reshape(rows, columns)


def bind(
    sgemm: Callable[..., object], a: Matrix, b: Matrix, c: Matrix, transpose_b: bool
) -> Callable[[], object]:
    def operand(matrix: Matrix) -> tuple[ctypes.c_void_p, int]:
        return ctypes.c_void_p(matrix.ctypes.data), matrix.shape[1]

    form = (ROW_MAJOR, NO_TRANSPOSE, TRANSPOSE if transpose_b else NO_TRANSPOSE, *c.shape, a.shape[1])
    return partial(sgemm, *form, ctypes.c_float(1), *operand(a), *operand(b), ctypes.c_float(0), *operand(c))


def thread_ids() -> set[int]:
    return set(map(int, os.listdir("/proc/self/task")))


def start(library: str, symbol: str) -> Callable[..., object]:
    """Loads the library, has it start its threads, and gives each a core."""
    cores = sorted(os.sched_getaffinity(0))
    others = thread_ids()
    sgemm: Callable[..., object] = ctypes.CDLL(library)[symbol]
    a, b, c = (random_matrix(1024, 1024) for _ in range(3))
    bind(sgemm, a, b, c, False)()
    for index, thread in enumerate([os.getpid(), *sorted(thread_ids() - others)]):
        os.sched_setaffinity(thread, {cores[index % len(cores)]})
    return sgemm


def measure(sgemm: Callable[..., object], m: int, n: int, k: int, transpose_b: bool) -> float:
    a, b, c = random_matrix(m, k), random_matrix(*((n, k) if transpose_b else (k, n))), random_matrix(m, n)
    multiply = bind(sgemm, a, b, c, transpose_b)
    seconds: list[float] = []
    while sum(seconds) < LEAST_SECONDS:
        before = time.perf_counter()
        multiply()
        seconds.append(time.perf_counter() - before)
    for row, column in np.random.default_rng(0).integers((m, n), size=(100, 2)):
        exact = (a[row].astype(np.float64) * (b[column] if transpose_b else b[:, column])).sum()
        if not abs(c[row, column] - exact) <= 1e-6 * k:
            sys.exit(f"output ({row}, {column}) is {c[row, column]} instead of {exact}")
    return 2 * m * n * k / statistics.median(seconds) / 1e9


if __name__ == "__main__":
    m, n, k, transpose_b = map(int, sys.argv[3:])
    print(measure(start(*sys.argv[1:3]), m, n, k, bool(transpose_b)))
