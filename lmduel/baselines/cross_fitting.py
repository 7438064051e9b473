"""Cross-fitting: each fold of the validation split is scored with weights tuned on the others.

Scores "by fold" are (folds, events): row k scores every event with the weights that never saw
fold k. A mixture above is tuned on that row outside fold k, so no level of it has seen the fold.
"""

from abc import ABC, abstractmethod

import numpy as np

from lmduel._util.arrays import Array, Floats, Ids

FOLDS = 5


class TunedOnValidation(ABC):
    """A model that is not made of others, but has weights that it tunes as a mixture does."""

    @abstractmethod
    def log_probs_by_fold(self, valid: Ids) -> Floats: ...


def fold_of(events: int) -> Array:
    """For each event. Neighbours in a text are not independent, so folds are contiguous."""
    return np.arange(events) * FOLDS // max(events, 1)


def outside_each_fold(events: int) -> list[Array]:
    """For each fold, a mask of the events that its weights are tuned on."""
    folds = fold_of(events)
    return [folds != fold for fold in range(FOLDS)]


def cross_fitted(by_fold: Floats) -> Floats:
    """Each event's score under the weights that never saw it."""
    events = by_fold.shape[1]
    return by_fold[fold_of(events), np.arange(events)]
