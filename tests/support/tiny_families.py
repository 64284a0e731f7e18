"""Small random checkpoints of Llama's descendants. They take the keywords of `tiny_models.llama`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from support.raw_safetensors import Tensor
from support.tiny_models import TinyModel, llama, noise


def like_llama(model_type: str, name: str, options: dict[str, Any], **implied: Any) -> TinyModel:
    """`implied` shapes the tensors as the family's defaults do, and stays out of the config."""
    identity: dict[str, Any] = {"model_type": model_type, "architectures": [f"{name}ForCausalLM"]}
    model = llama(pad_token_id=None, **(identity | implied | options))
    for key in implied.keys() - options.keys():
        del model.config[key]
    return model


def _layers(model: TinyModel) -> list[str]:
    return [f"model.layers.{index}" for index in range(model.config["num_hidden_layers"])]


def _add_norms(model: TinyModel, names: list[str], size: int) -> None:
    dtype = model.tensors["model.norm.weight"].dtype
    for key in (f"{layer}.{name}.weight" for layer in _layers(model) for name in names):
        model.tensors[key] = Tensor.of(1 + 0.2 * noise(0, key, (size,)), dtype)


def _add_head_norms(model: TinyModel) -> None:
    columns = model.tensors["model.layers.0.self_attn.q_proj.weight"].shape[0]
    _add_norms(
        model, ["self_attn.q_norm", "self_attn.k_norm"], columns // model.config["num_attention_heads"]
    )


def _join(model: TinyModel, joined: str, names: list[str]) -> None:
    for layer in _layers(model):
        parts = [model.tensors.pop(f"{layer}.{name}.weight") for name in names]
        rows = np.concatenate([part.array() for part in parts])
        model.tensors[f"{layer}.{joined}.weight"] = Tensor.of(rows, parts[0].dtype)


def qwen2(**options: Any) -> TinyModel:
    model = like_llama("qwen2", "Qwen2", options, attention_bias=True)
    for layer in _layers(model):
        del model.tensors[f"{layer}.self_attn.o_proj.bias"]
    return model


def qwen3(**options: Any) -> TinyModel:
    model = like_llama("qwen3", "Qwen3", options, head_dim=128)
    _add_head_norms(model)
    return model


def mistral(**options: Any) -> TinyModel:
    return like_llama("mistral", "Mistral", options)


def smollm3(**options: Any) -> TinyModel:
    return like_llama("smollm3", "SmolLM3", options, tie_word_embeddings=True)


def phi3(**options: Any) -> TinyModel:
    model = like_llama("phi3", "Phi3", options)
    _join(model, "self_attn.qkv_proj", [f"self_attn.{part}_proj" for part in "qkv"])
    _join(model, "mlp.gate_up_proj", ["mlp.gate_proj", "mlp.up_proj"])
    return model


def granite(**options: Any) -> TinyModel:
    return like_llama("granite", "Granite", options)


def granite_hybrid(**options: Any) -> TinyModel:
    dense = {"num_local_experts": 0, "num_experts_per_tok": 0, "layer_types": ["attention"] * 2}
    options = dense | {"mamba_n_heads": 2, "shared_intermediate_size": 77} | options
    shared = {"intermediate_size": options["shared_intermediate_size"]}
    model = like_llama("granitemoehybrid", "GraniteMoeHybrid", options | shared)
    model.config["intermediate_size"] = 8  # That of the experts.
    _join(model, "shared_mlp.input_linear", ["mlp.gate_proj", "mlp.up_proj"])
    _join(model, "shared_mlp.output_linear", ["mlp.down_proj"])
    return model


def gemma3_text(**options: Any) -> TinyModel:
    model = like_llama("gemma3_text", "Gemma3", options, head_dim=256, tie_word_embeddings=True)
    _add_head_norms(model)
    _add_norms(
        model, ["pre_feedforward_layernorm", "post_feedforward_layernorm"], model.config["hidden_size"]
    )
    for name, tensor in model.tensors.items():
        if name.endswith("norm.weight"):
            model.tensors[name] = Tensor.of(tensor.array() - 1, tensor.dtype)
    return model


def with_towers(
    text: TinyModel, config: dict[str, Any], towers: list[str], body: str, outer: str
) -> TinyModel:
    """The text part is saved under `body`, and a tensor of each of the other parts under `outer`."""
    del text.config["architectures"]
    head = "lm_head." if outer else "language_model.lm_head."
    tensors = {
        (body + name.removeprefix("model.") if name.startswith("model.") else head + "weight"): tensor
        for name, tensor in text.tensors.items()
    }
    tensors |= {f"{outer}{name}.weight": Tensor.of(np.ones(8)) for name in towers}
    tied = {"tie_word_embeddings": text.config.get("tie_word_embeddings", True)}
    return TinyModel(config | tied | {"text_config": text.config}, tensors, text.files)


VISION = {
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_attention_heads": 1,
    "num_hidden_layers": 1,
    "image_size": 8,
    "patch_size": 4,
}


def gemma3(body: str = "language_model.model.", outer: str = "", **options: Any) -> TinyModel:
    config = {
        "model_type": "gemma3",
        "architectures": ["Gemma3ForConditionalGeneration"],
        "vision_config": VISION | {"vision_use_head": False},
        "mm_tokens_per_image": 4,
    }
    towers = ["vision_tower.vision_model.post_layernorm", "multi_modal_projector.mm_soft_emb_norm"]
    return with_towers(gemma3_text(**options), config, towers, body, outer)


def ministral3(**options: Any) -> TinyModel:
    return like_llama("ministral3", "Ministral3", options, head_dim=128)


def mistral3(text: Callable[..., TinyModel] = ministral3, **options: Any) -> TinyModel:
    config = {
        "model_type": "mistral3",
        "architectures": ["Mistral3ForConditionalGeneration"],
        "vision_config": VISION | {"model_type": "pixtral", "head_dim": 8},
    }
    return with_towers(text(**options), config, ["vision_tower.ln_pre"], "language_model.model.", "")
