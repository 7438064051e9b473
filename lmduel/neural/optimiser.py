"""One step for a whole network: AdamW, or the paper's SGD."""

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from lmduel.neural.embedding import Embedding, EmbeddingOptimiser
from lmduel.neural.kernels.sparse_rows import SparseRowOptimiser
from lmduel.neural.schedule import BETA1, BETA2, EPSILON, Step


class Optimiser:
    def __init__(
        self, embeddings: list[Embedding], dense: list[nn.Parameter], adaptive: bool
    ) -> None:
        self.adaptive = adaptive
        kind = SparseRowOptimiser if embeddings[0].weight.is_cpu else EmbeddingOptimiser
        self.embeddings = [kind(embedding, adaptive) for embedding in embeddings]
        self.dense = dense
        self.exp_avgs = [torch.zeros_like(weight) for weight in self.dense]
        self.exp_avg_sqs = [torch.zeros_like(weight) for weight in self.dense]
        self.counters = [weight.new_zeros(()) for weight in self.dense]

    def state(self) -> list[Tensor]:
        """Everything that a step changes in place, apart from the weights."""
        sparse = [tensor for embedding in self.embeddings for tensor in embedding.state()]
        return [*sparse, *self.exp_avgs, *self.exp_avg_sqs, *self.counters]

    @torch.no_grad()
    def step(self, row: Tensor) -> None:
        """`row` holds the fields of a `Step`."""
        number, *fields = row.tolist()
        step = Step(int(number), *fields)
        for embedding in self.embeddings:
            embedding.step(step)
        gradients = [weight.grad for weight in self.dense if weight.grad is not None]
        for weight in self.dense:
            weight.grad = None
            if weight.dim() > 1:
                weight.mul_(step.shrink)
        if not self.adaptive:
            for weight, gradient in zip(self.dense, gradients, strict=True):
                weight.sub_(gradient, alpha=step.learning_rate)
        elif self.dense:
            # The function, because the optimiser class spends a second importing the compiler.
            adamw(
                list(self.dense),
                [gradient.contiguous() for gradient in gradients],
                self.exp_avgs,
                self.exp_avg_sqs,
                [],
                self.counters,
                fused=self.dense[0].device.type in ("cpu", "cuda"),
                amsgrad=False,
                beta1=BETA1,
                beta2=BETA2,
                lr=step.learning_rate,
                weight_decay=0,
                eps=EPSILON,
                maximize=False,
            )
