"""A sum and a stencil in Triton. It is run as `pytorch_peer.py` is."""

from __future__ import annotations

from typing import Any

import torch
import triton
import triton.language as tl
from torch.nn import functional

from pytorch_peer import median_seconds, print_rates, torch_stencil

BLOCK = 4096


@triton.jit  # type: ignore[untyped-decorator]
def sum_blocks(x: tl.tensor, sums: tl.tensor, count: int, block: tl.constexpr) -> None:
    index = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(sums + tl.program_id(0), tl.sum(tl.load(x + index, index < count, 0.0)))


@triton.jit  # type: ignore[untyped-decorator]
def seven_points(x: tl.tensor, out: tl.tensor, edge: tl.constexpr, block: tl.constexpr) -> None:
    index = tl.program_id(0) * block + tl.arange(0, block)
    inside = index < edge * edge * edge
    total = 0.4 * tl.load(x + index, inside, 0.0)
    for axis in tl.static_range(3):
        stride = 1 if axis == 0 else edge if axis == 1 else edge * edge
        place = index // stride % edge
        total += 0.1 * tl.load(x + index - stride, inside & (place > 0), 0.0)
        total += 0.1 * tl.load(x + index + stride, inside & (place < edge - 1), 0.0)
    tl.store(out + index, total, inside)


def triton_sum(x: Any) -> Any:
    sums = x.new_empty(triton.cdiv(x.numel(), BLOCK))
    sum_blocks[(sums.numel(),)](x, sums, x.numel(), BLOCK)
    return sums.sum()


def triton_stencil(x: Any) -> Any:
    out = torch.empty_like(x)
    seven_points[(triton.cdiv(x.numel(), BLOCK // 4),)](x, out, x.shape[0], BLOCK // 4)
    return out


def measure(_config: dict[str, int], _tokens: int, values: int, edge: int) -> dict[str, float]:
    line, cube = torch.rand(values), torch.rand(edge, edge, edge)
    torch.testing.assert_close(triton_sum(line), line.sum(), rtol=1e-4, atol=0)
    torch.testing.assert_close(triton_stencil(cube), torch_stencil(functional.pad(cube, [1] * 6)))
    return {
        "reduce": 4e-9 * values / median_seconds(lambda: triton_sum(line), 50),
        "stencil": 8e-9 * edge**3 / median_seconds(lambda: triton_stencil(cube), 50),
    }


if __name__ == "__main__":
    print_rates(measure)
