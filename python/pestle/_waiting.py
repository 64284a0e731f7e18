"""Waiting for the extension's tasks, and passing on what they have to say."""

from __future__ import annotations

import contextlib
import inspect
import warnings
from collections.abc import Iterator
from typing import Any, TypeVar

from pestle import _core
from pestle._errors import Error, PestleWarning
from pestle._progress import Listener, Progress

T = TypeVar("T")

SECONDS_BETWEEN_SIGNAL_CHECKS = 0.02
SECONDS_TO_WIND_DOWN = 0.5


def warn(message: str) -> None:
    """Blames the line that called into this package."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and str(frame.f_globals.get("__package__")).split(".")[0] == __package__:
        frame, level = frame.f_back, level + 1
    del frame  # It would keep a dropped stream alive until the next collection.
    warnings.warn(message, PestleWarning, stacklevel=level)


def relay_warnings() -> None:
    for message in _core.take_warnings():
        warn(message)


def stop(task: _core.Task[Any]) -> None:
    """Usually leaves the model idle. Work that takes longer to notice ends by itself, unheard."""
    task.cancel()
    with contextlib.suppress(Error):  # In a fork's child there is nothing to wait for.
        task.wait(SECONDS_TO_WIND_DOWN, False)
    _core.take_warnings()


@contextlib.contextmanager
def stopping_on_error(task: _core.Task[Any]) -> Iterator[None]:
    """A traceback keeps the task alive, so dropping it is not enough."""
    try:
        yield
    except BaseException:
        stop(task)
        raise


def result_of(task: _core.Task[T], listener: Listener | None = None) -> T:
    with stopping_on_error(task):
        ended = False
        while not ended:
            ended = task.wait(SECONDS_BETWEEN_SIGNAL_CHECKS, False)
            relay_warnings()
            if listener is not None:
                for report in task.take_progress():
                    listener(Progress(*report))
    return task.result()
