"""Runs an HTTP server on loopback for the length of one measurement."""

import os
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from harness.load import LOOPBACK
from harness.timing import CannotRun

START_SECONDS = 120


def _free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as listener:
        return int(listener.getsockname()[1])


def _is_healthy(port: int) -> bool:
    try:
        with closing(HTTPConnection(LOOPBACK, port, timeout=5)) as connection:
            connection.request("GET", "/health")
            return connection.getresponse().status == HTTPStatus.OK
    except (OSError, HTTPException):
        return False


@contextmanager
def serving(
    command: Sequence[object],
    log_file: Path,
    env: Mapping[str, str] | None = None,
    ends_in_order: bool = False,
) -> Iterator[tuple[int, int]]:
    """Gives the port and the process id, once the model is loaded."""
    port = _free_port()
    words = [str(word) for word in (*command, "--host", LOOPBACK, "--port", port)]
    with log_file.open("w") as log:
        process = subprocess.Popen(
            words,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd=log_file.parent,
            env={**os.environ, **(env or {})},
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while not _is_healthy(port):
            if process.poll() is not None:
                raise CannotRun(f"its server ended with status {process.returncode}; see {log_file}")
            if time.monotonic() > deadline:
                raise CannotRun(f"its server was not ready in {START_SECONDS} s; see {log_file}")
            time.sleep(0.05)
        yield port, process.pid
        if ends_in_order:
            process.terminate()
            process.wait(START_SECONDS)
    finally:
        process.kill()
        process.wait()
