"""The textbook smoothers that are one line of interpolation each."""

import numpy as np
from pydantic import Field

from lmduel._util.arrays import Array
from lmduel.baselines.ngrams.counts import Counts
from lmduel.baselines.ngrams.smoother import Smoother, SmootherSettings, interpolate


def _no_discounts(counts: Counts) -> Array:
    return np.zeros((counts.trie.order + 1, 4))


class WittenBell(Smoother):
    """A context gives the shorter one as many counts as different words have followed it."""

    def estimate(self, counts: Counts, keep: Array) -> tuple[Array, Array]:
        return interpolate(counts, keep, counts.count, _no_discounts(counts), per_type=1)


class AbsoluteSettings(SmootherSettings):
    d: float | None = Field(default=None, ge=1e-6, le=1)


class AbsoluteDiscounting(Smoother):
    """Every count loses d, which is n_1 / (n_1 + 2 n_2) at each order unless it is given."""

    settings: AbsoluteSettings

    def estimate(self, counts: Counts, keep: Array) -> tuple[Array, Array]:
        discounts, undefined = _no_discounts(counts), []
        for length in range(1, counts.trie.order + 1):
            _, once, twice = counts.of_counts(length, counts.count, 2)
            estimate = once / (once + 2 * twice) if once and twice else None
            discounts[length, 1:] = self.settings.d or estimate or 0.5
            if not (self.settings.d or estimate):
                undefined.append(length)
        self.note_fallback(undefined, "0.5 is used")
        return interpolate(counts, keep, counts.count, discounts)


class AdditiveSettings(SmootherSettings):
    k: float = Field(default=1, ge=1e-9, le=1e9)


class Additive(Smoother):
    """p(w | h) = (c(h w) + k) / (c(h) + k |V|), for the longest history alone."""

    settings: AdditiveSettings

    def estimate(self, counts: Counts, keep: Array) -> tuple[Array, Array]:
        longest = counts.count.copy()
        longest[counts.suffix] = 0  # without counts, every shorter history is uniform
        extra = self.settings.k * len(self.vocabulary)
        return interpolate(counts, keep, longest, _no_discounts(counts), extra=extra)
