"""Small random gpt2 and llama checkpoints whose logits depend on every tensor and config field.

    folder = llama(seed=3, dtype="BF16", head_dim=24, chat_template=CHATML).write(tmp_path / "model")

Other keywords override config.json, and ABSENT leaves a key out. A model's `config`, `tensors` and `files`
may be edited before it is written. In the tokenizer, a byte's id is its value.
"""

import json
import math
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from support.raw_safetensors import Tensor, write_safetensors

ABSENT: Any = object()

MERGES = [("t", "h"), ("th", "e"), ("Ġ", "the"), ("i", "n"), ("Ġ", "a"), ("e", "r"), ("o", "n"), ("Ġ", "s")]
SPECIAL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
END_OF_TEXT, IM_START, IM_END, VOCAB_SIZE = range(256 + len(MERGES), 256 + len(MERGES) + 4)

CHATML = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)

COMMON_CONFIG = {"vocab_size": VOCAB_SIZE, "bos_token_id": END_OF_TEXT, "eos_token_id": END_OF_TEXT}
GPT2_CONFIG = COMMON_CONFIG | {
    "architectures": ["GPT2LMHeadModel"],
    "model_type": "gpt2",
    "n_embd": 64,
    "n_head": 4,
    "n_layer": 2,
    "n_positions": 1024,
}
LLAMA_CONFIG = COMMON_CONFIG | {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_size": 64,
    "intermediate_size": 160,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "num_hidden_layers": 2,
    "max_position_embeddings": 1024,
    "tie_word_embeddings": False,
}


@dataclass
class TinyModel:
    config: dict[str, Any]
    tensors: dict[str, Tensor]
    files: dict[str, Any]
    """The other JSON files, by name."""

    def write(self, folder: Path) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in {"config.json": self.config, **self.files}.items():
            (folder / name).write_text(json.dumps(content, indent=1), encoding="utf-8")
        write_safetensors(folder / "model.safetensors", self.tensors)
        return folder


def noise(seed: int, name: str, shape: tuple[int, ...]) -> NDArray[np.float64]:
    """Bell-shaped values of unit deviation. They come from SplitMix64, as NumPy's streams may change."""
    counter = np.arange(math.prod(shape), dtype=np.uint64) + np.uint64(
        zlib.crc32(f"{seed} {name}".encode()) << 32
    )
    bits = counter * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    four_uniforms = bits.view(np.uint16).reshape(*shape, 4).sum(axis=-1, dtype=np.int64)
    values: NDArray[np.float64] = (four_uniforms - 2 * 65535) * (math.sqrt(3) / 65536)
    return values


class RandomWeights:
    """Collects random tensors. Each depends on the seed, its name and its shape alone."""

    def __init__(self, seed: int, dtype: str, norm_dtype: str | None) -> None:
        self.seed = seed
        self.dtype = dtype
        self.norm_dtype = norm_dtype or dtype
        self.tensors: dict[str, Tensor] = {}

    def add(self, name: str, shape: tuple[int, ...], deviation: float, dtype: str, mean: float = 0) -> None:
        self.tensors[name] = Tensor.of(mean + deviation * noise(self.seed, name, shape), dtype)

    def linear(
        self, name: str, inputs: int, outputs: int, *, bias: bool = False, conv1d: bool = False
    ) -> None:
        shape = (inputs, outputs) if conv1d else (outputs, inputs)
        self.add(f"{name}.weight", shape, 1.5 / math.sqrt(inputs), self.dtype)
        if bias:
            self.add(f"{name}.bias", (outputs,), 0.3, self.dtype)

    def norm(self, name: str, size: int, *, bias: bool = False) -> None:
        self.add(f"{name}.weight", (size,), 0.2, self.norm_dtype, mean=1)
        if bias:
            self.add(f"{name}.bias", (size,), 0.2, self.norm_dtype)


def merged(config: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in (config | overrides).items() if value is not ABSENT}


