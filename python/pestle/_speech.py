"""Recordings in, transcripts out."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from pestle import _checks, _core, _options, _waiting
from pestle._errors import InvalidArgumentError

Recording = _options.Path | bytes | bytearray | memoryview | IO[bytes] | NDArray[np.floating[Any]]


@dataclass(frozen=True)
class Segment:
    start: float
    """In seconds."""
    end: float
    text: str
    """With the space that parts it from the one before, in languages that have one."""
    ids: list[int] = field(repr=False)
    """The timestamps too."""
    temperature: float = field(repr=False)
    """This and the rest are those of the window that the segment comes from."""
    mean_logprob: float = field(repr=False)
    no_speech_probability: float = field(repr=False)


@dataclass(frozen=True)
class Transcript:
    text: str
    language: str | None
    """A code, such as "de". None if none was given and nothing was heard."""
    seconds: float
    """The recording's length."""
    done_seconds: float = field(repr=False)
    """How much of it has been transcribed."""
    segments: list[Segment] = field(repr=False)
    srt: str = field(repr=False)
    """As subtitles."""
    vtt: str = field(repr=False)


def _transcript_from(text: str) -> Transcript:
    fields = json.loads(text)
    segments = [
        Segment(
            start=float(each["start"]),
            end=float(each["end"]),
            text=each["text"],
            ids=each["tokens"],
            temperature=float(each["temperature"]),
            mean_logprob=float(each["avg_logprob"]),
            no_speech_probability=float(each["no_speech_prob"]),
        )
        for each in fields["segments"]
    ]
    return Transcript(**fields | {"segments": segments, "language": fields["language"] or None})


def _mono_bytes(samples: NDArray[Any]) -> bytes:
    if samples.dtype.kind != "f":
        raise TypeError(f"samples must be floats from -1 to 1, not {samples.dtype}")
    if samples.ndim == 2 and 0 < samples.shape[1] <= samples.shape[0]:
        samples = samples.mean(axis=1)
    if samples.ndim != 1:
        raise InvalidArgumentError(f"samples must have the shape (n,) or (n, channels), not {samples.shape}")
    return samples.astype(np.float32, copy=False).tobytes()


def sound_of(recording: object, sample_rate: object) -> tuple[bytes, bool, int | None]:
    """As the extension takes it: some bytes, whether they are a path, and their rate if they are samples."""
    if isinstance(recording, np.ndarray):
        if sample_rate is None:
            raise InvalidArgumentError("samples need a sample_rate")
        return _mono_bytes(recording), False, _checks.integer(1)(sample_rate, "sample_rate")
    if sample_rate is not None:
        raise InvalidArgumentError("sample_rate is only for an array of samples; a file states its own")
    if isinstance(recording, str | os.PathLike):
        return _checks.path(recording, "recording"), True, None
    content = recording.read() if hasattr(recording, "read") else recording
    if not isinstance(content, bytes | bytearray | memoryview):
        _checks.wrong_type(recording, "recording", "a path, bytes, a binary file or a NumPy array")
    return bytes(content), False, None


def transcript_of(task: _core.Task[str], on_part: Callable[[Transcript], object] | None) -> Transcript:
    with _waiting.stopping_on_error(task):
        ended = False
        while not ended:
            ended = task.wait(_waiting.SECONDS_BETWEEN_SIGNAL_CHECKS, True)
            _waiting.relay_warnings()
            for part in task.take_pieces():
                if on_part is not None:
                    on_part(_transcript_from(part))
    return _transcript_from(task.result())
