"""Beam search for the likeliest continuations of some texts, side by side."""

from collections.abc import Callable, Hashable
from itertools import count
from typing import NamedTuple

import numpy as np

from lmduel._util.arrays import Array, Ids, highest
from lmduel.decoding.sampling import known_word_probs
from lmduel.model import Model

Extend = Callable[[Array, Array | None], tuple[Array, Array]]
"""(parents, words) -> each hypothesis's likeliest next words, and their log-probabilities.

A hypothesis is a row of the previous call, followed by a word. In the first call there are no
words, and the parents are the numbers of the searches.
"""


class Hypothesis(NamedTuple):
    log_prob: float
    words: Ids


def beam_search(extend: Extend, lengths: Array, width: int, eos: int) -> list[list[Hypothesis]]:
    """For each search, what it found within its length, best first.

    A hypothesis that has ended keeps its place in the beam.
    """
    searches = np.arange(len(lengths))[:, None]
    totals = np.zeros((len(lengths), 1))  # (searches, hypotheses), as the next two are
    is_live, parents = np.ones(totals.shape, bool), searches
    words = np.empty((*totals.shape, 0), np.int32)  # -1 after a hypothesis's end
    for length in count(1):
        last = words[is_live, -1] if length > 1 else None
        next_words, log_probs = extend(parents[is_live], last)
        choices = next_words.shape[1]
        candidates = np.full((*totals.shape, choices), -np.inf)
        added = np.full(candidates.shape, -1, np.int32)
        candidates[..., 0] = totals
        candidates[is_live], added[is_live] = totals[is_live, None] + log_probs, next_words
        kept = np.argsort(-candidates.reshape(len(lengths), -1), axis=1, kind="stable")[:, :width]
        before, choice = np.divmod(kept, choices)
        rows = np.cumsum(is_live).reshape(is_live.shape) - 1
        totals, newest = candidates[searches, before, choice], added[searches, before, choice]
        parents, words = rows[searches, before], np.dstack([words[searches, before], newest])
        is_live = (newest >= 0) & (newest != eos) & (totals > -np.inf) & (length < lengths[:, None])
        if not is_live.any():
            break
    return [
        [
            Hypothesis(total, ids[ids >= 0])
            for total, ids in zip(*beam, strict=True)
            if total > -np.inf
        ]
        for beam in zip(totals, words, strict=True)
    ]


def likeliest_continuations(model: Model, state: Hashable, length: int, width: int) -> list[Ids]:
    states = [state]

    def extend(parents: Array, words: Array | None) -> tuple[Array, Array]:
        if words is not None:
            pairs = zip(parents.tolist(), words.tolist(), strict=True)
            states[:] = [model.state_following(states[at], word) for at, word in pairs]
        likeliest, probs = [], []
        for one in states:
            distribution = known_word_probs(model, one)
            likeliest.append(highest(distribution, width))
            probs.append(distribution[likeliest[-1]])
        with np.errstate(divide="ignore"):
            return np.array(likeliest), np.log(probs)

    (found,) = beam_search(extend, np.array([length]), width, model.vocabulary.eos)
    return [one.words for one in found]
