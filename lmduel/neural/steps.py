"""A block of training steps: forward, backward and update, on whichever kernels the device has."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from lmduel._util.arrays import Array, Ids
from lmduel.corpora.word_counts import count_words
from lmduel.neural.devices import has_gpu_kernels, training_on, upload
from lmduel.neural.kernels.blocked_loss import product_type
from lmduel.neural.kernels.graph_replay import GraphReplay
from lmduel.neural.network import Network
from lmduel.neural.optimiser import Optimiser
from lmduel.neural.output.layer import Kernels
from lmduel.neural.output.sampler import Sampler
from lmduel.neural.parallel import ProcessGroup
from lmduel.neural.prior import Prior, Priors
from lmduel.neural.schedule import Step
from lmduel.neural.settings import TrainingSettings

if TYPE_CHECKING:
    from lmduel.neural.gpu_optimiser import GpuOptimiser


class Stepper:
    def __init__(
        self,
        network: Network,
        settings: TrainingSettings,
        ids: Ids,
        priors: Priors | None,
        batch: int,
        group: ProcessGroup,
    ) -> None:
        self.network, self.ids, self.priors, self.group = network, ids, priors, group
        words, device = len(network.vocabulary), network.device
        self.sampler = Sampler(count_words(ids, words), network.output.negatives or words, device)
        self.autocasts = settings.autocast and product_type(device) == torch.bfloat16
        self.kernels = network.output.kernels = _kernels(network, settings, group)
        self.optimiser: Optimiser | GpuOptimiser
        if self.kernels == "triton":
            from lmduel.neural import gpu_optimiser

            self.optimiser = gpu_optimiser.GpuOptimiser(network, settings, batch)
        else:
            self.optimiser = Optimiser(network, settings, batch, group)
        # A tree's paths and an n-gram's priors are found by the host, in the middle of a step.
        needs_host = getattr(settings, "softmax", None) == "tree" or priors is not None
        self.replay = GraphReplay(device) if self.kernels == "triton" and not needs_host else None

    @torch.enable_grad()  # whatever the caller has set
    def run(
        self, starts: Array, length: int, schedule: list[Step], rng: np.random.Generator
    ) -> Tensor:
        """The summed loss. `starts` is (steps, sequences), each of `length` events."""
        network, ids, device = self.network, self.ids, self.network.device
        starts = self.group.share(starts)
        places = (starts[..., None] + np.arange(length)).reshape(len(starts), -1) % len(ids)
        drawn = None if self.sampler.takes_all else self.sampler.draw(rng, len(starts))
        inputs: tuple[Any, ...] = (
            network.windows(ids, starts, length),
            upload(ids[places].astype(np.int64), device),
            None if drawn is None else upload(drawn, device),
            self._as_tensor(schedule),
            *network.hidden_state,
        )
        own_rng = rng.spawn(self.group.size)[self.group.rank]
        network.draw_masks_from(own_rng)
        network.train()
        with training_on(device, int(own_rng.integers(2**63))):
            if self.replay:
                total, *network.hidden_state = self.replay(self._steps, *inputs)
            else:
                priors = [self.priors(at) for at in places] if self.priors else ()
                total, *network.hidden_state = self._steps(*inputs, priors=priors)
        network.eval()
        self.group.all_reduce([total])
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
        *hidden_state: Tensor,
        priors: Sequence[Prior] = (),
    ) -> list[Tensor]:
        """The summed loss, and then the hidden state."""
        network, losses = self.network, []
        network.hidden_state = list(hidden_state)
        network.zero_grad()  # of a recording that failed
        for step in range(len(targets)):
            with self._autocast():
                hidden = network(windows[step]).float()
            sample = None if drawn is None else self.sampler.sample(drawn[step])
            prior = priors[step] if priors else None
            loss = network.output.loss(hidden, targets[step], sample, prior)
            loss.backward()
            self.optimiser.step(schedule[step])
            losses.append(loss.detach())
        return [torch.stack(losses).sum(), *network.hidden_state]

    def _autocast(self) -> AbstractContextManager[Any]:
        if not self.autocasts:
            return nullcontext()
        # A recorded graph must convert the weights anew at each step.
        return torch.autocast(self.network.device.type, torch.bfloat16, cache_enabled=False)


def _kernels(network: Network, settings: TrainingSettings, group: ProcessGroup) -> Kernels:
    if not settings.kernels:
        return "plain"
    # The optimiser in Triton works alone, and reads each weight as one run of memory.
    suits = group.size == 1 and all(weight.is_contiguous() for weight in network.parameters())
    return "triton" if suits and network.replayable and has_gpu_kernels(network.device) else "fused"
