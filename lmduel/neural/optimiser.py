"""One step for a whole network: Muon or AdamW, or the paper's SGD."""

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from lmduel.neural.devices import tf32
from lmduel.neural.embedding import EmbeddingOptimiser
from lmduel.neural.kernels.sparse_rows import SparseRowOptimiser
from lmduel.neural.muon import muon_update
from lmduel.neural.parallel import ALONE, ProcessGroup
from lmduel.neural.schedule import BETA1, BETA2, EPSILON, Step
from lmduel.neural.settings import TrainingSettings
from lmduel.neural.trainable import Trainable


class Optimiser:
    def __init__(
        self,
        network: Trainable,
        settings: TrainingSettings,
        batch: int,
        group: ProcessGroup = ALONE,
    ) -> None:
        self.adaptive, self.group = settings.recipe != "paper", group
        self.max_grad_norm = settings.clip * batch  # the loss is a sum
        is_sparse = settings.kernels and network.device.type == "cpu"
        kind = SparseRowOptimiser if is_sparse else EmbeddingOptimiser
        self.embeddings = [kind(embedding, self.adaptive) for embedding in network.embeddings()]
        self.dense = network.dense_weights()
        self.matrices, self.non_muon = network.weight_groups(settings.recipe)
        self.momenta = [torch.zeros_like(weight) for weight in self.matrices]
        self.exp_avgs = [torch.zeros_like(weight) for weight in self.non_muon]
        self.exp_avg_sqs = [torch.zeros_like(weight) for weight in self.non_muon]
        self.counters = [weight.new_zeros(()) for weight in self.non_muon]

    def state(self) -> list[Tensor]:
        """Everything that a step changes in place, apart from the weights."""
        sparse = [tensor for embedding in self.embeddings for tensor in embedding.state()]
        return [*sparse, *self.momenta, *self.exp_avgs, *self.exp_avg_sqs, *self.counters]

    @torch.no_grad()
    def step(self, row: Tensor) -> None:
        """`row` holds the fields of a `Step`."""
        number, *fields = row.tolist()
        step = Step(int(number), *fields)
        for one in self.embeddings:
            one.step(self.group.gather_rows(one.embedding.take_gradients()), step)
        for weight in self.dense:
            if weight.grad is None:  # this step did not use it
                weight.grad = torch.zeros_like(weight)
            if weight.dim() > 1:
                weight.mul_(step.shrink)
        self.group.all_reduce(_gradients(self.dense))
        if self.max_grad_norm:
            nn.utils.clip_grad_norm_(self.dense, self.max_grad_norm)
        self._update_matrices(step)
        self._update_non_muon(step)
        for weight in self.dense:
            weight.grad = None

    @tf32(allowed=False)  # iterations on XXᵀ square the rounding error
    def _update_matrices(self, step: Step) -> None:
        grads = _gradients(self.matrices)
        for weight, grad, momentum in zip(self.matrices, grads, self.momenta, strict=True):
            weight.sub_(muon_update(grad, momentum), alpha=step.learning_rate)

    def _update_non_muon(self, step: Step) -> None:
        grads = _gradients(self.non_muon)
        if not self.adaptive:
            for weight, grad in zip(self.non_muon, grads, strict=True):
                weight.sub_(grad, alpha=step.learning_rate)
        elif self.non_muon:
            # The function, because the optimiser class spends a second importing the compiler.
            adamw(
                list(self.non_muon),
                [grad.contiguous() for grad in grads],
                self.exp_avgs,
                self.exp_avg_sqs,
                [],
                self.counters,
                fused=self.non_muon[0].device.type in ("cpu", "cuda"),
                amsgrad=False,
                beta1=BETA1,
                beta2=BETA2,
                lr=step.learning_rate,
                weight_decay=0,
                eps=EPSILON,
                maximize=False,
            )


def _gradients(weights: list[nn.Parameter]) -> list[Tensor]:
    return [weight.grad for weight in weights if weight.grad is not None]
