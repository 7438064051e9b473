"""The one training loop.

Each block of steps seeds its own generator, so resuming between two gives the same weights.
"""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, field

import numpy as np
import torch
from torch import Tensor

from lmduel._util import progress
from lmduel._util.arrays import Array, Floats, Ids
from lmduel.corpora.vocabulary import count_words
from lmduel.errors import ModelError
from lmduel.evaluation import perplexity, spread_sample
from lmduel.model import Training
from lmduel.neural.body import Dropout
from lmduel.neural.checkpoint import Checkpoint
from lmduel.neural.network import Network
from lmduel.neural.optimiser import Optimiser
from lmduel.neural.output.sampler import Sampler
from lmduel.neural.prior import Priors
from lmduel.neural.schedule import scheduled
from lmduel.neural.settings import NeuralSettings

_BLOCK_STEPS = 32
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
        settings: NeuralSettings,
        data: Training,
        held_out_priors: Priors | None = None,
        priors_for: Callable[[Ids], Priors | None] = lambda ids: None,
        log_probs: Callable[[Ids], Floats] | None = None,
    ) -> None:
        self.network, self.settings, self.data = network, settings, data
        self.priors, self.priors_for = held_out_priors, priors_for
        self.log_probs = log_probs or network.log_probs
        tokens, words = len(data.train), len(network.vocabulary)
        self.plan = settings.planned(tokens, words)
        self.length = min(network.body.sequence_length, self.plan.batch, tokens)
        self.sequences = min(self.plan.batch // self.length, tokens // self.length)
        self.steps_per_epoch = tokens // self.length // self.sequences
        self.steps = self.plan.epochs * self.steps_per_epoch
        self.optimiser = Optimiser(network, adaptive=settings.recipe == "adam")
        candidates = words if settings.softmax == "exact" else settings.negatives
        self.sampler = Sampler(count_words(data.train, words), candidates)
        self.draw_probs = torch.from_numpy(self.sampler.probs).float().to(network.device)
        self.weights = network.weights()
        self.best = {name: weight.clone() for name, weight in self.weights.items()}
        self.mean = {name: w.clone() for name, w in self.weights.items() if settings.average}
        self.record = Record()
        self.checkpoint = Checkpoint(data.checkpoint, network.device.type)

    def train(self) -> Record:
        self._resume()
        while len(self.record.curve) < self.plan.epochs and not self._has_stalled():
            epoch = len(self.record.curve)
            starts = self._starts(epoch)
            while (done := self.record.steps - epoch * len(starts)) < len(starts):
                progress.report(f"epoch {epoch + 1}", self.record.steps / self.steps)
                self.train_block(starts[done : done + _BLOCK_STEPS])
                self._keep_average()
                if self.checkpoint.is_due():
                    self._save()
            self._validate()
        _copy(self.best, self.weights)
        self.checkpoint.remove()
        return self.record

    def _starts(self, epoch: int) -> Array:
        """(steps, sequences): where each sequence of events begins."""
        rng = np.random.default_rng([self.data.seed, 0, epoch])
        tokens, shape = len(self.data.train), (self.steps_per_epoch, self.sequences)
        starts = np.arange(tokens // self.length, dtype=np.int32) * self.length
        if self.network.body.recurrent:
            starts = starts[: math.prod(shape)].reshape(shape[::-1]).T
        else:
            rng.shuffle(starts)
            starts = starts[: math.prod(shape)].reshape(shape)
        return starts if self.length == 1 else (starts + rng.integers(tokens)) % tokens

    @torch.enable_grad()  # whatever the caller has set
    def train_block(self, starts: Array) -> None:
        network, record, ids = self.network, self.record, self.data.train
        rng = np.random.default_rng([self.data.seed, 1, record.steps])
        for module in network.modules():
            if isinstance(module, Dropout):
                module.rng = rng
        places = (starts[..., None] + np.arange(self.length)).reshape(len(starts), -1) % len(ids)
        windows = network.windows(ids, starts, self.length)
        targets = torch.from_numpy(ids[places]).to(network.device, torch.int64)
        candidates = torch.from_numpy(self.sampler.draw(rng, len(starts))).to(network.device)
        total = torch.zeros((), device=network.device)
        network.train()
        for step, words in enumerate(candidates):
            hidden = network.body(network.embedding(windows[step]))
            prior = self.priors and self.priors(places[step])
            loss = network.output.loss(hidden, targets[step], words, self.draw_probs[words], prior)
            loss.backward()
            self.optimiser.step(scheduled(self.settings, self.plan, record.steps, self.steps))
            record.steps += 1
            total += loss.detach()
        network.eval()
        self._require_sane(total.item() / places.size)
        record.loss += total.item() / places.shape[1]

    def _require_sane(self, loss: float) -> None:
        if not loss < 3 * math.log(len(self.network.vocabulary)) + 3:
            raise ModelError(
                f"training diverged at step {self.record.steps:,} (the loss is {loss:.3g}); "
                f"set rate below {self.plan.rate:.3g}"
            )

    def _apply_scales(self) -> None:
        for embedding in self.network.embeddings():
            embedding.apply_scale()

    def _keep_average(self) -> None:
        if self.record.steps > (1 - self.settings.average) * self.steps:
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
        point = {"epoch": len(record.curve) + 1, "train_loss": record.loss / self.steps_per_epoch}
        size = 2e8 / len(network.vocabulary)
        if len(valid):
            sample = valid[spread_sample(len(valid), int(np.clip(size, 4000, 20_000)))]
            with progress.listening(lambda step, fraction: None):
                scores = self.log_probs(sample)
            point["valid_loss"] = math.log(perplexity(scores))
        shown = valid if len(valid) else self.data.train
        sample = shown[spread_sample(len(shown), int(np.clip(size / 5, 1000, 4000)))]
        point["accuracy"] = network.accuracy(sample, self.priors_for(sample))
        record.curve.append(point)
        losses = [point.get("valid_loss", -point["epoch"]) for point in record.curve]
        if not record.best_epoch or losses[-1] < losses[record.best_epoch - 1]:
            record.best_epoch = len(losses)
            _copy(self.weights, self.best)
        if record.averaged:
            _swap(self.mean, self.weights)
        record.loss, network.body.hidden_state = 0.0, None

    def _has_stalled(self) -> bool:
        stale = len(self.record.curve) - self.record.best_epoch
        return self.settings.recipe == "paper" and stale >= _PATIENCE

    def _state(self) -> list[Tensor]:
        copies = *self.weights.values(), *self.best.values(), *self.mean.values()
        return [*copies, *self.optimiser.state()]

    def _save(self) -> None:
        scales = [embedding.scale for embedding in self.network.embeddings()]
        hidden_state = (
            [] if self.network.body.hidden_state is None else [self.network.body.hidden_state]
        )
        self.checkpoint.save(self._state() + hidden_state, [asdict(self.record), scales])

    def _resume(self) -> None:
        if not (saved := self.checkpoint.load()):
            return
        tensors, (record, scales) = saved
        self.record = Record(**record)
        for ours, theirs in zip(self._state(), tensors, strict=False):
            ours.copy_(theirs)
        for hidden_state in tensors[len(self._state()) :]:
            self.network.body.hidden_state = hidden_state.to(self.network.device)
        for embedding, scale in zip(self.network.embeddings(), scales, strict=True):
            embedding.scale = scale


def _copy(source: dict[str, Tensor], target: dict[str, Tensor]) -> None:
    for name, tensor in source.items():
        target[name].copy_(tensor)


def _swap(one: dict[str, Tensor], other: dict[str, Tensor]) -> None:
    held = {name: tensor.clone() for name, tensor in one.items()}
    _copy(other, one)
    _copy(held, other)
