"""Interpolated modified Kneser-Ney (Chen and Goodman, 1998), as KenLM and SRILM estimate it."""

import numpy as np

from lmduel._util.arrays import Array, Ids
from lmduel.baselines.ngrams.interpolate import interpolate
from lmduel.baselines.ngrams.smoother import Ngrams, Smoother

FALLBACK_DISCOUNTS = np.array([0.0, 0.5, 1.0, 1.5])


class KneserNey(Smoother):
    fallback = "0.5, 1 and 1.5 are used"
    adjusts_counts = True

    def adjusted(self, count: Ids, continuations: Ids) -> Ids:
        """How many different words precede each n-gram; the plain count where none can be seen."""
        return np.where(continuations > 0, continuations, count)

    def discounts(self, n: Array) -> Array | None:
        """D_r = r - (r + 1) Y n_(r+1) / n_r for r = 1, 2, 3, with Y = n_1 / (n_1 + 2 n_2)."""
        if not n[1:4].all():
            return None
        r = np.arange(1, 4)
        discounts = r - (r + 1) * n[1] / (n[1] + 2 * n[2]) * n[r + 1] / n[r]
        return np.r_[0, discounts] if np.all(discounts > 1e-9) else None

    def estimate(self, ngrams: Ngrams, discounts: Array | None) -> tuple[Array, Array]:
        return interpolate(ngrams, FALLBACK_DISCOUNTS if discounts is None else discounts)
