from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, Self

from pestle import _core, _waiting
from pestle._results import Completion


class Stream(Iterator[str]):
    """A reply in pieces of whole characters, which join to its text.

    The model does not wait for the reader. Closing the stream, or dropping it, stops the work.
    """

    def __init__(
        self, task: _core.Task[list[dict[str, Any]]], complete: Callable[[dict[str, Any]], Completion]
    ) -> None:
        self._task = task
        self._complete = complete
        self._pieces: deque[str] = deque()
        self._ended = False
        # A request that cannot run raises here, and not at the first piece.
        self._receive()

    def __next__(self) -> str:
        while not self._pieces:
            if self._ended:
                raise StopIteration
            self._receive()
        return self._pieces.popleft()

    def _receive(self) -> None:
        with _waiting.stopping_on_error(self._task):
            ended = False
            pieces: list[str] = []
            while not (pieces or ended):
                ended = self._task.wait(_waiting.SECONDS_BETWEEN_SIGNAL_CHECKS, True)
                pieces = self._task.take_pieces()
                _waiting.relay_warnings()
        self._pieces.extend(filter(None, pieces))
        if not pieces:
            self._ended = True
            self._task.result()  # Raises what went wrong.

    def result(self) -> Completion:
        """Waits for the reply's end, and returns all of it."""
        return self._complete(_waiting.result_of(self._task)[0])

    def close(self) -> None:
        """Ends the reply within one step. Any thread may call it."""
        self._ended = True
        self._pieces.clear()
        _waiting.stop(self._task)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
