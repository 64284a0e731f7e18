"""Small random T5 and BART checkpoints in their published layouts, as `tiny_models` has them for decoders."""

import math
from typing import Any

from support.tiny_models import END_OF_TEXT, IM_END, IM_START, VOCAB_SIZE, RandomWeights, TinyModel, merged
from support.tiny_models import tokenizer_files as byte_tokenizer

Settings = dict[str, Any]

COMMON: Settings = {
    "vocab_size": VOCAB_SIZE,
    "is_encoder_decoder": True,
    "decoder_start_token_id": IM_START,
    "eos_token_id": END_OF_TEXT,
    "pad_token_id": IM_END,
    "d_model": 48,
}
T5_CONFIG = COMMON | {
    "architectures": ["T5ForConditionalGeneration"],
    "model_type": "t5",
    "d_kv": 20,
    "num_heads": 3,
    "d_ff": 80,
    "num_layers": 2,
}
BART_CONFIG = COMMON | {
    "architectures": ["BartForConditionalGeneration"],
    "model_type": "bart",
    "encoder_layers": 3,
    "decoder_layers": 2,
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 4,
    "encoder_ffn_dim": 72,
    "decoder_ffn_dim": 88,
    "max_position_embeddings": 400,
    "forced_eos_token_id": None,
}


def _model(config: Settings, weights: RandomWeights, generation: Settings | None) -> TinyModel:
    tokens = {key: config[key] for key in ("decoder_start_token_id", "eos_token_id", "pad_token_id")}
    files = byte_tokenizer() | {"generation_config.json": tokens | (generation or {})}
    return TinyModel(config, weights.tensors, files)


def t5(seed: int = 0, dtype: str = "F32", generation: Settings | None = None, **overrides: Any) -> TinyModel:
    config = merged(T5_CONFIG, overrides)
    width, heads, inner = config["d_model"], config["num_heads"], config["d_ff"]
    all_heads = heads * config["d_kv"]
    weights = RandomWeights(seed, dtype, None)
    is_tied = config.get("tie_word_embeddings", True)
    weights.add("shared.weight", (VOCAB_SIZE, width), 2 if is_tied else 1, dtype)
    if not is_tied:
        weights.linear("lm_head", width, VOCAB_SIZE)
    gated = config.get("feed_forward_proj", "").startswith("gated")
    for stack, attentions, layers in [
        ("encoder", ["SelfAttention"], config["num_layers"]),
        (
            "decoder",
            ["SelfAttention", "EncDecAttention"],
            config.get("num_decoder_layers", config["num_layers"]),
        ),
    ]:
        bias = f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias.weight"
        weights.add(bias, (config.get("relative_attention_num_buckets", 32), heads), 1.5, dtype)
        weights.norm(f"{stack}.final_layer_norm", width)
        for layer in range(layers):
            blocks = [f"{stack}.block.{layer}.layer.{index}" for index in range(len(attentions) + 1)]
            for block in blocks:
                weights.norm(f"{block}.layer_norm", width)
            for block, name in zip(blocks, attentions, strict=False):
                # T5 does not scale its scores.
                deviation = 1.5 / math.sqrt(width * config["d_kv"])
                weights.add(f"{block}.{name}.q.weight", (all_heads, width), deviation, dtype)
                weights.linear(f"{block}.{name}.k", width, all_heads)
                weights.linear(f"{block}.{name}.v", width, all_heads)
                weights.linear(f"{block}.{name}.o", all_heads, width)
            for name in ["wi_0", "wi_1"] if gated else ["wi"]:
                weights.linear(f"{blocks[-1]}.DenseReluDense.{name}", width, inner)
            weights.linear(f"{blocks[-1]}.DenseReluDense.wo", inner, width)
    return _model(config, weights, generation)


def bart(
    seed: int = 0, dtype: str = "F32", generation: Settings | None = None, **overrides: Any
) -> TinyModel:
    config = merged(BART_CONFIG, overrides)
    width = config["d_model"]
    weights = RandomWeights(seed, dtype, None)
    weights.linear("model.shared", width, VOCAB_SIZE)
    weights.add("final_logits_bias", (1, VOCAB_SIZE), 0.3, dtype)
    for side, attentions in [("encoder", ["self_attn"]), ("decoder", ["self_attn", "encoder_attn"])]:
        weights.linear(f"model.{side}.embed_positions", width, config["max_position_embeddings"] + 2)
        weights.norm(f"model.{side}.layernorm_embedding", width, bias=True)
        for index in range(config[f"{side}_layers"]):
            layer = f"model.{side}.layers.{index}"
            for name in attentions:
                for projection in ("q", "k", "v", "out"):
                    weights.linear(f"{layer}.{name}.{projection}_proj", width, width, bias=True)
                weights.norm(f"{layer}.{name}_layer_norm", width, bias=True)
            weights.linear(f"{layer}.fc1", width, config[f"{side}_ffn_dim"], bias=True)
            weights.linear(f"{layer}.fc2", config[f"{side}_ffn_dim"], width, bias=True)
            weights.norm(f"{layer}.final_layer_norm", width, bias=True)
    return _model(config, weights, generation)
