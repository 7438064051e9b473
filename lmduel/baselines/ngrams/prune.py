"""Entropy pruning (Stolcke, 1998).

A history weighs as often as it occurs in training. The model's own estimate of that, which the
method first used, is far off under Kneser-Ney.
"""

import numpy as np

from lmduel._util.arrays import Array, Floats
from lmduel.baselines.ngrams.backoff import normalising_backoffs
from lmduel.baselines.ngrams.counts import Counts


def prune(
    counts: Counts, keep: Array, prob: Array, threshold: float
) -> tuple[Array, Floats, Floats]:
    """Drop the n-grams whose loss alone would raise perplexity by less than `threshold`."""
    trie, prob, keep = counts.trie, prob.astype(np.float64), keep.copy()
    needed = np.zeros(len(trie), bool)  # as the prefix or suffix of a longer n-gram that stays
    for length in range(trie.order, 1, -1):
        level, parents = trie.level(length), trie.parents(length)
        context = parents - trie.bounds[length - 1]
        p, below = prob[level] * keep[level], prob[counts.suffix[level]] * keep[level]
        spare = np.maximum(1 - trie.sum_by_context(length, p), 1e-12)[context]
        spare_below = np.maximum(1 - trie.sum_by_context(length, below), 1e-12)[context]
        new_backoff = (spare + p) / (spare_below + below)
        with np.errstate(divide="ignore", invalid="ignore"):
            loss = p * np.log(p / (new_backoff * below))
        loss += spare * np.log(spare / spare_below / new_backoff)
        loss *= trie.sum_by_context(length, counts.count[level])[context] / counts.count[0]
        keep[level] &= needed[level] | (loss >= np.log1p(threshold))
        needed[parents[keep[level]]] = needed[counts.suffix[level][keep[level]]] = True
    return keep, prob, normalising_backoffs(trie, counts.suffix, prob, keep)
