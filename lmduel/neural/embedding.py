"""A matrix with a row for each word, of which one training step reads and changes only a few.

The rule is AdamW without momentum. Under it, a row without a gradient only shrinks, which one
factor for the whole matrix keeps track of, so a step's cost need not depend on the vocabulary.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from lmduel.neural.schedule import BETA2, EPSILON, Step

# A softmax lowers every word a little at each step. Adam would blow that up into a full step
# for the words that never come, so on the output side it does not scale up gradients below this.
OUTPUT_EPSILON = 1e-2

RowGradients = list[tuple[Tensor, Tensor]]
"""For each lookup, its ids and the gradient of each one's row."""


class Embedding(nn.Module):
    def __init__(
        self, rows: int, width: int, decays: bool = True, epsilon: float = EPSILON
    ) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(rows, width), requires_grad=False)
        self.decays, self.epsilon = decays, epsilon
        self.scale = 1.0  # the true values are weight x scale
        self._lookups: list[tuple[Tensor, Tensor]] = []  # this step's ids, and their rows
        self._added: RowGradients = []
        # A gradient for every row, which a GPU may still be working on.
        self.whole_gradient: Callable[[], Tensor] | None = None

    def forward(self, ids: Tensor) -> Tensor:
        rows = self.weight.index_select(0, ids.flatten())
        if self.scale != 1:
            rows *= self.scale
        if self.training:
            self._lookups.append((ids.flatten(), rows.requires_grad_()))
        return rows.view(*ids.shape, -1)

    def add_gradient(self, ids: Tensor, gradient: Tensor) -> None:
        """For rows that a kernel has read without a lookup."""
        self._added.append((ids, gradient))

    def take_gradients(self) -> RowGradients:
        found = [(ids, rows.grad) for ids, rows in self._lookups if rows.grad is not None]
        found += self._added
        self._lookups.clear()
        self._added.clear()
        return found

    def apply_scale(self) -> None:
        self.weight.mul_(self.scale)
        self.scale = 1.0


def input_embedding(words: int, width: int) -> Embedding:
    """Small random vectors. The last row is `<s>`."""
    embedding = Embedding(words + 1, width)
    embedding.weight.normal_(0, 0.1)
    return embedding


class EmbeddingOptimiser:
    """In plain torch, with a pass over the whole matrix. Not `adaptive`, it is plain SGD."""

    def __init__(self, embedding: Embedding, adaptive: bool) -> None:
        self.embedding, self.adaptive = embedding, adaptive
        self.exp_avg_sq = torch.zeros_like(embedding.weight)

    def state(self) -> list[Tensor]:
        return [self.exp_avg_sq]

    def step(self, gradients: RowGradients, step: Step) -> None:
        embedding = self.embedding
        if embedding.decays:
            embedding.scale *= step.shrink
        if embedding.scale < 0.01:
            embedding.apply_scale()
        self.update(gradients, step)

    def update(self, gradients: RowGradients, step: Step) -> None:
        embedding, grad = self.embedding, torch.zeros_like(self.exp_avg_sq)
        for ids, gradient in gradients:
            grad.index_put_((ids,), gradient, accumulate=True)
        if self.adaptive:
            self.exp_avg_sq.lerp_(grad * grad, 1 - BETA2)
            grad /= (self.exp_avg_sq / step.correction2).sqrt_().add_(embedding.epsilon)
        embedding.weight.sub_(grad, alpha=step.learning_rate / embedding.scale)
