"""Split text on whitespace and at line ends, fast."""

import re
from collections.abc import Iterable

import numpy as np

from lmduel._util.arrays import Array, Ids
from lmduel._util.compiled import kernel
from lmduel.corpora.tokens import BOS, EOS, MARKERS, Scanned
from lmduel.corpora.wordtable import NEWLINE, WordTable
from lmduel.errors import InputError

# In UTF-8, by first byte: the spaces of `str.split` that the word table does not know, the other
# line ends, and the byte-order mark.
_REPLACEMENTS = [
    (b"\r", rb"\n?", b"\n"),
    *((bytes([separator]), b"", b" ") for separator in range(0x1C, 0x20)),
    (b"\xc2", rb"[\x85\xa0]", b" "),
    (b"\xe1", rb"\x9a\x80", b" "),
    (b"\xe2", rb"(?:\x80[\x80-\x8a\xa8\xa9\xaf]|\x81\x9f)", b" "),
    (b"\xe3", rb"\x80\x80", b" "),
    (b"\xef", rb"\xbb\xbf", b""),
]


class Scanner:
    """Numbers the words of all the texts that it scans alike."""

    def __init__(self) -> None:
        self.table = WordTable(MARKERS)

    def scan(self, chunks: Iterable[str], name: str, keep_blank: bool) -> Scanned:
        """Chunks must end at line ends."""
        all_ids, all_lines = [np.empty(0, np.int32)], [np.empty(0, np.int64)]
        line = 1
        for chunk in chunks:
            raw = self.table.scan(_plain_spaces(chunk.encode(errors="replace")))
            ids = np.empty(len(raw) + 1, np.int32)
            lines = np.empty(np.count_nonzero(raw == NEWLINE) + 1, np.int64)
            count, sentences, line = _close_sentences(raw, line, keep_blank, ids, lines)
            if count < 0:
                raise InputError(
                    f"{name}, line {line}: <s> or </s> stands inside the line; "
                    "they may only begin and end one"
                )
            all_ids.append(ids[:count])
            all_lines.append(lines[:sentences])
        return np.concatenate(all_ids), np.concatenate(all_lines)


def _plain_spaces(text: bytes) -> bytes:
    for first, rest, plain in _REPLACEMENTS:
        if first in text:
            text = re.sub(first + rest, plain, text)
    return text


@kernel
def _close_sentences(
    raw: Ids, line: int, keep_blank: bool, ids: Ids, lines: Array
) -> tuple[int, int, int]:
    """Turn line ends into `</s>` and drop written markers. A misplaced one gives count -1."""
    count = sentences = opened = 0
    closed = False
    for at in range(len(raw) + 1):
        token = raw[at] if at < len(raw) else NEWLINE
        if token == NEWLINE:
            if count > opened or (keep_blank and at < len(raw)):
                ids[count], lines[sentences] = EOS, line
                count += 1
                sentences += 1
            opened, closed = count, False
            line += at < len(raw)
        elif token == EOS:
            closed = True
        elif closed or (token == BOS and count > opened):
            return -1, sentences, line
        elif token != BOS:
            ids[count] = token
            count += 1
    return count, sentences, line
