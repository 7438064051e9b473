"""What text may differ in without being another text: its spaces, byte-order marks and accents."""

import re
import unicodedata
from typing import Literal

Spaces = Literal["unicode", "ascii"]
"""What separates words: all that `str.split` takes, or only spaces and tabs, as in KenLM."""

BOM = "\ufeff"

# Each is a first byte of UTF-8, which is quick to look for, a pattern for the rest, and the result.
_Replacement = tuple[bytes, bytes, bytes]
_LINE_END = (b"\r", rb"\n?", b"\n")
_ODD_SPACES = [
    *((bytes([space]), b"", b" ") for space in (0x0B, 0x0C, *range(0x1C, 0x20))),
    (b"\xc2", rb"[\x85\xa0]", b" "),
    (b"\xe1", rb"\x9a\x80", b" "),
    (b"\xe2", rb"(?:\x80[\x80-\x8a\xa8\xa9\xaf]|\x81\x9f)", b" "),
    (b"\xe3", rb"\x80\x80", b" "),
]
_EVERY_BOM = (b"\xef", rb"\xbb\xbf", b"")
# Where files were joined, one may start any line. Alone between spaces it is a word.
_BOM_STARTING_LINE = (b"\xef", rb"\xbb\xbf(?<![^\n]...)", b"")
_BOM_UNLESS_ALONE = (b"\xef", rb"\xbb\xbf(?:(?<![ \t]...)|(?![ \t\n]))", b"")


def plain(text: bytes, spaces: Spaces, bom_may_be_word: bool) -> bytes:
    """With only spaces, tabs and newlines between words, and without byte-order marks."""
    replacements: list[_Replacement] = [_LINE_END, _BOM_STARTING_LINE]
    if spaces == "unicode":
        bom = _BOM_UNLESS_ALONE if bom_may_be_word else _EVERY_BOM
        replacements = [_LINE_END, *_ODD_SPACES, bom]
    for first, rest, result in replacements:
        if first in text:
            text = re.sub(first + rest, result, text)
    return text


def has_odd_spaces(words: list[str]) -> bool:
    """Whether any word would not be read as itself under `unicode`."""
    text = f" {' '.join(words)} ".encode(errors="replace")
    return plain(text, "unicode", bom_may_be_word=True) != text


def composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def are_composed(words: list[str]) -> bool:
    return unicodedata.is_normalized("NFC", " ".join(words))


def spelt_as_in(words: list[str], others: list[str]) -> list[str]:
    """Each word, composed where only `others` has that form of it."""
    if are_composed(words):
        return words
    only_theirs = set(others).difference(words)
    return [composed(word) if composed(word) in only_theirs else word for word in words]
