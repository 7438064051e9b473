"""N-grams one length at a time, and the blocks of whole contexts in which they are worked on."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from lmduel._util.arrays import Array, Floats, Ids
from lmduel._util.compiled import kernel
from lmduel._util.threads import in_threads, spans
from lmduel._util.workspace import BLOCK, Column
from lmduel.baselines.ngrams.trie import Trie

Result = TypeVar("Result")


@dataclass(frozen=True)
class Level:
    """The n-grams of one length, sorted. The unigrams are every word, and then `<s>`."""

    length: int
    words: Column  # each one's last
    count: Column
    suffix: Column  # the place in the level below of each without its first word
    first: Column  # where the followers of each n-gram of the level below start; then their end

    @staticmethod
    def of_unigrams(count: Array) -> "Level":
        size = len(count)
        words, first = np.arange(size, dtype=np.int32), np.array([0, size], np.int32)
        return Level(1, words, count.astype(np.int32), np.zeros(size, np.int32), first)

    def __len__(self) -> int:
        return len(self.words)

    def by_block(self, work: Callable[["Block"], Result]) -> Iterator[Result]:
        """On all cores, in order."""
        return in_threads(work, self._blocks())

    def _blocks(self) -> Iterator["Block"]:
        for low, high in spans(0, len(self.first) - 1, BLOCK):
            first = self.first[low : high + 1]
            while len(first) > 1:
                contexts = max(1, int(first.searchsorted(int(first[0]) + BLOCK, "right")) - 1)
                yield Block.of(first[: contexts + 1], low)
                first, low = first[contexts:], low + contexts


@dataclass(frozen=True)
class Block:
    """Some contexts, and all the n-grams that follow them."""

    contexts: slice
    ngrams: slice
    first: Ids  # counted from the block's first n-gram

    @staticmethod
    def of(first: Ids, context: int) -> "Block":
        contexts = slice(context, context + len(first) - 1)
        return Block(contexts, slice(int(first[0]), int(first[-1])), first - first[0])

    @staticmethod
    def of_trie(trie: Trie, length: int) -> "Block":
        """All its n-grams of this length, by their nodes."""
        low, high = trie.span(length - 1)
        return Block.of(trie.first[low : high + 1], low)

    def sums(self, values: Array) -> Floats:
        """From a value for each n-gram to one for each context."""
        return _sums(self.first, np.ascontiguousarray(values, np.float64))

    def spread(self, values: Array) -> Array:
        """From a value for each context to one for each n-gram."""
        return np.repeat(values, np.diff(self.first))


@dataclass(frozen=True)
class Estimates:
    level: Level
    keep: Column  # whether each n-gram stays in the model
    prob: Column
    backoff: Column  # of its contexts


@kernel
def _sums(first: Ids, values: Floats) -> Floats:
    sums = np.zeros(len(first) - 1)
    for context in range(len(sums)):
        for at in range(first[context], first[context + 1]):
            sums[context] += values[at]
    return sums
