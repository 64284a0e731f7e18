"""llama.cpp's logits, from its library: llama-perplexity skips half of each window, and rounds them."""

import ctypes
import re
from pathlib import Path
from typing import Any

import numpy as np

from harness.timing import CannotRun, output_of

_POINTER, _INT = ctypes.c_void_p, ctypes.c_int32


class _Defaults(ctypes.Structure):
    """Room for a struct of parameters that is handed back unread, so that its layout does not matter."""

    _fields_ = [("words", ctypes.c_uint64 * 256)]


class _Batch(ctypes.Structure):
    _fields_ = [
        ("n_tokens", _INT),
        ("token", ctypes.POINTER(_INT)),
        ("embd", _POINTER),
        ("pos", ctypes.POINTER(_INT)),
        ("n_seq_id", ctypes.POINTER(_INT)),
        ("seq_id", ctypes.POINTER(ctypes.POINTER(_INT))),
        ("logits", ctypes.POINTER(ctypes.c_int8)),
        ("forks_fields", _INT * 4),  # ik_llama.cpp's struct is longer.
    ]


_SIGNATURES: dict[str, tuple[Any, list[Any]]] = {
    "llama_model_default_params": (_Defaults, []),
    "llama_context_default_params": (_Defaults, []),
    "llama_model_load_from_file": (_POINTER, [ctypes.c_char_p, _Defaults]),
    "llama_model_get_vocab": (_POINTER, [_POINTER]),
    "llama_vocab_n_tokens": (_INT, [_POINTER]),
    "llama_init_from_model": (_POINTER, [_POINTER, _Defaults]),
    "llama_set_n_threads": (None, [_POINTER, _INT, _INT]),
    "llama_batch_init": (_Batch, [_INT, _INT, _INT]),
    "llama_decode": (_INT, [_POINTER, _Batch]),
    "llama_get_logits": (ctypes.POINTER(ctypes.c_float), [_POINTER]),
    "llama_batch_free": (None, [_Batch]),
    "llama_free": (None, [_POINTER]),
}


def library_of(program: Path) -> str:
    if match := re.search(r"libllama\.so\S* => (/.*) \(", output_of(["ldd", program])):
        return match[1]
    raise CannotRun(f"{program} does not load libllama.so; build llama.cpp with BUILD_SHARED_LIBS=ON")


class LibLlama:
    """Everything but the thread count is at llama.cpp's defaults."""

    def __init__(self, folder: Path, threads: int, library: str) -> None:
        llama = self._llama = ctypes.CDLL(library)
        for name, (result, arguments) in _SIGNATURES.items():
            getattr(llama, name).restype, getattr(llama, name).argtypes = result, arguments
        llama.llama_backend_init()
        self._threads = threads
        gguf = folder / "model.gguf"
        self._model = llama.llama_model_load_from_file(bytes(gguf), llama.llama_model_default_params())
        if not self._model:
            raise CannotRun(f"{library} cannot load {gguf}")

    def logits(self, ids: list[int]) -> Any:
        llama = self._llama
        context = llama.llama_init_from_model(self._model, llama.llama_context_default_params())
        llama.llama_set_n_threads(context, self._threads, self._threads)
        batch = llama.llama_batch_init(len(ids), 0, 1)
        batch.n_tokens = len(ids)
        for i, token in enumerate(ids):
            batch.token[i], batch.pos[i], batch.logits[i] = token, i, 1
            batch.n_seq_id[i], batch.seq_id[i][0] = 1, 0
        if status := llama.llama_decode(context, batch):
            raise CannotRun(f"llama_decode returned {status}")
        vocabulary = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(self._model))
        logits = np.ctypeslib.as_array(llama.llama_get_logits(context), (len(ids), vocabulary)).copy()
        llama.llama_batch_free(batch)
        llama.llama_free(context)
        return logits
