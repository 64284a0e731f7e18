"""Does to a tiny model what llama.cpp's converter does. The tensors' names come from the `gguf` package."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import gguf
import numpy as np

from gguf_files.gguf_model import GgufModel
from support.tiny_models import TinyModel

Named = Iterator[tuple[str, Any]]
INTERLEAVED = {"llama", "mistral3", "smollm3", "granite", "granitemoe", "granitehybrid"}
DELTA_NETS = {"qwen35", "qwen35moe", "qwen3next"}
KEYS = {
    "block_count": ["num_hidden_layers", "n_layer"],
    "context_length": ["max_position_embeddings", "n_positions"],
    "embedding_length": ["hidden_size", "n_embd"],
    "attention.head_count": ["num_attention_heads", "n_head"],
    "attention.head_count_kv": ["num_key_value_heads"],
    "attention.key_length": ["head_dim"],
    "attention.layer_norm_rms_epsilon": ["rms_norm_eps", "norm_eps"],
    "attention.layer_norm_epsilon": ["layer_norm_epsilon", "layer_norm_eps"],
    "attention.sliding_window": ["sliding_window"],
    "attention.scale": ["attention_multiplier"],
    "embedding_scale": ["embedding_multiplier"],
    "residual_scale": ["residual_multiplier"],
    "logit_scale": ["logits_scaling"],
    "final_logit_softcapping": ["final_logit_softcapping"],
    "rope.freq_base": ["rope_theta"],
    "expert_count": ["num_local_experts", "num_experts", "n_routed_experts"],
    "expert_used_count": ["num_experts_per_tok", "top_k_experts"],
    "leading_dense_block_count": ["num_dense_layers", "first_k_dense_replace"],
    "expert_shared_count": ["n_shared_experts"],
    "expert_group_count": ["n_group"],
    "expert_group_used_count": ["topk_group"],
    "attention.kv_lora_rank": ["kv_lora_rank"],
    "attention.shared_kv_layers": ["num_kv_shared_layers"],
    "shortconv.l_cache": ["conv_L_cache"],
    "ssm.conv_kernel": ["mamba_d_conv", "linear_conv_kernel_dim"],
    "ssm.state_size": ["mamba_d_state", "linear_key_head_dim"],
    "ssm.group_count": ["mamba_n_groups", "linear_num_key_heads"],
    "ssm.time_step_rank": ["mamba_n_heads", "linear_num_value_heads"],
}
# Within a layer.
OWN_NAMES = {
    "layer_scalar": "layer_output_scale.weight",
    "router.scale": "ffn_gate_inp.scale",
    "router.per_expert_scale": "ffn_down_exps.scale",
    "experts.gate_up_proj": "ffn_gate_up_exps.weight",
    "experts.down_proj": "ffn_down_exps.weight",
    "self_attn.sinks": "attn_sinks.weight",
    "mlp.gate.e_score_correction_bias": "exp_probs_b.bias",
}
# The package does not know LFM3 yet.
LFM3_NAMES = {
    "post_operator_norm": "post_attention_norm",
    "post_ffn_norm": "post_ffw_norm",
    "self_attn.gate_proj": "attn_gate",
}


def tokenizer_metadata(model: TinyModel, pre: str = "gpt-2") -> dict[str, Any]:
    """For a byte-level BPE."""
    tokenizer, config = model.files["tokenizer.json"], model.files["tokenizer_config.json"]
    added = {token["content"]: token for token in tokenizer["added_tokens"]}
    ids = tokenizer["model"]["vocab"] | {text: token["id"] for text, token in added.items()}
    tokens = sorted(ids, key=ids.get)
    merges = tokenizer["model"]["merges"]
    metadata = {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": pre,
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": [
            (3 if added[each]["special"] else 4) if each in added else 1 for each in tokens
        ],
        "tokenizer.ggml.merges": [each if isinstance(each, str) else " ".join(each) for each in merges],
        "tokenizer.ggml.bos_token_id": ids[config["bos_token"]],
        "tokenizer.ggml.eos_token_id": ids[config["eos_token"]],
        "tokenizer.ggml.add_bos_token": False,
    }
    return metadata | (
        {"tokenizer.chat_template": config["chat_template"]} if "chat_template" in config else {}
    )


def _swapped(values: Any, outer: int, inner: int, axis: int = 0) -> Any:
    """[outer][inner][...] becomes [inner][outer][...] along that axis."""
    moved = np.moveaxis(values, axis, 0)
    return np.moveaxis(moved.reshape(outer, inner, -1).swapaxes(0, 1).reshape(moved.shape), 0, axis)


def _delta_net(name: str, values: Any, config: dict[str, Any], architecture: str) -> Named:
    key_heads, key_size = config["linear_num_key_heads"], config["linear_key_head_dim"]
    group = config["linear_num_value_heads"] // key_heads
    if "in_proj_qkvz" in name:
        sizes = np.cumsum([key_size, key_size, group * config["linear_value_head_dim"]])
        parts = np.split(values.reshape(key_heads, -1, values.shape[1]), sizes, axis=1)
        *qkv, gate = (part.reshape(-1, values.shape[1]) for part in parts)
        layer = name.split(".")[2]
        yield from [
            (f"blk.{layer}.attn_qkv.weight", np.concatenate(qkv)),
            (f"blk.{layer}.attn_gate.weight", gate),
        ]
    elif architecture == "qwen3next" or ".norm." in name:
        yield name, values
    elif "out_proj" in name:
        yield name, _swapped(values, key_heads, group, axis=1)
    else:
        first = 2 * key_heads * key_size if "qkv" in name or "conv1d" in name else 0
        yield name, np.concatenate([values[:first], _swapped(values[first:], key_heads, group)])


def _in_layer(name: str, values: Any, config: dict[str, Any]) -> dict[str, Any]:
    """What becomes of those of a layer's tensors that the package's names do not cover."""
    if name in OWN_NAMES:
        return {OWN_NAMES[name]: values}
    if name == "self_attn.kv_b_proj.weight":
        heads = values.reshape(config["num_attention_heads"], -1, values.shape[1])
        keys, rest = np.split(heads, [config["qk_nope_head_dim"]], axis=1)
        return {"attn_k_b.weight": keys.swapaxes(1, 2), "attn_v_b.weight": rest}
    if match := re.fullmatch(r"mlp\.experts\.(\w+)_proj(_bias)?", name):
        kinds, ending = match[1].split("_"), "bias" if match[2] else "weight"
        rows = np.moveaxis(values, -1, 1)
        return {f"ffn_{kind}_exps.{ending}": rows[:, i :: len(kinds)] for i, kind in enumerate(kinds)}
    return {}


def _changed(name: str, values: Any, config: dict[str, Any], architecture: str) -> Named:
    if name.endswith("A_log"):
        values = -np.exp(values)
    if values.ndim == 3 and "conv" in name:
        values = values[:, 0]
    if name.endswith("norm.weight") and architecture in {"gemma3", *DELTA_NETS} and "linear_attn" not in name:
        values = values + 1
    if architecture == "gpt2" and ".h." in name:
        values = values.T
    if architecture in INTERLEAVED and (match := re.search(r"([qk])_proj", name)):
        heads = config["num_attention_heads" if match[1] == "q" else "num_key_value_heads"]
        values = np.concatenate([_swapped(head, 2, len(head) // 2) for head in np.split(values, heads)])
    if re.search(r"mamba\.(A_log|D)$", name):
        values = values[:, None]
    if name.endswith("mamba.norm.weight"):
        values = values.reshape(config["mamba_n_groups"], -1)
    name = name.replace("dt_bias", "dt_proj.bias").replace("expert_bias", "expert_bias.bias")
    if "linear_attn" in name:
        yield from _delta_net(name, values, config, architecture)
    elif match := re.fullmatch(r"model\.layers\.(\d+)\.(\w+)\.(in|out)put_linear\.weight", name):
        ending = "_exps" if values.ndim == 3 else "_shexp" if config["num_local_experts"] else ""
        kinds = ["gate", "up"] if match[3] == "in" else ["down"]
        for kind, part in zip(kinds, np.split(values, len(kinds), axis=-2), strict=True):
            yield f"blk.{match[1]}.ffn_{kind}{ending}.weight", part
    else:
        yield name, values


def _tensors(model: TinyModel, architecture: str) -> dict[str, Any]:
    known = {name: number for number, name in gguf.MODEL_ARCH_NAMES.items()}
    names = gguf.get_tensor_name_map(known["lfm2" if architecture == "lfm3" else architecture], 8)
    tensors, experts = {}, defaultdict(list)
    for name, tensor in model.tensors.items():
        if name.startswith(("mtp.", "pooler.")):
            continue
        layer = re.fullmatch(r"model\.layers\.(\d+)\.(.*)", name)
        if layer and (parts := _in_layer(layer[2], tensor.array().astype(np.float32), model.config)):
            tensors |= {f"blk.{layer[1]}.{own}": np.ascontiguousarray(each) for own, each in parts.items()}
            continue
        for own, values in _changed(name, tensor.array().astype(np.float32), model.config, architecture):
            module = re.fullmatch(r"model\.layers\.(\d+)\.(.*)\.weight", own)
            if module and (expert := re.search(r"experts\.\d+\.(\w+)", module[2])):
                kind = {"w1": "gate", "w3": "up", "w2": "down"}.get(
                    expert[1], expert[1].removesuffix("_proj")
                )
                experts[f"blk.{module[1]}.ffn_{kind}_exps.weight"].append(values)
            elif module and architecture == "lfm3" and module[2] in LFM3_NAMES:
                tensors[f"blk.{module[1]}.{LFM3_NAMES[module[2]]}.weight"] = values
            else:
                stored = own if own.startswith("blk.") else names.get_name(own, (".weight", ".bias"))
                assert stored, own
                tensors[stored] = values
    return tensors | {name: np.stack(each) for name, each in experts.items()}


def convert(model: TinyModel, architecture: str, more: dict[str, Any] | None = None) -> GgufModel:
    """`more` has the keys that are no plain copy of the config's, and any extra tensors."""
    config = model.config
    metadata = {
        key: config[name] for key, names in KEYS.items() for name in names if config.get(name) is not None
    }
    if "mamba_expand" in config:
        metadata["ssm.inner_size"] = config["mamba_expand"] * config["hidden_size"]
    if architecture in DELTA_NETS:
        metadata["ssm.inner_size"] = config["linear_num_value_heads"] * config["linear_value_head_dim"]
    if architecture != "bert":
        metadata |= tokenizer_metadata(model)
    extras = {name: np.array(value) for name, value in (more or {}).items() if name.endswith(".weight")}
    metadata |= {key: value for key, value in (more or {}).items() if key not in extras}
    return GgufModel(architecture, metadata, _tensors(model, architecture) | extras)
