"""How much of one text another holds word for word.

Whole lines count, and long runs of tokens wherever lines end. Shares are of tokens, so that short
lines which recur in any text, such as headings, weigh little.
"""

import math
from dataclasses import dataclass

import numpy as np

from lmduel._util.arrays import Array, Ids
from lmduel._util.compiled import kernel
from lmduel.corpora.text import Text
from lmduel.corpora.tokens import EOS, Tokens

RUN_BYTES = 100  # about twenty words, which two texts seldom share by chance
_ONE_RUN_IN = 4  # runs are sampled by their hash, and so alike in every text
_MULTIPLIER = 0x2545F4914F6CDD1D


@dataclass(frozen=True)
class Overlap:
    tokens: float
    lines: float | None  # None for a stream


class Passages:
    """A text's lines and long runs, as hashes."""

    def __init__(self, tokens: Tokens, run_length: int) -> None:
        self.size, self.run_length = len(tokens), run_length
        # Python's own hash would do within a process, but would sample other runs in the next.
        data = np.frombuffer("".join(f"{word}\n" for word in tokens.words).encode(), np.uint8)
        self.line_hashes, self.run_hashes, self.run_ends = _hashes(data, tokens.ids, run_length)
        self.line_lengths = np.diff(tokens.sentence_ends(), prepend=0)
        self._sorted = np.sort(self.line_hashes), np.sort(self.run_hashes)

    def within(self, other: "Passages") -> Overlap:
        has_words = self.line_lengths > 1
        lines = _is_among(self.line_hashes, other._sorted[0]) & has_words
        runs = _is_among(self.run_hashes, other._sorted[1])
        # +1 where a copied stretch begins and -1 after it, so a running sum tells what is covered.
        ends = np.r_[np.cumsum(self.line_lengths)[lines], self.run_ends[runs]]
        starts = ends - np.r_[self.line_lengths[lines], np.full(runs.sum(), self.run_length)]
        edges = np.bincount(starts, minlength=self.size + 1)
        edges -= np.bincount(ends, minlength=self.size + 1)
        covered = np.count_nonzero(np.cumsum(edges))
        by_line = float(lines.sum() / has_words.sum()) if has_words.any() else None
        return Overlap(covered / max(self.size, 1), by_line)

    def repeated(self) -> float:
        """The share of its tokens in lines that it has had before."""
        firsts = np.unique(self.line_hashes, return_index=True)[1]
        words = self.line_lengths - 1
        return float(1 - words[firsts].sum() / words.sum()) if words.any() else 0.0


def run_length_for(text: Text) -> int:
    return math.ceil(RUN_BYTES * len(text.tokens) / text.measure.size)


def _is_among(hashes: Array, ordered: Array) -> Array:
    if not len(ordered):
        return np.zeros(len(hashes), bool)
    return ordered[ordered.searchsorted(hashes).clip(max=len(ordered) - 1)] == hashes


@kernel
def _hashes(words: Array, ids: Ids, run_length: int) -> tuple[Array, Array, Array]:
    """Of each line; and of the sampled runs, with where each ends. `words` has one to a line."""
    word_hashes, count, running = np.empty(len(words), np.int64), 0, 0
    for byte in words:
        running = (running + byte + 1) * _MULTIPLIER
        running ^= running >> 31
        if byte == 10:
            word_hashes[count], running = running, 0
            count += 1
    oldest_weight = 1
    for _ in range(run_length):
        oldest_weight *= _MULTIPLIER
    lines, runs, ends = [], [], []
    line = run = 0
    for at in range(len(ids)):
        line = line * _MULTIPLIER + word_hashes[ids[at]]
        run = run * _MULTIPLIER + word_hashes[ids[at]]
        if ids[at] == EOS:
            lines.append(line)
            line = 0
        if at >= run_length:
            run -= oldest_weight * word_hashes[ids[at - run_length]]
        if at + 1 >= run_length and (run >> 32) % _ONE_RUN_IN == 0:
            runs.append(run)
            ends.append(at + 1)
    return np.array(lines), np.array(runs), np.array(ends)
