"""A model made of other models, and the EM that weighs them."""

import numpy as np
from pydantic import PositiveFloat

from lmduel._util.arrays import Array, Floats, Ids
from lmduel.baselines.em import NO_VALIDATION, tune_weights
from lmduel.evaluation import mix, perplexity
from lmduel.model import Model, Settings, State, Training, line_by_line


class MixtureSettings(Settings):
    weights: tuple[PositiveFloat, ...] | None = None  # None: tuned on validation


class Mixture(Model):
    """p(w | h) = Σ weight_i(h) p_i(w | h). Here the weights are the same for every history."""

    settings: MixtureSettings
    needs_valid = True
    reach = 0  # how many events back `weights_along` looks; at 0, `weights` may stand in for it

    def fit(self, data: Training) -> None:
        self.parts = list(data.parts)
        if self.settings.weights:
            self.weights = np.array(self.settings.weights) / sum(self.settings.weights)
        else:
            self.weights = tune_weights(self.part_probs(data.valid))
            if not len(data.valid):
                self.notes.append(NO_VALIDATION)
        self.details["weights"] = self.weights.tolist()
        if len(self.parts) == 2 and len(data.valid):
            probs, shares = self.part_probs(data.valid), np.linspace(0, 1, 21).tolist()
            curve = [(w, perplexity(np.log(probs @ [w, 1 - w] + 1e-300))) for w in shares]
            self.details["weight_curve"] = curve

    def part_probs(self, ids: Ids) -> Floats:
        return np.exp(self._part_scores(ids))

    def _part_scores(self, ids: Ids) -> Floats:
        return np.stack([part.scored(ids) for part in self.parts], axis=1)

    def weights_along(self, ids: Ids) -> Floats:
        """Weights for each event, from the events before it: (events or 1, parts)."""
        return self.weights[None]

    def log_probs(self, ids: Ids) -> Floats:
        return mix(self._part_scores(ids), self.weights_along(ids))

    def score_each_line(self, ids: Ids, starts: Array) -> Floats:
        scores = np.stack([part.log_probs_alone(ids, starts) for part in self.parts], axis=1)
        weights = line_by_line(self.weights_along, ids, starts) if self.reach else self.weights
        return mix(scores, weights)

    def distribution(self, history: Ids) -> Floats:
        recent = history[max(0, len(history) - self.reach) :]
        weights = self.weights_along(np.append(recent, np.int32(0)))[-1]
        return weights @ np.stack([part.distribution(history) for part in self.parts])

    def state(self) -> State:
        return {"weights": self.weights}

    def restore(self, state: State) -> None:
        self.weights = state["weights"]

    def parameters(self) -> int:
        return self.weights.size - self.weights.size // len(self.parts)  # each row sums to 1

    def forgets_at_sentence_end(self) -> bool:
        return all(part.forgets_at_sentence_end() for part in self.parts)
