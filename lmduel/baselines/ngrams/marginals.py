"""How often each n-gram would occur in an endless text drawn from a back-off model."""

from dataclasses import dataclass

import numpy as np

from lmduel._util import progress
from lmduel._util.arrays import Array, Floats, Ids
from lmduel.baselines.ngrams.levels import Block
from lmduel.baselines.ngrams.trie import Trie

_MOST_STEPS, _SETTLED = 60, 0.02
_DAMPING = 0.05  # or a tiny model could go round a cycle for ever


@dataclass(frozen=True)
class Marginals:
    ngrams: Floats  # for each node: that the history ends in its context, and its word comes next
    contexts: Floats  # for each node below the top order: that the history ends in it

    @staticmethod
    def of(trie: Trie, suffix: Ids, prob: Array, backoff: Array, eos: int) -> "Marginals":
        """From the stationary distribution of the model's states, by power iteration."""
        visits = np.zeros(len(backoff))  # of each node, as the longest context that is listed
        visits[0] = 1
        next_state = np.arange(len(trie), dtype=np.int32)
        next_state[trie.level(trie.order)] = suffix[trie.level(trie.order)]
        if eos >= 0 and trie.order > 1:
            next_state[trie.words == eos] = trie.bos
        for step in range(_MOST_STEPS):
            progress.report("weighing histories", step / _MOST_STEPS)
            uses = _uses(trie, suffix, prob, backoff, visits)
            following = _DAMPING * visits
            np.add.at(following, next_state, (1 - _DAMPING) * uses)
            is_settled = step > trie.order and np.abs(following - visits).sum() < _SETTLED
            if is_settled or step == _MOST_STEPS - 1:
                break
            visits = following
        return Marginals(_with_longer(trie, suffix, uses), _with_longer(trie, suffix, visits))


def _uses(trie: Trie, suffix: Ids, prob: Array, backoff: Array, visits: Floats) -> Floats:
    """How often each n-gram is the longest one listed for the next word."""
    arriving, open_to = visits.copy(), np.zeros(len(trie))
    for length in range(trie.order, 0, -1):
        block = Block.of_trie(trie, length)
        open_to[block.ngrams] += block.spread(arriving[block.contexts])
        if length > 1:  # what backs off goes on to the shorter context, but not to these words
            leaving = arriving[block.contexts] * backoff[block.contexts]
            np.add.at(arriving, suffix[block.contexts], leaving)
            np.add.at(open_to, suffix[block.ngrams], block.spread(-leaving))
    open_to *= prob
    return open_to.clip(0, out=open_to)


def _with_longer(trie: Trie, suffix: Ids, values: Floats) -> Floats:
    """Add to each node's value those of all that end in it."""
    for length in range(trie.order, 0, -1):
        if (level := trie.level(length)).start < len(values):
            np.add.at(values, suffix[level], values[level].copy())
    return values
