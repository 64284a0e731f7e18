"""The Python peers that decode with quantized weights; engines.py serves them. Rates are tokens a second."""

import json
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import numpy as np

from peers.imports import import_ctranslate2, import_openvino

TOKENS_OF_EVERY_MODEL = (1000, 40000)


class Decoder(ABC):
    """Reads random tokens, as llama-bench does."""

    def __init__(self) -> None:
        self._random = np.random.default_rng(0)
        self._context = self._tokens(8)
        self._generate(self._context, 4)

    def prefill_rate(self, tokens: int) -> float:
        ids = self._tokens(tokens)  # New each time, so that none comes from a cache.
        start = time.perf_counter()
        self._generate(ids, 1)
        return tokens / (time.perf_counter() - start)

    def decode_rate(self, depth: int, tokens: int) -> float:
        if len(self._context) != depth + 1:
            self._context = self._tokens(depth + 1)
        gaps = self._generate(self._context, tokens + 1)
        assert len(gaps) == tokens, "it stopped early"
        return tokens / sum(gaps)

    def _tokens(self, count: int) -> list[int]:
        return list(self._random.integers(*TOKENS_OF_EVERY_MODEL, count).tolist())

    @abstractmethod
    def _generate(self, ids: list[int], tokens: int) -> list[float]:
        """Generates greedily, and returns the seconds from each new token to the next."""


class OpenVinoGenAi(Decoder):
    def __init__(self, folder: Path, threads: int, attention: str, kv_type: str) -> None:
        self._openvino = import_openvino()
        import openvino_genai

        self._pipeline = openvino_genai.LLMPipeline(
            folder,
            "CPU",
            ATTENTION_BACKEND=attention,
            KV_CACHE_PRECISION=kv_type,
            INFERENCE_NUM_THREADS=threads,
            ENABLE_CPU_PINNING=True,
        )
        super().__init__()

    def _generate(self, ids: list[int], tokens: int) -> list[float]:
        prompt = self._openvino.Tensor(np.array([ids]))
        result = self._pipeline.generate(prompt, max_new_tokens=tokens, ignore_eos=True)
        milliseconds = result.perf_metrics.raw_metrics.m_new_token_times
        return list((np.diff(milliseconds) / 1000).tolist())


class CTranslate2Int8(Decoder):
    def __init__(self, folder: Path, threads: int) -> None:
        self._generator = import_ctranslate2().Generator(
            str(folder), compute_type="int8", intra_threads=threads
        )
        self._vocabulary = json.loads((folder / "vocabulary.json").read_text(encoding="utf-8"))
        super().__init__()

    def _generate(self, ids: list[int], tokens: int) -> list[float]:
        times: list[float] = []

        def on_token(_step: Any) -> None:
            times.append(time.perf_counter())

        prompt = [self._vocabulary[id_] for id_ in ids]
        self._generator.generate_batch(
            [prompt], max_length=tokens, end_token=[], include_prompt_in_result=False, callback=on_token
        )
        return list(np.diff(times).tolist())
