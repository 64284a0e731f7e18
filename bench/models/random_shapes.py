"""Checkpoints with recurrent layers or with experts: published sizes, and random bf16 weights."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import TensorSpec, serialize_file

Config = dict[str, Any]
Shapes = dict[str, tuple[int, ...]]

COMMON: Config = {
    "hidden_size": 1024,
    "num_hidden_layers": 24,
    "rms_norm_eps": 1e-6,
    "tie_word_embeddings": True,
    "dtype": "bfloat16",
    "bos_token_id": 1,
    "eos_token_id": 2,
}
# Qwen3.5-0.8B, less its vision tower and prediction head, which no side would run.
QWEN3_5: Config = {
    "architectures": ["Qwen3_5ForConditionalGeneration"],
    "model_type": "qwen3_5",
    "tie_word_embeddings": True,
    "text_config": COMMON
    | {
        "model_type": "qwen3_5_text",
        "vocab_size": 248320,
        "intermediate_size": 3584,
        "num_attention_heads": 8,
        "num_key_value_heads": 2,
        "head_dim": 256,
        "attn_output_gate": True,
        "full_attention_interval": 4,
        "layer_types": (["linear_attention"] * 3 + ["full_attention"]) * 6,
        "linear_conv_kernel_dim": 4,
        "linear_num_key_heads": 16,
        "linear_num_value_heads": 16,
        "linear_key_head_dim": 128,
        "linear_value_head_dim": 128,
        "max_position_embeddings": 262144,
        "rope_parameters": {
            "rope_type": "default",
            "rope_theta": 1e7,
            "partial_rotary_factor": 0.25,
            "mrope_interleaved": True,
            "mrope_section": [11, 11, 10],
        },
    },
}
# The sizes of Granite 3.1 1B-A400M, in a family that Pestle, llama.cpp and ik_llama.cpp all run.
QWEN3_MOE: Config = COMMON | {
    "architectures": ["Qwen3MoeForCausalLM"],
    "model_type": "qwen3_moe",
    "vocab_size": 49155,
    "intermediate_size": 512,
    "moe_intermediate_size": 512,
    "num_experts": 32,
    "num_experts_per_tok": 8,
    "norm_topk_prob": True,
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
    "head_dim": 64,
    "max_position_embeddings": 131072,
    "rope_parameters": {"rope_type": "default", "rope_theta": 1.5e6},
}
CONFIGS = {"random-qwen3_5": QWEN3_5, "random-qwen3_moe": QWEN3_MOE}


def text_config(config: Config) -> Config:
    return dict(config.get("text_config", config))


def _attention(config: Config) -> Shapes:
    width, head = config["hidden_size"], config["head_dim"]
    queries, keys = head * config["num_attention_heads"], head * config["num_key_value_heads"]
    return {
        "self_attn.q_proj.weight": (2 * queries if config.get("attn_output_gate") else queries, width),
        "self_attn.k_proj.weight": (keys, width),
        "self_attn.v_proj.weight": (keys, width),
        "self_attn.q_norm.weight": (head,),
        "self_attn.k_norm.weight": (head,),
        "self_attn.o_proj.weight": (width, queries),
    }


def _delta_rule(config: Config) -> Shapes:
    width, heads = config["hidden_size"], config["linear_num_value_heads"]
    values = heads * config["linear_value_head_dim"]
    channels = 2 * config["linear_num_key_heads"] * config["linear_key_head_dim"] + values
    return {
        "linear_attn.in_proj_qkv.weight": (channels, width),
        "linear_attn.in_proj_z.weight": (values, width),
        "linear_attn.in_proj_b.weight": (heads, width),
        "linear_attn.in_proj_a.weight": (heads, width),
        "linear_attn.conv1d.weight": (channels, 1, config["linear_conv_kernel_dim"]),
        "linear_attn.A_log": (heads,),
        "linear_attn.dt_bias": (heads,),
        "linear_attn.norm.weight": (config["linear_value_head_dim"],),
        "linear_attn.out_proj.weight": (width, values),
    }


def _feed_forward(config: Config) -> Shapes:
    width, inner = config["hidden_size"], config.get("moe_intermediate_size", config["intermediate_size"])
    network = {"gate_proj": (inner, width), "up_proj": (inner, width), "down_proj": (width, inner)}
    experts = config.get("num_experts", 0)
    places = [f"mlp.experts.{index}" for index in range(experts)] or ["mlp"]
    router = {"mlp.gate.weight": (experts, width)} if experts else {}
    return router | {f"{place}.{name}.weight": shape for place in places for name, shape in network.items()}


def tensor_shapes(config: Config) -> Iterator[tuple[str, tuple[int, ...]]]:
    width = config["hidden_size"]
    yield "embed_tokens.weight", (config["vocab_size"], width)
    yield "norm.weight", (width,)
    norms = {"input_layernorm.weight": (width,), "post_attention_layernorm.weight": (width,)}
    for index, kind in enumerate(config.get("layer_types", ["full_attention"] * config["num_hidden_layers"])):
        mixer = _delta_rule if kind == "linear_attention" else _attention
        for name, shape in (norms | mixer(config) | _feed_forward(config)).items():
            yield f"layers.{index}.{name}", shape


def norm_lacks_one(config: Config, name: str) -> bool:
    """Qwen3.5 stores all norms but the delta rule's as their difference from 1."""
    return (
        config["model_type"] == "qwen3_5_text" and name.endswith("norm.weight") and "linear_attn" not in name
    )


