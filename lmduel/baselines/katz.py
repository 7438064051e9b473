"""Katz back-off with Good-Turing discounts (Katz, 1987), by SRILM's rules but never zero."""

import numpy as np
from pydantic import Field, NonNegativeInt

from lmduel._util.arrays import Array, Floats
from lmduel.baselines.ngrams.normalise import normalise
from lmduel.baselines.ngrams.smoother import Ngrams, Smoother, SmootherSettings

_NO_SPARE_MASS = 3e-6


class KatzSettings(SmootherSettings):
    cutoffs: tuple[NonNegativeInt, ...] = (0, 0, 1)
    k: int = Field(default=7, ge=1, le=1000)  # higher counts are trusted as they are


class Katz(Smoother):
    """p(w | h) = d_r r / c(h) if h w was seen r times, and backoff(h) p(w | shorter h) if not."""

    settings: KatzSettings
    precision = np.float64
    fallback, noted_from = "each context there reserves one count", 2

    def highest_count(self) -> int:
        return self.settings.k + 1

    def discounts(self, n: Array) -> Array | None:
        d = good_turing(n)
        return None if np.all(d == 1) else d

    def estimate(self, ngrams: Ngrams, discounts: Array | None) -> tuple[Array, Array]:
        block, r = ngrams.block, ngrams.count
        if ngrams.length == 1:
            prob = np.append(unigram_probs(r[:-1]), 0)  # the last is <s>
            return prob / prob.sum(), np.ones(1)
        d = 1.0 if discounts is None else discounts[np.minimum(r, self.highest_count())]
        discounted = d * r * ngrams.keep
        total = block.sums(r)
        total += block.sums(discounted) > total * (1 - _NO_SPARE_MASS)
        prob = discounted / block.spread(total)
        backoff = normalise(block, prob, ngrams.lower, ngrams.keep)
        return prob, backoff


def good_turing(n: Array) -> Floats:
    """d_r = (q_r - A) / (1 - A), q_r = (r+1) n_(r+1) / (r n_r), A = (k+1) n_(k+1) / n_1."""
    d = np.ones(len(n))
    k = len(n) - 2
    while k > 0 and n[k + 1] == 0:
        k -= 1
    r = np.arange(1, k + 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        q = (r + 1) * n[r + 1] / (r * n[r])
        common = (k + 1) * n[k + 1] / n[1]
        found = (q - common) / (1 - common)
    d[r] = np.where(
        np.isfinite(found) & (found > _NO_SPARE_MASS) & (found <= 1) & (q <= 1), found, 1
    )
    return d


def unigram_probs(counts: Array) -> Floats:
    """Relative frequencies. Words never seen share the Good-Turing mass n_1 / N, at most half."""
    total, unseen = counts.sum(), counts == 0
    if not unseen.any():
        return counts / total
    reserved = min(max(np.count_nonzero(counts == 1), 1) / total, 0.5)
    return np.where(unseen, reserved / np.count_nonzero(unseen), (1 - reserved) * counts / total)
