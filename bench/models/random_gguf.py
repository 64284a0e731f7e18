"""`models.random_gguf CHECKPOINT OUTPUT [joined]` writes a checkpoint of random_shapes.py as bf16 GGUF."""

import json
import re
import sys
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray
from safetensors import deserialize

from models.gguf_parts import describe_tokenizer, finish, stored_name
from models.random_shapes import Config, norm_lacks_one, text_config

Tensors = dict[str, NDArray[Any]]

ARCHITECTURES = {"qwen3_5_text": gguf.MODEL_ARCH.QWEN35, "qwen3_moe": gguf.MODEL_ARCH.QWEN3MOE}
# llama.cpp's converter joins these projections of the delta rule, to save products. A fork may not read that.
JOINED = {"attn_qkv_gate": ("attn_qkv", "attn_gate"), "ssm_beta_alpha": ("ssm_beta", "ssm_alpha")}


def _describe(writer: Any, config: Config) -> None:
    rope, head = config["rope_parameters"], config["head_dim"]
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_key_length(head)
    writer.add_value_length(head)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(rope["rope_theta"])
    writer.add_rope_dimension_count(int(head * rope.get("partial_rotary_factor", 1)))
    if "num_experts" in config:
        writer.add_expert_count(config["num_experts"])
        writer.add_expert_used_count(config["num_experts_per_tok"])
        writer.add_expert_feed_forward_length(config["moe_intermediate_size"])
    else:
        writer.add_rope_dimension_sections([*rope["mrope_section"], 0])
        writer.add_full_attention_interval(config["full_attention_interval"])
        writer.add_ssm_conv_kernel(config["linear_conv_kernel_dim"])
        writer.add_ssm_state_size(config["linear_key_head_dim"])
        writer.add_ssm_group_count(config["linear_num_key_heads"])
        writer.add_ssm_time_step_rank(config["linear_num_value_heads"])
        writer.add_ssm_inner_size(config["linear_num_value_heads"] * config["linear_value_head_dim"])


def _read(folder: Path, experts: int) -> Tensors:
    """The bits of each tensor, with a layer's experts stacked."""
    tensors = {
        name.replace("language_model.", ""): np.frombuffer(each["data"], "<u2").reshape(each["shape"])
        for name, each in deserialize((folder / "model.safetensors").read_bytes())  # type: ignore[no-untyped-call]
    }
    for first in [name for name in tensors if ".experts.0." in name]:
        each = [tensors.pop(first.replace(".experts.0.", f".experts.{index}.")) for index in range(experts)]
        tensors[first.replace(".experts.0.", ".experts.")] = np.stack(each)
    return tensors


def _as_ggml_wants(config: Config, name: str, bits: NDArray[Any]) -> NDArray[Any]:
    """Matrices stay bf16. Vectors, convolutions and routers are fp32."""
    if bits.ndim > 1 and not re.search(r"conv1d|mlp\.gate\.", name):
        return bits
    values: NDArray[Any] = (bits.astype("<u4") << 16).view("<f4").squeeze()
    if name.endswith("A_log"):
        return np.asarray(-np.exp(values))
    return values + 1 if norm_lacks_one(config, name) else values


def _join(tensors: Tensors) -> None:
    for whole, (first, second) in JOINED.items():
        for name in [name for name in tensors if f".{first}." in name]:
            parts = tensors.pop(name), tensors.pop(name.replace(first, second))
            tensors[name.replace(first, whole)] = np.concatenate(parts)


def write_gguf(folder: Path, path: Path, joined: bool) -> None:
    config = text_config(json.loads((folder / "config.json").read_text(encoding="utf-8")))
    architecture = ARCHITECTURES[config["model_type"]]
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    tensors = {
        stored_name(names, name.replace("dt_bias", "dt_proj.bias")): _as_ggml_wants(config, name, bits)
        for name, bits in _read(folder, config.get("num_experts", 0)).items()
    }
    if joined:
        _join(tensors)
    writer = gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[architecture])
    _describe(writer, config)
    describe_tokenizer(writer, folder, "smollm", config["bos_token_id"], config["eos_token_id"])
    for name, data in sorted(tensors.items()):
        writer.add_tensor(
            name, data, raw_dtype=gguf.GGMLQuantizationType["BF16" if data.itemsize == 2 else "F32"]
        )
    finish(writer)


if __name__ == "__main__":
    write_gguf(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:] == ["joined"])
