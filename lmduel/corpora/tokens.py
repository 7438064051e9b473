"""Text as numbered tokens, before any vocabulary is chosen."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from lmduel._util.arrays import Array, Ids
from lmduel._util.compiled import kernel
from lmduel.corpora.wordtable import NEWLINE, WordTable
from lmduel.errors import InputError

MARKERS = ["<unk>", "</s>", "<s>"]
UNK, EOS, BOS = range(3)
NUMBER, NAME = "<num>", "<name>"  # what the news tokeniser makes of numbers and rare names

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


@dataclass(frozen=True)
class Tokens:
    """`words[ids]` is the text. Every sentence ends in `</s>`, and `words` starts with MARKERS."""

    words: list[str]
    ids: Ids
    lines: Array  # the line on which each sentence starts, counted from 1

    @staticmethod
    def join(words: list[str], texts: list["Tokens"]) -> "Tokens":
        if len(texts) == 1:
            return texts[0]
        ids = np.concatenate([np.empty(0, np.int32), *(text.ids for text in texts)])
        lines = np.concatenate([np.empty(0, np.int64), *(text.lines for text in texts)])
        return Tokens(words, ids, lines)

    def __len__(self) -> int:
        return len(self.ids)

    def sentence_ends(self) -> Array:
        """The position just after each `</s>`."""
        return np.flatnonzero(self.ids == EOS) + 1

    def respell(self, pieces: Sequence[Sequence[str]]) -> "Tokens":
        """Replace each word, markers apart, by its pieces. Work follows types, not tokens."""
        pieces = [*([marker] for marker in MARKERS), *pieces]
        flat = list(chain.from_iterable(pieces))
        index = {word: number for number, word in enumerate(dict.fromkeys(flat))}
        numbers = np.fromiter(map(index.__getitem__, flat), np.int32, len(flat))
        lengths = np.fromiter(map(len, pieces), np.int64, len(pieces))
        ids = numbers[ranges((np.cumsum(lengths) - lengths)[self.ids], lengths[self.ids])]
        return replace(self, words=list(index), ids=ids)

    def select(self, sentences: Array) -> "Tokens":
        """The given sentences, in the given order."""
        ends = self.sentence_ends()
        lengths = np.diff(ends, prepend=0)[sentences]
        ids = self.ids[ranges(ends[sentences] - lengths, lengths)]
        return Tokens(self.words, ids, self.lines[sentences])

    def share_also_in(self, other: "Tokens") -> float:
        """The share of sentences that `other` has too, word for word."""
        index = {word: number for number, word in enumerate(other.words)}
        theirs = np.array([index.get(word, len(index)) for word in self.words], np.int32)
        found = np.isin(_sentence_hashes(theirs[self.ids]), _sentence_hashes(other.ids))
        return float(found.sum() / max(len(found), 1))

    def cut(self, position: int) -> tuple["Tokens", "Tokens"]:
        """Both sides of `position`. A sentence that is cut through becomes two."""
        head, tail = self.ids[:position], self.ids[position:]
        whole = int(np.count_nonzero(head == EOS))
        broken = bool(position and head[-1] != EOS)
        if broken:
            head = np.append(head, np.int32(EOS))
        return (
            Tokens(self.words, head, self.lines[: whole + broken]),
            Tokens(self.words, tail, self.lines[whole:]),
        )


def ranges(starts: Array, lengths: Array) -> Array:
    """`range(start, start + length)` for each pair, joined."""
    positions = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
    positions += np.arange(len(positions))
    return positions


class Scanner:
    """Splits texts on whitespace and at line ends, numbering their words alike."""

    def __init__(self) -> None:
        self.table = WordTable(MARKERS)

    def scan(self, chunks: Iterable[str], name: str, keep_blank: bool) -> tuple[Ids, Array]:
        """Token ids, and each sentence's line number. Chunks must end at line ends."""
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


@kernel
def _sentence_hashes(ids: Ids) -> Array:
    hashes, found, running = np.empty(len(ids) // 2, np.int64), 0, 0
    for word in ids:
        if word != EOS:
            running = (running + word + 1) * 0x2545F4914F6CDD1D
            running ^= running >> 31
        elif running:
            hashes[found], running = running, 0
            found += 1
    return hashes[:found]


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
