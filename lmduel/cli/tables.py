"""Figures for other programs to read: tab-separated, or as JSON."""

import json
import math
import sys
from collections.abc import Iterable
from functools import cache
from typing import Any

from lmduel.cli.display import show_lines
from lmduel.reports.document import printable

_to_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


def show_figures(figures: dict[str, Any], as_json: bool) -> None:
    if not as_json:
        figures = {key: v and round(v, 4) for key, v in figures.items()}
    show_pairs(figures, as_json)


def show_pairs(pairs: dict[str, Any], as_json: bool) -> None:
    lines = (f"{_cell(key)}\t{_figure(value)}\n" for key, value in pairs.items())
    show_lines([json_line(pairs)] if as_json else lines)


def _figure(value: float | None) -> str:
    if value is None:
        return "none"
    return f"{value:.8g}" if isinstance(value, float) else str(value)


def show_columns(batches: Iterable[dict[str, Any]], as_json: bool) -> None:
    """Batches of lists or arrays: tab-separated under one heading, or a JSON object to a line."""
    show_lines(line for at, batch in enumerate(batches) for line in _lines(batch, as_json, at == 0))


def _lines(batch: dict[str, Any], as_json: bool, is_first: bool) -> Iterable[str]:
    columns = [values if isinstance(values, list) else values.tolist() for values in batch.values()]
    if as_json:
        rows = zip(*columns, strict=True)
        return (json_line(dict(zip(batch, row, strict=True))) for row in rows)
    heading = ["\t".join(batch) + "\n"] if is_first else []
    if not columns[0]:
        return heading
    formats = {float: "%.6f", str: "%s"}
    line = "\t".join(formats.get(type(values[0]), "%d") for values in columns) + "\n"
    safe = (map(cache(_cell), v) if isinstance(v[0], str) else v for v in columns)
    return [*heading, "".join(map(line.__mod__, zip(*safe, strict=True)))]


def _cell(text: str) -> str:
    """A reader of tables takes a leading quotation mark to open a quoted cell."""
    text = printable(text)
    if text.startswith('"') and not sys.stdout.isatty():
        return '"' + text.replace('"', '""') + '"'
    return text


def json_line(record: dict[str, Any]) -> str:
    finite = {
        key: None if isinstance(value, float) and not math.isfinite(value) else value
        for key, value in record.items()
    }
    return _to_json(finite) + "\n"
