"""A network as a `Model`. torch is imported only when one is fitted or run."""

from abc import abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from lmduel._util.arrays import Array, Floats, Ids
from lmduel._util.tensorfile import refusing_damage
from lmduel.corpora.word_counts import count_words
from lmduel.errors import InputError
from lmduel.model import ONE_AT_A_TIME, Kind, Model, State, Training
from lmduel.neural.settings import TrainingSettings

if TYPE_CHECKING:
    from lmduel.neural.network import Network
    from lmduel.neural.prior import Priors


def _stored_name(name: str) -> str:
    """What model files call a weight."""
    if name.startswith("embedding."):
        return name.replace("embedding.", "features.")
    if name.startswith("output."):
        return name
    return "body." + name.replace("projection.", "to_features.")


class NeuralModel(Model):
    """A family only says which network it has."""

    settings: TrainingSettings
    kind: Kind = "neural"
    seeded = needs_valid = True
    _restored: State | None = None

    @abstractmethod
    def new_network(self) -> "Network":
        """With random weights, from torch's generator."""

    def fit(self, data: Training) -> None:
        from lmduel.neural.devices import choose_device, has_gpu_kernels
        from lmduel.neural.training import Trainer

        device = choose_device(data.device, self.notes)
        self.network = self.untrained(data).to(device)
        if device.type == "cuda" and self.settings.kernels and not has_gpu_kernels(device):
            self.notes.append("Triton cannot run on this GPU, so it trained in plain torch")
        trainer = Trainer(
            self.network, self.settings, data, self._held_out(data), self.priors, self.log_probs
        )
        self.details |= trainer.train()
        self.network.after_training(count_words(data.train, len(self.vocabulary)))
        self.details["device"] = self.network.device_name()
        if self.details.get("processes") == 1:
            self.notes.append("its batch has too few sequences to share among the processes")
        if not len(data.valid):
            self.notes.append("too little text to hold any out, so the last epoch is kept")

    def untrained(self, data: Training) -> "Network":
        network = self._seeded_network(data.seed)
        counts = count_words(data.train, len(self.vocabulary)).clip(0.5)
        network.output.start_as_unigram(counts, data.parts)
        return network

    def _seeded_network(self, seed: int) -> "Network":
        from lmduel.neural.devices import seeded_generator

        with seeded_generator(seed):
            return self.new_network().eval()

    def _held_out(self, data: Training) -> "Priors | None":
        return None

    def priors(self, ids: Ids) -> "Priors | None":
        """What the softmax multiplies its terms by, for the events of a text and the next one."""
        return None

    def log_probs(self, ids: Ids) -> Floats:
        with ONE_AT_A_TIME:
            return self.network.log_probs(ids)

    def score_each_line(self, ids: Ids, starts: Array) -> Floats:
        with ONE_AT_A_TIME:
            return self.network.log_probs(ids, starts)

    def distribution(self, history: Ids) -> Floats:
        with ONE_AT_A_TIME:
            return self.network.distribution(history, self.priors(history))

    def vectors(self) -> Floats:
        """Each word's embedding."""
        if (weight := self.state().get(_stored_name("embedding.weight"))) is None:
            raise InputError("this network's word vectors are not known to lmduel")
        return weight[:-1].astype(float)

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
    @refusing_damage("the network cannot be built from its file")
    def network(self) -> "Network":
        """A restored model's is built on first use, since an export or its vectors need none."""
        import torch

        assert self._restored is not None, "fit or restore the model first"
        network, state = self._seeded_network(0), self._restored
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
        return self.network.parameter_count()

    def forgets_at_sentence_end(self) -> bool:
        return self.network.sequence_length == 1

    def longest_context(self) -> int | None:
        if not self.forgets_at_sentence_end():
            return None
        lengths = [part.longest_context() or 0 for part in self.parts]
        return max([self.network.context_length, *lengths])
