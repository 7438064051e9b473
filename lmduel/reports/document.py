"""A report's content, apart from any format. All strings here are plain text."""

import math
from dataclasses import dataclass, field
from pathlib import Path

from lmduel._util.files import PathLike
from lmduel.errors import InputError


@dataclass(frozen=True)
class Table:
    columns: list[str]
    rows: list[list[str]]
    text_columns: frozenset[int] = frozenset({0})  # the others hold figures, and align right
    strong_row: int | None = None

    def without_empty_columns(self) -> "Table":
        kept = [k for k in range(len(self.columns)) if any(row[k] for row in self.rows)]
        text = frozenset(at for at, k in enumerate(kept) if k in self.text_columns)
        rows = [[row[k] for k in kept] for row in self.rows]
        return Table([self.columns[k] for k in kept], rows, text, self.strong_row)


@dataclass(frozen=True)
class Figure:
    file: str
    caption: str
    png: bytes = field(repr=False)


@dataclass(frozen=True)
class Alert:
    text: str


Block = str | Alert | Table | Figure | list[str]  # a str is a paragraph, a list is bullet points


@dataclass(frozen=True)
class Section:
    title: str
    blocks: list[Block]


def plot_format(path: PathLike) -> str:
    if (suffix := Path(path).suffix.lower()) not in (".png", ".svg", ".pdf"):
        raise InputError(f"the name of the plot, {path}, must end in .png, .svg or .pdf")
    return suffix[1:]


def perplexity_text(value: float | None) -> str:
    """Four figures or so, whether the events are characters or words."""
    if value is None:
        return ""
    decimals = sum(value < limit for limit in (10, 100, 1000))
    return f"{value:,.{decimals}f}" if value < 1e9 else f"{value:.3g}"


def bits_text(value: float | None) -> str:
    return "" if value is None or math.isnan(value) else f"{value:.3f}"


MEASURE_NAMES = {
    "ppl": "perplexity",
    "bpb": "bits per byte",
    "bleu": "BLEU",
    "accuracy": "accuracy",
}


def figure_text(value: float | None, measure: str) -> str:
    if value is not None and measure in ("bleu", "accuracy"):
        return f"{value:.2f}" if measure == "bleu" else f"{value:.2%}"
    return perplexity_text(value) if measure == "ppl" else bits_text(value)


def percent(value: float | None, digits: int = 1) -> str:
    return "" if value is None else f"{value:+.{digits}%}"


def printable(text: str) -> str:
    """Control characters would drive a terminal or break a line of a table."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else " " if c.isspace() else repr(c)[1:-1] for c in text)


def interval_text(ratios: tuple[float, float] | None) -> str:
    return " to ".join(percent(end - 1) for end in ratios or ())
