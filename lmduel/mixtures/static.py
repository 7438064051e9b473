"""Static interpolation: one back-off model for a decoder, from n-gram models that are not one.

Every n-gram of every part gets the live model's probability. Only the back-off weights, which
cannot be mixed exactly, are approximate; they are set so that each context sums to 1.
"""

import numpy as np

from lmduel._util.arrays import Floats, Ids
from lmduel._util.threads import over_spans
from lmduel.baselines.ngrams.assemble import assemble
from lmduel.baselines.ngrams.backoff import BackoffModel
from lmduel.baselines.ngrams.model import NgramModel
from lmduel.baselines.ngrams.normalise import normalising_backoffs
from lmduel.baselines.ngrams.trie import Trie
from lmduel.mixtures.widened import Widened
from lmduel.model import Model


def as_backoff(model: Model) -> BackoffModel:
    """The model itself if it is a back-off model, or else the nearest one."""
    if isinstance(model, BackoffModel):
        return model
    leaves = [one for one in model.walk() if isinstance(one, NgramModel)]
    order = max(leaf.trie.order for leaf in leaves)
    listed = [_ngrams(model, leaves, length) for length in range(2, order + 1)]
    trie, suffix, _ = assemble(len(model.vocabulary), listed)
    del listed
    prob = np.ones(len(trie))
    for length in range(1, trie.order + 1):
        prob[trie.level(length)] = _level_probs(model, trie, length)
    merged = BackoffModel(model.vocabulary)
    merged.adopt(trie, prob, normalising_backoffs(trie, suffix, prob))
    return merged


def _ngrams(model: Model, leaves: list[NgramModel], length: int) -> Ids:
    """Those of all leaves, in the model's ids."""
    found = []
    for leaf in (leaf for leaf in leaves if leaf.trie.order >= length):
        rows = leaf.trie.rows(length, *leaf.trie.span(length))
        if leaf.vocabulary.words != model.vocabulary.words:
            new_id = model.vocabulary.lookup(leaf.vocabulary.words)
            rows = np.append(new_id, np.int32(model.vocabulary.bos))[rows]
        found.append(rows)
    return np.concatenate(found)


def _level_probs(model: Model, trie: Trie, length: int) -> Floats:
    def work(low: int, high: int) -> Floats:
        rows = trie.rows(length, low, high)
        probs = np.zeros(len(rows))
        predicted = rows[:, -1] != model.vocabulary.bos
        probs[predicted] = _probs(model, rows[predicted])
        return probs

    return np.concatenate([np.empty(0), *over_spans(work, *trie.span(length))])


def _probs(model: Model, rows: Ids) -> Floats:
    """Of the last word of each row, after the words before it."""
    if isinstance(model, NgramModel):
        return np.exp(model.score(model.trie.match_rows(rows[:, :-1], rows[:, -1])))
    if isinstance(model, Widened):
        part = model.parts[0]
        narrow = np.append(model.reduced, np.int32(part.vocabulary.bos))[rows]
        return np.exp(model.combine(rows[:, -1], [np.log(_probs(part, narrow))]))
    pairs = zip(model.details["weights"], model.parts, strict=True)
    return np.sum([weight * _probs(part, rows) for weight, part in pairs], axis=0)
