"""The models that are timed."""

import json
import math
import re
from dataclasses import dataclass
from pathlib import Path

from safetensors import safe_open

LAYER_MATRICES = r"(^|\.)(h|layers)\.\d+\."
EXPERT_MATRICES = r"\.experts\.\d+\."
POSITION_TABLE = r"(^|\.)wpe\."


@dataclass(frozen=True)
class Model:
    name: str
    hub_id: str
    narrow_types: tuple[str, ...]
    """The 16-bit types that a peer may hold its weights in and still be called unquantized."""
    decode_tokens: int = 128
    random_shape: str = ""
    """Set if the weights are random: the conversion that writes them. The tokenizer is then `hub_id`'s."""
    recurrent: bool = False
    experts: bool = False
    real_size: bool = False
    """Its GGUF files are made as published ones are: by llama.cpp's converter, with an importance matrix."""

    @property
    def gguf_peers_only(self) -> bool:
        return self.recurrent or self.experts or self.real_size


GPT2 = Model("GPT-2", "openai-community/gpt2", ())
SMOLLM2 = Model("SmolLM2-135M", "HuggingFaceTB/SmolLM2-135M-Instruct", ("bf16", "f16"))
QWEN3_SHAPE = Model("Qwen3-0.6B shape", SMOLLM2.hub_id, ("bf16",), 64, "random-qwen3")
QWEN3_5_SHAPE = Model("Qwen3.5-0.8B shape", SMOLLM2.hub_id, ("bf16",), 64, "random-qwen3_5", recurrent=True)
MOE_SHAPE = Model("1B-A400M experts shape", SMOLLM2.hub_id, ("bf16",), 64, "random-qwen3_moe", experts=True)
FLAN_T5 = Model("flan-t5-base", "google/flan-t5-base", ())
GRANITE = Model("granite-4.0-350m", "ibm-granite/granite-4.0-350m", ("bf16",), real_size=True)
SMOLLM2_LARGE = Model("SmolLM2-1.7B", "HuggingFaceTB/SmolLM2-1.7B-Instruct", ("bf16",), 64, real_size=True)
SMOLLM3 = Model("SmolLM3-3B", "HuggingFaceTB/SmolLM3-3B", ("bf16",), 64, real_size=True)
MINILM = Model("all-MiniLM-L6-v2", "sentence-transformers/all-MiniLM-L6-v2", ())
WHISPER = Model("whisper-small", "openai/whisper-small", ())
SMOLVLM = Model("SmolVLM-256M", "HuggingFaceTB/SmolVLM-256M-Instruct", ("bf16",), real_size=True)
MPNET = Model("all-mpnet-base-v2", "sentence-transformers/all-mpnet-base-v2", ())
MODERNBERT = Model("ModernBERT-base", "answerdotai/ModernBERT-base", ())
MODELS = {
    "gpt2": GPT2,
    "smollm2": SMOLLM2,
    "flan-t5": FLAN_T5,
    "smolvlm": SMOLVLM,
    "granite": GRANITE,
    "smollm2-1.7b": SMOLLM2_LARGE,
    "smollm3": SMOLLM3,
    "whisper-small": WHISPER,
    "qwen3-shape": QWEN3_SHAPE,
    "qwen3.5-shape": QWEN3_5_SHAPE,
    "moe-shape": MOE_SHAPE,
    "minilm": MINILM,
    "mpnet": MPNET,
    "modernbert": MODERNBERT,
}


def with_real_weights(model: Model) -> Model:
    """Random weights say nothing about quality, so a peer's standing on the nearest real model counts."""
    return SMOLLM2 if model.random_shape else model


def matrix_parameters(folder: Path, pattern: str) -> int:
    """Counts the matrices whose names match."""
    shapes = []
    for file in folder.glob("model*.safetensors"):
        with safe_open(file, "numpy") as tensors:
            names = tensors.keys()
            shapes += [tensors.get_slice(name).get_shape() for name in names if re.search(pattern, name)]
    return sum(math.prod(shape) for shape in shapes if len(shape) == 2)


def parameters_per_token(folder: Path) -> int:
    """Those of the layers' matrices, less the experts that a token does not choose."""
    config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
    idle_share = 1 - config.get("num_experts_per_tok", 1) / config.get("num_experts", 1)
    idle: int = round(idle_share * matrix_parameters(folder, EXPERT_MATRICES))
    return matrix_parameters(folder, LAYER_MATRICES) - idle
