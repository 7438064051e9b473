"""The test text as a page, coloured by which of two rows predicts each word better."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lmduel._util.arrays import Array
from lmduel._util.threads import spans
from lmduel.corpora.words import LINE_END, Words
from lmduel.reports.document import Table, printable
from lmduel.reports.formats import filled

_MARK = '<meta name="generator" content="lmduel explore">'
MOST_SHOWN = 200_000  # words; a browser is slow with more
_PASSAGE_WORDS, _LISTED_PASSAGES, _LISTED_WORDS = 40, 8, 15
_SHADES = [0.5, 1.5, 3, 6]  # the bits from which each shade begins


class Shaded(NamedTuple):
    text: str
    shade: str  # a1 to a4 where the first row is better, b1 to b4 for the second, or none
    bits: str  # of both rows


class Passage(NamedTuple):
    number: int
    place: str
    words: list[Shaded]
    saving: float  # the bits that the first row needs fewer


def is_exploration(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _MARK.encode() in file.read(1000)


def exploration(words: Words, names: list[str], bits: list[Array], about: list[str]) -> str:
    """`about` is the title, and then paragraphs."""
    page = _Page(words, *bits)
    shown = int(page.starts.searchsorted(MOST_SHOWN))
    sides = [
        {"name": printable(name), "passages": page.passages(sign), "words": page.by_word(sign)}
        for name, sign in zip(names, (1, -1), strict=True)
    ]
    return filled(
        "explore.html",
        mark=_MARK,
        about=list(map(printable, about)),
        sides=sides,
        shades=_SHADES,
        text=page.by_line(shown),
        shown=shown,
        left_out=len(words.spellings) - int(page.edges[shown]),
    )


class _Page:
    def __init__(self, words: Words, first: Array, second: Array) -> None:
        self.words, self.first, self.second = words, first, second
        self.savings = second.astype(float) - first
        is_new = (np.diff(words.lines, prepend=0) != 0) | (np.diff(words.documents, prepend=0) != 0)
        is_new[1:] |= np.array(words.spellings[:-1], object) == LINE_END
        self.begins_line = is_new
        lines = np.r_[np.flatnonzero(is_new), len(is_new)].tolist()
        pieces = (spans(low, high, _PASSAGE_WORDS) for low, high in pairwise(lines))
        self.starts = np.array([low for some in pieces for low, _ in some])
        self.edges = np.r_[self.starts, len(is_new)]
        self.totals = np.add.reduceat(self.savings, self.starts)
        self.has_documents = len(np.unique(words.documents)) > 1
        self.is_stream = len(lines) == 2 and words.spellings[-1] != LINE_END

    def passages(self, sign: int) -> list[Passage]:
        return [self._passage(at) for at in _largest(sign * self.totals, _LISTED_PASSAGES)]

    def by_line(self, passages: int) -> Iterator[list[Passage]]:
        """A very long line, such as a stream, comes in several paragraphs."""
        paragraph: list[Passage] = []
        for number in range(passages):
            if paragraph and (self.begins_line[self.starts[number]] or len(paragraph) == 5):
                yield paragraph
                paragraph = []
            paragraph.append(self._passage(number))
        yield paragraph

    def by_word(self, sign: int) -> Table:
        numbers: dict[str, int] = {}
        ids = [numbers.setdefault(word, len(numbers)) for word in self.words.spellings]
        totals, counts, spellings = (
            np.bincount(ids, sign * self.savings),
            np.bincount(ids),
            [*numbers],
        )
        rows = [
            [
                _shown(spellings[k]),
                f"{counts[k]:,}",
                f"{totals[k]:,.1f}",
                f"{totals[k] / counts[k]:.2f}",
            ]
            for k in _largest(totals, _LISTED_WORDS)
        ]
        return Table(["word", "times", "bits saved", "each time"], rows)

    def _passage(self, number: int) -> Passage:
        low, high = self.edges[number : number + 2].tolist()
        place = f"word {low + 1:,}" if self.is_stream else f"line {self.words.lines[low]:,}"
        if self.has_documents:
            place = f"document {self.words.documents[low]:,}, {place}"
        levels = np.digitize(np.abs(self.savings[low:high]), _SHADES).tolist()
        words = [
            Shaded(
                _shown(self.words.spellings[at]),
                f"{'a' if self.savings[at] > 0 else 'b'}{level}" if level else "",
                f"{self.first[at]:.1f} / {self.second[at]:.1f}",
            )
            for at, level in enumerate(levels, low)
        ]
        return Passage(number, place, words, float(self.totals[number]))


def _largest(values: Array, count: int) -> list[int]:
    """Of those above zero."""
    return [at for at in np.argsort(-values, kind="stable")[:count].tolist() if values[at] > 0]


def _shown(word: str) -> str:
    return "¶" if word == LINE_END else printable(word)
