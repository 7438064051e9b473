"""What the smoothers share: count, estimate, cut off, prune.

A smoother's formulas see one block of whole contexts at a time, and so never know whether the
counts are in memory or on disk.
"""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import ClassVar

import numpy as np
from pydantic import Field, NonNegativeInt, field_validator

from lmduel._util import progress
from lmduel._util.arrays import Array, Ids
from lmduel._util.compiled import kernel
from lmduel._util.memory import LEAST_ROOM, available_bytes, room_within
from lmduel._util.threads import over_spans
from lmduel._util.workspace import BLOCK, Column, Computed, Readable, Workspace
from lmduel.baselines.ngrams import budget
from lmduel.baselines.ngrams.backoff import BackoffModel
from lmduel.baselines.ngrams.counts import count_in_memory
from lmduel.baselines.ngrams.join import join
from lmduel.baselines.ngrams.levels import Block, Estimates, Level
from lmduel.baselines.ngrams.model import OrderSettings
from lmduel.baselines.ngrams.prune import prune
from lmduel.baselines.ngrams.shards import count_on_disk
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.model import Training

_BYTES_PER_PRUNED_NGRAM = 45  # pruning holds every order at once


class SmootherSettings(OrderSettings):
    # For each order, n-grams seen this often or less are dropped. The last holds from there on.
    cutoffs: tuple[NonNegativeInt, ...] = (0,)
    prune: float = Field(default=0, ge=0)

    bytes_per_ngram = 36

    @field_validator("cutoffs")
    @classmethod
    def _rising(cls, value: tuple[int, ...]) -> tuple[int, ...]:
        if not value or value[0] or list(value) != sorted(value):
            raise ValueError("give one for each order, from 0 and never falling, such as 0/0/1")
        return value

    def cutoff(self, length: int) -> int:
        return self.cutoffs[min(length, len(self.cutoffs)) - 1]

    def check(self, vocabulary: Vocabulary, train: Readable) -> None:
        budget.require_within_limit(len(train), f"a text of {len(train):,} tokens", "use less")
        if not (self.prune or self.cutoff(self.n)):
            budget.require_few_enough_ngrams(train, vocabulary.eos, self.n)


@dataclass(frozen=True)
class Ngrams:
    """Those of one block."""

    block: Block
    length: int
    count: Ids
    keep: Array  # whether each will stay in the model
    lower: Array  # p(w | shorter h), ending in 1 / |V|


class Smoother(BackoffModel):
    settings: SmootherSettings
    precision: ClassVar[type] = np.float32  # of its estimates
    fallback = ""  # what happens at an order whose counts leave the discounts undefined
    noted_from = 1  # the lowest order at which that is worth a note
    adjusts_counts: ClassVar[bool] = False

    def adjusted(self, count: Ids, continuations: Ids) -> Ids:
        """If it `adjusts_counts`: by how many different words precede each n-gram."""
        return count

    def highest_count(self) -> int:
        """Of those that `discounts` must know."""
        return 4

    def discounts(self, n: Array) -> Array | None:
        """For one order, from n_r: how many of its n-grams have a count of r."""
        return np.zeros(4)

    @abstractmethod
    def estimate(self, ngrams: Ngrams, discounts: Array | None) -> tuple[Array, Array]:
        """A probability for each n-gram, and a back-off weight for each context."""

    def fit(self, data: Training) -> None:
        self.fit_within(data.train, data.memory, data.workers)

    def fit_within(self, ids: Readable, memory: int | None, workers: Executor | None) -> None:
        """In memory if that fits under the limit, or in what is free; and else on disk."""
        settings, vocabulary = self.settings, self.vocabulary
        room = available_bytes() if memory is None else room_within(memory)
        each = _BYTES_PER_PRUNED_NGRAM if settings.prune else settings.bytes_per_ngram
        if not workers and budget.fits_in_memory(ids, vocabulary.eos, settings.n, each, room):
            self.smooth(count_in_memory(ids[:], vocabulary, settings.n), Workspace())
            return
        # Unasked, half is left to the system's cache of the files, and to other programs.
        space = Workspace(room if memory else max(room // 2, LEAST_ROOM))
        self.smooth(count_on_disk(ids, vocabulary, settings.n, space, workers), space)

    def smooth(self, levels: Iterable[Level], space: Workspace) -> None:
        estimates = self._estimates(levels, space)
        if self.settings.prune:
            estimates = prune(list(estimates), self.settings.prune, space)
        self.restore(join(estimates, space))

    def _estimates(self, levels: Iterable[Level], space: Workspace) -> Iterator[Estimates]:
        lower: Column = np.array([1 / len(self.vocabulary)], self.precision)
        undefined = []
        for level, above in pairwise(chain(levels, [None])):
            assert level is not None
            counts = self._counts(level, above, space)
            discounts = self.discounts(_counts_of_counts(counts, self.highest_count()))
            if discounts is None and len(level) and level.length >= self.noted_from:
                undefined.append(level.length)
            found = self._estimate_level(level, counts, discounts, lower, space)
            if level.length == 1:  # <s> is never predicted, and nothing is below a unigram
                found.prob[-1:], found.backoff[:] = np.zeros(1), np.ones(1)
            lower = found.prob
            del counts
            yield found
        if undefined:
            listed = f"order{'s' if len(undefined) > 1 else ''} {', '.join(map(str, undefined))}"
            self.notes.append(
                f"the counts leave discounts undefined at {listed}, so {self.fallback}"
            )

    def _counts(self, level: Level, above: Level | None, space: Workspace) -> Readable:
        if above is None or not self.adjusts_counts:
            return level.count
        return Computed(self.adjusted, level.count, space.tally(above.suffix, len(level)))

    def _estimate_level(
        self,
        level: Level,
        counts: Readable,
        discounts: Array | None,
        below: Column,
        space: Workspace,
    ) -> Estimates:
        lower, cutoff = space.gather(below, level.suffix), self.settings.cutoff(level.length)
        prob, backoff = (space.empty(len(one), self.precision) for one in (level, below))
        keeps = space.empty(len(level), bool)

        def work(block: Block) -> int:
            at = block.ngrams
            keeps[at] = keep = level.count[at] > (cutoff or -1)  # words never seen stay too
            ngrams = Ngrams(block, level.length, counts[at], keep, lower[at])
            prob[at], backoff[block.contexts] = self.estimate(ngrams, discounts)
            return at.stop

        for done in level.by_block(work):
            progress.report(f"smoothing {level.length}-grams", done / max(len(level), 1))
        return Estimates(level, keeps, prob, backoff)


def _counts_of_counts(counts: Readable, highest: int) -> Array:
    def work(low: int, high: int) -> Array:
        return _histogram(counts[low:high], highest)

    return sum(over_spans(work, 0, len(counts), 4 * BLOCK), np.zeros(highest + 1, np.int64))


@kernel
def _histogram(counts: Ids, highest: int) -> Array:
    histogram = np.zeros(highest + 2, np.int64)
    for count in counts:
        histogram[min(count, highest + 1)] += 1
    return histogram[:-1]
