"""Keeps a Python peer loaded in a process of its own, which is stopped while anything else is timed."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from timing import PINNED_OPENMP, CannotRun


class Worker:
    """The other end is engines.py. It starts at the first call."""

    def __init__(
        self, engine: str, model: Path, threads: int, options: Sequence[str], log_file: Path
    ) -> None:
        script = Path(__file__).with_name("engines.py")
        self._command = [sys.executable, str(script), engine, str(model), str(threads), *options]
        self._threads = threads
        self._log_file = log_file
        self._process: subprocess.Popen[str] | None = None

    def call(self, method: str, **arguments: Any) -> tuple[float, Any]:
        """The seconds that the method took, and what it returned."""
        process = self._process = self._process or self._start()
        assert process.stdin and process.stdout
        process.send_signal(signal.SIGCONT)
        if process.poll() is None:
            print(json.dumps([method, arguments]), file=process.stdin, flush=True)
        reply = process.stdout.readline()
        if not reply:
            raise CannotRun(f"its process ended with status {process.wait()}; see {self._log_file}")
        # Thread pools spin for a while after their work, which would slow whoever runs next.
        process.send_signal(signal.SIGSTOP)
        seconds, value = json.loads(reply)
        return seconds, value

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()

    def _start(self) -> subprocess.Popen[str]:
        env = {**os.environ, **PINNED_OPENMP, "OMP_NUM_THREADS": str(self._threads)}
        with self._log_file.open("w") as log:
            # In a group of its own, a stopped worker is hung up by the kernel if the benchmark dies.
            return subprocess.Popen(
                self._command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=env,
                text=True,
                process_group=0,
            )
