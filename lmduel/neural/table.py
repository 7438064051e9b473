"""A matrix with a row for each word, of which one training step reads and changes only a few.

The rule is AdamW without momentum. Under it, a row without a gradient only shrinks, which one
factor for the whole table keeps track of, so a step's cost does not depend on the vocabulary.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from lmduel._util.arrays import Array
from lmduel._util.compiled import fast_math_kernel, kernel

BETA2, EPSILON = 0.999, 1e-8
# A softmax pushes every word down a little at each step. Adam would blow that up into a full step
# for the words that never come, so on the output side it does not scale up gradients below this.
OUTPUT_EPSILON = 1e-2


class Table(nn.Module):
    def __init__(
        self, rows: int, width: int, decays: bool = True, epsilon: float = EPSILON
    ) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(rows, width), requires_grad=False)
        self.decays, self.epsilon = decays, epsilon
        self.scale = 1.0  # the true values are weight x scale
        self.read: list[tuple[Tensor, Tensor]] = []  # this step's ids, and the rows handed out

    def forward(self, ids: Tensor) -> Tensor:
        rows = self.weight.index_select(0, ids.flatten())
        if self.scale != 1:
            rows *= self.scale
        if self.training:
            self.read.append((ids.flatten(), rows.requires_grad_()))
        return rows.view(*ids.shape, -1)

    def settle(self) -> None:
        self.weight.mul_(self.scale)
        self.scale = 1.0


@dataclass(frozen=True)
class Step:
    number: int  # from 1
    rate: float
    decay: float
    adaptive: bool  # False: plain gradient descent


class TableOptimiser:
    def __init__(self, table: Table) -> None:
        self.table = table
        self.squares = torch.zeros_like(table.weight)  # the running mean of the gradient's square
        self.updated = torch.zeros(len(table.weight), dtype=torch.int64)  # each row's last step
        self.slots = np.full(len(table.weight), -1, np.int32)

    def step(self, step: Step) -> None:
        table = self.table
        gradients = [(ids, rows.grad) for ids, rows in table.read if rows.grad is not None]
        table.read.clear()
        table.scale *= max(1 - step.rate * step.decay * table.decays, 1e-3)
        if table.scale < 0.01:
            table.settle()
        update = self.update_rows if table.weight.is_cpu else self.update_all
        update(gradients, step)

    def update_all(self, gradients: list[tuple[Tensor, Tensor]], step: Step) -> None:
        """On a GPU, a pass over the whole table costs less than finding the rows."""
        total = torch.zeros_like(self.squares)
        for ids, gradient in gradients:
            total.index_put_((ids,), gradient, accumulate=True)
        if step.adaptive:
            self.squares.lerp_(total * total, 1 - BETA2)
            total /= (self.squares / (1 - BETA2**step.number)).sqrt_().add_(self.table.epsilon)
        self.table.weight.sub_(total, alpha=step.rate / self.table.scale)

    def update_rows(self, gradients: list[tuple[Tensor, Tensor]], step: Step) -> None:
        ids = np.concatenate([ids.numpy() for ids, _ in gradients])
        origins = tuple(gradient.contiguous().numpy() for _, gradient in gradients)
        _update(
            self.table.weight.numpy(),
            self.squares.numpy(),
            self.updated.numpy(),
            ids,
            *_chain(ids, self.slots),
            origins,
            step.number if step.adaptive else 0,
            step.rate / self.table.scale,
            self.table.epsilon,
        )


@kernel
def _chain(ids: Array, slots: Array) -> tuple[Array, Array]:
    """Where each different id first occurs, and for each place the next one with its id, or -1."""
    following, firsts, found = np.empty(len(ids), np.int32), np.empty(len(ids), np.int32), 0
    for at in range(len(ids) - 1, -1, -1):
        following[at], slots[ids[at]] = slots[ids[at]], at
    for at in range(len(ids)):
        firsts[found] = at
        found += slots[ids[at]] == at
        slots[ids[at]] = -1
    return firsts[:found], following


@fast_math_kernel
def _update(
    weight: Array,
    squares: Array,
    updated: Array,
    ids: Array,
    firsts: Array,
    following: Array,
    gradients: tuple[Array, ...],
    number: int,
    rate: float,
    epsilon: float,
) -> None:
    width = weight.shape[1]
    total = np.zeros(width, np.float32)
    pace, fresh = np.float32(rate), np.float32(1 - BETA2)
    unbias = np.float32(1 / (1 - BETA2 ** max(number, 1)))
    for first in firsts:
        at, row = first, ids[first]
        origin = start = 0
        while at >= 0:
            while at >= start + len(gradients[origin]):
                start += len(gradients[origin])
                origin += 1
            gradient = gradients[origin]
            for column in range(width):
                total[column] += gradient[np.uint64(at - start), column]
            at = following[at]
        if number:
            faded = np.float32(BETA2 ** (number - updated[row]))
            updated[row] = number
            for column in range(width):
                square = faded * squares[row, column] + fresh * total[column] * total[column]
                squares[row, column] = square + np.float32(1e-30)  # denormals are slow
                total[column] /= np.sqrt(square * unbias) + np.float32(epsilon)
        for column in range(width):
            weight[row, column] -= pace * total[column]
            total[column] = 0
