"""Watching the program while it runs."""

import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

PATIENCE_SECONDS = 120

# A child's peak starts at its parent's size, so a fresh interpreter stands between pytest and the program.
REPORT_PEAK = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)"
)


@contextmanager
def started(pestle, *args, env=None, **streams):
    """The running program, with unbuffered pipes for the streams that are not given."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | streams
    command = [pestle.binary, *map(str, args)]
    with subprocess.Popen(command, env=pestle.environment(env), bufsize=0, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def peak_megabytes(pestle, *args):
    return int(pestle(*args, prefix=[sys.executable, "-c", REPORT_PEAK]).stderr.split()[-1]) / 1024


def permitted(*prefix):
    """The command prefix, unless it cannot run here."""
    if subprocess.run([*prefix, "true"], capture_output=True, check=False).returncode != 0:
        pytest.skip(f"{prefix[0]} is not permitted here")
    return prefix
