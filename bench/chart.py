"""`chart.py RESULTS.json... OUT.svg` draws Pestle beside the best peer of each speed row with a target."""

import sys
from collections.abc import Iterator
from html import escape
from itertools import groupby
from pathlib import Path
from textwrap import wrap

from harness.report import Comparison, decimals, read_json
from harness.timing import Result

SPEED_UNITS = ("tok/s", "ms", "MB/s", "GFLOP/s", "texts/s")
# Middle tones, which can be read on a white page and on a black one.
PESTLE, PEER, INK = "#1f7fe0", "#9aa0a8", "#747b84"
WIDTH, BARS_LEFT, LONGEST_BAR = 760, 300, 250
BAR_HEIGHT, ROW_HEIGHT, LINE_HEIGHT, GROUP_GAP, TOP = 9, 27, 13, 9, 52


def text(x: float, y: float, content: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(content)}</text>'


def document(width: int, height: int, title: str, parts: list[str]) -> str:
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" '
        f'font-family="Helvetica, Arial, sans-serif" font-size="12" fill="{INK}" role="img">'
    )
    return "\n".join([opening, f"<title>{title}</title>", *parts, "</svg>\n"])


def _bar(x: float, y: float, length: float, colour: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{length:.1f}" height="{BAR_HEIGHT}" rx="2" fill="{colour}"/>'


def _figure(result: Result, unit: str) -> str:
    return f"{result.median:.{decimals(result.median)}f} {unit}"


def _row(each: Comparison, ratio: float, y: int) -> Iterator[str]:
    """The faster side's bar has the full length."""
    peer = each.best_peer
    yield text(BARS_LEFT - 62, y + 14, each.model, 'text-anchor="end"')
    yield text(BARS_LEFT - 10, y + 14, f"{ratio:.2f}×", 'text-anchor="end" font-weight="bold"')
    for top, share, colour, label, style in (
        (y, min(1, ratio), PESTLE, _figure(each.results[0], each.unit), f'fill="{PESTLE}"'),
        (y + BAR_HEIGHT + 2, min(1, 1 / ratio), PEER, f"{_figure(peer, each.unit)}, {peer.name}", ""),
    ):
        yield _bar(BARS_LEFT, top, share * LONGEST_BAR, colour)
        yield text(BARS_LEFT + share * LONGEST_BAR + 5, top + 8, label, f'font-size="10" {style}')


def as_svg(conditions: dict[str, str], comparisons: list[Comparison]) -> str:
    machine = f"{conditions['processor']}, {conditions['threads']} threads. Medians; a longer bar is faster."
    parts = [
        _bar(4, 8, 18, PESTLE),
        text(27, 17, "Pestle"),
        _bar(80, 8, 18, PEER),
        text(103, 17, "the fastest peer; if quantized, of that width and quality"),
        text(4, 35, machine, 'font-size="11"'),
    ]
    speeds = [each for each in comparisons if each.unit in SPEED_UNITS and each.target is not None]
    rows = [(each, ratio) for each in speeds if (ratio := each.ratio(each.best_peer))]
    works = list(dict.fromkeys(each.work for each, _ in rows))
    y = TOP
    for work, group in groupby(
        sorted(rows, key=lambda row: works.index(row[0].work)), lambda row: row[0].work
    ):
        parts.append(f'<path d="M4 {y - 6}H{WIDTH - 4}" stroke="{INK}" stroke-opacity="0.3"/>')
        lines = wrap(work, 20, break_on_hyphens=False)
        for number, line in enumerate(lines):
            parts.append(text(4, y + 9 + LINE_HEIGHT * number, line, 'font-weight="bold" font-size="11"'))
        below_title = y + LINE_HEIGHT * len(lines)
        for each, ratio in group:
            parts += _row(each, ratio, y)
            y += ROW_HEIGHT
        y = max(y, below_title) + GROUP_GAP
    return document(WIDTH, y, "Pestle's speed beside the fastest peer", parts)


if __name__ == "__main__":
    if len(sys.argv) < 3 or not sys.argv[-1].endswith(".svg"):
        sys.exit("usage: chart.py RESULTS.json... OUT.svg")
    *results, output = map(Path, sys.argv[1:])
    output.write_text(as_svg(*read_json(results)), encoding="utf-8")
