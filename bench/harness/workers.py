"""Keeps a peer loaded in a process of its own, which is stopped while anything else is timed."""

import json
import os
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness.timing import PINNED_OPENMP, CannotRun


class Worker:
    """Its process starts when it is first needed, and runs only until it has printed its next line."""

    def __init__(self, command: Sequence[object], threads: int, log_file: Path) -> None:
        self._command = [str(word) for word in command]
        self._threads = threads
        self._log_file = log_file
        self._process: subprocess.Popen[str] | None = None

    def next_line(self, request: str = "") -> str:
        process = self._process = self._process or self._start()
        assert process.stdin and process.stdout
        process.send_signal(signal.SIGCONT)
        if request and process.poll() is None:
            print(request, file=process.stdin, flush=True)
        line: str = process.stdout.readline()
        if not line:
            raise CannotRun(f"its process ended with status {process.wait()}; see {self._log_file}")
        # Thread pools spin for a while after their work, which would slow whoever runs next.
        process.send_signal(signal.SIGSTOP)
        return line

    def call(self, method: str, **arguments: Any) -> tuple[float, Any]:
        """The seconds that a method of engines.py took, and what it returned."""
        seconds, value = json.loads(self.next_line(json.dumps([method, arguments])))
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
