"""The interpolated n-gram of Bengio et al. (2003), after Jelinek and Mercer:

p(w | u v) = a0(q) / |V| + a1(q) f(w) + a2(q) f(w | v) + a3(q) f(w | u v)

f is a relative frequency, and q the bin of the context's count. After a context that training
never saw, f is that of the next shorter one.
"""

import numpy as np

from lmduel._util.arrays import Floats, Ids
from lmduel.baselines.cross_fitting import TunedOnValidation, outside_each_fold
from lmduel.baselines.em import NO_VALIDATION, tune_weights_by_bin
from lmduel.baselines.ngrams.frequencies import Frequencies
from lmduel.baselines.ngrams.model import NgramModel, OrderSettings
from lmduel.baselines.ngrams.trie import ABSENT, Match
from lmduel.model import State, Training


class JelinekMercer(NgramModel, TunedOnValidation):
    settings: OrderSettings
    needs_valid = True

    def fit(self, data: Training) -> None:
        self.seen = Frequencies.of(data.train, self.vocabulary, self.settings.n)
        self.trie = self.seen.trie
        match = self.seen.match(data.valid, self.vocabulary)
        bins = self.seen.bins(match)
        self.weights = tune_weights_by_bin(self._terms(match).T, bins, self.seen.bin_count)
        if not len(data.valid):
            self.notes.append(NO_VALIDATION)

    def _terms(self, match: Match) -> Floats:
        """(order + 1, queries): the uniform distribution, then f at each order."""
        terms = [np.full(match.ngrams.shape[1], 1 / len(self.vocabulary))]
        for ngrams, total in zip(match.ngrams, self.seen.context_counts(match), strict=True):
            count = np.where(ngrams == ABSENT, 0, self.seen.count[ngrams])
            terms.append(np.where(total > 0, count / np.maximum(total, 1), terms[-1]))
        return np.stack(terms)

    def score(self, match: Match) -> Floats:
        return np.log((self._terms(match) * self.weights[self.seen.bins(match)].T).sum(axis=0))

    def log_probs_by_fold(self, valid: Ids) -> Floats:
        match = self.seen.match(valid, self.vocabulary)
        terms, bins, by_fold = self._terms(match).T, self.seen.bins(match), []
        for rest in outside_each_fold(len(valid)):
            weights = tune_weights_by_bin(
                terms[rest], bins[rest], self.seen.bin_count, head_start=True
            )
            by_fold.append(np.log((terms * weights[bins]).sum(axis=1)))
        return np.stack(by_fold)

    def state(self) -> State:
        return self.seen.state() | {"weights": self.weights}

    def restore(self, state: State) -> None:
        self.seen, self.weights = Frequencies.from_state(state), state["weights"]
        self.trie = self.seen.trie

    def parameters(self) -> int:
        return len(self.trie) - 2 + self.weights.size
