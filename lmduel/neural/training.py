"""The one training loop.

Each block of steps seeds its own generator, so resuming between two gives the same weights.
"""

import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from torch import Tensor

from lmduel._util import progress
from lmduel._util.arrays import Array, Floats, Ids
from lmduel.errors import ModelError
from lmduel.evaluation import perplexity, spread_sample
from lmduel.model import Training
from lmduel.neural.checkpoint import Checkpoint
from lmduel.neural.network import Network
from lmduel.neural.parallel import ALONE, current_team
from lmduel.neural.prior import Priors
from lmduel.neural.schedule import scheduled
from lmduel.neural.settings import TrainingSettings
from lmduel.neural.steps import Stepper

_MOST_BLOCK_STEPS = 32
_BLOCK_WORK = 2e10  # weights x events: about a second on a CPU, so that a budget can be kept
_UNREAD_BLOCKS = 32  # reading a loss makes a GPU wait for the next block, so it is done seldom
_PATIENCE = 2  # epochs without a gain on validation, after which the paper's recipe stops


@dataclass
class Record:
    steps: int = 0
    loss: float = 0.0  # summed over this epoch
    averaged: int = 0
    best_epoch: int = 0
    curve: list[dict[str, float]] = field(default_factory=list)


class Trainer:
    def __init__(
        self,
        network: Network,
        settings: TrainingSettings,
        data: Training,
        held_out_priors: Priors | None = None,
        priors_for: Callable[[Ids], Priors | None] = lambda ids: None,
        log_probs: Callable[[Ids], Floats] | None = None,
    ) -> None:
        self.network, self.settings, self.data = network, settings, data
        self.priors_for = priors_for
        self.log_probs = log_probs or network.log_probs
        tokens = len(data.train)
        self.plan = settings.planned(tokens, network.parameter_count())
        self.length = min(network.sequence_length, self.plan.batch, tokens)
        self.sequences = min(self.plan.batch // self.length, tokens // self.length)
        self.steps_per_epoch = tokens // self.length // self.sequences
        self.steps = self.plan.epochs * self.steps_per_epoch
        batch = self.sequences * self.length
        work = batch * sum(weight.numel() for weight in network.dense_weights())
        self.block_steps = int(np.clip(_BLOCK_WORK / (work + 1), 1, _MOST_BLOCK_STEPS))
        # A batch with too few sequences to share is worked through whole by every process.
        self.team = current_team()
        sharing = self.team if self.sequences >= self.team.size else ALONE
        self.stepper = Stepper(network, settings, data.train, held_out_priors, batch, sharing)
        self.weights = network.weights()
        self.best = {name: weight.clone() for name, weight in self.weights.items()}
        self.mean = {name: w.clone() for name, w in self.weights.items() if settings.average}
        self.record = Record()
        kind = f"{network.device.type}-{self.stepper.kernels}-{self.team.size}"
        self.checkpoint = Checkpoint(data.checkpoint, kind)
        self.earlier_seconds, self._began = 0.0, time.perf_counter()  # before a checkpoint; since
        self._time_left = 1.0  # as a share of the budget
        self._next_starts: Array | None = None
        self._unread: list[tuple[Tensor, int]] = []  # blocks' losses, and their numbers of steps

    def train(self) -> dict[str, Any]:
        """Leaves the network with the weights of its best epoch, and returns what was done."""
        self._resume()
        while len(self.record.curve) < self.plan.epochs and not self._stops_early():
            self.train_epoch(len(self.record.curve))
            self._validate()
        _copy(self.best, self.weights)
        self.checkpoint.remove()
        details = self.plan.model_dump()
        details |= {"best_epoch": self.record.best_epoch, "curve": self.record.curve}
        if self.earlier_seconds:
            details["earlier_seconds"] = self.earlier_seconds
        if self._time_left <= 0 and self.record.steps < self.steps:
            details["cut_short"] = self.record.steps / self.steps
        if self.team.size > 1:
            details["processes"] = self.stepper.team.size
        return details

    def train_epoch(self, epoch: int) -> None:
        """Or the rest of it, after a checkpoint."""
        starts = self._starts(epoch) if self._next_starts is None else self._next_starts
        while (done := self.record.steps - epoch * len(starts)) < len(starts):
            progress.report(f"epoch {epoch + 1}", self.record.steps / self.steps)
            self.train_block(starts[done : done + self.block_steps])
            self._keep_average()
            seconds, is_due = self.team.from_first((self._seconds(), self.checkpoint.is_due()))
            if self.data.time_budget:
                self._time_left = 1 - seconds / self.data.time_budget
            if self._time_left <= 0:
                break
            if is_due:
                self._save()
        # Shuffled now, while a GPU is still busy with this epoch.
        self._next_starts = self._starts(epoch + 1) if epoch + 1 < self.plan.epochs else None
        self._read_losses()

    def _starts(self, epoch: int) -> Array:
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

    def train_block(self, starts: Array) -> None:
        done = self.record.steps
        rng = np.random.default_rng([self.data.seed, 1, done])
        schedule = [
            scheduled(self.settings, self.plan, step, self.steps, self._left_after(step))
            for step in range(done, done + len(starts))
        ]
        self._unread.append((self.stepper.run(starts, self.length, schedule, rng), len(starts)))
        self.record.steps += len(starts)
        if self.network.device.type == "cpu" or len(self._unread) == _UNREAD_BLOCKS:
            self._read_losses()

    def _left_after(self, steps: int) -> float:
        """The share of training that is to come.

        A budget that will run out takes over in its second half, so that the learning rate has
        fallen by then. One that is ample changes nothing.
        """
        return min(1 - steps / self.steps, 2 * self._time_left)

    def _seconds(self) -> float:
        return self.earlier_seconds + time.perf_counter() - self._began

    def _read_losses(self) -> None:
        for total, steps in self._unread:
            summed = total.item() / (self.sequences * self.length)
            if not summed / steps < 3 * math.log(len(self.network.vocabulary)) + 3:
                raise ModelError(
                    f"training diverged at step {self.record.steps:,} "
                    f"(the loss is {summed / steps:.3g}); set rate below {self.plan.rate:.3g}"
                )
            self.record.loss += summed
        self._unread.clear()

    def _apply_scales(self) -> None:
        for embedding in self.network.embeddings():
            embedding.apply_scale()

    def _keep_average(self) -> None:
        if self._left_after(self.record.steps) < self.settings.average:
            self._apply_scales()
            self.record.averaged += 1
            for name, mean in self.mean.items():
                if mean.is_floating_point():
                    mean.lerp_(self.weights[name], 1 / self.record.averaged)

    def _validate(self) -> None:
        """Score a sample of the validation text, and keep the weights if they are the best yet."""
        self._apply_scales()
        record, network, valid = self.record, self.network, self.data.valid
        if record.averaged:
            _swap(self.mean, self.weights)
        steps = record.steps - len(record.curve) * self.steps_per_epoch
        point = {"epoch": len(record.curve) + 1, "train_loss": record.loss / max(steps, 1)}
        size = 2e8 / len(network.vocabulary)
        if len(valid):
            sample = valid[spread_sample(len(valid), int(np.clip(size, 4000, 20_000)))]
            with progress.listening(lambda step, fraction: None):
                scores = self.log_probs(sample)
            point["valid_loss"] = math.log(perplexity(scores))
        shown = valid if len(valid) else self.data.train
        sample = shown[spread_sample(len(shown), int(np.clip(size / 5, 1000, 4000)))]
        point["accuracy"] = network.accuracy(sample, self.priors_for(sample))
        record.curve.append(self.team.from_first(point))
        losses = [point.get("valid_loss", -point["epoch"]) for point in record.curve]
        if not record.best_epoch or losses[-1] < losses[record.best_epoch - 1]:
            record.best_epoch = len(losses)
            _copy(self.weights, self.best)
        if record.averaged:
            _swap(self.mean, self.weights)
        record.loss, network.hidden_state = 0.0, []

    def _stops_early(self) -> bool:
        stale = len(self.record.curve) - self.record.best_epoch
        return self._time_left <= 0 or (self.settings.recipe == "paper" and stale >= _PATIENCE)

    def _state(self) -> list[Tensor]:
        copies = *self.weights.values(), *self.best.values(), *self.mean.values()
        return [*copies, *self.stepper.optimiser.state()]

    def _save(self) -> None:
        self._read_losses()
        scales = [embedding.scale for embedding in self.network.embeddings()]
        hidden_states = self.team.from_all([one.cpu() for one in self.network.hidden_state])
        if self.team.rank == 0:
            tensors = self._state() + [one for state in hidden_states for one in state]
            self.checkpoint.save(tensors, [asdict(self.record), scales, self._seconds()])

    def _resume(self) -> None:
        if not (saved := self.team.from_first(self.checkpoint.load())):
            return
        tensors, (record, scales, self.earlier_seconds) = saved
        self.record = Record(**record)
        for ours, theirs in zip(self._state(), tensors, strict=False):
            ours.copy_(theirs)
        hidden_states = tensors[len(self._state()) :]
        size = len(hidden_states) // self.team.size
        own = hidden_states[self.team.rank * size :][:size]
        self.network.hidden_state = [one.to(self.network.device) for one in own]
        for embedding, scale in zip(self.network.embeddings(), scales, strict=True):
            embedding.scale = scale


def _copy(source: dict[str, Tensor], target: dict[str, Tensor]) -> None:
    for name, tensor in source.items():
        target[name].copy_(tensor)


def _swap(one: dict[str, Tensor], other: dict[str, Tensor]) -> None:
    held = {name: tensor.clone() for name, tensor in one.items()}
    _copy(other, one)
    _copy(held, other)
