"""A block of training steps: forward, backward and update, on whichever kernels the device has."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from lmduel._util.arrays import Array, Ids
from lmduel.corpora.vocabulary import count_words
from lmduel.neural.body import Dropout
from lmduel.neural.devices import has_gpu_kernels, training_on, upload
from lmduel.neural.kernels.graph_replay import GraphReplay
from lmduel.neural.network import Network
from lmduel.neural.optimiser import Optimiser
from lmduel.neural.output.sampler import Sample, Sampler
from lmduel.neural.prior import Prior, Priors
from lmduel.neural.schedule import Step
from lmduel.neural.settings import NeuralSettings

if TYPE_CHECKING:
    from lmduel.neural.kernels.gpu_optimiser import GpuOptimiser


class Stepper:
    def __init__(
        self, network: Network, settings: NeuralSettings, ids: Ids, priors: Priors | None
    ) -> None:
        self.network, self.ids, self.priors = network, ids, priors
        words, device = len(network.vocabulary), network.device
        candidates = words if settings.softmax == "exact" else settings.negatives
        self.sampler = Sampler(count_words(ids, words), candidates)
        self.draw_probs = torch.from_numpy(self.sampler.probs).float().to(device)
        self.optimiser = _optimiser(network, adaptive=settings.recipe == "adam")
        # A tree's paths and an n-gram's priors are found by the host, in the middle of a step.
        needs_host = settings.softmax == "tree" or priors is not None
        self.replay = GraphReplay(device) if has_gpu_kernels(device) and not needs_host else None

    @torch.enable_grad()  # whatever the caller has set
    def run(
        self, starts: Array, length: int, schedule: list[Step], rng: np.random.Generator
    ) -> Tensor:
        """The summed loss. `starts` is (steps, sequences), each of `length` events."""
        network, ids, device = self.network, self.ids, self.network.device
        places = (starts[..., None] + np.arange(length)).reshape(len(starts), -1) % len(ids)
        drawn = None if self.sampler.takes_all else self.sampler.draw(rng, len(starts))
        inputs = (
            network.windows(ids, starts, length),
            upload(ids[places].astype(np.int64), device),
            None if drawn is None else upload(drawn, device),
            self._as_tensor(schedule),
            network.body.hidden_state,
        )
        for module in network.modules():
            if isinstance(module, Dropout):
                module.rng = rng
        network.train()
        with training_on(device, rng):
            if self.replay:
                total, network.body.hidden_state = self.replay(self._steps, *inputs)
            else:
                priors = [self.priors(at) for at in places] if self.priors else ()
                total, network.body.hidden_state = self._steps(*inputs, priors)
        network.eval()
        assert total is not None
        return total

    def _as_tensor(self, schedule: list[Step]) -> Tensor:
        """A row for each step, where the optimiser reads it."""
        if isinstance(self.optimiser, Optimiser):
            return torch.tensor(schedule, dtype=torch.float64)
        return upload(np.array(schedule, np.float32), self.network.device)

    def _steps(
        self,
        windows: Tensor,  # (steps, sequences, context_length - 1 + length)
        targets: Tensor,  # (steps, events)
        drawn: Tensor | None,  # (steps, candidates), or None for every word
        schedule: Tensor,
        hidden_state: Tensor | None,
        priors: Sequence[Prior] = (),
    ) -> tuple[Tensor, Tensor | None]:
        network, losses = self.network, []
        network.body.hidden_state = hidden_state
        for step in range(len(targets)):
            hidden = network.body(network.embedding(windows[step]))
            sample = None if drawn is None else Sample(drawn[step], self.draw_probs[drawn[step]])
            prior = priors[step] if priors else None
            loss = network.output.loss(hidden, targets[step], sample, prior)
            loss.backward()
            self.optimiser.step(schedule[step])
            losses.append(loss.detach())
        return torch.stack(losses).sum(), network.body.hidden_state


def _optimiser(network: Network, adaptive: bool) -> "Optimiser | GpuOptimiser":
    dense = [weight for weight in network.body.parameters() if weight.numel()]
    if not has_gpu_kernels(network.device):
        return Optimiser(network.embeddings(), dense, adaptive)
    from lmduel.neural.kernels.gpu_optimiser import GpuOptimiser

    return GpuOptimiser(network.embeddings(), dense, adaptive)
