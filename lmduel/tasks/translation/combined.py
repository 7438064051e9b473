"""Translators made of others: an ensemble of networks, and networks that rescore phrases."""

import numpy as np

from lmduel._util import progress
from lmduel._util.arrays import Array, Floats
from lmduel.mixtures.linear import MixtureSettings
from lmduel.model import Kind, State
from lmduel.tasks.system import Conditions
from lmduel.tasks.translation.phrase_based import UNTUNED_WEIGHTS
from lmduel.tasks.translation.phrase_decoder import FEATURES, Nbest
from lmduel.tasks.translation.sentences import Sentences
from lmduel.tasks.translation.seq2seq import Seq2Seq
from lmduel.tasks.translation.translator import ParallelTraining, Translator
from lmduel.tasks.translation.tuning import JudgedNbest, best_of, cross_fitted, tuned_weights


class Ensemble(Translator):
    """Beam search on the networks' mean probabilities. Its parts may be ensembles too."""

    settings: MixtureSettings
    kind: Kind = "neural"

    def fit(self, data: ParallelTraining, conditions: Conditions) -> None:
        """There is nothing to learn."""

    def members(self) -> dict[Seq2Seq, float]:
        """With their weights. Unless some are given, every network has the same."""
        weights: dict[Seq2Seq, float] = {}
        for at, part in enumerate(self.parts):
            own = part.members() if isinstance(part, Ensemble) else {part: 1.0}
            share = self.settings.weights[at] if self.settings.weights else len(own)
            for network, weight in own.items():
                weights[network] = weights.get(network, 0) + share * weight
        return {network: weight / sum(weights.values()) for network, weight in weights.items()}

    def translate(self, sources: Sentences) -> Sentences:
        networks, weights = zip(*self.members().items(), strict=True)
        return networks[0].translate_together(networks, np.array(weights), sources)

    def log_probs(self, sources: Sentences, targets: Sentences, source_of: Array) -> Floats:
        """The mean of the networks' own, as in Sutskever et al."""
        networks, weights = zip(*self.members().items(), strict=True)
        return np.dot(weights, [one.log_probs(sources, targets, source_of) for one in networks])


class Rescored(Translator):
    """A phrase-based system's n-best lists, with each other part's log-probability as a feature."""

    settings: MixtureSettings
    kind: Kind = "mixture"
    weights: Floats

    def fit(self, data: ParallelTraining, conditions: Conditions) -> None:
        lists = self._nbest(data.valid.source)
        judged = list(map(JudgedNbest.of, lists, data.valid.target))
        networks = len(self.parts) - 1
        start = np.r_[UNTUNED_WEIGHTS, np.full(networks, 1 / networks)]
        self.weights = tuned_weights(judged, start)
        self.cross_fitted = cross_fitted(lists, judged, start)
        names = [*FEATURES, *(f"network {number + 1}" for number in range(networks))]
        self.details["weights"] = dict(zip(names, self.weights.tolist(), strict=True))

    def _nbest(self, sources: Sentences) -> list[Nbest]:
        networks = [part for part in self.parts if part.kind == "neural"]
        (phrases,) = (part for part in self.parts if part.kind != "neural")
        lists = phrases.nbest(sources)
        sizes = [len(one.features) for one in lists]
        targets = Sentences.of(words for one in lists for words in one.translations)
        source_of = np.repeat(np.arange(len(lists)), sizes)
        progress.report("rescoring")
        scores = np.column_stack([one.log_probs(sources, targets, source_of) for one in networks])
        return [
            Nbest(one.translations, np.hstack([one.features, more]))
            for one, more in zip(lists, np.split(scores, np.cumsum(sizes)), strict=False)
        ]

    def translate(self, sources: Sentences) -> Sentences:
        return Sentences.of(best_of(self._nbest(sources), self.weights))

    def state(self) -> State:
        return super().state() | {"weights": self.weights}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.weights = state["weights"]
