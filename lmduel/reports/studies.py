"""Transfer tables and learning curves."""

from typing import Any

from lmduel.harness.results import Measure
from lmduel.reports.charts import Panel, Series
from lmduel.reports.document import (
    MEASURE_NAMES,
    Block,
    Section,
    Table,
    figure_text,
)

Records = list[dict[str, Any]]
_CORRECTED = "Rows are corrected for words that their training text lacks."


def _grouped(records: Records, key: str) -> dict[Any, Records]:
    groups: dict[Any, Records] = {}
    for record in records:
        groups.setdefault(record[key], []).append(record)
    return groups


def _failures(records: Records) -> list[Block]:
    lines = dict.fromkeys(
        f"{one['name']}: failed: {one['error']}" for one in records if one["error"]
    )
    return [list(lines)] if lines else []


def transfer_sections(records: Records, vocabulary: int, measure: Measure) -> list[Section]:
    def cell(one: dict[str, Any]) -> str:
        ratio = f" ({one['ratio']:.2f})" if one["ratio"] else ""
        return (figure_text(one[f"test_{measure}"], measure) or "failed") + ratio

    shared = f" over one vocabulary of {vocabulary:,} words" if measure == "ppl" else ""
    about = (
        f"Test {MEASURE_NAMES[measure]}{shared}. In brackets, the transfer ratio: to that of the "
        f"same model trained on the tested domain. {_CORRECTED}"
    )
    sections = [Section("Transfer between domains", [about, *_failures(records)])]
    for name, own in _grouped(records, "name").items():
        rows = [[trained, *map(cell, tested)] for trained, tested in _grouped(own, "train").items()]
        sections.append(Section(name, [Table(["trained on", *_grouped(own, "test")], rows)]))
    return sections


def curve_sections(records: Records, measure: Measure) -> list[Section]:
    sizes, ahead = _grouped(records, "train_tokens"), {}
    for size, group in sizes.items():
        rivals = [one for one in group if one[f"valid_{measure}"] and one["kind"] != "mixture"]
        if len({one["kind"] for one in rivals}) == 2:
            ahead[size] = min(rivals, key=lambda one: one[f"valid_{measure}"])["kind"]
    rows = [
        [
            f"{size:,}",
            *(figure_text(one[f"test_{measure}"], measure) or "failed" for one in group),
            ahead.get(size, ""),
        ]
        for size, group in sizes.items()
    ]
    columns = ["training events", *_grouped(records, "name"), "ahead on validation"]
    table = Table(columns, rows, frozenset({len(columns) - 1})).without_empty_columns()
    behind = max((size for size, kind in ahead.items() if kind == "classical"), default=0)
    leading = [size for size in ahead if size > behind]
    verdict = (
        f"Neural leads from {leading[0]:,} events on. "
        if leading
        else "Neural does not overtake classical. "
    )
    under = f" under {records[0]['signature']}" if measure == "ppl" else ""
    about = f"{verdict if ahead else ''}Test {MEASURE_NAMES[measure]}{under}. {_CORRECTED}"
    return [Section("Learning curve", [table, about, *_failures(records)])]


def curve_plot(records: Records, measure: Measure) -> list[Panel]:
    key, label = f"test_{measure}", f"test {MEASURE_NAMES[measure]}"
    series = [
        Series(name, [one["train_tokens"] for one in row], [one[key] for one in row])
        for name, row in _grouped([one for one in records if one[key]], "name").items()
    ]
    return [Panel("lines", series, "training events", label, log_x=True)] if series else []
