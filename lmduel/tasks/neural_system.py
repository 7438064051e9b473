"""A system that is one network. torch is imported only when one is fitted or run."""

from abc import abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, Generic, TypeVar

from lmduel._util.tensorfile import refusing_damage
from lmduel.model import Kind, State
from lmduel.neural.settings import TrainingSettings
from lmduel.tasks.system import Conditions, System

if TYPE_CHECKING:
    from lmduel.neural.examples import Objective
    from lmduel.neural.trainable import Trainable

Module = TypeVar("Module", bound="Trainable")


class NeuralSystem(System, Generic[Module]):
    settings: TrainingSettings
    kind: Kind = "neural"
    seeded = True
    _stored: State

    @abstractmethod
    def new_network(self) -> Module:
        """With random weights, from torch's generator."""

    def untrained(self, conditions: Conditions) -> Module:
        from lmduel.neural.devices import choose_device, seeded_generator

        with seeded_generator(conditions.seed):
            network = self.new_network().eval()
        self.network = network.to(choose_device(conditions.device, self.notes))
        return network

    def train(self, objective: "Objective", conditions: Conditions) -> None:
        from lmduel.neural.examples import train_on_examples

        self.details |= train_on_examples(self.network, objective, self.settings, conditions)

    @cached_property
    @refusing_damage("the network cannot be built from its file")
    def network(self) -> Module:
        """A restored system's is built on first use."""
        import torch

        network = self.untrained(Conditions(device="cpu"))
        for name, weight in network.weights().items():
            weight.copy_(torch.from_numpy(self._stored[f"network/{name}"]))
        return network

    def state(self) -> State:
        weights = self.network.weights()
        return super().state() | {
            f"network/{name}": weight.cpu().numpy() for name, weight in weights.items()
        }

    def restore(self, state: State) -> None:
        super().restore(state)
        self._stored = state

    def move_to(self, device: str) -> None:
        from lmduel.neural.devices import choose_device

        super().move_to(device)
        self.network.to(choose_device(device, self.notes))

    def parameters(self) -> int:
        return self.network.parameter_count()
