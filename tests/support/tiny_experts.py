"""Small random mixtures of experts. They take the keywords of `tiny_models.llama`."""

import math
from typing import Any

import numpy as np

from support.raw_safetensors import Tensor
from support.tiny_families import like_llama, qwen3
from support.tiny_models import RandomWeights, TinyModel, noise


def qwen3_moe(fused: bool = False, **options: Any) -> TinyModel:
    """With `fused`, a layer's experts are saved in two tensors."""
    identity = {"model_type": "qwen3_moe", "architectures": ["Qwen3MoeForCausalLM"]}
    sizes = {"head_dim": 16, "num_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": 24}
    model = qwen3(**(identity | sizes | options))
    config, tensors = model.config, model.tensors
    experts = config.get("num_local_experts", config.get("num_experts", 128))
    width, inner = config["hidden_size"], config["moe_intermediate_size"]
    shapes = {"gate_proj": (inner, width), "up_proj": (inner, width), "down_proj": (width, inner)}
    dtype = tensors["model.embed_tokens.weight"].dtype

    def matrix(name: str, shape: tuple[int, int]) -> Tensor:
        return Tensor.of(1.5 / math.sqrt(shape[1]) * noise(options.get("seed", 0), name, shape), dtype)

    for layer in range(config["num_hidden_layers"] if experts else 0):
        if layer in config.get("mlp_only_layers", []) or (layer + 1) % config.get("decoder_sparse_step", 1):
            continue
        mlp = f"model.layers.{layer}.mlp"
        tensors[f"{mlp}.gate.weight"] = matrix(f"{mlp}.gate", (experts, width))
        for kind, shape in shapes.items():
            del tensors[f"{mlp}.{kind}.weight"]
            names = [f"{mlp}.experts.{expert}.{kind}.weight" for expert in range(experts)]
            tensors |= {name: matrix(name, shape) for name in names}
        if fused:
            gate, up, down = (
                np.stack([tensors.pop(f"{mlp}.experts.{e}.{kind}.weight").array() for e in range(experts)])
                for kind in shapes
            )
            tensors[f"{mlp}.experts.gate_up_proj"] = Tensor.of(np.concatenate([gate, up], axis=1), dtype)
            tensors[f"{mlp}.experts.down_proj"] = Tensor.of(down, dtype)
    return model


def _without(model: TinyModel, module: str) -> None:
    model.tensors = {name: tensor for name, tensor in model.tensors.items() if module not in name}


def gpt_oss(**options: Any) -> TinyModel:
    options = {"head_dim": 16, "num_local_experts": 6, "intermediate_size": 40} | options
    model = like_llama("gpt_oss", "GptOss", options, attention_bias=True)
    _without(model, ".mlp.")
    config = model.config
    width, inner, count = config["hidden_size"], config["intermediate_size"], config["num_local_experts"]
    weights = RandomWeights(options.get("seed", 0), options.get("dtype", "F32"), None)
    for layer in (f"model.layers.{index}" for index in range(config["num_hidden_layers"])):
        weights.add(f"{layer}.self_attn.sinks", (config["num_attention_heads"],), 2, weights.dtype, mean=3)
        weights.linear(f"{layer}.mlp.router", width, count, bias=True)
        # The first are large enough to meet the usual limit of 7.
        for name, inputs, outputs, gain in [("gate_up", width, 2 * inner, 3), ("down", inner, width, 0.3)]:
            weights.add(
                f"{layer}.mlp.experts.{name}_proj",
                (count, inputs, outputs),
                gain / inputs**0.5,
                weights.dtype,
            )
            weights.add(f"{layer}.mlp.experts.{name}_proj_bias", (count, outputs), 0.5, weights.dtype)
    model.tensors |= weights.tensors
    return model


LATENT = {
    "kv_lora_rank": 24,
    "q_lora_rank": 40,
    "qk_nope_head_dim": 20,
    "qk_rope_head_dim": 8,
    "v_head_dim": 12,
}


def _add_latent_attention(weights: RandomWeights, module: str, config: dict[str, Any]) -> None:
    latent, narrow, still, turning, value = (config[key] for key in LATENT)
    width, heads, bias = (
        config["hidden_size"],
        config["num_attention_heads"],
        config.get("attention_bias", False),
    )
    if narrow:
        weights.linear(f"{module}.q_a_proj", width, narrow, bias=bias)
        weights.norm(f"{module}.q_a_layernorm", narrow)
    weights.linear(
        f"{module}.q_b_proj" if narrow else f"{module}.q_proj", narrow or width, heads * (still + turning)
    )
    weights.linear(f"{module}.kv_a_proj_with_mqa", width, latent + turning, bias=bias)
    weights.norm(f"{module}.kv_a_layernorm", latent)
    weights.linear(f"{module}.kv_b_proj", latent, heads * (still + value))
    weights.linear(f"{module}.o_proj", heads * value, width, bias=bias)


def _latent_mixture(
    model_type: str, name: str, usual_dense_layers: int, options: dict[str, Any]
) -> TinyModel:
    heads = {"num_key_value_heads": options.get("num_attention_heads", 4)}
    model = like_llama(model_type, name, LATENT | {"moe_intermediate_size": 24} | options | heads)
    _without(model, ".self_attn.")
    config = model.config
    width, inner, count = config["hidden_size"], config["moe_intermediate_size"], config["n_routed_experts"]
    layers, dense_layers = (
        config["num_hidden_layers"],
        config.get("first_k_dense_replace", usual_dense_layers),
    )
    types = config.get("mlp_layer_types") or [
        "dense" if index < dense_layers else "sparse" for index in range(layers)
    ]
    weights = RandomWeights(options.get("seed", 0), options.get("dtype", "F32"), None)
    for index, kind in enumerate(types):
        _add_latent_attention(weights, f"model.layers.{index}.self_attn", config)
        if kind == "dense":
            continue
        mlp = f"model.layers.{index}.mlp"
        _without(model, mlp)
        weights.linear(f"{mlp}.gate", width, count)
        weights.add(f"{mlp}.gate.e_score_correction_bias", (count,), 0.1, "F32")
        widths = {f"experts.{expert}": inner for expert in range(count)}
        for expert, size in (widths | {"shared_experts": inner * config.get("n_shared_experts", 1)}).items():
            for part, sides in {"gate": (width, size), "up": (width, size), "down": (size, width)}.items():
                weights.linear(f"{mlp}.{expert}.{part}_proj", *sides)
    model.tensors |= weights.tensors
    return model


def deepseek_v3(**options: Any) -> TinyModel:
    return _latent_mixture("deepseek_v3", "DeepseekV3", 3, {"n_routed_experts": 24} | options)


def glm4_moe_lite(**options: Any) -> TinyModel:
    return _latent_mixture("glm4_moe_lite", "Glm4MoeLite", 1, {"n_routed_experts": 6} | options)
