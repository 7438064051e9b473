"""The interface of a translation system."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from lmduel.model import Settings, State
from lmduel.tasks.system import Conditions, System
from lmduel.tasks.translation.sentences import Pairs, Sentences


@dataclass(frozen=True)
class ParallelTraining:
    train: Pairs  # with no empty sentence
    valid: Pairs


class Translator(System):
    task = "translation"
    settings: Settings
    # Where it was tuned on validation: each fold's translations, under weights from the others.
    cross_fitted: Sentences | None = None

    @abstractmethod
    def fit(self, data: ParallelTraining, conditions: Conditions) -> None: ...

    @abstractmethod
    def translate(self, sources: Sentences) -> Sentences: ...

    def outputs(self, inputs: Sentences) -> State:
        return _as_arrays(self.translate(inputs))

    def validation_outputs(self, inputs: Sentences) -> State:
        return _as_arrays(self.cross_fitted or self.translate(inputs))

    def state(self) -> State:
        return {} if self.cross_fitted is None else _as_arrays(self.cross_fitted)

    def restore(self, state: State) -> None:
        if "ids" in state:
            self.cross_fitted = Sentences(state["ids"], state["starts"])


def _as_arrays(sentences: Sentences) -> State:
    return {"ids": sentences.ids, "starts": np.asarray(sentences.starts)}
