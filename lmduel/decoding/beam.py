"""Beam search for the likeliest continuations of a text."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from lmduel._util.arrays import Ids, highest
from lmduel.decoding.sampling import known_word_probs
from lmduel.model import Model


class _Hypothesis(NamedTuple):
    log_prob: float
    words: tuple[int, ...]
    state: Hashable  # before its last word, since most are dropped before they need another


def beam_search(model: Model, state: Hashable, length: int, width: int) -> list[Ids]:
    """The likeliest continuations found, best first. One that has ended keeps its place."""
    beam = [_Hypothesis(0.0, (), state)]
    for _ in range(length):
        longer = [new for one in beam for new in _continued(model, one, width)]
        beam = sorted(longer, key=lambda one: -one.log_prob)[:width]
    return [np.array(one.words, np.int32) for one in beam]


def _continued(model: Model, one: _Hypothesis, width: int) -> Iterator[_Hypothesis]:
    if one.words[-1:] == (model.vocabulary.eos,):
        yield one
        return
    state = model.decoder_advance_one(one.state, one.words[-1])[1] if one.words else one.state
    probs = known_word_probs(model, state)
    for word in highest(probs, width).tolist():
        if probs[word]:
            yield _Hypothesis(one.log_prob + np.log(probs[word]), (*one.words, word), state)
