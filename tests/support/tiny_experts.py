"""Small random Qwen3 mixtures of experts. They take the keywords of `tiny_models.llama`."""

import math
from typing import Any

import numpy as np

from support.raw_safetensors import Tensor
from support.tiny_families import qwen3
from support.tiny_models import TinyModel, noise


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
