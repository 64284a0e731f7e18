"""Small random checkpoints with recurrent layers, laid out as they are published.

They take the keywords of `tiny_models.llama`. Some of each layer's heads forget within a few tokens, and some
remember hundreds.
"""

import math
from typing import Any

import numpy as np

from support.raw_safetensors import Tensor
from support.tiny_models import LLAMA_CONFIG, RandomWeights, TinyModel, merged, noise, tokenizer_files

LLAMA_NAMES, LFM_NAMES = ("gate_proj", "up_proj", "down_proj"), ("w1", "w3", "w2")


class _Hybrid(RandomWeights):
    def __init__(self, model_type: str, name: str, options: dict[str, Any], **sizes: Any) -> None:
        super().__init__(options.pop("seed", 0), options.pop("dtype", "F32"), options.pop("norm_dtype", None))
        self.files = tokenizer_files(options.pop("chat_template", None))
        identity = {"model_type": model_type, "architectures": [f"{name}ForCausalLM"], "pad_token_id": None}
        self.config = merged(LLAMA_CONFIG | identity | sizes, options)
        self.width: int = self.config["hidden_size"]
        self.heads: int = self.config["num_attention_heads"]
        self.head_size: int = self.config.get("head_dim", self.width // self.heads)
        self.layers = [f"model.layers.{index}" for index in range(self.config["num_hidden_layers"])]

    def attention(self, name: str, output: str = "o_proj", for_each_query: int = 1) -> None:
        bias, queries = self.config.get("attention_bias", False), self.heads * self.head_size
        self.linear(f"{name}.q_proj", self.width, for_each_query * queries, bias=bias)
        for part in ("k_proj", "v_proj"):
            self.linear(
                f"{name}.{part}", self.width, self.config["num_key_value_heads"] * self.head_size, bias=bias
            )
        self.linear(f"{name}.{output}", queries, self.width, bias=bias)

    def feed_forward(self, name: str, inner: int, parts: tuple[str, str, str] = LLAMA_NAMES) -> None:
        self.linear(f"{name}.{parts[0]}", self.width, inner)
        self.linear(f"{name}.{parts[1]}", self.width, inner)
        self.linear(f"{name}.{parts[2]}", inner, self.width)

    def fused_experts(self, up: str, down: str, experts: int, inner: int) -> None:
        self.add(up, (experts, 2 * inner, self.width), 1.5 / math.sqrt(self.width), self.dtype)
        self.add(down, (experts, self.width, inner), 1.5 / math.sqrt(inner), self.dtype)

    def convolution(self, name: str, channels: int, taps: int, *, bias: bool) -> None:
        self.add(f"{name}.weight", (channels, 1, taps), 0.8 / math.sqrt(taps), self.dtype)
        if bias:
            self.add(f"{name}.bias", (channels,), 0.3, self.dtype)

    def decays(self, name: str, heads: int) -> None:
        for kind, slowest, fastest in (("A_log", -3, 0.5), ("dt_bias", -4, 0)):
            values = np.linspace(slowest, fastest, heads) + 0.2 * noise(self.seed, name + kind, (heads,))
            self.tensors[f"{name}.{kind}"] = Tensor.of(values, "F32" if kind == "A_log" else self.dtype)

    def finish(self, last_norm: str, *, tied: bool) -> TinyModel:
        self.norm(last_norm, self.width)
        for table in ["model.embed_tokens"] + ([] if tied else ["lm_head"]):
            self.linear(table, self.width, self.config["vocab_size"])
        return TinyModel(self.config, self.tensors, self.files)


def _lfm_mixers(model: _Hybrid, types: list[str], taps: int, names: tuple[str, str, str]) -> None:
    """`names` are those of the attention's output, and of its norms for queries and keys."""
    bias = model.config.get("conv_bias", False)
    for layer, kind in zip(model.layers, types, strict=False):
        model.norm(f"{layer}.operator_norm", model.width)
        model.norm(f"{layer}.ffn_norm", model.width)
        if kind == "conv":
            model.linear(f"{layer}.conv.in_proj", model.width, 3 * model.width, bias=bias)
            model.convolution(
                f"{layer}.conv.conv", model.width, model.config.get("conv_L_cache", taps), bias=bias
            )
            model.linear(f"{layer}.conv.out_proj", model.width, model.width, bias=bias)
        else:
            model.attention(f"{layer}.self_attn", names[0])
            for norm in names[1:]:
                model.norm(f"{layer}.self_attn.{norm}", model.head_size)


def _finish_lfm(model: _Hybrid) -> TinyModel:
    tied = model.config.get("tie_embedding", model.config.get("tie_word_embeddings", True))
    return model.finish("model.embedding_norm", tied=tied)


def lfm2(**options: Any) -> TinyModel:
    model = _Hybrid("lfm2", "Lfm2", options, full_attn_idxs=[1], block_multiple_of=8)
    config = model.config
    attending = config.get("full_attn_idxs", range(len(model.layers)))
    types = ["full_attention" if index in attending else "conv" for index in range(len(model.layers))]
    _lfm_mixers(model, config.get("layer_types", types), 3, ("out_proj", "q_layernorm", "k_layernorm"))
    inner = config["block_ff_dim" if "block_ff_dim" in config else "intermediate_size"]
    if config.get("block_auto_adjust_ff_dim", True):
        inner = 2 * inner // 3
        if (multiplier := config.get("block_ffn_dim_multiplier", 1)) is not None:
            inner = int(multiplier * inner)
            inner += -inner % config.get("block_multiple_of", 256)
    for layer in model.layers:
        model.feed_forward(f"{layer}.feed_forward", inner, LFM_NAMES)
    return _finish_lfm(model)


def lfm2_moe(**options: Any) -> TinyModel:
    sizes = {"num_experts": 6, "moe_intermediate_size": 24, "num_hidden_layers": 3}
    model = _Hybrid("lfm2_moe", "Lfm2Moe", options, layer_types=["conv", "full_attention", "conv"], **sizes)
    config = model.config
    _lfm_mixers(model, config.get("layer_types", []), 3, ("out_proj", "q_layernorm", "k_layernorm"))
    for index, layer in enumerate(model.layers):
        name = f"{layer}.feed_forward"
        if index < config.get("num_dense_layers", 2):
            model.feed_forward(name, config["intermediate_size"], LFM_NAMES)
            continue
        model.linear(f"{name}.gate", model.width, config["num_experts"])
        if config.get("use_expert_bias", True):
            model.add(f"{name}.expert_bias", (config["num_experts"],), 0.1, "F32")
        for expert in range(config["num_experts"]):
            model.feed_forward(f"{name}.experts.{expert}", config["moe_intermediate_size"], LFM_NAMES)
    return _finish_lfm(model)


def lfm3(gate: str = "gate_proj", **options: Any) -> TinyModel:
    """transformers calls the attention's `gate` g_proj."""
    model = _Hybrid("lfm3", "Lfm3", options, head_dim=20, num_hidden_layers=5)
    config = model.config
    types = config.get("layer_types", ["conv", "conv", "full_attention", "conv", "sliding_attention"])
    _lfm_mixers(model, types, 7, ("o_proj", "q_norm", "k_norm"))
    for layer, kind in zip(model.layers, types, strict=False):
        model.feed_forward(f"{layer}.feed_forward", config["intermediate_size"], LFM_NAMES)
        if kind != "conv" and config.get("use_attention_gate", True):
            model.linear(f"{layer}.self_attn.{gate}", model.width, model.heads)
        if config.get("use_sandwich_norm", True):
            model.norm(f"{layer}.post_operator_norm", model.width)
            model.norm(f"{layer}.post_ffn_norm", model.width)
    return _finish_lfm(model)


def _mamba(model: _Hybrid, name: str) -> None:
    config = model.config
    inner, heads = config.get("mamba_expand", 2) * model.width, config["mamba_n_heads"]
    channels = inner + 2 * config.get("mamba_n_groups", 1) * config.get("mamba_d_state", 256)
    bias = config.get("mamba_proj_bias", False)
    model.linear(f"{name}.in_proj", model.width, inner + channels + heads, bias=bias)
    taps = config.get("mamba_d_conv", 4)
    model.convolution(f"{name}.conv1d", channels, taps, bias=config.get("mamba_conv_bias", True))
    model.decays(name, heads)
    model.add(f"{name}.D", (heads,), 0.3, model.dtype, mean=1)
    model.norm(f"{name}.norm", inner)
    model.linear(f"{name}.out_proj", inner, model.width, bias=bias)


def granite_mamba(**options: Any) -> TinyModel:
    sizes = {"mamba_n_heads": 4, "mamba_d_state": 20, "shared_intermediate_size": 77, "intermediate_size": 24}
    model = _Hybrid("granitemoehybrid", "GraniteMoeHybrid", options, **sizes)
    config = model.config
    types = config.get("layers_block_type", config.get("layer_types", ["mamba"] * len(model.layers)))
    for layer, kind in zip(model.layers, types, strict=False):
        model.norm(f"{layer}.input_layernorm", model.width)
        model.norm(f"{layer}.post_attention_layernorm", model.width)
        if kind in ("mamba", "linear_attention"):
            _mamba(model, f"{layer}.mamba")
        else:
            model.attention(f"{layer}.self_attn")
        model.linear(f"{layer}.shared_mlp.input_linear", model.width, 2 * config["shared_intermediate_size"])
        model.linear(f"{layer}.shared_mlp.output_linear", config["shared_intermediate_size"], model.width)
        if experts := config.get("num_local_experts", 8):
            name = f"{layer}.block_sparse_moe"
            model.linear(f"{name}.router.layer", model.width, experts)
            matrices = (f"{name}.input_linear.weight", f"{name}.output_linear.weight")
            model.fused_experts(*matrices, experts, config["intermediate_size"])
    return model.finish("model.norm", tied=config.get("tie_word_embeddings", False))


def _delta_net(model: _Hybrid, name: str) -> None:
    config = model.config
    heads, value_size = config["linear_num_value_heads"], config["linear_value_head_dim"]
    values = heads * value_size
    channels = 2 * config["linear_num_key_heads"] * config["linear_key_head_dim"] + values
    outputs = {"qkv": channels, "z": values, "b": heads, "a": heads}
    if config["model_type"] == "qwen3_next":
        outputs = {"qkvz": channels + values, "ba": 2 * heads}
    for part, count in outputs.items():
        model.linear(f"{name}.in_proj_{part}", model.width, count)
    model.convolution(f"{name}.conv1d", channels, config.get("linear_conv_kernel_dim", 4), bias=False)
    model.decays(name, heads)
    model.add(f"{name}.norm.weight", (value_size,), 0.2, "F32", mean=1)
    model.linear(f"{name}.out_proj", values, model.width)


def _qwen_mixture(model: _Hybrid, name: str, *, fused: bool) -> None:
    experts, inner = model.config["num_experts"], model.config["moe_intermediate_size"]
    model.linear(f"{name}.gate", model.width, experts)
    model.feed_forward(f"{name}.shared_expert", model.config["shared_expert_intermediate_size"])
    model.linear(f"{name}.shared_expert_gate", model.width, 1)
    if fused:
        model.fused_experts(f"{name}.experts.gate_up_proj", f"{name}.experts.down_proj", experts, inner)
    else:
        for expert in range(experts):
            model.feed_forward(f"{name}.experts.{expert}", inner)


DELTA_NET = {
    "head_dim": 24,
    "num_hidden_layers": 4,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 20,
    "linear_value_head_dim": 13,
}
MIXTURE = {
    "num_experts": 6,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 24,
    "shared_expert_intermediate_size": 37,
}


def _qwen(model: _Hybrid, *, fused: bool = False) -> TinyModel:
    config = model.config
    interval = config.get("full_attention_interval") or 4
    usual = ["linear_attention" if (i + 1) % interval else "full_attention" for i in range(len(model.layers))]
    for index, (layer, kind) in enumerate(zip(model.layers, config.get("layer_types", usual), strict=False)):
        model.norm(f"{layer}.input_layernorm", model.width)
        model.norm(f"{layer}.post_attention_layernorm", model.width)
        if kind == "linear_attention":
            _delta_net(model, f"{layer}.linear_attn")
        else:
            model.attention(f"{layer}.self_attn", for_each_query=2)
            model.norm(f"{layer}.self_attn.q_norm", model.head_size)
            model.norm(f"{layer}.self_attn.k_norm", model.head_size)
        is_dense = index in config.get("mlp_only_layers", []) or (index + 1) % config.get(
            "decoder_sparse_step", 1
        )
        if is_dense or not config.get("num_experts"):
            model.feed_forward(f"{layer}.mlp", config["intermediate_size"])
        else:
            _qwen_mixture(model, f"{layer}.mlp", fused=fused)
    # The head that predicts further tokens has a layer like the model's own.
    model.linear("mtp.layers.0.self_attn.q_proj", model.width, 8)
    model.norm("mtp.norm", model.width)
    finished = model.finish("model.norm", tied=config.get("tie_word_embeddings", False))
    for name, tensor in finished.tensors.items():
        if name.endswith("norm.weight") and "linear_attn" not in name:
            finished.tensors[name] = Tensor.of(tensor.array() - 1, tensor.dtype)
    return finished


def qwen3_next(**options: Any) -> TinyModel:
    return _qwen(_Hybrid("qwen3_next", "Qwen3Next", options, **DELTA_NET, **MIXTURE))


def qwen3_5_text(**options: Any) -> TinyModel:
    return _qwen(_Hybrid("qwen3_5_text", "Qwen3_5", options, **DELTA_NET))


def qwen3_5_moe_text(fused: bool = False, **options: Any) -> TinyModel:
    return _qwen(_Hybrid("qwen3_5_moe_text", "Qwen3_5Moe", options, **DELTA_NET, **MIXTURE), fused=fused)


def _beside_a_vision_tower(text: TinyModel) -> TinyModel:
    name = text.config.pop("architectures")[0].replace("CausalLM", "ConditionalGeneration")
    tensors = {
        key.replace("model.", "model.language_model.", 1): value for key, value in text.tensors.items()
    }
    tensors["model.visual.blocks.0.attn.proj.weight"] = Tensor.of(np.ones((8, 8)))
    tensors["model.visual.patch_embed.proj.weight"] = Tensor.of(np.ones((8, 3, 2, 4, 4)))
    model_type = text.config["model_type"].removesuffix("_text")
    vision = {"depth": 1, "hidden_size": 8, "intermediate_size": 8, "num_heads": 1, "patch_size": 4}
    config = {
        "model_type": model_type,
        "architectures": [name],
        "tie_word_embeddings": text.config.get("tie_word_embeddings", False),
        "text_config": text.config,
        "vision_config": vision | {"model_type": model_type, "out_hidden_size": text.config["hidden_size"]},
    }
    return TinyModel(config, tensors, text.files)


def qwen3_5(**options: Any) -> TinyModel:
    return _beside_a_vision_tower(qwen3_5_text(**options))


def qwen3_5_moe(**options: Any) -> TinyModel:
    return _beside_a_vision_tower(qwen3_5_moe_text(fused=True, **options))
