"""A language model in the training loop: a text cut into sequences, and perplexity to validate."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from torch import Tensor

from lmduel._util import progress
from lmduel._util.arrays import Array, Floats, Ids
from lmduel.evaluation import perplexity, spread_sample
from lmduel.model import Training
from lmduel.neural.loop import TrainingLoop
from lmduel.neural.network import Network
from lmduel.neural.parallel import ALONE, current_group
from lmduel.neural.prior import Priors
from lmduel.neural.schedule import Step
from lmduel.neural.settings import TrainingSettings
from lmduel.neural.steps import Stepper


class Trainer(TrainingLoop):
    network: Network
    data: Training

    def __init__(
        self,
        network: Network,
        settings: TrainingSettings,
        data: Training,
        held_out_priors: Priors | None = None,
        priors_for: Callable[[Ids], Priors | None] = lambda ids: None,
        log_probs: Callable[[Ids], Floats] | None = None,
    ) -> None:
        self.priors_for = priors_for
        self.log_probs = log_probs or network.log_probs
        tokens = len(data.train)
        plan = settings.planned(tokens, network.parameter_count())
        self.length = min(network.sequence_length, plan.batch, tokens)
        self.sequences = min(plan.batch // self.length, tokens // self.length)
        batch = self.sequences * self.length
        # A batch with too few sequences to share is worked through whole by every process.
        group = current_group()
        sharing = group if self.sequences >= group.size else ALONE
        self.stepper = Stepper(network, settings, data.train, held_out_priors, batch, sharing)
        shape = tokens // self.length // self.sequences, batch
        super().__init__(network, settings, data, plan, shape, self.stepper.kernels, group)

    def train(self) -> dict[str, Any]:
        details = super().train()
        if self.group.size > 1:
            details["processes"] = self.stepper.group.size
        return details

    def batches(self, epoch: int) -> Array:
        """(steps, sequences): where each sequence of events begins."""
        rng = np.random.default_rng([self.data.seed, 0, epoch])
        tokens, shape = len(self.data.train), (self.steps_per_epoch, self.sequences)
        starts = np.arange(tokens // self.length, dtype=np.int32) * self.length
        if self.network.recurrent:
            starts = starts[: math.prod(shape)].reshape(shape[::-1]).T
        else:
            rng.shuffle(starts)
            starts = starts[: math.prod(shape)].reshape(shape)
        return starts if self.length == 1 else (starts + rng.integers(tokens)) % tokens

    def run_steps(self, batches: Array, schedule: list[Step], rng: np.random.Generator) -> Tensor:
        return self.stepper.run(batches, self.length, schedule, rng)

    def measure(self) -> dict[str, float]:
        """On a sample of the validation text."""
        valid, size, point = self.data.valid, 2e8 / len(self.network.vocabulary), {}
        if len(valid):
            sample = valid[spread_sample(len(valid), int(np.clip(size, 4000, 20_000)))]
            with progress.silenced():
                point["valid_loss"] = math.log(perplexity(self.log_probs(sample)))
        shown = valid if len(valid) else self.data.train
        sample = shown[spread_sample(len(shown), int(np.clip(size / 5, 1000, 4000)))]
        return point | {"accuracy": self.network.accuracy(sample, self.priors_for(sample))}

    def worst_loss(self) -> float:
        return 3 * math.log(len(self.network.vocabulary)) + 3

    def optimiser_state(self) -> list[Tensor]:
        return self.stepper.optimiser.state()
