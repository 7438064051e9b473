"""Subwords that always give the text back.

A tokeniser may fold case, normalise characters or lack some. What it would change is kept as a
token of its own, which no vocabulary has, so that the row pays for spelling it.
"""

from itertools import groupby

from lmduel.corpora.names import byte_name, bytes_of, name_for
from lmduel.corpora.subwords import Subwords
from lmduel.corpora.tokens import MARKERS, UNK, WRITTEN_UNKNOWNS

KEPT = MARKERS[UNK]  # begins the name of such a token
_RESERVED = {*MARKERS, *WRITTEN_UNKNOWNS}
_FIRST_LOOK = 64  # characters; trying whole lines after each change would take quadratic time


def cut(subwords: Subwords, lines: list[str]) -> list[list[str]]:
    pieces = subwords.cut(lines)
    return [
        names if back == line and _RESERVED.isdisjoint(names) else _around_changes(subwords, line)
        for line, names, back in zip(lines, pieces, subwords.join(pieces), strict=True)
    ]


def join(subwords: Subwords, lines: list[list[str]]) -> list[str]:
    def text_of(is_kept: bool, names: list[str]) -> str:
        if is_kept:
            return bytes_of("".join(name.removeprefix(KEPT) for name in names)).decode()
        return subwords.join([names])[0]

    return [
        "".join(text_of(is_kept, list(names)) for is_kept, names in groupby(line, is_kept_text))
        for line in lines
    ]


def is_kept_text(name: str) -> bool:
    return name.startswith(KEPT)


def _around_changes(subwords: Subwords, line: str) -> list[str]:
    names: list[str] = []
    start = 0
    while start < len(line):
        pieces, length = _unchanged_start(subwords, line, start)
        names += pieces
        start += length
        if start < len(line):
            if not names or not is_kept_text(names[-1]) or line[start] == " ":  # a new word
                names.append(KEPT)
            reads_as_a_byte = line.startswith("<0x", start)
            names[-1] += byte_name(ord("<")) if reads_as_a_byte else name_for(line[start])
            start += 1
    return names


def _unchanged_start(subwords: Subwords, line: str, start: int) -> tuple[list[str], int]:
    """The pieces of a long stretch from `start` that comes back as it is, and its length."""
    look = _FIRST_LOOK
    while True:
        stretch = line[start : start + look]
        pieces, same = _try(subwords, stretch)
        # Near its end a stretch may differ only for having been cut short.
        if start + look >= len(line) or same < look // 2:
            break
        look *= 2
    while same < len(stretch):
        stretch = stretch[:same]
        pieces, same = _try(subwords, stretch)
    return pieces, same


def _try(subwords: Subwords, text: str) -> tuple[list[str], int]:
    """The pieces of a text, and how many of its characters they give back before any change."""
    if not text:
        return [], 0
    pieces = subwords.cut([text])[0]
    usable = next((at for at, name in enumerate(pieces) if name in _RESERVED), len(pieces))
    back = subwords.join([pieces[:usable]])[0]
    if back == text and usable == len(pieces):
        return pieces, len(text)
    same = 0
    while same < min(len(text) - 1, len(back)) and text[same] == back[same]:
        same += 1
    return pieces, same
