"""Linear interpolation of models that share a vocabulary."""

from collections.abc import Sequence

import numpy as np
from pydantic import PositiveFloat

from lmduel._util.arrays import Array, Floats, Ids
from lmduel.baselines.em import NO_VALIDATION, tune_weights
from lmduel.evaluation import mix, perplexity
from lmduel.mixtures.combination import Combination
from lmduel.model import Settings, State, Training, line_by_line


class MixtureSettings(Settings):
    weights: tuple[PositiveFloat, ...] | None = None  # None: tuned on validation


class Mixture(Combination):
    """p(w | h) = Σ weight_i(h) p_i(w | h). Here the weights are the same for every history."""

    settings: MixtureSettings
    context_length = 0  # how many events back the weights look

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

    def weights_along(self, ids: Ids) -> Floats:
        """Weights for each event, from the events before it: (events or 1, parts)."""
        return self.weights[None]

    def weights_after(self, history: Ids) -> Floats:
        recent = history[max(0, len(history) - self.context_length) :]
        return self.weights_along(np.append(recent, np.int32(0)))[-1]

    def combine(self, ids: Ids, scores: Sequence[Floats]) -> Floats:
        return mix(np.stack(scores, axis=1), self.weights_along(ids))

    def score_each_line(self, ids: Ids, starts: Array) -> Floats:
        scores = np.stack([part.log_probs_alone(ids, starts) for part in self.parts], axis=1)
        if not self.context_length:
            return mix(scores, self.weights)
        return mix(scores, line_by_line(self.weights_along, ids, starts))

    def distribution(self, history: Ids) -> Floats:
        probs = np.stack([part.distribution(history) for part in self.parts])
        return self.weights_after(history) @ probs

    def state(self) -> State:
        return {"weights": self.weights}

    def restore(self, state: State) -> None:
        self.weights = state["weights"]

    def parameters(self) -> int:
        return self.weights.size - self.weights.size // self.weights.shape[-1]  # rows sum to 1


def part_probs(data: Training) -> Floats:
    """(validation events, parts)."""
    return np.exp(np.stack([part.valid for part in data.scored], axis=1))
