"""A mixture whose weights are a softmax of features of the history, fitted on validation.

The features say how well training knows the last words, whether this text has used them lately,
and which of the commonest words came last.
"""

import numpy as np

from lmduel._util.arrays import Array, Floats, Ids
from lmduel._util.threads import spans
from lmduel.baselines.ngrams.frequencies import Frequencies
from lmduel.baselines.recency import context_keys, decayed_counts
from lmduel.mixtures.linear import Mixture, part_probs
from lmduel.model import State, Training

_ORDER, _COMMON_WORDS, _SPANS = 4, 24, (30, 1000)
_STEPS, _BATCH, _LEARNING_RATE = 600, 2048, 0.05
_PENALTY = 2.0  # on the squared coefficients, so a small validation text leaves them near zero


class ContextMixture(Mixture):
    context_length = 16 * max(_SPANS)

    def fit(self, data: Training) -> None:
        super().fit(data)
        self.seen = Frequencies.of(data.train, self.vocabulary, _ORDER)
        counts = self.seen.count[self.seen.trie.level(1)]
        self.common = np.argsort(-counts, kind="stable")[:_COMMON_WORDS]
        self._fit_coefficients(self.features(data.valid, data.lines_alone), part_probs(data))

    def retune(self, features: Array, probs: Floats) -> None:
        super().retune(features, probs)
        self._fit_coefficients(features, probs)

    def _fit_coefficients(self, features: Array, probs: Floats) -> None:
        self.centre = features.sum(axis=0, dtype=np.float64) / max(len(features), 1)
        self.centre[0] = 0
        self.coefficients = np.zeros((features.shape[1], len(self.weights)))
        if len(features):
            self._optimise(features, probs)

    def features(self, ids: Ids, lines_alone: bool) -> Array:
        match = self.seen.match(ids, self.vocabulary)
        columns: list[Array] = [np.ones(len(ids))]
        for contexts, count in zip(
            match.contexts[1:], self.seen.context_counts(match)[1:], strict=True
        ):
            followers = self.seen.trie.child_counts(contexts)
            columns += [count > 0, np.log1p(count) / 3, np.log1p(followers * (count > 0)) / 3]
        for keys in self._context_keys(ids, lines_alone):
            for span in _SPANS:
                recent = decayed_counts(keys, span)
                columns += [recent / (recent + 0.1), np.log1p(recent) / 2]
        before = np.r_[self.vocabulary.eos, ids][:-1]
        columns += [before == word for word in self.common]
        return np.array(columns, np.float32).T

    def _context_keys(self, ids: Ids, lines_alone: bool) -> list[Array]:
        """For each length, a number for the context of each event."""
        by_length = [keys[:-1] for keys in context_keys(ids, _ORDER)[1:]]
        if not lines_alone:
            return by_length
        # The same words in another line are then another context, and are not counted.
        line = np.cumsum(np.r_[False, ids == self.vocabulary.eos][:-1], dtype=np.int64)
        return [np.unique(line << 32 | keys, return_inverse=True)[1] for keys in by_length]

    def _weights(self, features: Array) -> Floats:
        logits = (features - self.centre) @ self.coefficients + np.log(self.weights)
        weights = np.exp(logits - logits.max(axis=1, keepdims=True))
        return weights / weights.sum(axis=1, keepdims=True)

    def _optimise(self, features: Array, probs: Floats) -> None:
        """Adam on the penalised likelihood."""
        rng, features = np.random.RandomState(0), np.ascontiguousarray(features)
        mean, square = np.zeros((2, *self.coefficients.shape))
        for step in range(1, _STEPS + 1):
            batch = rng.randint(len(features), size=_BATCH)
            weights = self._weights(features[batch])
            shares = weights * probs[batch]
            grad_logits = shares / shares.sum(axis=1, keepdims=True) - weights
            gradient = (features[batch] - self.centre).T @ grad_logits / _BATCH
            gradient -= _PENALTY * self.coefficients / len(features)
            mean += 0.1 * (gradient - mean)
            square += (gradient**2 - square) / min(step, 100)
            self.coefficients += (
                _LEARNING_RATE * (1 - step / _STEPS) * mean / (np.sqrt(square) + 1e-9)
            )

    def weights_for(self, features: Array) -> Floats:
        bounds = spans(0, len(features), 1 << 16)
        blocks = [self._weights(features[low:high]) for low, high in bounds]
        return np.concatenate([np.empty((0, len(self.weights))), *blocks])

    def state(self) -> State:
        arrays = {"common": self.common, "centre": self.centre, "coefficients": self.coefficients}
        return super().state() | self.seen.state() | arrays

    def restore(self, state: State) -> None:
        super().restore(state)
        self.seen, self.common = Frequencies.from_state(state), state["common"]
        self.centre, self.coefficients = state["centre"], state["coefficients"]

    def parameters(self) -> int:
        return super().parameters() + self.coefficients.size

    def forgets_at_sentence_end(self) -> bool:
        return False