def _values(config: Config, name: str, shape: tuple[int, ...], draw: np.random.Generator) -> NDArray[Any]:
    if name.endswith("norm.weight"):
        return np.full(shape, 0 if norm_lacks_one(config, name) else 1)
    # States fade over tens of tokens. Much faster, and a side's time would go on denormal numbers.
    if name.endswith("A_log"):
        return np.log(draw.uniform(1, 8, shape))
    if name.endswith("dt_bias"):
        return np.full(shape, -5)
    # Attention gives every token much the same vector. If that led, they would all choose the same experts.
    gain = 0.05 if name.endswith("o_proj.weight") else 1
    return draw.standard_normal(shape, np.float32) * (gain / math.sqrt(shape[-1]))


def write_weights(config: Config, output: Path) -> None:
    (output / "config.json").write_text(json.dumps(config, indent=1), encoding="utf-8")
    prefix = "model.language_model." if "text_config" in config else "model."
    text, draw = text_config(config), np.random.default_rng(0)
    halves = {
        prefix + name: (np.asarray(_values(text, name, shape, draw), np.float32).view("<u4") >> 16).astype(
            "<u2"
        )
        for name, shape in tensor_shapes(text)
    }
    specs = {
        name: TensorSpec(dtype="bfloat16", shape=each.shape, data_ptr=each.ctypes.data, data_len=each.nbytes)
        for name, each in halves.items()
    }
    serialize_file(specs, output / "model.safetensors")


def write_tokenizer(source: Path, vocabulary_size: int, output: Path) -> None:
    """That of `source`, filled up: converters want a token for every row of the embedding."""
    tokenizer = json.loads((source / "tokenizer.json").read_text(encoding="utf-8"))
    vocabulary = tokenizer["model"]["vocab"]
    vocabulary |= {f"<unused{id_}>": id_ for id_ in range(len(vocabulary), vocabulary_size)}
    (output / "tokenizer.json").write_text(json.dumps(tokenizer), encoding="utf-8")
    (output / "tokenizer_config.json").write_bytes((source / "tokenizer_config.json").read_bytes())


def write_checkpoint(config: Config, tokenizer_folder: Path, output: Path) -> None:
    write_weights(config, output)
    write_tokenizer(tokenizer_folder, text_config(config)["vocab_size"], output)
