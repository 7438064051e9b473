"""The one training loop.

Each block of steps seeds its own generator, so resuming between two gives the same weights.
"""

import time
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from torch import Tensor

from lmduel._util import progress
from lmduel._util.arrays import Array
from lmduel._util.threads import kept_threads
from lmduel.errors import ModelError
from lmduel.neural.checkpoint import Checkpoint
from lmduel.neural.parallel import ALONE, ProcessGroup
from lmduel.neural.schedule import Step, scheduled
from lmduel.neural.settings import Plan, TrainingSettings
from lmduel.neural.trainable import Trainable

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


class Conditions(Protocol):
    """The part of a fit's data that is the same for every task."""

    @property
    def seed(self) -> int: ...

    @property
    def checkpoint(self) -> Path | None: ...

    @property
    def time_budget(self) -> float | None: ...


class TrainingLoop(ABC):
    """A subclass says what its batches are, how to take steps on them, and how to validate."""

    def __init__(
        self,
        network: Trainable,
        settings: TrainingSettings,
        data: Conditions,
        plan: Plan,
        shape: tuple[int, int],  # the steps of an epoch, and the events of a step
        kernels: str,
        group: ProcessGroup = ALONE,
    ) -> None:
        self.network, self.settings, self.data = network, settings, data
        self.plan, self.group = plan, group
        self.steps_per_epoch, self.events_per_step = shape
        self.steps = plan.epochs * self.steps_per_epoch
        work = self.events_per_step * sum(weight.numel() for weight in network.dense_weights())
        self.block_steps = int(np.clip(_BLOCK_WORK / (work + 1), 1, _MOST_BLOCK_STEPS))
        self.weights = network.weights()
        self.best = {name: weight.clone() for name, weight in self.weights.items()}
        self.mean = {name: w.clone() for name, w in self.weights.items() if settings.average}
        self.record = Record()
        kind = f"{network.device.type}-{kernels}-{self.group.size}"
        self.checkpoint = Checkpoint(data.checkpoint, kind)
        self.earlier_seconds, self._began = 0.0, time.perf_counter()  # before a checkpoint; since
        self._time_left = 1.0  # as a share of the budget
        self._next_batches: Array | None = None
        self._unread: list[tuple[Tensor, int]] = []  # blocks' losses, and their numbers of steps

    @abstractmethod
    def batches(self, epoch: int) -> Array:
        """One for each step."""

    @abstractmethod
    def run_steps(self, batches: Array, schedule: list[Step], rng: np.random.Generator) -> Tensor:
        """The summed loss."""

    @abstractmethod
    def measure(self) -> dict[str, float]:
        """A point of the training curve. The epoch with the lowest `valid_loss` is kept."""

    @abstractmethod
    def worst_loss(self) -> float:
        """For each event. Above it, training has diverged."""

    @abstractmethod
    def optimiser_state(self) -> list[Tensor]: ...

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
        return details

    def train_epoch(self, epoch: int) -> None:
        """Or the rest of it, after a checkpoint."""
        batches = self.batches(epoch) if self._next_batches is None else self._next_batches
        while (done := self.record.steps - epoch * len(batches)) < len(batches):
            progress.report(f"epoch {epoch + 1}", self.record.steps / self.steps)
            self.train_block(batches[done : done + self.block_steps])
            self._keep_average()
            seconds, is_due = self.group.broadcast((self._seconds(), self.checkpoint.is_due()))
            if self.data.time_budget:
                self._time_left = 1 - seconds / self.data.time_budget
            if self._time_left <= 0:
                break
            if is_due:
                self._save()
        # Shuffled now, while a GPU is still busy with this epoch.
        self._next_batches = self.batches(epoch + 1) if epoch + 1 < self.plan.epochs else None
        self._read_losses()

    def train_block(self, batches: Array) -> None:
        done = self.record.steps
        rng = np.random.default_rng([self.data.seed, 1, done])
        schedule = [
            scheduled(self.settings, self.plan, step, self.steps, self._left_after(step))
            for step in range(done, done + len(batches))
        ]
        with kept_threads():
            self._unread.append((self.run_steps(batches, schedule, rng), len(batches)))
        self.record.steps += len(batches)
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
            summed = total.item() / self.events_per_step
            if not summed / steps < self.worst_loss():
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
        """Keep the weights if they are the best yet."""
        self._apply_scales()
        record = self.record
        if record.averaged:
            _swap(self.mean, self.weights)
        steps = record.steps - len(record.curve) * self.steps_per_epoch
        point = {"epoch": len(record.curve) + 1, "train_loss": record.loss / max(steps, 1)}
        record.curve.append(self.group.broadcast(point | self.measure()))
        losses = [point.get("valid_loss", -point["epoch"]) for point in record.curve]
        if not record.best_epoch or losses[-1] < losses[record.best_epoch - 1]:
            record.best_epoch = len(losses)
            _copy(self.weights, self.best)
        if record.averaged:
            _swap(self.mean, self.weights)
        record.loss, self.network.hidden_state = 0.0, []

    def _stops_early(self) -> bool:
        stale = len(self.record.curve) - self.record.best_epoch
        return self._time_left <= 0 or (self.settings.recipe == "paper" and stale >= _PATIENCE)

    def _state(self) -> list[Tensor]:
        copies = *self.weights.values(), *self.best.values(), *self.mean.values()
        return [*copies, *self.optimiser_state()]

    def _save(self) -> None:
        self._read_losses()
        scales = [embedding.scale for embedding in self.network.embeddings()]
        hidden_states = self.group.all_gather([one.cpu() for one in self.network.hidden_state])
        if self.group.rank == 0:
            tensors = self._state() + [one for state in hidden_states for one in state]
            self.checkpoint.save(tensors, [asdict(self.record), scales, self._seconds()])

    def _resume(self) -> None:
        if not (saved := self.group.broadcast(self.checkpoint.load())):
            return
        tensors, (record, scales, self.earlier_seconds) = saved
        self.record = Record(**record)
        for ours, theirs in zip(self._state(), tensors, strict=False):
            ours.copy_(theirs)
        hidden_states = tensors[len(self._state()) :]
        size = len(hidden_states) // self.group.size
        own = hidden_states[self.group.rank * size :][:size]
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
