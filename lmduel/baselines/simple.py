"""The textbook smoothers that are one line of interpolation each."""

import numpy as np
from pydantic import Field

from lmduel._util.arrays import Array, Ids
from lmduel.baselines.ngrams.interpolate import interpolate
from lmduel.baselines.ngrams.smoother import Ngrams, Smoother, SmootherSettings


class WittenBell(Smoother):
    """A context gives the shorter one as many counts as different words have followed it."""

    def estimate(self, ngrams: Ngrams, discounts: Array | None) -> tuple[Array, Array]:
        return interpolate(ngrams, per_type=1)


class AbsoluteSettings(SmootherSettings):
    d: float | None = Field(default=None, ge=1e-6, le=1)


class AbsoluteDiscounting(Smoother):
    """Every count loses d, which is n_1 / (n_1 + 2 n_2) at each order unless it is given."""

    settings: AbsoluteSettings
    fallback = "0.5 is used"

    def discounts(self, n: Array) -> Array | None:
        if not (self.settings.d or (n[1] and n[2])):
            return None
        return _for_every_count(self.settings.d or n[1] / (n[1] + 2 * n[2]))

    def estimate(self, ngrams: Ngrams, discounts: Array | None) -> tuple[Array, Array]:
        return interpolate(ngrams, _for_every_count(0.5) if discounts is None else discounts)


def _for_every_count(d: float) -> Array:
    return np.array([0.0, d, d, d])


class AdditiveSettings(SmootherSettings):
    k: float = Field(default=1, ge=1e-9, le=1e9)


class Additive(Smoother):
    """p(w | h) = (c(h w) + k) / (c(h) + k |V|), for the longest history alone."""

    settings: AdditiveSettings
    adjusts_counts = True

    def adjusted(self, count: Ids, continuations: Ids) -> Ids:
        """Without counts, every shorter history is uniform."""
        return np.where(continuations > 0, 0, count)

    def estimate(self, ngrams: Ngrams, discounts: Array | None) -> tuple[Array, Array]:
        return interpolate(ngrams, extra=self.settings.k * len(self.vocabulary))
