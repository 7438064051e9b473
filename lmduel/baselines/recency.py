"""Cache models (Kuhn and De Mori, 1990): what a text has used lately, it will use again.

With c the counts in the history, each decaying by 1/e over `span` events:

    p(w) = (c(w) + prior unigram(w)) / (c() + prior)
    p(w | h) = (c(h w) + SHORTER p(w | shorter h)) / (c(h) + SHORTER)
"""

import math
from itertools import pairwise

import numpy as np
from pydantic import Field

from lmduel._util.arrays import Array, Floats, Ids
from lmduel._util.compiled import kernel
from lmduel.baselines.katz import unigram_probs
from lmduel.corpora.word_counts import count_words
from lmduel.model import Model, Settings, State, Training

SHORTER = 0.1


class CacheSettings(Settings):
    n: int = Field(default=1, ge=1, le=8)
    span: float = Field(default=300, ge=1, le=1e9)
    prior: float = Field(default=3, ge=1e-3, le=1e9)


class Cache(Model):
    settings: CacheSettings

    def fit(self, data: Training) -> None:
        self.unigram = unigram_probs(count_words(data.train, len(self.vocabulary)))

    def log_probs(self, ids: Ids) -> Floats:
        probs, lower = self.unigram[ids], self.settings.prior
        keys = context_keys(ids, self.settings.n + 1)
        for context, longer in pairwise(keys):
            seen, total = (
                decayed_counts(key, self.settings.span) for key in (longer[1:], context[:-1])
            )
            probs, lower = (seen + lower * probs) / (total + lower), SHORTER
        return np.log(probs)

    def distribution(self, history: Ids) -> Floats:
        history = history[-self.longest_context() :]
        weights = np.exp(np.arange(-len(history), 0) / self.settings.span)
        probs, lower = self.unigram, self.settings.prior
        for context in context_keys(history, self.settings.n):
            same = context[:-1] == context[-1]
            seen = np.bincount(history[same], weights[same], len(probs))
            probs, lower = (seen + lower * probs) / (seen.sum() + lower), SHORTER
        return probs

    def longest_context(self) -> int:
        return math.ceil(40 * self.settings.span)  # the rest has decayed to nothing

    def state(self) -> State:
        return {"unigram": self.unigram}

    def restore(self, state: State) -> None:
        self.unigram = state["unigram"]

    def parameters(self) -> int:
        return len(self.unigram)


def context_keys(ids: Ids, lengths: int) -> list[Array]:
    """For k from 0: a number for the k words before each event, and before the one to come."""
    keys = [np.zeros(len(ids) + 1, np.int64)]
    for length in range(1, lengths):
        joined = (
            ids if length == 1 else np.unique(keys[-1][:-1] << 32 | ids, return_inverse=True)[1]
        )
        keys.append(np.r_[0, joined.astype(np.int64) + 1])
    return keys


@kernel
def decayed_counts(keys: Array, span: float) -> Floats:
    """For each place, the earlier places with its key, each weighing exp(-distance / span)."""
    size = keys.max() + 1 if len(keys) else 0
    level, last, counts = np.zeros(size), np.zeros(size, np.int64), np.empty(len(keys))
    for at, key in enumerate(keys):
        counts[at] = level[key] * math.exp((last[key] - at) / span)
        level[key], last[key] = counts[at] + 1, at
    return counts
