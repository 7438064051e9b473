"""Split text on whitespace and at line ends, fast."""

import re

import numpy as np

from lmduel._util.arrays import Array, Ids
from lmduel._util.compiled import kernel
from lmduel.corpora.characters import Spaces, plain
from lmduel.corpora.documents import Document
from lmduel.corpora.tokens import BOS, EOS, MARKERS, Scanned
from lmduel.corpora.wordtable import NEWLINE, WordTable
from lmduel.errors import InputError

UNESCAPED = {f"\\{marker}": marker for marker in MARKERS[EOS:]}
"""A record may hold `<s>` or `</s>` as text, from HTML. There it is a word with a backslash."""
_MARKER = re.compile(rb"(?<![^ \t])</?s>(?![^ \t])")


class Scanner:
    """Numbers the words of all the texts that it scans alike."""

    def __init__(self, spaces: Spaces, bom_may_be_word: bool, keep_blank: bool) -> None:
        self.table = WordTable(MARKERS)
        self.spaces, self.bom_may_be_word, self.keep_blank = spaces, bom_may_be_word, keep_blank

    def scan(self, document: Document) -> Scanned:
        all_ids, all_lines = [np.empty(0, np.int32)], [np.empty(0, np.int64)]
        first_line = document.first_line
        for chunk in document.chunks:
            text = plain(chunk.encode(errors="replace"), self.spaces, self.bom_may_be_word)
            scanned, line = self._sentences(text, first_line)
            if scanned is None and document.holds_records:
                escaped = b"\n".join(map(_escape_stray_markers, text.split(b"\n")))
                scanned, line = self._sentences(escaped, first_line)
            if scanned is None:
                raise InputError(
                    f"{document.name}, line {line}: <s> or </s> stands inside the line; "
                    "they may only begin and end one"
                )
            all_ids.append(scanned[0])
            all_lines.append(scanned[1])
            first_line = line
        return np.concatenate(all_ids), np.concatenate(all_lines)

    def _sentences(self, text: bytes, line: int) -> tuple[Scanned | None, int]:
        """And the next line's number; or None, and the line that has a misplaced marker."""
        raw = self.table.scan(text)
        ids = np.empty(len(raw) + 1, np.int32)
        lines = np.empty(np.count_nonzero(raw == NEWLINE) + 1, np.int64)
        count, sentences, line = _close_sentences(raw, line, self.keep_blank, ids, lines)
        return None if count < 0 else (ids[:count], lines[:sentences]), line


def _escape_stray_markers(line: bytes) -> bytes:
    if b"s>" not in line:
        return line
    inside = re.sub(rb"\A(?:[ \t]*<s>(?![^ \t]))+|(?:(?<![^ \t])</s>[ \t]*)+\Z", b"", line)
    return _MARKER.sub(rb"\\\g<0>", line) if _MARKER.search(inside) else line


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
