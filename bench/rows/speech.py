"""The rows that transcribe a minute of speech, with each program's word error rate.

The speech is espeak-ng's, unless PESTLE_SPEECH names a 16-bit mono WAV file at 16 kHz, with its words in a
`.txt` file beside it. whisper.cpp takes part if its `whisper-cli` and `whisper-quantize` are on the PATH.
"""

import os
import re
import shutil
import time
import wave
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from harness.programs import python_module
from harness.report import Comparison
from harness.session import Session
from harness.timing import CannotRun, Entrant, output_of
from models.checkpoints import Model

TARGET = 2
RATE = 16000
WORDS = (
    "The harbour was quiet when the first boats came home. A few people stood on the wall and watched the "
    "light grow over the water. The fishermen had been out all night, and they were cold and tired. They "
    "carried their boxes to the market, where the buyers were already waiting. By the middle of the morning "
    "everything had been sold. Then the men went to the small cafe on the corner, and talked about the "
    "weather and the price of fuel. One of them said that his father had caught twice as much with half the "
    "work. Nobody argued with him. In the afternoon the children came down from the school to play on the "
    "beach. They built castles in the sand, and waited for the waves to knock them over. When the sun went "
    "down, the engines started again, and one by one the boats moved out past the lighthouse. The town "
    "closed its doors and went to sleep."
)
GGML_TYPES = {"none": "f16", "q8": "q8_0", "q4": "q4_0"}


def word_error_rate(spoken: str, heard: str) -> float:
    wanted, found = (re.findall(r"[a-z0-9']+", text.lower()) for text in (spoken, heard))
    edits = list(range(len(found) + 1))
    for row, word in enumerate(wanted, 1):
        above, edits = edits, [row]
        for column, other in enumerate(found):
            edits.append(min(above[column] + (word != other), above[column + 1] + 1, edits[-1] + 1))
    return edits[-1] / len(wanted)


def _speech(work: Path) -> tuple[Path, str]:
    if given := os.environ.get("PESTLE_SPEECH"):
        return Path(given), Path(given).with_suffix(".txt").read_text(encoding="utf-8")
    file = work / "speech.wav"
    output_of(["espeak-ng", "-v", "en-us", "-s", 170, "-w", file, WORDS])
    with wave.open(str(file)) as sound:
        samples, rate = np.frombuffer(sound.readframes(sound.getnframes()), "<i2"), sound.getframerate()
    count = len(samples) * RATE // rate
    resampled = np.fft.irfft(np.fft.rfft(samples), count) * 0.9 * count / len(samples)
    with wave.open(str(file), "wb") as output:
        output.setparams((1, 2, RATE, count, "NONE", ""))
        output.writeframes(resampled.astype("<i2").tobytes())
    return file, WORDS


def _ctranslate2_folder(session: Session, model: Model) -> Path:
    folder = session.models.converted(model, "ctranslate2")
    shutil.copyfile(session.models.checkpoint(model) / "tokenizer.json", folder / "tokenizer.json")
    return folder


def _ggml_file(session: Session, model: Model, kind: str) -> Path:
    file = session.work / f"{model.name}-{kind}.bin"
    if not file.exists():
        unfinished = file.with_suffix(".partial")
        if kind == "f16":
            output_of([*python_module("models.whisper_ggml"), session.models.checkpoint(model), unfinished])
        else:
            output_of(["whisper-quantize", _ggml_file(session, model, "f16"), unfinished, kind])
        unfinished.replace(file)
    return file


def prepare(session: Session, model: Model, quant: str) -> None:
    _ctranslate2_folder(session, model)
    if shutil.which("whisper-cli"):
        _ggml_file(session, model, GGML_TYPES[quant])


def transcribe(session: Session, model: Model, quant: str) -> Comparison:
    """Pestle's whole process counts, with loading; a peer is timed only while it transcribes."""
    file, words = _speech(session.work)
    peer_type = "float32" if quant == "none" else "int8"
    errors = {}

    def pestle() -> tuple[float, str]:
        flags = ["--quant", quant, "--language", "en", "--no-fallback"]
        start = time.perf_counter()
        text = output_of(session.pestle.command("transcribe", model.hub_id, file, *flags))
        return time.perf_counter() - start, text

    def resident(engine: str, folder: Callable[[], Path]) -> tuple[float, str]:
        return session.worker(engine, folder(), peer_type).call("transcribe", file=str(file))

    def whisper_cpp() -> tuple[float, str]:
        if not shutil.which("whisper-cli"):
            raise CannotRun("whisper-cli is not on the PATH")
        greedy = ["-l", "en", "-bs", 1, "-bo", 1, "-nf", "-mc", 0]
        weights = _ggml_file(session, model, GGML_TYPES[quant])
        output = output_of(
            ["whisper-cli", "-m", weights, "-t", session.threads, *greedy, file], with_stderr=True
        )
        load, total = (
            float(re.findall(rf"{name} time = *([\d.]+)", output)[0]) for name in ("load", "total")
        )
        return (total - load) / 1000, " ".join(
            re.findall(r"^\[[\d:.]+ --> [\d:.]+\](.*)", output, re.MULTILINE)
        )

    def entrant(name: str, run: Callable[[], tuple[float, str]], warms_itself: bool = True) -> Entrant:
        def timed() -> float:
            seconds, text = run()
            errors[name] = f"word error rate {word_error_rate(words, text):.1%}"
            return seconds

        return Entrant(name, {"": timed}, warms_itself=warms_itself)

    entrants = [
        entrant("Pestle", pestle, warms_itself=False),
        entrant(
            f"CTranslate2 {peer_type}",
            partial(resident, "faster-whisper", partial(_ctranslate2_folder, session, model)),
        ),
        entrant(f"whisper.cpp {GGML_TYPES[quant]}", whisper_cpp),
        entrant(
            f"PyTorch {peer_type}",
            partial(resident, "pytorch-whisper", partial(session.models.checkpoint, model)),
        ),
    ]
    results = session.alternate(entrants, lower_is_better=True)
    for result in results:
        result.note = errors.get(result.name, "")
    with wave.open(str(file)) as sound:
        work = f"{'fp32' if quant == 'none' else quant}, {sound.getnframes() / RATE:.0f} s of speech"
    return Comparison(model.name, work, "s", TARGET, results, lower_is_better=True)
