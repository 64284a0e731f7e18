"""Recordings to test with: made-up syllables, synthetic speech, and files of them in each format."""

import ctypes
import os
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from support.tiny_models import noise

Samples = NDArray[Any]

RATE = 16000
# libsndfile's numbers.
FORMATS = {
    "wav": 0x010002,
    "24.wav": 0x010003,
    "float.wav": 0x010006,
    "aiff": 0x020002,
    "flac": 0x170002,
    "ogg": 0x200060,
    "opus": 0x200064,
    "mp3": 0x230082,
}


def on_16_bits(samples: Samples) -> Samples:
    return np.asarray(np.round(samples * 32768) / 32768, np.float32)


def syllables(seconds: float, rate: int = RATE, seed: int = 0) -> Samples:
    """Gliding chords that swell three times a second. Every rate from 8 kHz up can hold them."""
    time = np.arange(round(seconds * rate)) / rate
    pitches = 1500 + 300 * noise(seed, "pitches", (5, 1))
    chord = np.sin(2 * np.pi * pitches * (time + 0.03 * np.sin(5 * time)) * np.linspace(0.2, 1.2, 5)[:, None])
    return on_16_bits(0.1 * chord.sum(axis=0) * np.sin(3 * np.pi * time + 1) ** 4)


def hiss(seconds: float, level: float = 0.05) -> Samples:
    return on_16_bits(level * noise(0, "hiss", (round(seconds * RATE),)))


def spoken(text: str, voice: str = "en-us") -> Samples:
    command = ["espeak-ng", "-v", voice, "-s", "150", "--stdout", text]
    samples = np.frombuffer(subprocess.run(command, capture_output=True, check=True).stdout[44:], np.int16)
    places = np.arange(len(samples) * RATE // 22050) * 22050 / RATE
    return on_16_bits(np.interp(places, np.arange(len(samples)), samples / 32768))


class _Info(ctypes.Structure):
    _fields_ = (("frames", ctypes.c_int64), *((name, ctypes.c_int) for name in "abcde"))


def write_sound(path: Path, samples: Samples, rate: int = RATE, repeats: int = 1) -> Path:
    """The name's end gives the format. `samples` is (n,) or (n, channels)."""
    library = ctypes.CDLL("libsndfile.so.1")
    library.sf_open.restype = ctypes.c_void_p
    kind = path.name.partition(".")[2]
    info = _Info(0, rate, samples[:1].size or 1, FORMATS[kind])
    file = ctypes.c_void_p(library.sf_open(os.fsencode(path), 0x20, ctypes.byref(info)))
    assert file.value
    values: Samples = np.ascontiguousarray(samples, np.float32)
    write = library.sf_writef_float
    if kind != "float.wav":
        values, write = np.round(values * 32768).astype(np.int16), library.sf_writef_short
    for _ in range(repeats):
        write(file, ctypes.c_void_p(values.ctypes.data), ctypes.c_int64(len(values)))
    library.sf_close(file)
    return path
