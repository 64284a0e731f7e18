"""`pytorch_peer.py DEVICE CONFIG TOKENS VALUES EDGE` prints PyTorch's rates as JSON.

Decoding is Qwen3 in plain, eager PyTorch with bf16 weights and a fixed cache, which is less work than
transformers' `generate` does.
"""

from __future__ import annotations

import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional

from large_checkpoint import shapes_of


def median_seconds(work: Callable[[], Any], calls: int) -> float:
    times = []
    for _ in range(6):
        start = time.perf_counter()
        for _ in range(calls):
            result = work()
        result.flatten()[0].item()
        times.append((time.perf_counter() - start) / calls)
    return statistics.median(times[1:])


def decoder(config: dict[str, int], tokens: int) -> Callable[[], Any]:
    size, layers = config["head_dim"], config["num_hidden_layers"]
    weights = {
        name: (torch.randn(shape) * 0.02 + (len(shape) == 1)).bfloat16()
        for name, shape in shapes_of(config).items()
    }
    cache = torch.zeros(layers, 2, config["num_key_value_heads"], tokens, size, dtype=torch.bfloat16)
    angles = torch.outer(torch.arange(tokens), 1e6 ** -(torch.arange(0, size, 2) / size)).repeat(1, 2)
    cosines, sines = angles.cos().bfloat16(), angles.sin().bfloat16()

    def linear(x: Any, name: str) -> Any:
        return functional.linear(x, weights[f"model.{name}.weight"])

    def norm(x: Any, name: str) -> Any:
        return functional.rms_norm(x, x.shape[-1:], weights[f"model.{name}.weight"], 1e-6)

    def attend(x: Any, index: int, position: int) -> Any:
        def heads(letter: str) -> Any:
            x_heads = linear(x, f"layers.{index}.self_attn.{letter}_proj").view(-1, size)
            if letter == "v":
                return x_heads
            x_heads = norm(x_heads, f"layers.{index}.self_attn.{letter}_norm")
            first, second = x_heads.chunk(2, -1)
            return x_heads * cosines[position] + torch.cat([-second, first], -1) * sines[position]

        cache[index, 0, :, position], cache[index, 1, :, position] = heads("k"), heads("v")
        keys, values = cache[index, :, None, :, : position + 1]
        mixed = functional.scaled_dot_product_attention(
            heads("q").view(1, keys.shape[1], -1, size), keys, values
        )
        return linear(mixed.reshape(1, -1), f"layers.{index}.self_attn.o_proj")

    def decode() -> Any:
        token = torch.zeros(1, dtype=torch.int64)
        for position in range(tokens):
            x = weights["model.embed_tokens.weight"][token]
            for index in range(layers):
                layer = f"layers.{index}"
                x = x + attend(norm(x, f"{layer}.input_layernorm"), index, position)
                y = norm(x, f"{layer}.post_attention_layernorm")
                hidden = functional.silu(linear(y, f"{layer}.mlp.gate_proj")) * linear(
                    y, f"{layer}.mlp.up_proj"
                )
                x = x + linear(hidden, f"{layer}.mlp.down_proj")
            token = linear(norm(x, "norm"), "embed_tokens").argmax(-1)
        return token

    return decode


def torch_stencil(padded: Any) -> Any:
    """It is given the halo of zeros already."""
    inner = padded[1:-1, 1:-1, 1:-1]
    neighbours = padded[:-2, 1:-1, 1:-1] + padded[2:, 1:-1, 1:-1] + padded[1:-1, :-2, 1:-1]
    return 0.4 * inner + 0.1 * (
        neighbours + padded[1:-1, 2:, 1:-1] + padded[1:-1, 1:-1, :-2] + padded[1:-1, 1:-1, 2:]
    )


def measure(config: dict[str, int], tokens: int, values: int, edge: int) -> dict[str, float]:
    line, padded = torch.rand(values), functional.pad(torch.rand(edge, edge, edge), [1] * 6)
    return {
        "decode": tokens / median_seconds(decoder(config, tokens), 1),
        "reduce": 4e-9 * values / median_seconds(line.sum, 50),
        "stencil": 8e-9 * edge**3 / median_seconds(lambda: torch_stencil(padded), 50),
    }


def print_rates(rates: Callable[..., dict[str, float]]) -> None:
    device, config_file, *sizes = sys.argv[1:]
    with torch.device(device), torch.inference_mode():
        print(json.dumps(rates(json.loads(Path(config_file).read_text(encoding="utf-8")), *map(int, sizes))))


if __name__ == "__main__":
    print_rates(measure)
