"""`quality_chart.py RESULTS.json OUT.svg` plots KL divergence against bytes, from the row `widths`."""

import math
import sys
from collections.abc import Iterator
from pathlib import Path

from chart import INK, PEER, PESTLE, document, text
from harness.report import Comparison, read_json

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 620, 380, 56, 70, 34, 44
MEGABYTES_A_TICK = 25


def _plot(divergences: Comparison, sizes: Comparison) -> Iterator[str]:
    points = [
        (kl.name, size.median, kl.median) for kl, size in zip(divergences.results, sizes.results, strict=True)
    ]
    least = math.floor(min(size for _, size, _ in points) / MEGABYTES_A_TICK) * MEGABYTES_A_TICK
    most = math.ceil(max(size for _, size, _ in points) / MEGABYTES_A_TICK) * MEGABYTES_A_TICK
    low, high = min(kl for *_, kl in points) / 1.3, max(kl for *_, kl in points) * 1.3

    def x_of(size: float) -> float:
        return LEFT + (size - least) / (most - least) * (WIDTH - LEFT - RIGHT)

    def y_of(kl: float) -> float:
        return TOP + math.log(high / kl) / math.log(high / low) * (HEIGHT - TOP - BOTTOM)

    yield text(4, 16, f"{divergences.model}: mean KL divergence from fp32. Lower and further left is better.")
    yield text(WIDTH / 2, HEIGHT - 6, "MB of weights that a token reads", 'text-anchor="middle"')
    for tick in range(least, most + 1, MEGABYTES_A_TICK):
        yield text(x_of(tick), HEIGHT - BOTTOM + 16, str(tick), 'text-anchor="middle"')
    for kl in (each * 10.0**power for power in range(-4, 1) for each in (1, 2, 5)):
        if low <= kl <= high:
            yield f'<path d="M{LEFT} {y_of(kl):.0f}H{WIDTH - RIGHT}" stroke="{INK}" stroke-opacity="0.25"/>'
            yield text(LEFT - 8, y_of(kl) + 4, f"{kl:g}", 'text-anchor="end"')
    own = " ".join(
        f"{x_of(size):.0f},{y_of(kl):.0f}" for name, size, kl in sorted(points) if name.startswith("Pestle")
    )
    yield f'<polyline points="{own}" fill="none" stroke="{PESTLE}" stroke-width="2"/>'
    for name, size, kl in points:
        is_own = name.startswith("Pestle")
        yield f'<circle cx="{x_of(size):.0f}" cy="{y_of(kl):.0f}" r="4" fill="{PESTLE if is_own else PEER}"/>'
        style = f'font-size="11" fill="{PESTLE}"' if is_own else 'font-size="11"'
        yield text(x_of(size) + 7, y_of(kl) - (4 if is_own else -4), name, style)


def as_svg(comparisons: list[Comparison]) -> str:
    divergences, sizes = [each for each in comparisons if each.work.startswith("every width")][:2]
    return document(WIDTH, HEIGHT, "Quality against size", list(_plot(divergences, sizes)))


if __name__ == "__main__":
    if len(sys.argv) != 3 or not sys.argv[2].endswith(".svg"):
        sys.exit("usage: quality_chart.py RESULTS.json OUT.svg")
    Path(sys.argv[2]).write_text(as_svg(read_json([Path(sys.argv[1])])[1]), encoding="utf-8")
