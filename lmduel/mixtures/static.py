"""Static interpolation: one back-off model for a decoder, from n-gram models that are not one.

Every n-gram of every part gets the live model's probability. Only the back-off weights, which
cannot be mixed exactly, are approximate; they are set so that each context sums to 1.
"""

import numpy as np

from lmduel._util.arrays import Floats
from lmduel._util.threads import over_spans
from lmduel.baselines.arpa.imported import over_vocabulary
from lmduel.baselines.ngrams.assemble import assemble
from lmduel.baselines.ngrams.backoff import BackoffModel, normalising_backoffs
from lmduel.baselines.ngrams.model import NgramModel
from lmduel.baselines.ngrams.trie import Trie
from lmduel.mixtures.linear import Mixture
from lmduel.mixtures.widened import NeverSeenShare
from lmduel.model import Model


def as_backoff(model: Model) -> BackoffModel:
    """The model itself if it is a back-off model, or else the nearest one."""
    if isinstance(model, BackoffModel):
        return model
    if isinstance(model, NeverSeenShare):
        return _with_never_seen(model)
    parts = _weighted_parts(model, 1.0)
    tries = [part.trie for _, part in parts]
    listed = [
        np.concatenate([t.rows(length, *t.span(length)) for t in tries if t.order >= length])
        for length in range(2, max(trie.order for trie in tries) + 1)
    ]
    trie, suffix, _ = assemble(len(model.vocabulary), listed)
    del listed
    prob = np.ones(len(trie))
    for length in range(1, trie.order + 1):
        prob[trie.level(length)] = _mixed_probs(parts, trie, length)
    merged = BackoffModel(model.vocabulary)
    merged.adopt(trie, prob, normalising_backoffs(trie, suffix, prob, np.ones(len(trie), bool)))
    return merged


def _with_never_seen(model: NeverSeenShare) -> BackoffModel:
    """The never-seen words become unigrams, with their share of that of `<unk>`."""
    return over_vocabulary(as_backoff(model.parts[0]), model.vocabulary, model.details["share"])[0]


def _weighted_parts(model: Model, weight: float) -> list[tuple[float, NgramModel]]:
    if isinstance(model, NgramModel):
        return [(weight, model)]
    assert isinstance(model, Mixture)
    pairs = zip(model.details["weights"], model.parts, strict=True)
    return [leaf for share, part in pairs for leaf in _weighted_parts(part, weight * share)]


def _mixed_probs(parts: list[tuple[float, NgramModel]], trie: Trie, length: int) -> Floats:
    def work(low: int, high: int) -> Floats:
        rows = trie.rows(length, low, high)
        total = np.zeros(len(rows))
        for weight, part in parts:
            total += weight * np.exp(part.score(part.trie.match_rows(rows[:, :-1], rows[:, -1])))
        return total

    return np.concatenate([np.empty(0), *over_spans(work, *trie.span(length))])
