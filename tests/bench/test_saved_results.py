"""Saved runs, as tables and as a chart."""

import json
from dataclasses import replace
from xml.etree import ElementTree

from chart import LONGEST_BAR, as_svg
from harness.report import Comparison, Limit, as_json, as_markdown, read_json
from harness.timing import Result

CONDITIONS = {"processor": "A & B", "threads": "2"}


def row(work, pestle, peer, unit="tok/s", **options):
    results = [Result("Pestle", samples=pestle), Result("<peer>", samples=peer)]
    return Comparison("model", work, unit, 1, results, **options)


def test_saved_runs_join_and_a_later_result_wins(tmp_path):
    kept, again = row("decode", [3], [2], limit=Limit(30, 40, "GB/s")), row("prompt", [8], [2])
    runs = {tmp_path / "first": [kept, row("prompt", [1], [2])], tmp_path / "second": [again]}
    for file, rows in runs.items():
        file.write_text(json.dumps(as_json(CONDITIONS, rows)))
    assert read_json(runs) == (CONDITIONS, [kept, again])
    assert "75% of 40 GB/s" in as_markdown(*read_json(runs))


def test_bars_are_in_proportion_to_speed_and_only_measured_speeds_are_drawn():
    rows = [
        row("decode", [40], [10]),
        row("start", [20], [10], "ms", lower_is_better=True),
        row("crashed", [5], []),
        row("memory", [1], [2], "MB", lower_is_better=True),
    ]
    svg = ElementTree.fromstring(as_svg(CONDITIONS, rows))
    bars = [float(each.get("width")) / LONGEST_BAR for each in svg.findall("{*}rect")[2:]]
    assert bars == [1, 0.25, 0.5, 1]
    assert {"4.00×", "0.50×", "10.0 tok/s, <peer>"} <= {each.text for each in svg.findall("{*}text")}


def test_a_row_without_a_target_is_in_the_tables_and_not_in_the_chart(tmp_path):
    wait = replace(row("wait", [5], [20], "ms", lower_is_better=True), target=None)
    (tmp_path / "run").write_text(json.dumps(as_json(CONDITIONS, [wait])))
    assert "| 4.00× | no target |" in as_markdown(*read_json([tmp_path / "run"]))
    assert as_svg(CONDITIONS, [wait]) == as_svg(CONDITIONS, [])


def test_a_long_title_makes_room_for_itself():
    svg = ElementTree.fromstring(as_svg(CONDITIONS, [row("a long title " * 6, [2], [1])]))
    assert max(int(each.get("y")) for each in svg.findall("{*}text")) < int(svg.get("height"))