def gpt2(
    seed: int = 0,
    dtype: str = "F32",
    norm_dtype: str | None = None,
    chat_template: str | None = None,
    **overrides: Any,
) -> TinyModel:
    config = merged(GPT2_CONFIG, overrides)
    hidden = config["n_embd"]
    inner = config.get("n_inner") or 4 * hidden
    weights = RandomWeights(seed, dtype, norm_dtype)
    weights.linear("transformer.wte", hidden, config["vocab_size"])
    weights.linear("transformer.wpe", hidden, config["n_positions"])
    for index in range(config["n_layer"]):
        layer = f"transformer.h.{index}"
        weights.norm(f"{layer}.ln_1", hidden, bias=True)
        weights.linear(f"{layer}.attn.c_attn", hidden, 3 * hidden, bias=True, conv1d=True)
        weights.linear(f"{layer}.attn.c_proj", hidden, hidden, bias=True, conv1d=True)
        weights.norm(f"{layer}.ln_2", hidden, bias=True)
        weights.linear(f"{layer}.mlp.c_fc", hidden, inner, bias=True, conv1d=True)
        weights.linear(f"{layer}.mlp.c_proj", inner, hidden, bias=True, conv1d=True)
    weights.norm("transformer.ln_f", hidden, bias=True)
    if not config.get("tie_word_embeddings", True):
        weights.linear("lm_head", hidden, config["vocab_size"])
    return TinyModel(config, weights.tensors, tokenizer_files(chat_template))


def llama(
    seed: int = 0,
    dtype: str = "F32",
    norm_dtype: str | None = None,
    chat_template: str | None = None,
    **overrides: Any,
) -> TinyModel:
    config = merged(LLAMA_CONFIG, overrides)
    hidden, inner, heads = config["hidden_size"], config["intermediate_size"], config["num_attention_heads"]
    head_dim = config.get("head_dim") or hidden // heads
    kv_heads = config.get("num_key_value_heads") or heads
    attention_bias, mlp_bias = config.get("attention_bias", False), config.get("mlp_bias", False)
    weights = RandomWeights(seed, dtype, norm_dtype)
    weights.linear("model.embed_tokens", hidden, config["vocab_size"])
    for index in range(config["num_hidden_layers"]):
        layer = f"model.layers.{index}"
        weights.norm(f"{layer}.input_layernorm", hidden)
        weights.linear(f"{layer}.self_attn.q_proj", hidden, heads * head_dim, bias=attention_bias)
        weights.linear(f"{layer}.self_attn.k_proj", hidden, kv_heads * head_dim, bias=attention_bias)
        weights.linear(f"{layer}.self_attn.v_proj", hidden, kv_heads * head_dim, bias=attention_bias)
        weights.linear(f"{layer}.self_attn.o_proj", heads * head_dim, hidden, bias=attention_bias)
        weights.norm(f"{layer}.post_attention_layernorm", hidden)
        weights.linear(f"{layer}.mlp.gate_proj", hidden, inner, bias=mlp_bias)
        weights.linear(f"{layer}.mlp.up_proj", hidden, inner, bias=mlp_bias)
        weights.linear(f"{layer}.mlp.down_proj", inner, hidden, bias=mlp_bias)
    weights.norm("model.norm", hidden)
    if not config.get("tie_word_embeddings", False):
        weights.linear("lm_head", hidden, config["vocab_size"])
    return TinyModel(config, weights.tensors, tokenizer_files(chat_template))


def _byte_symbols() -> list[str]:
    """Byte-level BPE spells a printable byte as itself, and the others as code points from 256 up."""
    printable = {*range(33, 127), *range(161, 173), *range(174, 256)}
    stand_ins = iter(range(256, 512))
    return [chr(byte if byte in printable else next(stand_ins)) for byte in range(256)]


def tokenizer_files(chat_template: str | None = None) -> dict[str, Any]:
    symbols = _byte_symbols() + [left + right for left, right in MERGES] + SPECIAL_TOKENS
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [{"id": symbols.index(text), "content": text, **flags} for text in SPECIAL_TOKENS],
        "normalizer": None,
        "pre_tokenizer": byte_level,
        "post_processor": None,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": {text: id_ for id_, text in enumerate(symbols)}, "merges": MERGES},
    }
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": SPECIAL_TOKENS[0]}
    if chat_template is None:
        config |= {"eos_token": "<|endoftext|>"}
    else:
        config |= {"eos_token": "<|im_end|>", "chat_template": chat_template}
    return {"tokenizer.json": tokenizer, "tokenizer_config.json": config}
