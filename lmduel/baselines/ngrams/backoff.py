"""A back-off model, as ARPA files hold one:

p(w | h) = prob(h w) if that n-gram is listed, and backoff(h) p(w | shorter h) if not.
"""

from functools import cached_property
from typing import Any

import numpy as np

from lmduel._util.arrays import Array, Floats, Ids
from lmduel._util.compiled import inlined, kernel
from lmduel._util.instructions import prefetch
from lmduel._util.threads import over_spans
from lmduel.baselines.ngrams.model import NgramModel
from lmduel.baselines.ngrams.stepping import step, step_through, step_together
from lmduel.baselines.ngrams.trie import ABSENT, Match, Trie, fill_matches
from lmduel.corpora.tokens import UNK
from lmduel.corpora.wordtable import find_word, is_space
from lmduel.errors import InputError
from lmduel.model import State, States, Training

_NOT_OURS = "a state or a word is not one of this model's"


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

    def distribution(self, history: Ids) -> Floats:
        match = self.trie.match_rows(self._from_start(history)[None], np.zeros(1, np.int32))
        return self._distribution_after([n for n in match.contexts[1:, 0].tolist() if n != ABSENT])

    def _distribution_after(self, contexts: list[int]) -> Floats:
        """From the shortest to the longest. Each overwrites the words that it lists."""
        trie = self.trie
        weights = np.exp(np.cumsum([0.0, *self.log_backoff[contexts[::-1]].tolist()]))[::-1]
        probs = self._unigrams * weights[0]
        for context, weight in zip(contexts, weights[1:], strict=True):
            nodes = slice(*trie.first[context : context + 2])
            probs.put(trie.words[nodes], np.exp(self.log_prob[nodes].astype(float)) * weight)
        return probs[:-1]  # a file may list <s> as a follower

    @cached_property
    def _unigrams(self) -> Floats:
        return np.exp(self.log_prob[self.trie.level(1)], dtype=float)

    @cached_property
    def _suffix(self) -> Ids:
        return self.trie.suffixes()

    @cached_property
    def stepping_tables(self) -> tuple[Any, ...]:
        """What each of the stepping kernels takes first."""
        trie, eos = self.trie, self.vocabulary.eos
        return trie.words, trie.first, self._suffix, self.log_prob, self.log_backoff, eos, trie.bos

    @cached_property
    def _after_bos(self) -> int:
        eos = self.vocabulary.eos
        if eos >= 0:
            return step(*self.stepping_tables, 0, eos)[1]
        return self.trie.bos if self.trie.order > 1 else 0

    def decoder_start(self, bos: bool = True) -> int:
        """A fragment has no context at all."""
        return self._after_bos if bos else 0

    def state_after(self, history: Ids) -> int:
        return step_through(*self.stepping_tables, self._after_bos, history.astype(np.int32))

    def state_following(self, state: Any, word: int) -> int:
        return self.decoder_advance_one(state, word)[1]

    def decoder_advance(self, states: States, words: Ids) -> tuple[Floats, Array]:
        nodes, words = np.ascontiguousarray(states, np.int32), np.ascontiguousarray(words, np.int32)
        scores, after = np.empty(len(words)), np.empty(len(words), np.int32)
        if nodes.shape != words.shape or not step_together(
            *self.stepping_tables, nodes, words, scores, after
        ):
            raise InputError(_NOT_OURS)
        return scores, after

    def decoder_advance_one(self, state: Any, word: int) -> tuple[float, int]:
        if not (0 <= state < len(self.log_backoff) and 0 <= word < len(self.vocabulary.words)):
            raise InputError(_NOT_OURS)
        return step(*self.stepping_tables, int(state), word)

    def distribution_at(self, state: Any) -> Floats:
        contexts = []
        while state:
            contexts.append(state)
            state = self._suffix[state]
        return self._distribution_after(contexts[::-1])

    def score_plain_line(self, line: str, bos: bool, eos: bool) -> tuple[float, int]:
        """Its log-probability and its unknown words, from one call of a kernel."""
        text = np.frombuffer(line.encode(), np.uint8)
        start, end = self.trie.bos if bos else ABSENT, self.vocabulary.eos if eos else -1
        return _score_line(*self._line_tables, text, start, end)

    @cached_property
    def _line_tables(self) -> tuple[Any, ...]:
        trie, table = self.trie, self.vocabulary.table
        arrays = trie.words, trie.first, self.log_prob, self.log_backoff
        return *arrays, table.slots, table.starts, table.spelling, trie.order

    def log_probs_of_fragments(self, ids: Ids, starts: Array) -> Floats:
        """All lines advance side by side."""
        scores, at, ends = np.empty(len(ids)), starts[:-1], starts[1:]
        states = np.zeros(len(at), np.int32)
        while (goes_on := at < ends).any():
            at, ends = at[goes_on], ends[goes_on]
            scores[at], states = self.decoder_advance(states[goes_on], ids[at])
            at += 1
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
    longest, paid = np.empty(len(scores), np.int32), np.empty(len(scores), np.int32)
    for query in range(len(scores)):
        longest[query], scores[query] = ngrams[0, query], 0
    for length in range(1, len(ngrams)):
        for query in range(len(scores)):
            ngram = ngrams[length, query]
            longest[query] = max(longest[query], ngram)
            # Node 0, whose weight is 1, stands in where there is nothing to pay.
            paid[query] = max(contexts[length, query], 0) & (ngram >> 31)
        _add_at(log_backoff, paid, scores)
    _add_at(log_prob, longest, scores)


@inlined
def _add_at(values: Array, nodes: Ids, scores: Floats) -> None:
    for node in nodes:
        prefetch(values, node)
    for query in range(len(scores)):
        scores[query] += values[np.uint32(nodes[query])]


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


@kernel
def _score_line(
    words: Ids,
    first: Ids,
    log_prob: Array,
    log_backoff: Array,
    slots: Array,
    starts: Array,
    spelling: Array,
    order: int,
    text: Array,
    start: int,
    end: int,
) -> tuple[float, int]:
    ids = np.empty(len(text) // 2 + 2, np.int32)
    at = count = unknown = 0
    while at < len(text):
        if not is_space(text[at]):
            at, _, slot = find_word(text, at, slots, starts, spelling)
            ids[count] = max(slots[slot, 1] - 1, UNK)
            unknown += ids[count] == UNK
            count += 1
        at += 1
    ids[count] = end
    count += end >= 0
    matches, scores = np.empty((2, order, count), np.int32), np.empty(count)
    fill_matches(words, first, ids[:count], -1, start, matches[0], matches[1])
    _back_off(log_prob, log_backoff, matches[0], matches[1], scores)
    return scores.sum(), unknown
