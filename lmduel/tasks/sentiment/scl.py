"""Structural correspondence learning (Blitzer, Dredze and Pereira, 2007).

Pivots are words that both domains use and that tell the source's labels apart. A linear model
predicts each pivot from the other words, on both domains' text. Words that predict the same pivots
correspond, so the predictors' leading singular vectors give features that the domains share.
"""

import numpy as np
from pydantic import Field
from sklearn.linear_model import Ridge

from lmduel._util import progress
from lmduel._util.arrays import highest
from lmduel._util.memory import require_memory
from lmduel.tasks.sentiment.classifier import DomainTraining
from lmduel.tasks.sentiment.pivots import are_common, mutual_information
from lmduel.tasks.sentiment.svm import ProjectedSvm, SvmSettings

_RIDGE = 0.1  # the penalty on the predictors, for each record


class SclSettings(SvmSettings):
    pivots: int = Field(default=200, ge=1)
    m: int = Field(default=50, ge=1)  # the shared features
    weight: float = Field(default=0.3, gt=0)  # theirs, against the words'


class Scl(ProjectedSvm):
    settings: SclSettings

    def check(self, data: DomainTraining) -> None:
        side = min(len(self.vocabulary), sum(one.shape[0] for one in data.texts))
        require_memory(24 * side**2, "SCL's predictors", "lower --max-vocab")

    def learn_features(self, data: DomainTraining) -> None:
        progress.report("predicting pivots")
        (source,), (text, _) = data.sources, data.pooled_text()
        is_common = are_common(data.texts)
        telling = np.where(is_common, mutual_information(source.records, source.classes), -1)
        pivots = highest(telling, max(1, min(self.settings.pivots, is_common.sum() // 2)))
        is_other = ~np.isin(np.arange(text.shape[1]), pivots)
        others, wanted = text[:, is_other], text[:, pivots].toarray()
        ridge = Ridge(_RIDGE * others.shape[0], fit_intercept=False, solver="cholesky")
        predictors = ridge.fit(others, wanted - wanted.mean(axis=0)).coef_.reshape(len(pivots), -1)
        predictors /= np.linalg.norm(predictors, axis=1, keepdims=True) + 1e-12
        directions = np.linalg.svd(predictors, full_matrices=False)[2][: self.settings.m]
        projection = np.zeros((text.shape[1], len(directions)))
        projection[is_other] = directions.T
        self.keep_projection(projection, source.records, self.settings.weight)
