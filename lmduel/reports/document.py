"""A report's content, apart from any format. All strings here are plain text."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from lmduel._util.files import PathLike
from lmduel.errors import InputError

PLOT_FORMATS = "png", "pdf", "svg"
_JOINERS = "\u200c\u200d"  # unseen, but part of Persian words and of emoji


@dataclass(frozen=True)
class Table:
    columns: list[str]
    rows: list[list[str]]
    text_columns: frozenset[int] = frozenset({0})  # the others hold figures, and align right
    strong_row: int | None = None
    caption: str = ""  # in a paper; by default its section's title
    label: str = ""

    def without_empty_columns(self) -> "Table":
        return self._only([k for k in range(len(self.columns)) if any(r[k] for r in self.rows)])

    def with_columns(self, names: Sequence[str]) -> "Table":
        """The first column, which names the rows, and then these; in one string, with commas."""
        if isinstance(names, str):
            names = [name.strip() for name in names.split(",") if name.strip()]
        if unknown := [name for name in names if name not in self.columns]:
            known = ", ".join(self.columns)
            raise InputError(f"the table has no column {unknown[0]}; it has {known}")
        return self._only(list(dict.fromkeys([0, *map(self.columns.index, names)])))

    def _only(self, kept: list[int]) -> "Table":
        return replace(
            self,
            columns=[self.columns[k] for k in kept],
            rows=[[row[k] for k in kept] for row in self.rows],
            text_columns=frozenset(at for at, k in enumerate(kept) if k in self.text_columns),
        )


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
    if (suffix := Path(path).suffix.lower()[1:]) not in PLOT_FORMATS:
        raise InputError(f"the name of the plot, {path}, must end in .png, .svg or .pdf")
    return suffix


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
    return "".join(map(_printable_character, text))


def _printable_character(one: str) -> str:
    if one.isprintable() or one in _JOINERS:
        return one
    return " " if one.isspace() else repr(one)[1:-1]


def interval_text(ratios: tuple[float, float] | None) -> str:
    return " to ".join(percent(end - 1) for end in ratios or ())
