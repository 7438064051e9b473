"""The neural families as models. torch is imported only when one is fitted or run."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from lmduel._util.arrays import Array, Floats, Ids
from lmduel.baselines.classes.model import Clusters
from lmduel.baselines.ngrams.smoother import Smoother
from lmduel.corpora.vocabulary import count_words
from lmduel.model import Kind, Model, State, Training, line_by_line
from lmduel.neural.settings import (
    LogBilinearSettings,
    LstmSettings,
    NeuralSettings,
    NplmSettings,
    ResidualSettings,
)

if TYPE_CHECKING:
    from lmduel.neural.network import Network
    from lmduel.neural.prior import Priors


def _stored_name(name: str) -> str:
    """What model files call a weight."""
    return name.replace("embedding.", "features.").replace("projection.", "to_features.")


class NeuralModel(Model):
    settings: NeuralSettings
    kind: Kind = "neural"
    seeded = needs_valid = True
    _restored: State | None = None

    def fit(self, data: Training) -> None:
        from lmduel.neural.devices import choose_device, has_gpu_kernels, wants_gpu_kernels
        from lmduel.neural.training import Trainer

        self.network = self._untrained(data).to(choose_device(data.device, self.notes))
        if wants_gpu_kernels(self.network.device) and not has_gpu_kernels(self.network.device):
            self.notes.append("Triton cannot run on this GPU, so it trained in plain torch")
        trainer = Trainer(
            self.network, self.settings, data, self._held_out(data), self._priors, self.log_probs
        )
        record = trainer.train()
        if self.network.body.sequence_length > 1:
            self.network.start_like_a_sentence(count_words(data.train, len(self.vocabulary)))
        if trainer.earlier_seconds:
            self.details["earlier_seconds"] = trainer.earlier_seconds
        self.details |= trainer.plan.model_dump()
        self.details |= {"best_epoch": record.best_epoch, "curve": record.curve}
        self.details["device"] = self.network.device_name()
        if not len(data.valid):
            self.notes.append("too little text to hold any out, so the last epoch is kept")

    def _untrained(self, data: Training) -> "Network":
        from lmduel.neural.network import Network
        from lmduel.neural.output.tree import TreeSoftmax

        network = Network(self.vocabulary, self.settings)
        counts = count_words(data.train, len(self.vocabulary)).clip(0.5)
        network.initialise(counts, data.seed)
        if isinstance(network.output, TreeSoftmax):
            assert isinstance(data.parts[0], Clusters)
            network.output.grow(counts, data.parts[0].classes)
        return network

    def _held_out(self, data: Training) -> "Priors | None":
        return None

    def _priors(self, ids: Ids) -> "Priors | None":
        return None

    def log_probs(self, ids: Ids) -> Floats:
        return self.network.log_probs(ids)

    def score_each_line(self, ids: Ids, starts: Array) -> Floats:
        return self.network.log_probs(ids, starts)

    def distribution(self, history: Ids) -> Floats:
        return self.network.distribution(history, self._priors(history))

    def vectors(self) -> Floats:
        """Each word's embedding."""
        return self.state()[_stored_name("embedding.weight")][:-1].astype(float)

    def state(self) -> State:
        if self._restored is not None:
            return self._restored
        weights = self.network.weights()
        arrays = {_stored_name(name): weight.cpu().numpy() for name, weight in weights.items()}
        return arrays | {"start_word": np.array([self.network.start_word])}

    def restore(self, state: State) -> None:
        self._restored = {name: array.copy() for name, array in state.items()}  # not the file's
        self.__dict__.pop("network", None)

    @cached_property
    def network(self) -> "Network":
        """A restored model's is built on first use, since an export or its vectors need none."""
        import torch

        from lmduel.neural.network import Network

        assert self._restored is not None, "fit or restore the model first"
        network, state = Network(self.vocabulary, self.settings), self._restored
        for name, weight in network.weights().items():
            weight.copy_(torch.from_numpy(state[_stored_name(name)]))
        if "start_word" in state:  # version 1 always starts from <s>
            network.start_word = int(state["start_word"][0])
        self._restored = None
        return network

    def move_to(self, device: str) -> None:
        if device != "cpu" or self._restored is None:
            from lmduel.neural.devices import choose_device

            self.network.to(choose_device(device, self.notes))

    def parameters(self) -> int:
        return sum(weight.numel() for weight in self.network.parameters())

    def forgets_at_sentence_end(self) -> bool:
        return self.network.body.sequence_length == 1


class Nplm(NeuralModel):
    settings: NplmSettings


class LogBilinear(NeuralModel):
    settings: LogBilinearSettings


class Lstm(NeuralModel):
    settings: LstmSettings


class ResidualNplm(NeuralModel):
    """p(w | h) in proportion to ngram(w | h)^trust exp(y_w): the network learns the rest."""

    settings: ResidualSettings
    kind = "mixture"

    def _untrained(self, data: Training) -> "Network":
        self.parts = list(data.parts)
        network = super()._untrained(data)
        network.output.bias.weight.mul_(1 - self.settings.trust)
        return network

    def _held_out(self, data: Training) -> "Priors":
        from lmduel.neural.residual_priors import held_out_priors

        return held_out_priors(self._base, data.train, self.settings.folds, self.settings.trust)

    def _priors(self, ids: Ids) -> "Priors":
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
