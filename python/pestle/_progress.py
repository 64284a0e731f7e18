"""Telling of downloads."""

import sys
from collections.abc import Callable
from dataclasses import dataclass

from pestle import _checks


@dataclass(frozen=True)
class Progress:
    """How far a download or `quantize` has come. Its last report has `done_bytes == total_bytes`."""

    task: str
    done_bytes: int
    total_bytes: int


Listener = Callable[[Progress], object]


def _show(progress: Progress) -> None:
    done, total = progress.done_bytes, progress.total_bytes
    name = "".join(character for character in progress.task if character.isprintable())
    line = f"\r{name}: {done / 2**20:,.0f} of {total / 2**20:,.0f} MiB\x1b[K"
    print(line if done < total else "\r\x1b[K", end="", file=sys.stderr, flush=True)


def listener_for(progress: bool | Listener) -> Listener | None:
    if callable(progress):
        return progress
    if not isinstance(progress, bool):
        _checks.wrong_type(progress, "progress", "True, False or a function")
    return _show if progress and sys.stderr is not None and sys.stderr.isatty() else None
