"""Linear interpolation of models that share a vocabulary."""

import copy
from collections.abc import Sequence

import numpy as np
from pydantic import PositiveFloat

from lmduel._util.arrays import Array, Floats, Ids
from lmduel.baselines.cross_fitting import outside_each_fold
from lmduel.baselines.em import NO_VALIDATION, tune_weights
from lmduel.evaluation import mix, perplexity
from lmduel.mixtures.combination import Combination
from lmduel.model import Scored, Settings, State, Training, line_by_line


class MixtureSettings(Settings):
    weights: tuple[PositiveFloat, ...] | None = None  # None: tuned on validation


class Mixture(Combination):
    """p(w | h) = Σ weight_i(h) p_i(w | h). Here the weights are the same for every history."""

    settings: MixtureSettings

    def fit(self, data: Training) -> None:
        probs = part_probs(data)
        if self.settings.weights:
            self.weights = np.array(self.settings.weights) / sum(self.settings.weights)
        else:
            self.weights = tune_weights(probs)
            if not len(data.valid):
                self.notes.append(NO_VALIDATION)
        self.details["weights"] = self.weights.tolist()
        if len(self.weights) == 2 and len(data.valid):
            shares = np.linspace(0, 1, 21).tolist()
            curve = [(w, perplexity(np.log(probs @ [w, 1 - w] + 1e-300))) for w in shares]
            self.details["weight_curve"] = curve

    def features(self, ids: Ids, lines_alone: bool) -> Array:
        """For each event, all that its weights know of the events before it."""
        return np.empty((len(ids), 0))

    def weights_for(self, features: Array) -> Floats:
        """(events or 1, parts)."""
        return self.weights[None]

    def retune(self, features: Array, probs: Floats) -> None:
        """For cross-fitting, on a shallow copy: so it sets new arrays, and writes into none."""
        if not self.settings.weights:
            self.weights = tune_weights(probs, head_start=True)

    def weights_along(self, ids: Ids, lines_alone: bool = False) -> Floats:
        return self.weights_for(self.features(ids, lines_alone))

    def weights_after(self, history: Ids) -> Floats:
        return self.weights_along(np.append(self._recent(history), np.int32(0)))[-1]

    def combine(self, ids: Ids, scores: Sequence[Floats], lines_alone: bool = False) -> Floats:
        return mix(np.stack(scores, axis=1), self.weights_along(ids, lines_alone))

    def combine_by_fold(
        self, valid: Ids, parts_by_fold: Sequence[Sequence[Scored]], lines_alone: bool
    ) -> Floats:
        features, by_fold = self.features(valid, lines_alone), []
        for rest, parts in zip(outside_each_fold(len(valid)), parts_by_fold, strict=True):
            scores, other = np.stack([part.valid for part in parts], axis=1), copy.copy(self)
            other.retune(features[rest], np.exp(scores[rest]))
            by_fold.append(mix(scores, other.weights_for(features)))
        return np.stack(by_fold)

    def score_each_line(self, ids: Ids, starts: Array) -> Floats:
        scores = np.stack([part.log_probs_alone(ids, starts) for part in self.parts], axis=1)
        if not self.context_length:
            return mix(scores, self.weights)
        return mix(scores, line_by_line(self.weights_along, ids, starts))

    def combine_distributions(self, recent: Ids, probs: Sequence[Floats]) -> Floats:
        return self.weights_after(recent) @ np.stack(probs)

    def combine_steps(self, recent: Sequence[Ids], words: Ids, scores: Sequence[Floats]) -> Floats:
        if not (self.context_length and recent):
            return super().combine_steps(recent, words, scores)
        return mix(np.stack(scores, axis=1), np.stack(list(map(self.weights_after, recent))))

    def state(self) -> State:
        return {"weights": self.weights}

    def restore(self, state: State) -> None:
        self.weights = state["weights"]

    def parameters(self) -> int:
        return self.weights.size - self.weights.size // self.weights.shape[-1]  # rows sum to 1


def part_probs(data: Training) -> Floats:
    """(validation events, parts)."""
    return np.exp(np.stack([part.valid for part in data.scored], axis=1))
