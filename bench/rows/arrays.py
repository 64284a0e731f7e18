"""The rows that run array programs: fused kernels whose arrays are far larger than the caches."""

import statistics
from functools import partial

import numpy as np

from harness.limits import read_limit
from harness.programs import python_module
from harness.report import Comparison, Limit
from harness.session import Session
from harness.timing import CannotRun, Entrant
from peers.array_engines import LIBRARIES, SHAPES, bytes_moved

# Every side makes a new array for each result. With these, malloc hands back the last one's huge pages;
# otherwise most of the time would go to the kernel's zeroing of fresh ones.
WARM_MEMORY = (
    "GLIBC_TUNABLES=glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=4000000000:glibc.malloc.hugetlb=1"
)


def array_kernel(session: Session, name: str) -> Comparison:
    package = session.pestle.path.parents[1] / "python"
    samples: list[list[float]] = []

    def gb_s(library: str) -> float:
        command = [
            "env",
            WARM_MEMORY,
            *python_module("peers.array_engines", package),
            library,
            name,
            session.threads,
        ]
        seconds, sample = session.resident(library, command, session.threads).call("run")
        samples.append(sample)
        if not np.allclose(sample, samples[0], rtol=1e-4, atol=1e-5 if name != "softmax" else 0):
            raise CannotRun("its output differs from Pestle's")
        return bytes_moved(name) / seconds / 1e9

    results = session.alternate([Entrant(library, {"": partial(gb_s, library)}) for library in LIBRARIES])
    session.close_workers()
    probe = statistics.median(
        session.pestle.json("bench", "--kernel", "limits", "--size", bytes_moved(name))["gb_s"]
        for _ in range(3)
    )
    allowed = read_limit(session, bytes_moved(name), probe)
    limit = Limit(results[0].median, allowed, "GB/s") if results[0].samples else None
    return Comparison(" × ".join(map(str, SHAPES[name])), name, "GB/s", 1, results, limit=limit)
