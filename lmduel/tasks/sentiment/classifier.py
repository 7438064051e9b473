"""The interface of a classifier, and what it may learn from."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal, TypeAlias

import numpy as np
from scipy.sparse import csr_array, vstack

from lmduel._util.arrays import Array, Floats
from lmduel.baselines.cross_fitting import FOLDS
from lmduel.model import Settings, State
from lmduel.tasks.system import Conditions, System

Records: TypeAlias = csr_array
"""(records, the vocabulary): 1 where a record has a word or a pair of words."""

Sight = Literal["text", "source", "pair", "others"]
"""What a fit is given: all domains' text without labels; the source domain; the source, and the
text of it and the target; or that with every domain but the target as a source."""


@dataclass(frozen=True)
class Labelled:
    records: Records
    classes: Array
    folds: Array  # of cross-validation; a repeated record's are the same


@dataclass(frozen=True)
class DomainTraining:
    labels: list[str]  # of the classes
    sources: list[Labelled]
    texts: list[Records]  # of some domains, without labels. The target is the last

    def pooled_text(self) -> tuple[Records, Array]:
        """All of `texts`, and the number of each record's domain."""
        domains = np.repeat(np.arange(len(self.texts)), [one.shape[0] for one in self.texts])
        return vstack(self.texts, format="csr"), domains


class DomainSystem(System):
    task = "sentiment"
    settings: Settings
    sees: ClassVar[Sight] = "source"


class Classifier(DomainSystem):
    cross_fitted: Floats  # the margins of the source's records, each from the other folds

    @abstractmethod
    def fit(self, data: DomainTraining, conditions: Conditions) -> None: ...

    @abstractmethod
    def margins(self, records: Records) -> Floats:
        """(records, classes). The highest wins."""

    def spread(self) -> float:
        """Of its margins, so that those of different classifiers can be added."""
        return float(self.cross_fitted.std()) or 1.0

    def outputs(self, inputs: Records) -> State:
        return {"classes": self.margins(inputs).argmax(axis=1)}

    def validation_outputs(self, inputs: Records) -> State:
        return {"classes": self.cross_fitted.argmax(axis=1)}

    def state(self) -> State:
        return {"cross_fitted": self.cross_fitted}

    def restore(self, state: State) -> None:
        self.cross_fitted = state["cross_fitted"]


def cross_validated(folds: Array, fit_and_score: Callable[[Array, Array], Floats]) -> Floats:
    """`fit_and_score` takes the records to train on, and gives the margins of the held-out ones."""
    held_out = [np.flatnonzero(folds == fold) for fold in range(FOLDS)]
    margins = [
        fit_and_score(np.flatnonzero(folds != fold), held_out[fold]) for fold in range(FOLDS)
    ]
    return np.vstack(margins)[np.argsort(np.concatenate(held_out))]
