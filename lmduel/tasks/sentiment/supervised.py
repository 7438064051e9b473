"""A network with one hidden layer, which learns from the source's labels alone."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from lmduel._util.arrays import Array, Floats
from lmduel._util.memory import require_memory
from lmduel.baselines.cross_fitting import FOLDS
from lmduel.neural.settings import WIDEST, Recipe, TrainingSettings
from lmduel.tasks.neural_system import NeuralSystem
from lmduel.tasks.sentiment.classifier import Classifier, DomainTraining, Records, cross_validated
from lmduel.tasks.system import Conditions

if TYPE_CHECKING:
    from lmduel.tasks.sentiment.mlp import Mlp


class SupervisedSettings(TrainingSettings):
    h: int = Field(default=100, ge=1, le=WIDEST)
    dropout: float = Field(default=0.5, ge=0, lt=1)
    recipe: Recipe = "adam"
    epochs: int = Field(default=5, ge=1)
    batch: int = Field(default=64, ge=1, le=WIDEST)
    rate: float = Field(default=1e-3, gt=0)
    decay: float = Field(default=0.1, ge=0)


class Supervised(NeuralSystem["Mlp"], Classifier):
    settings: SupervisedSettings

    def check(self, data: DomainTraining) -> None:
        require_memory(24 * self.settings.h * len(self.vocabulary), "this network", "lower h")

    def new_network(self) -> "Mlp":
        from lmduel.tasks.sentiment.mlp import Mlp

        shape = len(self.vocabulary), self.settings.h, len(self.details["labels"])
        return Mlp(*shape, self.settings.dropout)

    def fit(self, data: DomainTraining, conditions: Conditions) -> None:
        from lmduel.tasks.sentiment.mlp import Labels

        (source,), self.details["labels"] = data.sources, data.labels
        # There is a training for each fold, and one more. They share the time and keep no file.
        budget = conditions.time_budget and conditions.time_budget / (FOLDS + 1)
        conditions = replace(conditions, checkpoint=None, time_budget=budget)

        def fit_on(chosen: Array) -> None:
            network = self.untrained(conditions)
            self.train(Labels(network, source.records[chosen], source.classes[chosen]), conditions)

        def fit_and_score(chosen: Array, held_out: Array) -> Floats:
            fit_on(chosen)
            return self.margins(source.records[held_out])

        self.cross_fitted = cross_validated(source.folds, fit_and_score)
        fit_on(np.arange(len(source.classes)))

    def margins(self, records: Records) -> Floats:
        logits = self.network(records).detach().cpu().double().numpy()
        return logits - logits.mean(axis=1, keepdims=True)
