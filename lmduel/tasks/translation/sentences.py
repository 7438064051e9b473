"""Sentences as ids, and pairs of them. Both languages share one vocabulary."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from lmduel._util.arrays import Array, Ids
from lmduel.corpora.tokens import EOS, UNK, ranges

Position = TypeVar("Position", int, Array)


@dataclass(frozen=True)
class Sentences:
    """In a translation, the id -1 - i stands for word i of the source, copied as it is."""

    ids: Ids
    starts: Array  # and the end of the last

    @staticmethod
    def of(sentences: Iterable[Array]) -> "Sentences":
        parts = [np.empty(0, np.int32), *sentences]
        return Sentences(np.concatenate(parts).astype(np.int32), np.cumsum([*map(len, parts)]))

    @staticmethod
    def from_events(events: Ids) -> "Sentences":
        ends = np.flatnonzero(events == EOS)
        return Sentences(events[events != EOS], np.r_[0, ends - np.arange(len(ends))])

    def events(self) -> Ids:
        """With `</s>` after each."""
        return np.insert(self.ids, self.starts[1:], EOS)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, number: int) -> Ids:
        return self.ids[self.starts[number] : self.starts[number + 1]]

    def __iter__(self) -> Iterator[Ids]:
        return map(self.__getitem__, range(len(self)))

    @cached_property
    def lengths(self) -> Array:
        return np.diff(self.starts)

    def select(self, numbers: Array) -> "Sentences":
        lengths = self.lengths[numbers]
        ids = self.ids[ranges(self.starts[numbers], lengths)]
        return Sentences(ids, np.r_[0, np.cumsum(lengths)])

    def renumbered(self, numbers: Ids) -> "Sentences":
        """Each id's entry in `numbers`. A copied word counts as unknown."""
        return Sentences(numbers[np.maximum(self.ids, UNK)], self.starts)

    def padded(self, numbers: Array, filler: int) -> Array:
        """(len(numbers), the longest of them)"""
        some = self.select(numbers)
        rows = np.full((len(numbers), some.lengths.max()), filler, np.int64)
        rows[np.arange(rows.shape[1]) < some.lengths[:, None]] = some.ids
        return rows


@dataclass(frozen=True)
class Pairs:
    source: Sentences
    target: Sentences

    def __len__(self) -> int:
        return len(self.source)

    def select(self, numbers: Array) -> "Pairs":
        return Pairs(self.source.select(numbers), self.target.select(numbers))

    def swapped(self) -> "Pairs":
        return Pairs(self.target, self.source)


def copy_of(position: Position) -> Position:
    """The id that stands for a source word. It is its own inverse."""
    return -1 - position


def batches_by_length(sources: Sentences, costs: Array, size: int, order: Array) -> list[Array]:
    """Batches that cost about `size`, of the sentences that are not empty, in `order`.

    A batch has sources of one length. So none is padded, and none depends on the others.
    """
    order = order[np.argsort(sources.lengths[order], kind="stable")]
    order = order[sources.lengths[order] > 0]
    batches = []
    for alike in np.split(order, np.flatnonzero(np.diff(sources.lengths[order])) + 1):
        if len(alike):
            batches += np.array_split(alike, min(math.ceil(costs[alike].sum() / size), len(alike)))
    return batches
