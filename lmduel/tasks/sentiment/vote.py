"""Classifiers that decide together, by their mean margins."""

import numpy as np

from lmduel._util.arrays import Floats
from lmduel.mixtures.linear import MixtureSettings
from lmduel.model import Kind
from lmduel.tasks.sentiment.classifier import Classifier, DomainTraining, Records
from lmduel.tasks.system import Conditions


class Vote(Classifier):
    settings: MixtureSettings
    kind: Kind = "mixture"
    sees = "pair"

    def fit(self, data: DomainTraining | None, conditions: Conditions) -> None:
        """Only on its source's own domain is it validated. An export's vote has no data."""
        self.details["labels"] = labels = self.parts[0].details["labels"]
        self.cross_fitted = np.empty((0, len(labels)))
        if data and len(data.texts) == 1:
            self.cross_fitted = self._mean([part.cross_fitted for part in self.parts])

    def spread(self) -> float:
        return 1.0

    def margins(self, records: Records) -> Floats:
        return self._mean([part.margins(records) for part in self.parts])

    def _mean(self, margins: list[Floats]) -> Floats:
        scaled = [one / part.spread() for one, part in zip(margins, self.parts, strict=True)]
        return np.average(scaled, axis=0, weights=self.settings.weights)
