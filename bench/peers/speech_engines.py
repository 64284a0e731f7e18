"""The peers that transcribe: greedily, window by window, and with no earlier text as a prompt."""

import wave
from pathlib import Path
from typing import Any

import numpy as np


def read_samples(file: str) -> Any:
    with wave.open(file) as sound:
        return np.frombuffer(sound.readframes(sound.getnframes()), "<i2").astype(np.float32) / 32768


class FasterWhisper:
    def __init__(self, folder: Path, threads: int, compute_type: str) -> None:
        from faster_whisper import WhisperModel

        self._model = WhisperModel(str(folder), "cpu", compute_type=compute_type, cpu_threads=threads)

    def transcribe(self, file: str) -> str:
        segments, _ = self._model.transcribe(
            read_samples(file), language="en", beam_size=1, temperature=0, condition_on_previous_text=False
        )
        return "".join(segment.text for segment in segments)


class PyTorchWhisper:
    def __init__(self, folder: Path, threads: int, compute_type: str) -> None:
        import torch
        import transformers

        torch.set_num_threads(threads)
        self._processor = transformers.WhisperProcessor.from_pretrained(folder)
        self._model = transformers.WhisperForConditionalGeneration.from_pretrained(
            folder, dtype=torch.float32
        )
        if compute_type == "int8":
            self._model = torch.ao.quantization.quantize_dynamic(self._model, {torch.nn.Linear})

    def transcribe(self, file: str) -> str:
        features = self._processor(
            read_samples(file), sampling_rate=16000, return_tensors="pt", truncation=False, padding="longest"
        )
        ids = self._model.generate(features.input_features, language="en", return_timestamps=True)
        return str(self._processor.batch_decode(ids, skip_special_tokens=True)[0])
