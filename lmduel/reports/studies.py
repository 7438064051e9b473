"""Transfer tables and learning curves."""

from typing import Any

from lmduel.reports.charts import Panel, Series
from lmduel.reports.document import Block, Section, Table, perplexity_text

Records = list[dict[str, Any]]
_CORRECTED = "Every row has the correction for words that its training text lacks."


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


def transfer_sections(records: Records, vocabulary: int) -> list[Section]:
    def cell(one: dict[str, Any]) -> str:
        ratio = f" ({one['ratio']:.2f})" if one["ratio"] else ""
        return (perplexity_text(one["test_ppl"]) or "failed") + ratio

    about = (
        f"Test perplexity over one vocabulary of {vocabulary:,} words. In brackets, the transfer "
        f"ratio: to that of the same model trained on the tested domain. {_CORRECTED}"
    )
    sections = [Section("Transfer between domains", [about, *_failures(records)])]
    for name, own in _grouped(records, "name").items():
        rows = [[trained, *map(cell, tested)] for trained, tested in _grouped(own, "train").items()]
        sections.append(Section(name, [Table(["trained on", *_grouped(own, "test")], rows)]))
    return sections


def curve_sections(records: Records) -> list[Section]:
    sizes, ahead = _grouped(records, "train_tokens"), {}
    for size, group in sizes.items():
        rivals = [one for one in group if one["valid_ppl"] and one["kind"] != "mixture"]
        if len({one["kind"] for one in rivals}) == 2:
            ahead[size] = min(rivals, key=lambda one: one["valid_ppl"])["kind"]
    rows = [
        [
            f"{size:,}",
            *(perplexity_text(one["test_ppl"]) or "failed" for one in group),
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
    about = f"{verdict * bool(ahead)}Test perplexity under {records[0]['signature']}. {_CORRECTED}"
    return [Section("Learning curve", [table, about, *_failures(records)])]


def curve_plot(records: Records) -> list[Panel]:
    series = [
        Series(name, [one["train_tokens"] for one in own], [one["test_ppl"] for one in own])
        for name, own in _grouped([one for one in records if one["test_ppl"]], "name").items()
    ]
    return [Panel("lines", series, "training events", "test perplexity", log_x=True)] * bool(series)
