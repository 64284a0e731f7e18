"""SGEMM against OpenBLAS, BLIS and MKL. Each run of each library is a process of sgemm_run.py."""

import json
import re
import sys
import sysconfig
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from harness.programs import python_module
from harness.report import Comparison, Limit
from harness.session import Session
from harness.timing import CannotRun, Entrant, log, output_of

# Settings are tried at edges up to this, so that a product which takes a minute runs only to be timed.
TRIAL_EDGE = 2048
LIKWID_PEAK_KERNELS = ["peakflops_sp_avx512_fma", "peakflops_sp_avx_fma"]
LIKWID_PEAK_RUNS = 3


@dataclass(frozen=True)
class Shape:
    """A row-major product of m × k and k × n."""

    m: int
    n: int
    k: int
    transpose_b: bool = False

    def __str__(self) -> str:
        if self.m == self.n == self.k:
            return f"size {self.m}"
        return f"M {self.m}, N {self.n}, K {self.k}" + (", B transposed" if self.transpose_b else "")


SHAPES = {
    "1024": Shape(1024, 1024, 1024),
    "4096": Shape(4096, 4096, 4096),
    "8192": Shape(8192, 8192, 8192),
    "16384": Shape(16384, 16384, 16384),
    "m16": Shape(16, 4096, 4096),
    "m16-transposed": Shape(16, 4096, 4096, transpose_b=True),
    "m64": Shape(64, 4096, 4096),
    "n16": Shape(4096, 16, 4096),
    "k16": Shape(4096, 4096, 16),
}


@dataclass(frozen=True)
class Library:
    name: str
    folder: Path
    pattern: str
    settings: Mapping[str, Mapping[str, str]]
    """Environment variables, by label."""
    symbol: str = "cblas_sgemm"

    def rate(self, setting: str, shape: Shape) -> float:
        path = min(self.folder.glob(self.pattern), default=None)
        if not path:
            raise CannotRun(f"there is no {self.folder / self.pattern}")
        command = [
            *python_module("peers.sgemm_run"),
            path,
            self.symbol,
            shape.m,
            shape.n,
            shape.k,
            int(shape.transpose_b),
        ]
        return float(json.loads(output_of(command, self.settings[setting])))


def libraries(pestle_program: Path, threads: int) -> list[Library]:
    count = str(threads)
    return [
        Library(
            "Pestle",
            pestle_program.resolve().parents[1] / "lib",
            "libpestle_blas.so",
            {"": {"PESTLE_BLAS_THREADS": count}},
        ),
        Library(
            "OpenBLAS",
            Path(sysconfig.get_path("platlib")),
            "scipy_openblas32/lib/libscipy_openblas*.so",
            {"": {"OPENBLAS_NUM_THREADS": count}},
            "scipy_cblas_sgemm",
        ),
        Library(
            "BLIS",
            Path("/usr/lib"),
            "*/blis-openmp/libblis.so.*",
            {
                "own split": {"BLIS_NUM_THREADS": count},
                "split by JC": {"BLIS_JC_NT": count},
                "split by IC": {"BLIS_IC_NT": count},
            },
        ),
        Library(
            "MKL",
            Path(sys.prefix) / "lib",
            "libmkl_rt.so*",
            {
                "own split": {"MKL_NUM_THREADS": count, "MKL_DYNAMIC": "false"},
                "one stripe": {"MKL_NUM_THREADS": count, "MKL_DYNAMIC": "false", "MKL_NUM_STRIPES": "1"},
                "a stripe a thread": {
                    "MKL_NUM_THREADS": count,
                    "MKL_DYNAMIC": "false",
                    "MKL_NUM_STRIPES": count,
                },
            },
        ),
    ]


def _entrant(session: Session, library: Library, shape: Shape) -> Entrant:
    def entrant_at(size: Shape, labels: list[str]) -> Entrant:
        return Entrant(
            library.name, {each: partial(library.rate, each, size) for each in labels}, warms_itself=True
        )

    labels = list(library.settings)
    if min(shape.m, shape.n, shape.k) > TRIAL_EDGE:
        smaller = entrant_at(replace(shape, m=TRIAL_EDGE, n=TRIAL_EDGE, k=TRIAL_EDGE), labels)
        try:
            labels = [session.trials.best_setting(smaller, lower_is_better=False)]
        except CannotRun as error:
            log(f"  {library.name}: {error}")
    return entrant_at(shape, labels)


def _likwid_gflops(threads: int) -> float:
    for kernel in LIKWID_PEAK_KERNELS:
        command = ["likwid-bench", "-t", kernel, "-W", f"N:{16 * threads}kB:{threads}", "-i", 100_000]
        try:
            outputs = [output_of(command) for _ in range(LIKWID_PEAK_RUNS)]
        except CannotRun:
            continue  # The processor lacks these instructions.
        return max(map(float, re.findall(r"MFlops/s:\s*([\d.]+)", "".join(outputs))), default=0) / 1000
    log("  likwid-bench gave no FMA peak")
    return 0


def fma_peak(session: Session) -> float:
    """GFLOP/s: the higher of Pestle's probe and likwid-bench."""
    own = session.pestle.json("bench", "--kernel", "limits", "--size", 1 << 20)["gflops"]
    return max(float(own), _likwid_gflops(session.threads))


def sgemm(session: Session, shape: Shape) -> Comparison:
    entrants = [_entrant(session, each, shape) for each in libraries(session.pestle.path, session.threads)]
    peak = fma_peak(session)
    results = session.alternate(entrants)
    limit = Limit(results[0].median, max(peak, fma_peak(session)), "GFLOP/s") if results[0].samples else None
    return Comparison("SGEMM", str(shape), "GFLOP/s", 1, results, limit=limit)
