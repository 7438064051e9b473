"""An n-gram's next-word probabilities for many histories at once, as a network's prior."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from lmduel._util import progress
from lmduel._util.arrays import Array, Ids
from lmduel._util.memory import require_memory
from lmduel.baselines.ngrams.smoother import Smoother
from lmduel.model import Training
from lmduel.neural.kernels.residual import fill_priors
from lmduel.neural.prior import Prior, Priors


def priors(base: Smoother, ids: Ids, trust: float) -> Priors:
    """For the events of `ids`, and for the one after them."""
    ids = np.append(ids, np.int32(0))

    def at(places: Array) -> Prior:
        contexts = base.trie.match_text(
            ids, places[0], places[-1] + 1, base.vocabulary.eos
        ).contexts

        def prior(low: int, high: int, words: Tensor) -> Tensor:
            probs = np.empty((high - low, len(words)), np.float32)
            _fill(base, trust, contexts.T[low:high], np.arange(high - low), words, probs)
            return torch.from_numpy(probs)

        return prior

    return at


def held_out_priors(base: Smoother, train: Ids, folds: int, trust: float) -> Priors:
    """Each training event's prior comes from an n-gram that never saw its part of the text.

    They are divided by the target's, as the loss takes every logit relative to the target's.
    """
    folds = min(folds, len(train))
    require_memory(16 * len(base.trie) * folds, f"folds={folds}", "lower folds or the base's order")
    cuts = np.linspace(0, len(train), folds + 1).astype(np.int64)
    models, contexts, inverses = [], [], []
    for low, high in pairwise(cuts.tolist()):
        progress.report("held-out n-grams", low / len(train))
        model = type(base)(base.vocabulary, base.settings)
        with progress.silenced():
            model.fit(Training(np.r_[train[:low], train[high:]], train[:0]))
        match = model.trie.match_text(train, low, high, base.vocabulary.eos)
        models.append(model)
        contexts.append(match.contexts.T)
        inverses.append(np.exp(-trust * model.score(match)).astype(np.float32))
    all_contexts, inverse = np.concatenate(contexts), np.concatenate(inverses)

    def at(places: Array) -> Prior:
        def prior(low: int, high: int, words: Tensor) -> Tensor:
            events = places[low:high]
            fold = np.searchsorted(cuts, events, side="right") - 1
            probs = np.empty((len(events), len(words)), np.float32)
            for number, model in enumerate(models):
                rows = np.flatnonzero(fold == number)
                _fill(model, trust, all_contexts[events[rows]], rows, words, probs)
            return torch.from_numpy(probs).mul_(torch.from_numpy(inverse[events])[:, None])

        return prior

    return at


def _fill(
    model: Smoother, trust: float, contexts: Ids, rows: Array, words: Tensor, probs: Array
) -> None:
    arrays = (
        model.trie.words,
        model.trie.first,
        model.log_prob,
        model.log_backoff,
        np.float32(trust),
    )
    fill_priors(*arrays, np.ascontiguousarray(contexts), rows, words.cpu().numpy(), probs)
