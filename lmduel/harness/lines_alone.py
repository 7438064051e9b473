"""A model as a decoder uses it: each line starts from nothing."""

import numpy as np

from lmduel._util.arrays import Floats, Ids
from lmduel.model import Model, Training


class LinesAlone(Model):
    """Scoring, the audit and accuracy take it as they take any model."""

    def __init__(self, model: Model) -> None:
        super().__init__(model.vocabulary)
        self.model = model

    def fit(self, data: Training) -> None:
        self.model.fit(data)

    def log_probs(self, ids: Ids) -> Floats:
        starts = np.append(self.vocabulary.sentence_starts(ids), len(ids))
        return self.model.log_probs_alone(ids, starts)

    def distribution(self, history: Ids) -> Floats:
        return self.model.distribution(self.vocabulary.line_so_far(history))

    def forgets_at_sentence_end(self) -> bool:
        return True
