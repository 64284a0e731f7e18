"""The peers that embed texts: tokenizing, batches of similar lengths, mean pooling and unit length."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import numpy as np

from peers.imports import import_openvino

Batch = dict[str, Any]
Forward = Callable[[Batch], Any]
INPUTS = ("input_ids", "attention_mask", "token_type_ids")


def load_tokenizer(folder: Path) -> Any:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    settings = folder / "sentence_bert_config.json"
    if settings.exists():
        tokenizer.enable_truncation(json.loads(settings.read_text())["max_seq_length"])
    return tokenizer


def sorted_batches(lengths: list[int], budget: int) -> Iterator[list[int]]:
    """Longest first, with up to `budget` tokens each. That leaves hardly any padding."""
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    while order:
        count = max(1, budget // lengths[order[0]])
        yield order[:count]
        del order[:count]


def padded(rows: list[list[int]], names: Sequence[str] = INPUTS) -> Batch:
    ids = np.zeros((len(rows), max(map(len, rows))), np.int64)
    mask = np.zeros_like(ids)
    for index, row in enumerate(rows):
        ids[index, : len(row)], mask[index, : len(row)] = row, 1
    batch = dict(zip(INPUTS, (ids, mask, np.zeros_like(ids)), strict=True))
    return {name: batch[name] for name in names}


class Embedder:
    """Its threads work on one batch together, or are `streams` that have a batch each."""

    def __init__(self, folder: Path, threads: int, model: str) -> None:
        self._tokenizer = load_tokenizer(folder)
        self._threads = threads
        self._cores = sorted(os.sched_getaffinity(0))[:threads]
        self._forward = cache(lambda streams: self._load(model, streams))
        self._texts: list[str] = []
        self._vectors: Any = None

    def _load(self, model: str, streams: int) -> Forward:
        raise NotImplementedError

    def prepare(self, jsonl: str, streams: int) -> None:
        self._texts = [json.loads(line) for line in Path(jsonl).read_text(encoding="utf-8").splitlines()]
        self._forward(streams)

    def embed(self, budget: int, streams: int) -> None:
        ids = [each.ids for each in self._tokenizer.encode_batch_fast(self._texts)]
        batches = list(sorted_batches(list(map(len, ids)), budget))

        def embed_batch(indices: list[int]) -> Any:
            batch = padded([ids[index] for index in indices])
            sums = (batch["attention_mask"][:, None].astype(np.float32) @ self._forward(streams)(batch))[:, 0]
            return sums / np.linalg.norm(sums, axis=1, keepdims=True)

        cores = iter(self._cores)
        with ThreadPoolExecutor(streams, initializer=lambda: os.sched_setaffinity(0, [next(cores)])) as pool:
            vectors = np.concatenate(list((pool.map if streams > 1 else map)(embed_batch, batches)))
        self._vectors = vectors[np.argsort(np.concatenate(batches))]

    def save(self, npy: str) -> None:
        np.save(npy, self._vectors)


class PyTorchEmbedder(Embedder):
    def __init__(self, folder: Path, threads: int, model: str) -> None:
        super().__init__(folder, threads, model)
        self._folder = folder

    def _load(self, model: str, streams: int) -> Forward:
        import torch
        import transformers

        torch.set_num_threads(self._threads // streams)
        network = transformers.AutoModel.from_pretrained(self._folder, dtype=torch.float32)
        network.pooler = None
        if model == "int8":
            network = torch.ao.quantization.quantize_dynamic(network, {torch.nn.Linear})

        def forward(batch: Batch) -> Any:
            with torch.inference_mode():
                return network(**{name: torch.from_numpy(batch[name]) for name in INPUTS[:2]})[0].numpy()

        return forward


class OnnxRuntimeEmbedder(Embedder):
    def _load(self, model: str, streams: int) -> Forward:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self._threads // streams
        if helpers := self._cores[1 : self._threads // streams]:
            affinities = ";".join(str(cpu + 1) for cpu in helpers)  # It counts processors from 1.
            options.add_session_config_entry("session.intra_op_thread_affinities", affinities)
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        os.sched_setaffinity(0, self._cores[:1])
        names = [each.name for each in session.get_inputs()]
        return lambda batch: session.run(None, {name: batch[name] for name in names})[0]


class OpenVinoEmbedder(Embedder):
    def _load(self, model: str, streams: int) -> Forward:
        settings = {
            "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": self._threads,
            "NUM_STREAMS": streams,
            "ENABLE_CPU_PINNING": True,
        }
        compiled = import_openvino().Core().compile_model(model, "CPU", settings)
        names = [each.any_name for each in compiled.inputs]
        idle: SimpleQueue[Any] = SimpleQueue()
        for _ in range(streams):
            idle.put(compiled.create_infer_request())

        def forward(batch: Batch) -> Any:
            request = idle.get()
            hidden = request.infer({name: batch[name] for name in names}, share_inputs=True)[0]
            idle.put(request)
            return hidden

        return forward
