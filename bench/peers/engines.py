"""The Python peers. `peers.engines ENGINE MODEL THREADS [OPTION...]` loads one and times calls from stdin.

Each imports its library late: an OpenMP runtime pins the importing thread, and any other library in that
process would then see a single core.
"""

import json
import os
import sys
import time
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from peers.embedding_engines import OnnxRuntimeEmbedder, OpenVinoEmbedder, PyTorchEmbedder
from peers.imports import import_ctranslate2, import_openvino
from peers.quantized_engines import CTranslate2Int8, OpenVinoGenAi
from peers.speech_engines import FasterWhisper, PyTorchWhisper
from peers.text_to_text_engines import CTranslate2Translator, PyTorchSeq2Seq


class PyTorch:
    def __init__(self, folder: Path, threads: int) -> None:
        import torch
        import transformers

        torch.set_num_threads(threads)
        self._torch = torch
        self._model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        self._model.generation_config.eos_token_id = None

    def next_token(self, ids: list[int], attention: str) -> int:
        self._use(attention)
        with self._torch.inference_mode():
            return int(self._model(self._torch.tensor([ids]), logits_to_keep=1).logits.argmax())

    def generate(self, ids: list[int], tokens: int, kv_cache: bool, attention: str) -> list[int]:
        self._use(attention)
        with self._torch.inference_mode():
            output = self._model.generate(
                self._torch.tensor([ids]), max_new_tokens=tokens, do_sample=False, use_cache=kv_cache
            )
        return list(output[0, len(ids) :].tolist())

    def _use(self, attention: str) -> None:
        if self._model.config._attn_implementation != attention:
            self._model.set_attn_implementation(attention)


class PyTorchPictures:
    def __init__(self, folder: Path, threads: int) -> None:
        import torch
        import transformers

        torch.set_num_threads(threads)
        self._processor = transformers.AutoProcessor.from_pretrained(folder)
        self._model = transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)

    def first_token(self, picture: str, question: str) -> int:
        """Returns the prompt's length."""
        content = [{"type": "image", "path": picture}, {"type": "text", "text": question}]
        inputs = self._processor.apply_chat_template(
            [{"role": "user", "content": content}],
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
        )
        self._model.generate(**inputs, max_new_tokens=1, do_sample=False)
        return int(inputs["input_ids"].shape[1])


class OpenVino:
    def __init__(self, folder: Path, threads: int) -> None:
        # Left alone, it would compute in bf16 on processors that have it.
        config = {
            "INFERENCE_PRECISION_HINT": "f32",
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_CPU_PINNING": True,
        }
        self._model = import_openvino().Core().compile_model(folder / "model.xml", "CPU", config)

    def next_token(self, ids: list[int]) -> int:
        return int(self._model(np.array([ids]))[0].argmax())


class OnnxRuntime:
    def __init__(self, folder: Path, threads: int) -> None:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        first, *others = sorted(os.sched_getaffinity(0))[:threads]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        if others:
            affinities = ";".join(str(cpu + 1) for cpu in others)  # It counts processors from 1.
            options.add_session_config_entry("session.intra_op_thread_affinities", affinities)
        self._session = onnxruntime.InferenceSession(folder / "model.onnx", options, ["CPUExecutionProvider"])
        os.sched_setaffinity(0, [first])

    def next_token(self, ids: list[int]) -> int:
        return int(self._session.run(None, {"ids": np.array([ids])})[0].argmax())


class CTranslate2:
    def __init__(self, folder: Path, threads: int) -> None:
        ctranslate2 = import_ctranslate2()
        self._generator = ctranslate2.Generator(str(folder), compute_type="float32", intra_threads=threads)
        self._vocabulary = json.loads((folder / "vocabulary.json").read_text(encoding="utf-8"))

    def next_token(self, ids: list[int]) -> int:
        prompt = [self._vocabulary[id_] for id_ in ids]
        results = self._generator.generate_batch([prompt], max_length=1, include_prompt_in_result=False)
        return int(results[0].sequences_ids[0][0])


class Tokenizers:
    def __init__(self, folder: Path, threads: int) -> None:
        os.environ.update(TOKENIZERS_PARALLELISM=str(threads > 1).lower(), RAYON_NUM_THREADS=str(threads))
        import tokenizers

        self._tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._texts: list[str] = []
        self._encodings: list[Any] = []

    def read(self, jsonl: str) -> None:
        self._texts = [json.loads(line) for line in Path(jsonl).read_bytes().splitlines()]
        self._encodings = []

    def encode(self) -> None:
        self._encodings = self._tokenizer.encode_batch_fast(self._texts)

    def checksum(self) -> int:
        """The CRC-32 of the ids, written as `pestle tokenize --jsonl` writes them."""
        lines = (json.dumps(each.ids, separators=(",", ":")) + "\n" for each in self._encodings)
        return zlib.crc32("".join(lines).encode())


ENGINES: dict[str, Any] = {
    "pytorch": PyTorch,
    "pytorch-pictures": PyTorchPictures,
    "openvino": OpenVino,
    "onnxruntime": OnnxRuntime,
    "ctranslate2": CTranslate2,
    "ctranslate2-translator": CTranslate2Translator,
    "pytorch-seq2seq": PyTorchSeq2Seq,
    "tokenizers": Tokenizers,
    "faster-whisper": FasterWhisper,
    "pytorch-whisper": PyTorchWhisper,
    "openvino-genai": OpenVinoGenAi,
    "ctranslate2-int8": CTranslate2Int8,
    "pytorch-embedder": PyTorchEmbedder,
    "onnxruntime-embedder": OnnxRuntimeEmbedder,
    "openvino-embedder": OpenVinoEmbedder,
}


def serve(name: str, model: str, threads: str, *options: str) -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What a library prints must not pass for a reply.
    engine = ENGINES[name](Path(model), int(threads), *options)
    for line in sys.stdin:
        method, arguments = json.loads(line)
        start = time.perf_counter()
        value = getattr(engine, method)(**arguments)
        print(json.dumps([time.perf_counter() - start, value]), file=replies, flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])
