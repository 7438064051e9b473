"""Katz back-off with Good-Turing discounts (Katz, 1987), by SRILM's rules but never zero."""

import numpy as np
from pydantic import Field, NonNegativeInt

from lmduel._util.arrays import Array, Floats
from lmduel.baselines.ngrams.backoff import normalising_backoffs
from lmduel.baselines.ngrams.counts import Counts
from lmduel.baselines.ngrams.smoother import Smoother, SmootherSettings

_NO_SPARE_MASS = 3e-6


class KatzSettings(SmootherSettings):
    cutoffs: tuple[NonNegativeInt, ...] = (0, 0, 1)
    k: int = Field(default=7, ge=1, le=1000)  # higher counts are trusted as they are


class Katz(Smoother):
    """p(w | h) = d_r r / c(h) if h w was seen r times, and backoff(h) p(w | shorter h) if not."""

    settings: KatzSettings

    def estimate(self, counts: Counts, keep: Array) -> tuple[Array, Array]:
        trie, k = counts.trie, self.settings.k
        prob, undefined = np.zeros(len(trie)), []
        prob[1 : trie.bos] = unigram_probs(counts.count[1 : trie.bos])
        for length in range(2, trie.order + 1):
            level = trie.level(length)
            r = counts.count[level]
            d = good_turing(counts.of_counts(length, counts.count, k + 1))
            if len(r) and np.all(d == 1):
                undefined.append(length)
            discounted = d[np.minimum(r, k + 1)] * r * keep[level]
            total = trie.sum_by_context(length, r)
            total += trie.sum_by_context(length, discounted) > total * (1 - _NO_SPARE_MASS)
            prob[level] = discounted / total[trie.parents(length) - trie.bounds[length - 1]]
        self.note_fallback(undefined, "each context there reserves one count")
        return prob, normalising_backoffs(trie, counts.suffix, prob, keep)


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
