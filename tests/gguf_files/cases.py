"""A tiny model of each GGUF architecture, with the settings that GGUF can hold."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gguf_files.conversion import convert
from gguf_files.gguf_model import GgufModel
from models.cases import (
    CONV,
    DEEPSEEK,
    FULL,
    GEMMA4_EXPERTS,
    GEMMA4_SMALL,
    GRANITE,
    LINEAR,
    LLAMA3,
    MINISTRAL_ROPE,
    SLIDING,
    YARN,
    longrope,
)
from support import tiny_families as families
from support import tiny_hybrids as hybrids
from support.tiny_experts import deepseek_v3, gpt_oss, qwen3_moe
from support.tiny_gemma4 import gemma4_text
from support.tiny_models import TinyModel, gpt2, llama


@dataclasses.dataclass(frozen=True)
class GgufCase:
    architecture: str
    family: Callable[..., TinyModel]
    config: dict[str, Any]
    more: dict[str, Any] = dataclasses.field(default_factory=dict)

    def checkpoint(self, **sizes: Any) -> TinyModel:
        return self.family(**self.config | sizes)

    def converted(self, **sizes: Any) -> GgufModel:
        return convert(self.checkpoint(**sizes), self.architecture, self.more)


def llama3_divisors(theta: float, head_size: int) -> Any:
    wavelengths = 2 * np.pi * theta ** (np.arange(0, head_size, 2) / head_size)
    low, high = LLAMA3["low_freq_factor"], LLAMA3["high_freq_factor"]
    turns = LLAMA3["original_max_position_embeddings"] / wavelengths
    kept = np.clip((turns - low) / (high - low), 0, 1)  # type: ignore[operator]
    return 1 / ((1 - kept) / LLAMA3["factor"] + kept)


USUAL = {"rope_theta": 3000.0, "rms_norm_eps": 1e-2}
LFM = {"rope_theta": 3000.0, "norm_eps": 1e-2, "conv_L_cache": 4}
EXPERTS = {"num_experts": 5, "num_experts_per_tok": 3, "moe_intermediate_size": 32}
GRANITE_4 = USUAL | GRANITE | {"embedding_multiplier": 3.0, "num_experts_per_tok": 2}
MAMBA = GRANITE_4 | {
    "layer_types": ["mamba", "attention"],
    "position_embedding_type": "nope",
    "mamba_expand": 2,
    "mamba_n_heads": 4,
    "mamba_n_groups": 2,
    "mamba_d_state": 21,
    "mamba_d_conv": 3,
    "mamba_d_head": "auto",
}
NO_ROPE = {"rope.scaling.finetuned": False, "attention.head_count_kv": [0, 2]}
DELTA_NET = USUAL | {
    "num_hidden_layers": 2,
    "layer_types": [LINEAR, FULL],
    "linear_conv_kernel_dim": 4,
    "linear_num_value_heads": 6,
    "head_dim": 64,
}
PART_TURNED = {"rope.dimension_count": 16}
LONGROPE = longrope(6, type="longrope")
YARN_KEYS = {
    "rope.scaling.type": "yarn",
    "rope.scaling.factor": YARN["factor"],
    "rope.scaling.yarn_attn_factor": 0.88,  # From `attn_factor`, which changes nothing.
    "rope.scaling.original_context_length": YARN["original_max_position_embeddings"],
}
LOCAL = {"rope.freq_base": 3000.0, "rope.freq_base_swa": 200.0}
LATENT_KEYS = {
    "attention.head_count_kv": 1,
    "attention.key_length": 32,
    "attention.value_length": 24,
    "attention.key_length_mla": 28,
    "attention.value_length_mla": 12,
    "rope.dimension_count": 8,
    "rope.scaling.yarn_log_multiplier": 0.1,
    "expert_weights_norm": True,
    "expert_weights_scale": DEEPSEEK["routed_scaling_factor"],
}


def gemma4_case(config: dict[str, Any], key_heads: int | list[int]) -> GgufCase:
    size = config["global_head_dim"]
    rope = {
        FULL: {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 3000.0},
        SLIDING: {"rope_type": "default", "rope_theta": 200.0},
    }
    keys = {
        "attention.key_length": size,
        "attention.key_length_swa": 16,
        "attention.head_count_kv": key_heads,
        "attention.sliding_window_pattern": [each == SLIDING for each in config["layer_types"]],
        "rope_freqs.weight": [1] * (size // 8) + [1e30] * (size // 8 * 3),
    }
    more = {"rope_parameters": rope, "num_hidden_layers": len(config["layer_types"]), "rms_norm_eps": 1e-2}
    return GgufCase("gemma4", gemma4_text, config | more, LOCAL | keys)


GGUF_CASES = {
    "mistral3": GgufCase(
        "mistral3",
        families.ministral3,
        USUAL
        | {"rope_parameters": MINISTRAL_ROPE | {"original_max_position_embeddings": 64}, "head_dim": 16},
        YARN_KEYS
        | {
            "rope.scaling.original_context_length": 64,
            "rope.scaling.yarn_log_multiplier": 1.0,
            "attention.temperature_scale": 0.4,
        },
    ),
    "gemma4": gemma4_case(GEMMA4_SMALL, 2),
    "gemma4-experts": gemma4_case(
        GEMMA4_EXPERTS | {"layer_types": [SLIDING, FULL], "sliding_window": 37, "num_kv_shared_layers": 0},
        [2, 1],
    ),
    "gpt-oss": GgufCase(
        "gpt-oss",
        gpt_oss,
        USUAL | {"sliding_window": 37, "num_experts_per_tok": 2, "rope_scaling": YARN | {"truncate": False}},
        YARN_KEYS,
    ),
    "deepseek2": GgufCase(
        "deepseek2", deepseek_v3, USUAL | DEEPSEEK | {"norm_topk_prob": True}, YARN_KEYS | LATENT_KEYS
    ),
    "llama": GgufCase("llama", llama, USUAL | {"attention_bias": True, "mlp_bias": True, "head_dim": 24}),
    "llama3": GgufCase(
        "llama",
        llama,
        USUAL | {"rope_scaling": LLAMA3, "head_dim": 64, "tie_word_embeddings": True},
        {"rope_freqs.weight": llama3_divisors(3000, 64)},
    ),
    "mistral": GgufCase("llama", families.mistral, USUAL | {"sliding_window": None}),
    "smollm3": GgufCase(
        "smollm3",
        families.smollm3,
        USUAL | {"no_rope_layers": [0, 1]},
        {"attention.rope_pattern": [False, True]},
    ),
    "qwen2": GgufCase("qwen2", families.qwen2, USUAL | {"rope_scaling": YARN}, YARN_KEYS),
    "qwen3": GgufCase("qwen3", families.qwen3, USUAL | {"head_dim": 22}),
    "qwen3vl": GgufCase(
        "qwen3vl", families.qwen3, USUAL | {"head_dim": 22}, {"rope.dimension_sections": [5, 3, 3, 0]}
    ),
    "qwen3moe": GgufCase("qwen3moe", qwen3_moe, USUAL | EXPERTS | {"norm_topk_prob": True}),
    "gemma3": GgufCase(
        "gemma3",
        families.gemma3_text,
        USUAL
        | {"num_hidden_layers": 6, "head_dim": 22, "query_pre_attn_scalar": 22, "sliding_window": 37}
        | {"rope_local_base_freq": 200.0, "final_logit_softcapping": 3.0}
        | {"rope_scaling": {"rope_type": "linear", "factor": 8.0}},
        LOCAL | {"rope.scaling.type": "linear", "rope.scaling.factor": 8.0},
    ),
    "phi3": GgufCase(
        "phi3",
        families.phi3,
        USUAL
        | {"rope_scaling": LONGROPE, "original_max_position_embeddings": 66}
        | {"partial_rotary_factor": 0.75, "sliding_window": 37},
        {
            "rope.dimension_count": 12,
            "rope.scaling.original_context_length": 66,
            "rope.scaling.attn_factor": math.sqrt(1 + math.log(1024 / 66) / math.log(66)),
            "rope_factors_long.weight": LONGROPE["long_factor"],
            "rope_factors_short.weight": LONGROPE["short_factor"],
        },
    ),
    "gpt2": GgufCase("gpt2", gpt2, {"layer_norm_epsilon": 1e-3}),
    "granite": GgufCase("granite", families.granite, GRANITE_4),
    "granitemoe": GgufCase(
        "granitemoe",
        hybrids.granite_mamba,
        MAMBA | {"layer_types": ["attention"] * 2, "position_embedding_type": "rope", "num_local_experts": 4},
    ),
    "granitehybrid": GgufCase(
        "granitehybrid", hybrids.granite_mamba, MAMBA | {"num_local_experts": 0}, NO_ROPE
    ),
    "granitehybrid-experts": GgufCase(
        "granitehybrid", hybrids.granite_mamba, MAMBA | {"num_local_experts": 4}, NO_ROPE
    ),
    "lfm2": GgufCase("lfm2", hybrids.lfm2, LFM | {"layer_types": [CONV, FULL], "num_hidden_layers": 2}),
    "lfm2moe": GgufCase(
        "lfm2moe", hybrids.lfm2_moe, LFM | EXPERTS | {"num_dense_layers": 1, "tie_word_embeddings": True}
    ),
    "lfm3": GgufCase(
        "lfm3",
        hybrids.lfm3,
        LFM
        | {"num_hidden_layers": 3, "layer_types": [CONV, SLIDING, FULL], "sliding_window": 37, "head_dim": 16}
        | {
            "rope_parameters": {
                FULL: {"rope_theta": 3000.0, "partial_rotary_factor": 0.5},
                SLIDING: {"rope_theta": 200.0},
            }
        },
        LOCAL
        | {
            "attention.sliding_window_pattern": [False, True, False],
            "rope_freqs.weight": [1] * 4 + [1e30] * 4,
        },
    ),
    "qwen35": GgufCase("qwen35", hybrids.qwen3_5_text, DELTA_NET, PART_TURNED),
    "qwen35moe": GgufCase("qwen35moe", hybrids.qwen3_5_moe_text, DELTA_NET | EXPERTS, PART_TURNED),
    "qwen3next": GgufCase("qwen3next", hybrids.qwen3_next, DELTA_NET | EXPERTS, PART_TURNED),
}

# Rows of whole blocks for every type. Attention's heads end in the middle of one when they are split.
WIDE = {"hidden_size": 256, "intermediate_size": 512, "head_dim": 64}
WIDE_EXPERTS = {"moe_intermediate_size": 256, "shared_expert_intermediate_size": 256}
WIDE_DELTA_NET = {"linear_num_value_heads": 4, "linear_value_head_dim": 64}
WIDE_CASES = {
    "llama": WIDE,
    "gpt2": {"n_embd": 256},
    "qwen3moe": WIDE | WIDE_EXPERTS,
    "granitehybrid": WIDE | {"shared_intermediate_size": 256},
    "qwen35": WIDE | WIDE_DELTA_NET,
    "gpt-oss": WIDE,
    "qwen3next": WIDE | WIDE_DELTA_NET | WIDE_EXPERTS,
}


def wide(name: str = "llama", **changes: Any) -> GgufModel:
    return GGUF_CASES[name].converted(**WIDE_CASES[name] | changes)
