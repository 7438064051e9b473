"""Sections as Markdown and HTML, and records as CSV. Users' text stays text in each."""

import base64
import csv
import io
import re
from collections.abc import Iterable
from typing import Any

from lmduel.reports.document import Alert, Block, Figure, Section, Table, printable


def markdown(sections: list[Section]) -> str:
    parts = []
    for number, section in enumerate(sections):
        parts.append(f"{'##' if number else '#'} {_escaped(section.title)}")
        parts += map(markdown_block, section.blocks)
    return "\n\n".join(parts) + "\n"


def markdown_block(block: Block) -> str:
    if isinstance(block, Table):
        return _markdown_table(block)
    if isinstance(block, Figure):
        return f"![{_escaped(block.caption)}]({block.file})"
    if isinstance(block, Alert):
        return f"> **{_escaped(block.text)}**"
    if isinstance(block, list):
        return "\n".join(f"- {_escaped_start(item)}" for item in block)
    return _escaped_start(block)


def _escaped(text: str) -> str:
    text = re.sub(r"[\\`*_\[\]|$~]", r"\\\g<0>", printable(text))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _escaped_start(text: str) -> str:
    """At the start of a line, these would begin a heading or a list."""
    return re.sub(r"^(\d*)([#+\-.)])(?=[ #])", r"\1\\\2", _escaped(text.strip()))


def _markdown_table(table: Table) -> str:
    cells = [[_escaped(cell) for cell in row] for row in (table.columns, *table.rows)]
    if table.strong_row is not None:
        cells[table.strong_row + 1][0] = f"**{cells[table.strong_row + 1][0].strip()}**"
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    left = [k in table.text_columns for k in range(len(widths))]
    cells.insert(
        1,
        [
            "-" * (w - 1) + ("-" if is_left else ":")
            for w, is_left in zip(widths, left, strict=True)
        ],
    )
    padded = (
        [
            c.ljust(w) if is_left else c.rjust(w)
            for c, w, is_left in zip(row, widths, left, strict=True)
        ]
        for row in cells
    )
    return "\n".join(f"| {' | '.join(row)} |" for row in padded)


def html(sections: list[Section]) -> str:
    return filled("report.html", sections=sections)


def html_fragment(sections: list[Section]) -> str:
    """For a notebook."""
    return filled("fragment.html", sections=sections)


def filled(template: str, **values: Any) -> str:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lmduel.reports"), autoescape=True, trim_blocks=True
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    return environment.get_template(template).render(**values)


def csv_text(columns: list[str], records: Iterable[dict[str, Any]]) -> str:
    def cell(value: Any) -> Any:
        # A spreadsheet would run such text as a formula.
        is_formula = isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r"))
        return f"'{value}" if is_formula else value

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(cell, columns))
    writer.writerows([cell(record.get(column)) for column in columns] for record in records)
    return text.getvalue()
