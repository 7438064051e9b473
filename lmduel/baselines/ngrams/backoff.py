"""A back-off model, as ARPA files hold one:

p(w | h) = prob(h w) if that n-gram is listed, and backoff(h) p(w | shorter h) if not.
"""

import numpy as np

from lmduel._util.arrays import Array, Floats, Ids
from lmduel._util.compiled import kernel
from lmduel._util.threads import over_spans
from lmduel.baselines.ngrams.model import NgramModel
from lmduel.baselines.ngrams.trie import Match, Trie, fill_matches
from lmduel.errors import InputError
from lmduel.model import State, Training


class BackoffModel(NgramModel):
    log_prob: Array  # float32, for each node
    log_backoff: Array  # float32, for each node below the top order

    def fit(self, data: Training) -> None:
        raise InputError("a bare back-off model is read or derived, not trained")

    def adopt(self, trie: Trie, prob: Array, backoff: Array) -> None:
        """Take over plain probabilities and weights. float32 arrays are overwritten."""
        self.trie = trie
        with np.errstate(divide="ignore"):
            self.log_prob, self.log_backoff = (
                np.log(values, out=values).astype(np.float32, copy=False)
                for values in (prob, backoff)
            )

    def score(self, match: Match) -> Floats:
        scores = np.empty(match.ngrams.shape[1])
        ngrams = np.ascontiguousarray(match.ngrams)
        contexts = np.broadcast_to(match.contexts, ngrams.shape).copy()
        _back_off(self.log_prob, self.log_backoff, contexts, ngrams, scores)
        return scores

    def log_probs(self, ids: Ids) -> Floats:
        trie, ids, scores = self.trie, np.ascontiguousarray(ids, np.int32), np.empty(len(ids))
        arrays = trie.words, trie.first, self.log_prob, self.log_backoff

        def work(low: int, high: int) -> None:
            _score_text(*arrays, trie.order, self.vocabulary.eos, trie.bos, ids, low, high, scores)

        over_spans(work, 0, len(ids), 8000)
        return scores

    def state(self) -> State:
        return self.trie.state() | {"log_prob": self.log_prob, "log_backoff": self.log_backoff}

    def restore(self, state: State) -> None:
        self.trie = Trie.from_state(state)
        self.log_prob, self.log_backoff = state["log_prob"], state["log_backoff"]

    def parameters(self) -> int:
        return len(self.trie) - 2 + int(np.count_nonzero(self.log_backoff[1:]))


@kernel
def _back_off(
    log_prob: Array, log_backoff: Array, contexts: Ids, ngrams: Ids, scores: Floats
) -> None:
    """Without branches, so that the cache misses of many queries overlap."""
    longest = np.empty(len(scores), np.int32)
    for query in range(len(scores)):
        longest[query], scores[query] = ngrams[0, query], 0
    for length in range(1, len(ngrams)):
        for query in range(len(scores)):
            ngram = ngrams[length, query]
            longest[query] = max(longest[query], ngram)
            # Node 0, whose weight is 1, stands in where there is nothing to pay.
            scores[query] += log_backoff[np.uint32(max(contexts[length, query], 0) & (ngram >> 31))]
    for query in range(len(scores)):
        scores[query] += log_prob[np.uint32(longest[query])]


@kernel
def _score_text(
    words: Ids,
    first: Ids,
    log_prob: Array,
    log_backoff: Array,
    order: int,
    eos: int,
    bos: int,
    ids: Ids,
    low: int,
    high: int,
    scores: Floats,
) -> None:
    """In blocks small enough for the matches to stay in the cache."""
    size = 1000 + order
    contexts, ngrams = np.empty((order, size), np.int32), np.empty((order, size), np.int32)
    block = np.empty(size)
    for start in range(low, high, 1000):
        lead, stop = min(start, order - 1), min(start + 1000, high)
        fill_matches(words, first, ids[start - lead : stop], eos, bos, contexts, ngrams)
        _back_off(log_prob, log_backoff, contexts, ngrams, block[: stop - start + lead])
        for at in range(stop - start):
            scores[start + at] = block[lead + at]
