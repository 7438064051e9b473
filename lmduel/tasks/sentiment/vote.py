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
        """Without data, the parts are of different sources, and nothing can validate it."""
        self.details["labels"] = self.parts[0].details["labels"]
        if data:
            self.cross_fitted = self._mean([part.cross_fitted for part in self.parts])
        else:
            self.cross_fitted = np.empty(0)

    def margins(self, records: Records) -> Floats:
        return self._mean([part.margins(records) for part in self.parts])

    def _mean(self, margins: list[Floats]) -> Floats:
        """Each part's count in units of their spread on its own source."""
        spreads = [part.cross_fitted.std() or 1 for part in self.parts]
        scaled = [one / spread for one, spread in zip(margins, spreads, strict=True)]
        return np.average(scaled, axis=0, weights=self.settings.weights)
