"""A linear SVM, on words or on features that a subclass makes of them."""

import warnings
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from pydantic import Field
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from lmduel._util import progress
from lmduel._util.arrays import Array, Floats
from lmduel._util.threads import in_threads
from lmduel.model import Settings, State
from lmduel.tasks.sentiment.classifier import Classifier, DomainTraining, Records, cross_validated
from lmduel.tasks.system import Conditions

# The costs that are tried, times the number of records and their mean squared length. So scaled,
# they suit any features and any amount of data.
_COSTS = 30 * 3.0 ** np.arange(6)


class SvmSettings(Settings):
    cost: float | None = Field(default=None, gt=0)  # C; by default, cross-validated on the source


class Svm(Classifier):
    settings: SvmSettings
    weights: Floats  # (features + 1, classes); the last row is the bias

    def learn_features(self, data: DomainTraining) -> None:
        """Words need none."""

    def features(self, records: Records) -> Any:
        return records

    def fit(self, data: DomainTraining, conditions: Conditions) -> None:
        self.learn_features(data)
        (source,) = data.sources
        features, classes = self.features(source.records), source.classes

        def margins_under(cost: float) -> Floats:
            def fit_and_score(train: Array, held_out: Array) -> Floats:
                return margins_of(
                    features[held_out], fit_svm(features[train], classes[train], cost)
                )

            return cross_validated(source.folds, fit_and_score)

        progress.report("cross-validating")
        size = float((features * features).sum()) or 1.0
        costs = [self.settings.cost] if self.settings.cost else (_COSTS / size).tolist()
        with unwarned():
            tried = list(in_threads(margins_under, costs))
            best = _least_cost_that_does_well([one.argmax(axis=1) == classes for one in tried])
            self.cross_fitted, self.weights = tried[best], fit_svm(features, classes, costs[best])
        self.details |= {"labels": data.labels, "cost": costs[best]}

    def margins(self, records: Records) -> Floats:
        return margins_of(self.features(records), self.weights)

    def state(self) -> State:
        return super().state() | {"weights": self.weights}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.weights = state["weights"]

    def parameters(self) -> int:
        return self.weights.size


def _least_cost_that_does_well(are_right: list[Array]) -> int:
    """Within a standard error of the best: a lower cost fits fewer of the source's own quirks."""
    accuracies = np.mean(are_right, axis=1)
    best = accuracies.max()
    return int(np.argmax(accuracies >= best - np.sqrt(best * (1 - best) / len(are_right[0]))))


def unwarned() -> AbstractContextManager[None]:
    """A fit that stops at its limit of steps is near enough. Not for use inside threads."""
    return warnings.catch_warnings(action="ignore", category=ConvergenceWarning)


def fit_svm(features: Any, classes: Array, cost: float) -> Floats:
    # The primal solver draws no random numbers, so fits can share threads and still repeat.
    svm = LinearSVC(C=cost, dual=False, tol=1e-3, random_state=0).fit(features, classes)
    weights = np.vstack([svm.coef_.T, svm.intercept_])
    return np.hstack([-weights, weights]) if len(svm.classes_) == 2 else weights


def margins_of(features: Any, weights: Floats) -> Floats:
    return features @ weights[:-1] + weights[-1]


class ProjectedSvm(Svm):
    """On words, and beside them a linear map of words that two domains are meant to share."""

    sees = "pair"
    projection: Array  # (the vocabulary, dimensions)

    def keep_projection(self, projection: Array, source: Records, weight: float) -> None:
        """Scaled so that its features' squared length is `weight` times that of the words."""
        size = np.square(source @ projection).sum()
        self.projection = (projection * np.sqrt(weight * source.sum() / (size or 1))).astype(
            np.float32
        )

    def features(self, records: Records) -> Any:
        return sparse.hstack([records, sparse.csr_array(records @ self.projection)], format="csr")

    def state(self) -> State:
        return super().state() | {"projection": self.projection}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.projection = state["projection"]

    def parameters(self) -> int:
        return super().parameters() + self.projection.size
