"""Make any back-off model smaller, without its training text.

Its n-grams are ranked by relative entropy (Stolcke, 1998), but from the marginals of the model's
own text: under Kneser-Ney, the listed probabilities of short n-grams are not those. The ones that
stay are then fitted anew to that text (after Suresh, Roark, Riley and Schogol, 2021).
"""

from collections.abc import Callable

import numpy as np

from lmduel._util.arrays import Array, Floats, Ids
from lmduel.baselines.ngrams.backoff import BackoffModel
from lmduel.baselines.ngrams.levels import Block
from lmduel.baselines.ngrams.marginals import Marginals
from lmduel.baselines.ngrams.normalise import normalising_backoffs
from lmduel.baselines.ngrams.prune import entropy_losses
from lmduel.baselines.ngrams.trie import Trie

BYTES_PER_NGRAM = 80  # of memory, at the peak
_NEAR_ENOUGH = 0.99  # of a size
_BYTES_OF_NUMBERS = 12  # on a line of ARPA
_SLACK = 1e-3  # for files with few decimals
_FITTING_STEPS = 20
_LEAST_SHARE = 1e-3  # of its old probability, which an n-gram keeps whatever the marginals say


class Shrinker:
    def __init__(self, model: BackoffModel, for_size: bool) -> None:
        self.vocabulary, self.trie = model.vocabulary, model.trie
        self.suffix, self.prob = model.trie.suffixes(), np.exp(model.log_prob, dtype=float)
        self.prob[self.trie.words == self.vocabulary.bos] = 0
        backoff = normalising_backoffs(self.trie, self.suffix, self.prob)
        total = np.exp(model.log_prob[1 : self.trie.bos], dtype=float).sum()
        shift = np.mean(np.abs(backoff - np.exp(model.log_backoff)) / backoff.clip(1))
        self.was_normalised = max(abs(total - 1), shift) < _SLACK
        self.marginals = Marginals.of(
            self.trie, self.suffix, self.prob, backoff, self.vocabulary.eos
        )
        losses = self._losses()
        self.worth = self._with_dependants(self._for_each_byte(losses) if for_size else losses)

    def _losses(self) -> Array:
        """The rise in relative entropy without each n-gram."""
        trie, marginals = self.trie, self.marginals
        losses, prob = np.zeros(len(trie), np.float32), np.zeros(len(trie))
        for length in range(1, trie.order + 1):
            block = Block.of_trie(trie, length)
            history = block.spread(marginals.contexts[block.contexts])
            prob[block.ngrams] = marginals.ngrams[block.ngrams] / history.clip(1e-300)
            if length > 1:
                each = entropy_losses(block, prob[block.ngrams], prob[self.suffix[block.ngrams]])
                losses[block.ngrams] = np.nan_to_num(each * history, posinf=1).clip(0)
        return losses

    def _for_each_byte(self, losses: Array) -> Array:
        """A model overrates what it saw only once, so how common an n-gram is counts as much."""
        trie, words = self.trie, [*self.vocabulary.words, "<s>"]
        widths = np.array([len(word.encode()) + 1 for word in words], np.float32)
        sizes = np.full(len(trie), _BYTES_OF_NUMBERS, np.float32)
        for length in range(1, trie.order + 1):
            level = trie.level(length)
            sizes[level] = sizes[trie.parents(length)] + widths[trie.words[level]]
        return np.sqrt(losses) * np.sqrt(self.marginals.ngrams, dtype=np.float32) / sizes

    def _with_dependants(self, worth: Array) -> Array:
        """An n-gram is worth as much as any longer one that needs it. Every word stays."""
        trie = self.trie
        worth[: trie.bos + 1] = np.inf
        for length in range(trie.order, 2, -1):
            longer = worth[trie.level(length)].copy()
            np.maximum.at(worth, trie.parents(length), longer)
            np.maximum.at(worth, self.suffix[trie.level(length)], longer)
        return worth

    def worth_more_than(self, threshold: float) -> int:
        """How many nodes must stay, if none may go that alone raises perplexity by this share."""
        return int(np.count_nonzero(self.worth >= np.log1p(threshold)))

    def best(self, count: int) -> Array:
        """Marks so many nodes. Of equals the shorter come first, so prefixes and suffixes stay."""
        least = np.partition(self.worth, -count)[-count]
        keep = self.worth > least
        keep[np.flatnonzero(self.worth == least)[: count - np.count_nonzero(keep)]] = True
        return keep

    def model(self, count: int) -> BackoffModel:
        """With so many nodes, which must be at least the root and the unigrams."""
        keep = self.best(count)
        trie = self.trie.subset(keep)
        suffix, prob = trie.suffixes(), self.prob[keep]
        below_top = keep[: len(self.marginals.contexts)]
        kept = Marginals(self.marginals.ngrams[keep], self.marginals.contexts[below_top])
        for length in range(1, trie.order + 1):
            prob[trie.level(length)] = _fitted(trie, suffix, kept, prob, length)
        model = BackoffModel(self.vocabulary)
        model.adopt(trie, prob, normalising_backoffs(trie, suffix, prob))
        return model


def _fitted(trie: Trie, suffix: Ids, marginals: Marginals, prob: Floats, length: int) -> Floats:
    """The likeliest probabilities for one length, by EM.

    Backing off is drawing from the shorter context until the word is not listed in the longer
    one. The draws that were refused are the hidden data.
    """
    block = Block.of_trie(trie, length)
    counts, fitted = marginals.ngrams[block.ngrams], prob[block.ngrams]
    floor, leaving = _LEAST_SHARE * fitted, _backing_off(block, marginals)
    longer = Block.of_trie(trie, length + 1) if length < trie.order else None
    if longer:
        shorter = suffix[longer.ngrams] - block.ngrams.start
        counts = (counts - np.bincount(shorter, marginals.ngrams[longer.ngrams], len(counts))).clip(
            0
        )
        arriving = _backing_off(longer, marginals)
    for _ in range(_FITTING_STEPS if longer else 1):
        draws = counts
        if longer:
            tries = arriving / (1 - longer.sums(fitted[shorter])).clip(1e-9)
            draws = counts + fitted * np.bincount(shorter, longer.spread(tries), len(counts))
        totals = block.spread(block.sums(draws) + leaving)
        fitted = np.divide(draws, totals, out=fitted.copy(), where=totals > 0)
    return np.maximum(fitted, floor)


def _backing_off(block: Block, marginals: Marginals) -> Floats:
    """How often each context is followed by a word that it does not list."""
    listed = block.sums(marginals.ngrams[block.ngrams])
    return (marginals.contexts[block.contexts] - listed).clip(0)


def most_that_fit(size_of: Callable[[int], int], limit: int, low: int, size: int, most: int) -> int:
    """A count of nodes whose size is just under the limit. `low` fits, and has this `size`."""
    high, each = most + 1, size / low
    while high - low > 1 and size < _NEAR_ENOUGH * limit:
        room = (1 + _NEAR_ENOUGH) / 2 * limit - size
        count = min(max(low + int(room / each), low + 1), high - 1)
        found = size_of(count)
        each = max((found - size) / (count - low), 1)
        if found <= limit:
            low, size = count, found
        else:
            high = count
    return low
