"""`<unk>` in a back-off model, between standing for all unknown words and for one."""

import math

import numpy as np

from lmduel._util.arrays import Array
from lmduel.baselines.ngrams.backoff import BackoffModel
from lmduel.corpora.tokens import UNK

# IRSTLM's convention. It is also about what spelling a word that training never saw costs.
POSSIBLE_WORDS = 10_000_000
LOG_ONE_WORDS_SHARE = -math.log(POSSIBLE_WORDS)


def with_unknown_scaled(model: BackoffModel, log_factor: float) -> BackoffModel:
    """After every history, and leaving every other word as it is."""
    log_prob = model.log_prob.copy()
    log_prob[model.trie.words == UNK] += log_factor
    return _with(model, log_prob)


def lacks_unknown(model: BackoffModel) -> bool:
    return bool(model.log_prob[1 + UNK] == -np.inf)


def with_unknown_as_rarest_word(model: BackoffModel) -> BackoffModel:
    """For a file that has no `<unk>`."""
    log_prob = model.log_prob.copy()
    unigrams = log_prob[1 : model.trie.bos]
    unigrams[UNK] = unigrams[np.isfinite(unigrams)].min(initial=0)
    return _with(model, log_prob)


def holds_one_words_share(unigrams: Array) -> bool:
    """Whether what these probabilities lack of 1 is the other unknown words' share."""
    others = unigrams[UNK] * (POSSIBLE_WORDS - 1)
    return bool(0 < others < 1 and abs(unigrams.sum() + others - 1) < 1e-5)


def _with(model: BackoffModel, log_prob: Array) -> BackoffModel:
    changed = BackoffModel(model.vocabulary)
    changed.restore(model.state() | {"log_prob": log_prob})
    return changed
