"""Ratios against the best peer, as Markdown and as JSON."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from harness.timing import Result


@dataclass(frozen=True)
class Limit:
    """What Pestle reached, and what the hardware allows."""

    reached: float
    allowed: float
    unit: str

    def __str__(self) -> str:
        return f"{self.reached / self.allowed:.0%} of {self.allowed:.0f} {self.unit}"


@dataclass(frozen=True)
class Comparison:
    model: str
    work: str
    unit: str
    target: float | None
    results: list[Result]
    """Pestle's, then the peers'."""
    lower_is_better: bool = False
    limit: Limit | None = None

    def ratio(self, peer: Result) -> float | None:
        """Above 1 when Pestle does better."""
        pestle = self.results[0]
        if not (pestle.samples and peer.samples):
            return None
        return peer.median / pestle.median if self.lower_is_better else pestle.median / peer.median

    @property
    def best_peer(self) -> Result:
        peers = self.results[1:]
        if timed := [peer for peer in peers if peer.samples and peer.sets_target]:
            return (min if self.lower_is_better else max)(timed, key=lambda peer: peer.median)
        return next((peer for peer in peers if peer.sets_target), Result("none of this quality"))

    @property
    def verdict(self) -> str:
        ratio = self.ratio(self.best_peer)
        if ratio is None:
            return "not measured"
        return "no target" if self.target is None else "met" if ratio >= self.target else "missed"


def decimals(value: float) -> int:
    """As many as three significant digits take."""
    return max(0, 2 - math.floor(math.log10(value))) if value > 0 else 0


def _figure(result: Result, unit: str) -> str:
    if not result.samples:
        return "could not run"
    digits = decimals(result.median)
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
    verdict = each.verdict if each.target is None else f"{each.target:g}×, {each.verdict}"
    return [each.model, each.work, *figures, _times(each.ratio(peer)), verdict, str(each.limit or "")]


def _notes(result: Result) -> str:
    runs = len(result.samples)
    reason = "far behind: " if result.sets_target else ""
    stopped = f"{reason}{runs} run{'s' * (runs > 1)} only" if result.stopped_early else ""
    rounding = f"rounds {result.rounding} to 16 bits" if result.rounding else ""
    return "; ".join(filter(None, [rounding, result.note, stopped]))


def _detail_row(each: Comparison, result: Result) -> list[str]:
    ratio = "" if result is each.results[0] else _times(each.ratio(result))
    about = [result.name, result.failure or result.setting, _notes(result)]
    return [each.model, each.work, *about, _figure(result, each.unit), ratio]


def as_markdown(conditions: dict[str, str], comparisons: list[Comparison]) -> str:
    summary = _table(
        ["model", "work", "Pestle", "best peer or limit", "its result", "ratio", "target", "hardware limit"],
        map(_summary_row, comparisons),
    )
    details = _table(
        ["model", "work", "program", "best setting", "notes", "result", "Pestle's ratio"],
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


def read_json(files: Iterable[Path]) -> tuple[dict[str, str], list[Comparison]]:
    """Joins saved runs. A row that was measured again replaces the earlier one."""
    conditions, comparisons = {}, {}
    for file in files:
        document = json.loads(file.read_text(encoding="utf-8"))
        conditions = document["conditions"]
        for row in document["rows"]:
            comparisons[row["model"], row["work"]] = Comparison(
                **{key: row[key] for key in ("model", "work", "unit", "target", "lower_is_better")},
                results=[Result(**result) for result in row["results"]],
                limit=row["limit"] and Limit(**row["limit"]),
            )
    return conditions, list(comparisons.values())
