"""Choosing how far a network adapts to a text, on the start of the validation text."""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor

from lmduel._util.arrays import Ids
from lmduel.evaluation import spread_sample
from lmduel.neural.adaptation import dynamic, neural_cache
from lmduel.neural.adaptation.reading import Learning, Reading
from lmduel.neural.family import NeuralModel

_TUNING_EVENTS, _TRAINING_EVENTS = 8000, 8000
_FIRST_RATE, _MOST_DOUBLINGS = 4e-4, 8


def tuned_learning(model: NeuralModel, train: Ids, valid: Ids) -> Learning:
    """The learning rate is halved or doubled for as long as that gains."""
    sample = train[spread_sample(len(train), _TRAINING_EVENTS)]
    sizes = dynamic.step_sizes(
        one.grads for one in Reading(model, Learning(0, [])).segments(sample)
    )

    @cache
    def log_likelihood(doublings: int) -> float:
        reading = Reading(model, Learning(_FIRST_RATE * 2**doublings, sizes))
        total = float(reading.log_probs(valid[:_TUNING_EVENTS]).sum())
        return total if np.isfinite(total) else -math.inf

    best = 0
    for direction in (-1, 1):
        while abs(best) < _MOST_DOUBLINGS and log_likelihood(best + direction) > log_likelihood(
            best
        ):
            best += direction
    return Learning(_FIRST_RATE * 2**best, sizes)


def tuned_cache(
    model: NeuralModel, learning: Learning | None, size: int, train: Ids, valid: Ids
) -> tuple[Tensor, Tensor]:
    """Its centre and coefficients. Without a validation text, the end of training stands in."""
    ids = valid[:_TUNING_EVENTS] if len(valid) else train[-_TUNING_EVENTS:]
    found = [
        (one.hidden, one.targets, one.log_probs) for one in Reading(model, learning).segments(ids)
    ]
    return neural_cache.tune(size, *(torch.cat(column) for column in zip(*found, strict=True)))
