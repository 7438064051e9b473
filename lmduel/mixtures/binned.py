"""The paper's third mixture: weights for each frequency bin of the two-word context."""

from lmduel._util.arrays import Array, Floats, Ids
from lmduel.baselines.em import tune_weights_by_bin
from lmduel.baselines.ngrams.frequencies import Frequencies
from lmduel.mixtures.linear import Mixture, part_probs
from lmduel.model import State, Training


class BinnedMixture(Mixture):
    context_length = 3

    def fit(self, data: Training) -> None:
        super().fit(data)
        self.seen = Frequencies.of(data.train, self.vocabulary, 3)
        probs, bins = part_probs(data), self.features(data.valid, data.lines_alone)
        self.weights = tune_weights_by_bin(probs, bins, self.seen.bin_count)
        self.details["weights_by_bin"] = self.weights.tolist()

    def features(self, ids: Ids, lines_alone: bool) -> Array:
        """The bins. A context never reaches past the start of its line."""
        return self.seen.bins(self.seen.match(ids, self.vocabulary))

    def weights_for(self, features: Array) -> Floats:
        return self.weights[features]

    def retune(self, features: Array, probs: Floats) -> None:
        self.weights = tune_weights_by_bin(probs, features, self.seen.bin_count, head_start=True)

    def state(self) -> State:
        return super().state() | self.seen.state()

    def restore(self, state: State) -> None:
        super().restore(state)
        self.seen = Frequencies.from_state(state)
