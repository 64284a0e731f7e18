"""Small random Gemma 4 checkpoints. They take the keywords of `tiny_models.llama`."""

from typing import Any

from support.tiny_families import like_llama, with_towers
from support.tiny_models import VOCAB_SIZE, RandomWeights, TinyModel


def _add_attention(
    weights: RandomWeights, module: str, config: dict[str, Any], is_global: bool, shares: bool
) -> None:
    width, heads, bias = (
        config["hidden_size"],
        config["num_attention_heads"],
        config.get("attention_bias", False),
    )
    size = config.get("global_head_dim", 512) if is_global else config["head_dim"]
    keys_are_values = is_global and config.get("attention_k_eq_v", False)
    key_heads = (keys_are_values and config.get("num_global_key_value_heads")) or config[
        "num_key_value_heads"
    ]
    weights.linear(f"{module}.q_proj", width, heads * size, bias=bias)
    weights.linear(f"{module}.o_proj", heads * size, width, bias=bias)
    # Scores are not scaled, so the norms must keep them small.
    weights.add(f"{module}.q_norm.weight", (size,), 0.3 / size**0.5, weights.dtype, mean=1.5 / size**0.5)
    if shares:
        return
    weights.norm(f"{module}.k_norm", size)
    for name in "k" if keys_are_values else "kv":
        weights.linear(f"{module}.{name}_proj", width, key_heads * size, bias=bias)


def _add_experts(weights: RandomWeights, layer: str, config: dict[str, Any]) -> None:
    width, count, inner = config["hidden_size"], config["num_experts"], config["moe_intermediate_size"]
    weights.linear(f"{layer}.router.proj", width, count)
    weights.add(f"{layer}.router.scale", (width,), 1, weights.dtype, mean=width**0.5)
    weights.add(f"{layer}.router.per_expert_scale", (count,), 0.3, weights.dtype, mean=1)
    weights.add(f"{layer}.experts.gate_up_proj", (count, 2 * inner, width), 1.5 / width**0.5, weights.dtype)
    weights.add(f"{layer}.experts.down_proj", (count, width, inner), 1.5 / inner**0.5, weights.dtype)
    for name in (
        "pre_feedforward_layernorm_2",
        "post_feedforward_layernorm_1",
        "post_feedforward_layernorm_2",
    ):
        weights.norm(f"{layer}.{name}", width)


def gemma4_text(**options: Any) -> TinyModel:
    options = {"head_dim": 16, "vocab_size_per_layer_input": VOCAB_SIZE} | options
    model = like_llama("gemma4_text", "Gemma4", options, tie_word_embeddings=True)
    config = model.config
    weights = RandomWeights(options.get("seed", 0), options.get("dtype", "F32"), None)
    width, layers = config["hidden_size"], config["num_hidden_layers"]
    own = config.get("hidden_size_per_layer_input", 256)
    types = config.get("layer_types") or ["full" if index % 6 == 5 else "sliding" for index in range(layers)]
    for index in range(layers):
        layer = f"model.layers.{index}"
        shares = index >= layers - config.get("num_kv_shared_layers", 0)
        is_global = types[index].startswith("full") or index == layers - 1
        _add_attention(weights, f"{layer}.self_attn", config, is_global, shares)
        inner = config["intermediate_size"] * (2 if shares and config.get("use_double_wide_mlp") else 1)
        for name, sides in {"gate": (width, inner), "up": (width, inner), "down": (inner, width)}.items():
            weights.linear(f"{layer}.mlp.{name}_proj", *sides)
        for name in ("pre_feedforward_layernorm", "post_feedforward_layernorm"):
            weights.norm(f"{layer}.{name}", width)
        weights.add(f"{layer}.layer_scalar", (1,), 0.1, weights.dtype, mean=0.8)
        if config.get("enable_moe_block"):
            _add_experts(weights, layer, config)
        if own:
            weights.linear(f"{layer}.per_layer_input_gate", width, own)
            weights.linear(f"{layer}.per_layer_projection", own, width)
            weights.norm(f"{layer}.post_per_layer_input_norm", width)
    if own:
        weights.linear("model.embed_tokens_per_layer", layers * own, config["vocab_size_per_layer_input"])
        weights.linear("model.per_layer_model_projection", width, layers * own)
        weights.norm("model.per_layer_projection_norm", own)
    model.tensors = {
        name: each for name, each in model.tensors.items() if "self_attn" not in name
    } | weights.tensors
    return model


def gemma4(**options: Any) -> TinyModel:
    config = {"model_type": "gemma4", "architectures": ["Gemma4ForConditionalGeneration"]}
    towers = ["vision_tower.norm", "audio_tower.norm", "embed_vision.norm", "embed_audio.norm"]
    text = gemma4_text(**options)
    text.config["pad_token_id"] = 0
    return with_towers(text, config, towers, "model.language_model.", "model.")
