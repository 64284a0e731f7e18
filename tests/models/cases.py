"""The models and inputs whose outputs scripts/record_references.sh records from transformers."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from support.tiny_experts import deepseek_v3, glm4_moe_lite, gpt_oss, qwen3_moe
from support.tiny_families import (
    gemma3,
    gemma3_text,
    granite,
    granite_hybrid,
    ministral3,
    mistral,
    mistral3,
    phi3,
    qwen2,
    qwen3,
    smollm3,
)
from support.tiny_gemma4 import gemma4, gemma4_text
from support.tiny_hybrids import (
    granite_mamba,
    lfm2,
    lfm2_moe,
    lfm3,
    qwen3_5,
    qwen3_5_moe,
    qwen3_5_moe_text,
    qwen3_5_text,
    qwen3_next,
)
from support.tiny_models import ABSENT, TinyModel, gpt2, llama

TEXT = Path(__file__).with_name("text.txt").read_text(encoding="utf-8")
# About 600 of the tiny tokenizer's tokens: more than one step, and several KV pages and softmax blocks.
TINY_TEXT = TEXT[:720]
TINY_PROMPT = TEXT[:60]


@dataclass(frozen=True)
class Prompt:
    text: str
    chat: bool = False


@dataclass(frozen=True)
class RealCase:
    hub_id: str
    prompts: dict[str, Prompt]


REAL_CASES = {
    "real-gpt2": RealCase(
        "openai-community/gpt2",
        {"short": Prompt("The lighthouse keeper opened the door and"), "long": Prompt(TEXT[:1200])},
    ),
    "real-smollm2": RealCase(
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        {
            "raw": Prompt("The lighthouse keeper opened the door and"),
            "chat": Prompt("Explain in detail how bread rises.", chat=True),
        },
    ),
}


@dataclass(frozen=True)
class TinyCase:
    family: Callable[..., TinyModel]
    features: dict[str, Any] = field(default_factory=dict)
    """Config keys that each change the logits, as do the keys nested in them."""
    setting: dict[str, Any] = field(default_factory=dict)
    """Other arguments for `family`."""

    def build(self) -> TinyModel:
        return self.family(**self.setting, **self.features)


LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.5,
    "high_freq_factor": 6.0,
    "original_max_position_embeddings": 256,
}
YARN = {"rope_type": "yarn", "factor": 3.0, "original_max_position_embeddings": 256}
PROPORTIONAL = {
    "rope_type": "proportional",
    "rope_theta": 3000.0,
    "partial_rotary_factor": 0.5,
    "factor": 2.0,
}
# Wide heads have enough frequencies to show where a scaling's ramp begins and ends.
WIDE = {"head_dim": 64}
ODD: dict[str, Any] = {
    "hidden_size": 54,
    "intermediate_size": 101,
    "num_attention_heads": 3,
    "num_key_value_heads": 1,
}

TINY_CASES = {
    "gpt2": TinyCase(gpt2),
    "gpt2-explicit-defaults": TinyCase(
        gpt2, setting={"n_inner": None, "activation_function": "gelu_new", "scale_attn_weights": True}
    ),
    "gpt2-odd-sizes": TinyCase(gpt2, {"n_embd": 45, "n_head": 5, "n_inner": 77, "n_layer": 3}),
    "gpt2-gelu": TinyCase(gpt2, {"activation_function": "gelu"}),
    "gpt2-relu": TinyCase(gpt2, {"activation_function": "relu"}),
    "gpt2-unscaled-attention": TinyCase(gpt2, {"scale_attn_weights": False}),
    "gpt2-scaled-by-layer": TinyCase(gpt2, {"scale_attn_by_inverse_layer_idx": True}, {"n_layer": 3}),
    "gpt2-epsilon": TinyCase(gpt2, {"layer_norm_epsilon": 1e-3}),
    "gpt2-untied": TinyCase(gpt2, setting={"tie_word_embeddings": False}),
    "gpt2-f16": TinyCase(gpt2, setting={"dtype": "F16"}),
    "gpt2-bf16": TinyCase(gpt2, setting={"dtype": "BF16", "norm_dtype": "F32"}),
    "llama": TinyCase(llama, {"num_key_value_heads": 2}),
    "llama-keys-absent": TinyCase(
        llama, setting={"num_key_value_heads": ABSENT, "tie_word_embeddings": ABSENT}
    ),
    "llama-keys-null": TinyCase(
        llama, setting={"head_dim": None, "num_key_value_heads": None, "rope_scaling": None}
    ),
    "llama-one-kv-head": TinyCase(llama, {"num_attention_heads": 8, "num_key_value_heads": 1}),
    "llama-head-dim": TinyCase(llama, {"head_dim": 24}),
    "llama-odd-sizes": TinyCase(llama, ODD),
    "llama-odd-sizes-bf16": TinyCase(llama, setting=ODD | {"dtype": "BF16", "tie_word_embeddings": True}),
    "llama-attention-bias": TinyCase(llama, {"attention_bias": True}),
    "llama-both-biases": TinyCase(llama, {"attention_bias": True, "mlp_bias": True}),
    "llama-gelu": TinyCase(llama, {"hidden_act": "gelu"}),
    "llama-gelu-tanh": TinyCase(llama, {"hidden_act": "gelu_pytorch_tanh"}),
    "llama-relu": TinyCase(llama, {"hidden_act": "relu"}),
    "llama-epsilon": TinyCase(llama, {"rms_norm_eps": 1e-3}),
    "llama-tied": TinyCase(llama, {"tie_word_embeddings": True}),
    "qwen3-moe-fused": TinyCase(qwen3_moe, setting={"fused": True, "dtype": "F16"}),
    "llama-f16": TinyCase(llama, setting={"dtype": "F16"}),
    "llama-bf16": TinyCase(llama, setting={"dtype": "BF16", "norm_dtype": "F32"}),
    "rope-theta": TinyCase(llama, {"rope_theta": 500000}),
    "rope-parameters": TinyCase(llama, {"rope_parameters": {"rope_theta": 300.0}}),
    "rope-named-default": TinyCase(llama, {"rope_theta": 300.0}, {"rope_scaling": {"rope_type": "default"}}),
    "rope-linear": TinyCase(llama, {"rope_theta": 300.0, "rope_scaling": {"type": "linear", "factor": 2.5}}),
    "rope-dynamic": TinyCase(llama, setting={"rope_scaling": {"rope_type": "dynamic", "factor": 2.0}}),
    "rope-llama3": TinyCase(llama, {"rope_theta": 500000.0, "rope_scaling": LLAMA3}, WIDE),
    "rope-llama3-parameters": TinyCase(llama, {"rope_parameters": LLAMA3 | {"rope_theta": 2000.0}}, WIDE),
    "rope-proportional": TinyCase(llama, {"rope_parameters": PROPORTIONAL}, {"head_dim": 22}),
    "rope-yarn": TinyCase(llama, {"rope_scaling": YARN}, WIDE),
    "rope-yarn-factor-only": TinyCase(llama, {"rope_scaling": {"type": "yarn", "factor": 4.0}}, WIDE),
    "rope-yarn-ramp": TinyCase(
        llama, {"rope_parameters": YARN | {"beta_fast": 12, "beta_slow": 3, "truncate": False}}, WIDE
    ),
    "rope-yarn-attention-factor": TinyCase(llama, {"rope_scaling": YARN | {"attention_factor": 0.8}}, WIDE),
    "rope-yarn-mscale": TinyCase(
        llama, {"rope_scaling": YARN | {"mscale": 1.5, "mscale_all_dim": 0.7}}, WIDE
    ),
}

# The windows are no multiple of a page, and far shorter than the text.
DEEP = ODD | {"num_hidden_layers": 4}
SLIDING, FULL = "sliding_attention", "full_attention"
QWEN_WINDOW = {"use_sliding_window": True, "sliding_window": 37}
GEMMA = DEEP | {"head_dim": 22}
GEMMA_OLD_KEYS = {
    "sliding_window": 37,
    "sliding_window_pattern": 2,
    "rope_theta": 3000.0,
    "rope_local_base_freq": 200.0,
    "rope_scaling": {"rope_type": "linear", "factor": 8.0},
    "query_pre_attn_scalar": 30,
}
GRANITE = {
    "embedding_multiplier": 3,
    "attention_multiplier": 0.15,
    "residual_multiplier": 0.22,
    "logits_scaling": 0.7,
    "rms_norm_eps": 1e-2,
}


def longrope(pairs: int, **more: Any) -> dict[str, Any]:
    short, long = [1 + pair / 7 for pair in range(pairs)], [1.5 + pair for pair in range(pairs)]
    return {"short_factor": short, "long_factor": long, **more}


FAMILY_CASES = {
    "qwen2": TinyCase(qwen2, QWEN_WINDOW | {"max_window_layers": 1, "rope_theta": 1e6}, ODD),
    "qwen2-unused-window": TinyCase(
        qwen2,
        {"tie_word_embeddings": True, "rope_scaling": YARN},
        {"sliding_window": 37, "max_window_layers": 0, "dtype": "BF16"},
    ),
    "qwen3": TinyCase(
        qwen3,
        QWEN_WINDOW | {"layer_types": [SLIDING, FULL], "head_dim": 22, "attention_bias": True},
        ODD | {"rms_norm_eps": 1e-2},
    ),
    "qwen3-defaults": TinyCase(qwen3, setting={"dtype": "BF16", "tie_word_embeddings": True}),
    "qwen3-moe": TinyCase(
        qwen3_moe,
        QWEN_WINDOW | {"norm_topk_prob": True, "decoder_sparse_step": 2, "mlp_only_layers": [3]},
        DEEP | {"moe_intermediate_size": 37, "num_experts": 7, "num_experts_per_tok": 3},
    ),
    "qwen3-moe-local-experts": TinyCase(
        qwen3_moe, {"num_local_experts": 5, "hidden_act": "gelu"}, {"num_experts": ABSENT, "dtype": "BF16"}
    ),
    "mistral": TinyCase(mistral, {"sliding_window": 37, "head_dim": 22}, ODD),
    "mistral-no-window": TinyCase(mistral, setting={"sliding_window": None, "head_dim": None}),
    "mistral-layer-types": TinyCase(
        mistral, {"sliding_window": 300, "layer_types": [FULL, SLIDING]}, {"head_dim": 16}
    ),
    "gemma3-text": TinyCase(gemma3_text, GEMMA_OLD_KEYS, GEMMA),
    "gemma3-text-new-keys": TinyCase(
        gemma3_text,
        {
            "sliding_window": 70,
            "layer_types": [FULL, SLIDING, SLIDING, FULL],
            "rope_parameters": {
                FULL: {"rope_type": "linear", "factor": 3.0, "rope_theta": 3000.0},
                SLIDING: {"rope_theta": 200.0},
            },
            "hidden_activation": "silu",
            "attention_bias": True,
            "final_logit_softcapping": 3.0,
            "rms_norm_eps": 1e-2,
        },
        # transformers reads neither of the first two.
        {"hidden_act": "relu", "attn_logit_softcapping": 0.5, "tie_word_embeddings": False} | GEMMA,
    ),
    "gemma3-text-defaults": TinyCase(gemma3_text, setting=ODD | {"num_hidden_layers": 6, "dtype": "BF16"}),
    "gemma3": TinyCase(gemma3, setting=GEMMA | GEMMA_OLD_KEYS | {"final_logit_softcapping": 3.0}),
    "gemma3-new-names": TinyCase(
        gemma3,
        setting=GEMMA | {"body": "model.language_model.", "outer": "model.", "tie_word_embeddings": False},
    ),
    "phi3": TinyCase(phi3, {"sliding_window": 37, "partial_rotary_factor": 0.6}, ODD),
    "phi3-odd-rotary-part": TinyCase(phi3, {"rope_parameters": {"partial_rotary_factor": 0.5}}, ODD),
    "phi3-longrope-short": TinyCase(
        phi3,
        {
            "rope_scaling": longrope(6, type="longrope"),
            "original_max_position_embeddings": 700,
            "partial_rotary_factor": 0.75,
        },
        {"max_position_embeddings": 8192, "dtype": "BF16", "tie_word_embeddings": True},
    ),
    # The reply starts short and ends long.
    "phi3-longrope-long": TinyCase(
        phi3,
        {"rope_scaling": longrope(9, type="su", factor=5.0), "original_max_position_embeddings": 66},
        ODD,
    ),
    "phi3-longrope-attention-factor": TinyCase(
        phi3, {"rope_scaling": longrope(8, type="yarn", attention_factor=0.8)}
    ),
    "smollm3": TinyCase(smollm3, QWEN_WINDOW | {"no_rope_layers": [1, 0, 0, 1], "mlp_bias": True}, DEEP),
    "smollm3-interval": TinyCase(
        smollm3,
        {
            "no_rope_layer_interval": 2,
            "sliding_window": 37,
            "layer_types": [SLIDING, FULL],
            "attention_bias": True,
        },
    ),
    "smollm3-defaults": TinyCase(smollm3, setting=DEEP | {"sliding_window": 37}),
    "granite": TinyCase(granite, GRANITE | {"attention_bias": True, "mlp_bias": True}, ODD),
    "granite-defaults": TinyCase(granite, setting={"tie_word_embeddings": True, "head_dim": 4}),
    "granite-hybrid": TinyCase(granite_hybrid, GRANITE | {"position_embedding_type": "rope"}, ODD),
    "granite-hybrid-nope": TinyCase(granite_hybrid, setting=GRANITE | {"position_embedding_type": "nope"}),
}

CONV, LINEAR = "conv", "linear_attention"
# What Qwen3.5's published configs have that changes nothing for a text.
QWEN_PUBLISHED = {
    "attn_output_gate": True,
    "full_attention_interval": 4,
    "mamba_ssm_dtype": "float32",
    "mlp_only_layers": [],
    "mtp_num_hidden_layers": 1,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 1e7,
        "partial_rotary_factor": 0.25,
        "mrope_interleaved": True,
        "mrope_section": [1, 1, 1],
    },
    "dtype": "BF16",
}

HYBRID_CASES = {
    "lfm2": TinyCase(
        lfm2,
        {
            "full_attn_idxs": [1],
            "block_ff_dim": 130,
            "block_ffn_dim_multiplier": 1.3,
            "block_multiple_of": 7,
            "conv_L_cache": 4,
            "conv_bias": True,
            "norm_eps": 1e-2,
            "rope_theta": 3000.0,
            "tie_embedding": True,
        },
        # transformers reads neither of the last two.
        ODD | {"num_hidden_layers": 3, "hidden_act": "relu", "rms_norm_eps": 0.5},
    ),
    "lfm2-layer-types": TinyCase(
        lfm2,
        {"layer_types": [FULL, CONV], "block_auto_adjust_ff_dim": False, "head_dim": 22},
        {"dtype": "BF16"},
    ),
    "lfm2-defaults": TinyCase(
        lfm2, setting=dict.fromkeys(["full_attn_idxs", "block_multiple_of", "tie_word_embeddings"], ABSENT)
    ),
    "lfm2-no-attention": TinyCase(lfm2, {"full_attn_idxs": [], "conv_L_cache": 1}),
    "lfm2-moe": TinyCase(
        lfm2_moe,
        {"num_dense_layers": 1, "num_experts_per_tok": 3, "routed_scaling_factor": 1.7, "norm_eps": 1e-2},
        ODD | {"moe_intermediate_size": 37, "num_experts": 7},
    ),
    "lfm2-moe-plain-routing": TinyCase(
        lfm2_moe,
        {"use_expert_bias": False, "norm_topk_prob": False},
        {"dtype": "BF16", "tie_word_embeddings": ABSENT},
    ),
    "lfm3": TinyCase(
        lfm3,
        {
            "layer_types": [CONV, SLIDING, CONV, FULL],
            "sliding_window": 37,
            "conv_L_cache": 5,
            "conv_bias": True,
            "attention_bias": True,
            "norm_eps": 1e-2,
        },
        DEEP | {"head_dim": 22, "rope_parameters": {FULL: PROPORTIONAL, SLIDING: {"rope_theta": 200.0}}},
    ),
    "lfm3-defaults": TinyCase(lfm3, setting={"dtype": "BF16", "tie_word_embeddings": ABSENT}),
    "lfm3-plain": TinyCase(
        lfm3,
        {"use_sandwich_norm": False, "use_attention_gate": False, "rms_norm_eps": 1e-2},
        {"num_hidden_layers": 3},
    ),
    "granite-mamba": TinyCase(
        granite_mamba,
        GRANITE
        | {
            "layer_types": ["mamba", "attention", "mamba"],
            "num_local_experts": 5,
            "num_experts_per_tok": 3,
            "mamba_n_heads": 6,
            "mamba_d_state": 21,
        },
        ODD
        | {
            "num_hidden_layers": 3,
            "intermediate_size": 37,
            "mamba_d_head": 18,
            "position_embedding_type": "nope",
            "time_step_limit": [0.0, math.inf],
        },
    ),
    "granite-mamba-groups": TinyCase(
        granite_mamba,
        {
            "layers_block_type": [FULL, LINEAR],
            "position_embedding_type": "rope",
            "num_local_experts": 0,
            "mamba_n_groups": 2,
            "mamba_expand": 3,
            "mamba_d_conv": 3,
            "mamba_conv_bias": False,
            "mamba_proj_bias": True,
            "time_step_limit": [0.05, 0.6],
            "hidden_act": "gelu",
        },
        {"mamba_n_heads": 6, "mamba_d_head": "auto", "attention_multiplier": 0.25, "dtype": "BF16"},
    ),
    "granite-mamba-no-attention": TinyCase(granite_mamba, setting={"tie_word_embeddings": True}),
    "qwen3.5": TinyCase(
        qwen3_5,
        setting=ODD
        | QWEN_PUBLISHED
        | {"layer_types": [LINEAR, FULL, LINEAR], "num_hidden_layers": 3, "tie_word_embeddings": True},
    ),
    "qwen3.5-text": TinyCase(
        qwen3_5_text,
        {
            "full_attention_interval": 2,
            "partial_rotary_factor": 0.5,
            "rope_scaling": YARN,
            "attention_bias": True,
            "linear_conv_kernel_dim": 3,
            "hidden_act": "gelu",
            "rms_norm_eps": 1e-2,
        },
        {"num_hidden_layers": 2, "linear_num_key_heads": 3, "linear_num_value_heads": 3},
    ),
    "qwen3.5-no-attention": TinyCase(
        qwen3_5_text, setting={"num_hidden_layers": 2, "linear_key_head_dim": 128, "linear_num_key_heads": 1}
    ),
    "qwen3.5-moe": TinyCase(
        qwen3_5_moe,
        setting=ODD
        | QWEN_PUBLISHED
        | {"layer_types": [LINEAR, FULL], "num_hidden_layers": 2, "intermediate_size": ABSENT},
    ),
    "qwen3.5-moe-text": TinyCase(
        qwen3_5_moe_text,
        {"layer_types": [FULL, LINEAR], "num_experts_per_tok": 3},
        # transformers does not read the last.
        {"num_hidden_layers": 2, "norm_topk_prob": False},
    ),
    "qwen3-next": TinyCase(
        qwen3_next,
        {"decoder_sparse_step": 2, "mlp_only_layers": [3], "norm_topk_prob": False, "rope_theta": 300.0},
        ODD | {"linear_num_value_heads": 6},
    ),
    "qwen3-next-defaults": TinyCase(
        qwen3_next, setting={"layer_types": [LINEAR, FULL], "num_hidden_layers": 2, "dtype": "BF16"}
    ),
}
FAMILY_CASES |= HYBRID_CASES

MINISTRAL_ROPE = YARN | {
    "rope_theta": 3000.0,
    "mscale": 1.0,
    "mscale_all_dim": 1.0,
    "llama_4_scaling_beta": 0.4,
}
DEEPSEEK_ROPE = YARN | {"mscale": 1.0, "mscale_all_dim": 1.0}
GEMMA4_SMALL = {
    "layer_types": [SLIDING, FULL, SLIDING, FULL],
    "sliding_window": 37,
    "global_head_dim": 32,
    "num_kv_shared_layers": 2,
    "use_double_wide_mlp": True,
    "hidden_size_per_layer_input": 12,
    "final_logit_softcapping": 3.0,
}
GEMMA4_EXPERTS = {
    "enable_moe_block": True,
    "num_experts": 5,
    "top_k_experts": 2,
    "moe_intermediate_size": 24,
    "attention_k_eq_v": True,
    "num_global_key_value_heads": 1,
    "global_head_dim": 24,
    "hidden_size_per_layer_input": 0,
}
DEEPSEEK = {
    "first_k_dense_replace": 1,
    "n_routed_experts": 12,
    "n_group": 4,
    "topk_group": 2,
    "num_experts_per_tok": 3,
    "n_shared_experts": 2,
    "routed_scaling_factor": 1.5,
    "rope_scaling": DEEPSEEK_ROPE,
}
FAMILY_CASES |= {
    "ministral3": TinyCase(
        ministral3, {"rope_parameters": MINISTRAL_ROPE, "sliding_window": 300, "head_dim": 16}
    ),
    "ministral3-defaults": TinyCase(ministral3, setting=ODD | {"dtype": "BF16"}),
    "mistral3": TinyCase(
        mistral3, setting={"rope_parameters": MINISTRAL_ROPE, "head_dim": 16, "tie_word_embeddings": True}
    ),
    "mistral3-small": TinyCase(mistral3, setting={"text": mistral, "sliding_window": None}),
    "gemma4": TinyCase(
        gemma4, setting=GEMMA4_SMALL | {"num_hidden_layers": 4, "use_bidirectional_attention": "vision"}
    ),
    "gemma4-text": TinyCase(gemma4_text, GEMMA4_SMALL, {"num_hidden_layers": 4}),
    "gemma4-experts": TinyCase(
        gemma4_text,
        GEMMA4_EXPERTS | {"attention_bias": True, "hidden_activation": "silu", "rms_norm_eps": 1e-2},
        {"rope_parameters": {FULL: PROPORTIONAL, SLIDING: {"rope_type": "default", "rope_theta": 200.0}}},
    ),
    "gemma4-defaults": TinyCase(gemma4_text, setting=ODD | {"num_hidden_layers": 7, "dtype": "BF16"}),
    "gpt-oss": TinyCase(
        gpt_oss,
        {
            "sliding_window": 37,
            "layer_types": [FULL, SLIDING],
            "num_experts_per_tok": 2,
            "swiglu_limit": 3.0,
            "swiglu_alpha": 1.2,
            "rope_scaling": YARN | {"truncate": False},
        },
    ),
    "gpt-oss-defaults": TinyCase(gpt_oss, setting=ODD | {"dtype": "BF16"}),
    "deepseek-v3": TinyCase(deepseek_v3, DEEPSEEK),
    "deepseek-v3-plain": TinyCase(
        deepseek_v3,
        {"q_lora_rank": None, "rope_interleave": False, "norm_topk_prob": False, "attention_bias": True},
        ODD | {"num_hidden_layers": 4, "dtype": "BF16"},
    ),
    "glm4-moe-lite": TinyCase(glm4_moe_lite, {"mlp_layer_types": ["sparse", "dense"], "rms_norm_eps": 1e-2}),
    "glm4-moe-lite-defaults": TinyCase(glm4_moe_lite, setting=ODD),
}
TINY_CASES |= FAMILY_CASES
# For what every family must do alike.
ONE_OF_EACH = (
    "qwen2",
    "qwen3",
    "qwen3-moe",
    "mistral",
    "gemma3-text",
    "phi3",
    "smollm3",
    "granite",
    "granite-hybrid",
    "lfm2",
    "lfm2-moe",
    "lfm3",
    "granite-mamba",
    "qwen3.5",
    "qwen3.5-moe",
    "qwen3-next",
    "ministral3",
    "gemma4-text",
    "gemma4-experts",
    "gpt-oss",
    "deepseek-v3",
)
