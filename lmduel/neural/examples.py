"""A module in the training loop whose data are separate examples, such as sentence pairs."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lmduel._util.arrays import Array
from lmduel.neural.devices import tf32, training_on
from lmduel.neural.loop import Conditions, TrainingLoop
from lmduel.neural.optimiser import Optimiser
from lmduel.neural.schedule import Step
from lmduel.neural.settings import Plan, TrainingSettings
from lmduel.neural.trainable import Trainable


class Objective(ABC):
    """What a module is to learn from its examples."""

    events: int  # the terms of an epoch's loss: words, or examples
    worst_loss = math.inf  # for each event; above it, training has diverged

    def batches(self, size: int, rng: np.random.Generator) -> list[Array]:
        """The examples of each step, with about `size` events. Every epoch has as many steps."""
        return np.array_split(rng.permutation(self.events), math.ceil(self.events / size))

    @abstractmethod
    def loss(self, examples: Array, rng: np.random.Generator) -> Tensor:
        """Summed over their events."""

    def valid_loss(self) -> float | None:
        """For each event; None keeps the last epoch."""
        return None


def train_on_examples(
    network: Trainable, objective: Objective, settings: TrainingSettings, data: Conditions
) -> dict[str, Any]:
    plan = settings.planned(objective.events, network.parameter_count())
    details = _ExampleTrainer(network, objective, settings, data, plan).train()
    return details | {"device": network.device_name()}


class _ExampleTrainer(TrainingLoop):
    def __init__(
        self,
        network: Trainable,
        objective: Objective,
        settings: TrainingSettings,
        data: Conditions,
        plan: Plan,
    ) -> None:
        self.objective = objective
        steps = len(objective.batches(plan.batch, np.random.default_rng(0)))
        kernels = "fused" if settings.kernels else "plain"
        super().__init__(network, settings, data, plan, (steps, objective.events // steps), kernels)
        self.optimiser = Optimiser(network, settings, self.events_per_step)

    def batches(self, epoch: int) -> Array:
        rng = np.random.default_rng([self.data.seed, 0, epoch])
        return np.fromiter(self.objective.batches(self.plan.batch, rng), object)

    @torch.enable_grad()  # whatever the caller has set
    def run_steps(self, batches: Array, schedule: list[Step], rng: np.random.Generator) -> Tensor:
        network, losses = self.network, []
        network.draw_masks_from(rng)
        network.train()
        with training_on(network.device, int(rng.integers(2**63))):
            for examples, step in zip(batches, schedule, strict=True):
                loss = self.objective.loss(examples, rng)
                loss.backward()
                self.optimiser.step(torch.tensor(step, dtype=torch.float64))
                losses.append(loss.detach())
        network.eval()
        return torch.stack(losses).sum()

    @torch.no_grad()
    @tf32(allowed=False)
    def measure(self) -> dict[str, float]:
        loss = self.objective.valid_loss()
        return {} if loss is None else {"valid_loss": loss}

    def worst_loss(self) -> float:
        return self.objective.worst_loss

    def optimiser_state(self) -> list[Tensor]:
        return self.optimiser.state()
