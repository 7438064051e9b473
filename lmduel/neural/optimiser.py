"""One step for a whole network: AdamW under a warm-up and a linear fall, or the paper's SGD."""

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from lmduel.neural.network import Network
from lmduel.neural.settings import NeuralSettings, Plan
from lmduel.neural.table import BETA2, EPSILON, Step, Table, TableOptimiser


class Optimiser:
    def __init__(self, network: Network, settings: NeuralSettings, plan: Plan, steps: int) -> None:
        self.settings, self.plan, self.steps = settings, plan, steps
        self.tables = [TableOptimiser(m) for m in network.modules() if isinstance(m, Table)]
        self.dense = [weight for weight in network.body.parameters() if weight.numel()]
        self.moments = [[torch.zeros_like(weight) for weight in self.dense] for _ in range(2)]
        self.counters = [weight.new_zeros(()) for weight in self.dense]

    def state(self) -> list[Tensor]:
        """Everything that a step changes in place, apart from the weights."""
        lazy = [tensor for table in self.tables for tensor in (table.squares, table.updated)]
        return [*lazy, *self.moments[0], *self.moments[1], *self.counters]

    def schedule(self, done: int) -> Step:
        """The loss is a sum over the batch, so the paper's rate and decay stay per token."""
        plan = self.plan
        if self.settings.recipe == "paper":
            rate = plan.rate / (1 + 1e-8 * done * plan.batch)
            return Step(done + 1, rate, plan.decay * plan.batch, adaptive=False)
        warm_up = min(1, (done + 1) / min(50, self.steps / 10))
        # Averaging does the work of the last fall in the rate, and needs weights that still move.
        fall = max(1 - done / self.steps, self.settings.average)
        return Step(done + 1, plan.rate * warm_up * fall, plan.decay, adaptive=True)

    @torch.no_grad()
    def step(self, done: int) -> None:
        step = self.schedule(done)
        for table in self.tables:
            table.step(step)
        gradients = [weight.grad for weight in self.dense if weight.grad is not None]
        for weight in self.dense:
            weight.grad = None
            if weight.dim() > 1:
                weight.mul_(max(1 - step.rate * step.decay, 1e-3))
        if not step.adaptive:
            for weight, gradient in zip(self.dense, gradients, strict=True):
                weight.sub_(gradient, alpha=step.rate)
        elif self.dense:
            # The function, because the optimiser class spends a second importing the compiler.
            adamw(
                list(self.dense),
                [gradient.contiguous() for gradient in gradients],
                self.moments[0],
                self.moments[1],
                [],
                self.counters,
                fused=self.dense[0].device.type in ("cpu", "cuda"),
                amsgrad=False,
                beta1=0.9,
                beta2=BETA2,
                lr=step.rate,
                weight_decay=0,
                eps=EPSILON,
                maximize=False,
            )
