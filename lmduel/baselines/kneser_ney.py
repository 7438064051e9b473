"""Interpolated modified Kneser-Ney (Chen and Goodman, 1998), as KenLM and SRILM estimate it."""

import numpy as np

from lmduel._util.arrays import Array, Ids
from lmduel._util.compiled import kernel
from lmduel._util.threads import in_threads
from lmduel.baselines.ngrams.counts import Counts
from lmduel.baselines.ngrams.smoother import Smoother, SmootherSettings, interpolate

FALLBACK_DISCOUNTS = (0.0, 0.5, 1.0, 1.5)


class KneserNeySettings(SmootherSettings):
    bytes_per_ngram = 32


class KneserNey(Smoother):
    settings: KneserNeySettings

    def estimate(self, counts: Counts, keep: Array) -> tuple[Array, Array]:
        return self.estimate_from(counts, keep, continuation_counts(counts))

    def estimate_from(self, counts: Counts, keep: Array, adjusted: Ids) -> tuple[Array, Array]:
        discounts = np.tile(FALLBACK_DISCOUNTS, (counts.trie.order + 1, 1))
        undefined = []
        for length in range(1, counts.trie.order + 1):
            n = counts.of_counts(length, adjusted, 4)
            if (found := modified_discounts(n)) is not None:
                discounts[length, 1:] = found
            elif counts.count[counts.trie.level(length)].size:
                undefined.append(length)
        self.note_fallback(undefined, "0.5, 1 and 1.5 are used")
        return interpolate(counts, keep, adjusted, discounts)


def modified_discounts(n: Array) -> Array | None:
    """D_r = r - (r + 1) Y n_(r+1) / n_r for r = 1, 2, 3, with Y = n_1 / (n_1 + 2 n_2)."""
    if not n[1:4].all():
        return None
    r = np.arange(1, 4)
    discounts = r - (r + 1) * n[1] / (n[1] + 2 * n[2]) * n[r + 1] / n[r]
    return discounts if np.all(discounts > 1e-9) else None


def continuation_counts(counts: Counts) -> Ids:
    """How many different words precede each n-gram; the plain count where none can be seen."""
    trie = counts.trie
    adjusted = np.zeros(len(trie), np.int32)

    def work(length: int) -> None:
        if length < trie.order:
            _tally(counts.suffix[trie.level(length + 1)], adjusted)
        level = trie.level(length)
        np.copyto(adjusted[level], counts.count[level], where=adjusted[level] == 0)

    list(in_threads(work, range(1, trie.order + 1)))
    return adjusted


@kernel
def _tally(nodes: Ids, totals: Ids) -> None:
    for node in nodes:
        totals[np.uint32(node)] += 1
