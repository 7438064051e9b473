"""The back-off weights that make each context's probabilities sum to 1."""

import numpy as np

from lmduel._util.arrays import Array, Floats, Ids
from lmduel.baselines.ngrams.levels import Block
from lmduel.baselines.ngrams.trie import Trie


def normalise(block: Block, prob: Floats, lower: Array, keep: Array | bool = True) -> Floats:
    """Each context's weight gives its spare mass to the words not kept after it.

    Where there is no such word or no spare mass, `prob` is rescaled in place instead.
    """
    listed, unlisted_below = block.sums(prob * keep), 1 - block.sums(lower * keep)
    spare = np.where(unlisted_below > 1e-11, np.maximum(1 - listed, 1e-9), 0)
    prob *= block.spread(np.divide(1 - spare, listed, out=np.ones_like(listed), where=listed > 0))
    return np.divide(spare, unlisted_below, out=np.ones_like(spare), where=spare > 0)


def normalising_backoffs(trie: Trie, suffix: Ids, prob: Floats) -> Floats:
    """`normalise` for a whole trie."""
    backoff = np.ones(trie.bounds[-2])
    prob[trie.bos] = 0
    prob[trie.level(1)] /= prob[trie.level(1)].sum()
    for length in range(2, trie.order + 1):
        block = Block.of_trie(trie, length)
        backoff[block.contexts] = normalise(block, prob[block.ngrams], prob[suffix[block.ngrams]])
    return backoff
