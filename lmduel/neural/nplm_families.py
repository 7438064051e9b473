"""The NPLM and its variants as families.

They stand apart from their networks so that a cached default run, an export or a look at word
vectors need not wait for torch to load.
"""

from typing import TYPE_CHECKING

from lmduel._util.arrays import Array, Floats, Ids
from lmduel.baselines.ngrams.smoother import Smoother
from lmduel.model import Training, line_by_line
from lmduel.neural.family import NeuralModel
from lmduel.neural.nplm_settings import LogBilinearSettings, NplmSettings, ResidualSettings

if TYPE_CHECKING:
    from lmduel.neural.network import Network
    from lmduel.neural.prior import Priors


class Nplm(NeuralModel):
    settings: NplmSettings

    def new_network(self) -> "Network":
        from lmduel.neural.modern import ModernNetwork
        from lmduel.neural.nplm import PaperNetwork

        kind = PaperNetwork if self.settings.as_in_the_paper else ModernNetwork
        return kind(self.vocabulary, self.settings)


class LogBilinear(Nplm):
    settings: LogBilinearSettings


class ResidualNplm(Nplm):
    """p(w | h) in proportion to ngram(w | h)^trust exp(y_w): the network learns the rest."""

    settings: ResidualSettings
    kind = "mixture"

    def untrained(self, data: Training) -> "Network":
        self.parts = list(data.parts)
        network = super().untrained(data)
        network.output.get_parameter("bias.weight").mul_(1 - self.settings.trust)
        return network

    def _held_out(self, data: Training) -> "Priors":
        from lmduel.neural.residual_priors import held_out_priors

        return held_out_priors(self._base, data.train, self.settings.folds, self.settings.trust)

    def priors(self, ids: Ids) -> "Priors":
        from lmduel.neural.residual_priors import priors

        return priors(self._base, ids, self.settings.trust)

    def log_probs(self, ids: Ids) -> Floats:
        from lmduel.neural import residual_scores

        return residual_scores.log_probs(self.network, self._base, ids, self.settings.trust)

    def score_each_line(self, ids: Ids, starts: Array) -> Floats:
        return line_by_line(self.log_probs, ids, starts)

    @property
    def _base(self) -> Smoother:
        assert isinstance(self.parts[0], Smoother)
        return self.parts[0]
