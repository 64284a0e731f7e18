"""libpestle_blas.so as other programs meet it."""

import os
import re
import subprocess
import sys
import sysconfig
import textwrap
from pathlib import Path

import pytest

# A sanitizer's runtime has to be loaded first, and these programs are built without one.
pytestmark = pytest.mark.release_only

NETLIB = Path("/usr/lib") / sysconfig.get_config_var("MULTIARCH") / "blas"

PRELUDE = """
import ctypes, os, sys, threading, time
import numpy as np
library = ctypes.CDLL(sys.argv[1], use_errno=True)
a = np.random.default_rng(0).integers(-9, 9, (200, 200)).astype(np.float32)
expected = np.einsum("ij,jk", a, a)

def square(lda=200):
    c = np.zeros_like(a)
    into, of = ctypes.c_void_p(c.ctypes.data), ctypes.c_void_p(a.ctypes.data)
    one, zero = ctypes.c_float(1), ctypes.c_float(0)
    library.cblas_sgemm(101, 111, 111, 200, 200, 200, one, of, lda, of, 200, zero, into, 200)
    return c

def check():
    assert (square() == expected).all()

def threads():
    return len(os.listdir("/proc/self/task"))
"""


@pytest.fixture(scope="module")
def library(pestle):
    return Path(pestle.binary).parents[1] / "lib/libpestle_blas.so"


def run(*command, env=None, **options):
    done = subprocess.run(
        command, capture_output=True, text=True, env={**os.environ, **(env or {})}, timeout=120, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def script(library, text, threads="3"):
    env = {"PESTLE_BLAS_THREADS": threads, "OPENBLAS_NUM_THREADS": "1"}
    return run(sys.executable, "-c", PRELUDE + textwrap.dedent(text), library, env=env)


@pytest.mark.parametrize("sizes", ["0 1 2 3 5 9", "7 16 17 31 64 65"])
@pytest.mark.parametrize(("level", "routine"), [(2, "cblas_sgemv"), (3, "cblas_sgemm")])
def test_netlib(library, tmp_path, level, routine, sizes):
    settings = (NETLIB / f"sin{level}").read_text()
    settings = re.sub(rf"^((?!{routine})cblas_\w+ +)T", r"\1F", settings, flags=re.MULTILINE)
    settings, count = re.subn(r"^[\d ]+ (VALUES OF N)$", rf"{sizes} \1", settings, flags=re.MULTILINE)
    assert count == 1
    env = {"LD_PRELOAD": str(library), "LD_LIBRARY_PATH": str(NETLIB), "LD_DEBUG": "bindings"}
    done = run(NETLIB / f"xscblat{level}", input=settings, cwd=tmp_path, env=env)

    passed = re.findall(rf"{routine} +PASSED THE ([A-Z -]+?)(?: +COMPUTATIONAL|$)", done.stdout, re.MULTILINE)
    assert passed == ["TESTS OF ERROR-EXITS", "COLUMN-MAJOR", "ROW-MAJOR"], done.stdout
    assert "***" not in done.stdout
    # The loader's log shows whose routine was tested, and that it reported to the program's own handler.
    bindings = re.findall(r"binding file \S*?([^/\s]+) .* to \S*?([^/\s]+) .* symbol `(\w+)'", done.stderr)
    assert {to for _, to, symbol in bindings if symbol == routine} == {library.name}
    assert (library.name, f"xscblat{level}", "cblas_xerbla") in bindings


def test_it_exports_only_its_interface(library):
    lines = run("nm", "--dynamic", "--defined-only", "--demangle", library).stdout.splitlines()
    names = {line.split(maxsplit=2)[2].partition("(")[0] for line in lines}
    methods = ["Context", "~Context", "threads", "gemm", "gemv", "gemm_batch"]
    assert {name for name in names if not name.endswith(" for pestle::Error")} == {
        "cblas_sgemm",
        "cblas_sgemv",
        "cblas_xerbla",
        *(f"pestle::blas::Context::{method}" for method in methods),
    }


def test_it_needs_nothing_of_the_engine(library):
    needed = set(re.findall(r"NEEDED +lib([\w+]+)", run("objdump", "-p", library).stdout))
    assert "hwloc" in needed
    assert needed <= {"hwloc", "fmt", "stdc++", "gcc_s", "m", "c"}


def test_a_bad_argument_sets_errno_and_the_program_goes_on(library):
    done = script(
        library,
        """
        import errno
        assert not square(lda=199).any()
        assert ctypes.get_errno() == errno.EINVAL
        check()
        print("went on")
        """,
    )
    assert (done.stdout, done.stderr) == ("went on\n", "")


@pytest.mark.parametrize("count", ["1", "3"])
def test_the_variable_sets_the_threads(library, count):
    assert script(library, "check(); print(threads())", count).stdout.strip() == count


@pytest.mark.parametrize("value", ["", "many"])
def test_otherwise_threads_follow_affinity(library, value):
    text = "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); check(); print(threads())"
    assert script(library, text, value).stdout.strip() == "1"


def test_idle_workers_sleep(library):
    script(
        library,
        """
        check()
        workers = set(os.listdir("/proc/self/task")) - {str(os.getpid())}
        assert len(workers) == 2
        while any(open(f"/proc/self/task/{each}/stat").read().split()[2] != "S" for each in workers):
            time.sleep(0.01)
        """,
    )


def test_a_forked_child_starts_its_own_threads(library):
    script(
        library,
        """
        check()
        if os.fork() == 0:
            check()
            os._exit(threads())
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 3
        check()
        """,
    )


def test_forking_while_other_threads_multiply(library):
    script(
        library,
        """
        from concurrent.futures import ThreadPoolExecutor
        finished = threading.Event()

        def keep_checking():
            while not finished.is_set():
                check()

        with ThreadPoolExecutor() as pool:
            callers = [pool.submit(keep_checking) for _ in range(2)]
            statuses = []
            for _ in range(10):
                if os.fork() == 0:
                    os._exit(int((square() != expected).any()))
                statuses.append(os.wait()[1])
            finished.set()
        assert statuses == [0] * 10
        assert [caller.exception() for caller in callers] == [None, None]
        """,
    )
