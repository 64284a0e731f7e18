"""Ratios against the best peer, as Markdown and as JSON."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from timing import Result


@dataclass(frozen=True)
class Comparison:
    model: str
    work: str
    unit: str
    target: float
    results: list[Result]
    """Pestle's, then the peers'."""
    lower_is_better: bool = False

    def ratio(self, peer: Result) -> float | None:
        """Above 1 when Pestle does better."""
        pestle = self.results[0]
        if not (pestle.samples and peer.samples):
            return None
        return peer.median / pestle.median if self.lower_is_better else pestle.median / peer.median

    @property
    def best_peer(self) -> Result:
        return min(self.results[1:], key=lambda peer: self.ratio(peer) or float("inf"))

    @property
    def verdict(self) -> str:
        ratio = self.ratio(self.best_peer)
        return "not measured" if ratio is None else "met" if ratio >= self.target else "missed"


def _figure(result: Result, unit: str) -> str:
    if not result.samples:
        return "could not run"
    digits = 0 if result.median >= 100 else 1
    spread = f" ({min(result.samples):.{digits}f}–{max(result.samples):.{digits}f})"
    return f"{result.median:.{digits}f} {unit}" + (spread if len(result.samples) > 1 else "")


def _times(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.2f}×"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def _summary_row(each: Comparison) -> list[str]:
    peer = each.best_peer
    name = f"{peer.name} (rounds {peer.rounding} to 16 bits)" if peer.rounding else peer.name
    figures = [_figure(each.results[0], each.unit), name, _figure(peer, each.unit)]
    return [each.model, each.work, *figures, _times(each.ratio(peer)), f"{each.target:g}×, {each.verdict}"]


def _detail_row(each: Comparison, result: Result) -> list[str]:
    ratio = "" if result is each.results[0] else _times(each.ratio(result))
    about = [result.name, result.failure or result.setting, result.rounding]
    return [each.model, each.work, *about, _figure(result, each.unit), ratio]


def as_markdown(conditions: dict[str, str], comparisons: list[Comparison]) -> str:
    summary = _table(
        ["model", "work", "Pestle", "best peer or limit", "its result", "ratio", "target"],
        map(_summary_row, comparisons),
    )
    details = _table(
        ["model", "work", "program", "best setting", "rounds to 16 bits", "result", "Pestle's ratio"],
        (_detail_row(each, result) for each in comparisons for result in each.results),
    )
    legend = "Results are medians, with the range in brackets. A ratio above 1 is in Pestle's favour."
    return "\n\n".join(["\n".join(f"- {k}: {v}" for k, v in conditions.items()), legend, summary, details])


def as_json(conditions: dict[str, str], comparisons: list[Comparison]) -> dict[str, Any]:
    rows = [
        asdict(each)
        | {"best_peer": each.best_peer.name, "ratio": each.ratio(each.best_peer), "verdict": each.verdict}
        for each in comparisons
    ]
    return {"conditions": conditions, "rows": rows}
