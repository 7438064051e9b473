"""An embedding's update on the CPU, which visits only the rows that have a gradient."""

import math

import numpy as np
import torch
from torch import Tensor

from lmduel._util.arrays import Array
from lmduel._util.compiled import fast_math_kernel, kernel
from lmduel._util.threads import over_spans
from lmduel.neural.embedding import Embedding, EmbeddingOptimiser, RowGradients
from lmduel.neural.schedule import BETA2, Step

_WORTH_A_THREAD = 1 << 16  # weights


class SparseRowOptimiser(EmbeddingOptimiser):
    def __init__(self, embedding: Embedding, adaptive: bool) -> None:
        super().__init__(embedding, adaptive)
        self.last_step = torch.zeros(len(embedding.weight), dtype=torch.int64)  # of each row
        self.slots = np.full(len(embedding.weight), -1, np.int32)

    def state(self) -> list[Tensor]:
        return [*super().state(), self.last_step]

    def update(self, gradients: RowGradients, step: Step) -> None:
        ids = np.concatenate([ids.numpy() for ids, _ in gradients])
        firsts, following = _chain(ids, self.slots)
        weight = self.embedding.weight.numpy()
        tables = weight, self.exp_avg_sq.numpy(), self.last_step.numpy()
        rest = (
            tuple(gradient.contiguous().numpy() for _, gradient in gradients),
            step.number if self.adaptive else 0,
            step.learning_rate / self.embedding.scale,
            self.embedding.epsilon,
        )

        def work(low: int, high: int) -> None:
            _update(*tables, ids, firsts[low:high], following, *rest)

        over_spans(work, 0, len(firsts), math.ceil(_WORTH_A_THREAD / weight.shape[1]))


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
    exp_avg_sq: Array,
    last_step: Array,
    ids: Array,
    firsts: Array,
    following: Array,
    gradients: tuple[Array, ...],
    number: int,
    learning_rate: float,
    epsilon: float,
) -> None:
    width = weight.shape[1]
    total = np.zeros(width, np.float32)
    step_size, fresh = np.float32(learning_rate), np.float32(1 - BETA2)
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
            decayed = np.float32(BETA2 ** (number - last_step[row]))
            last_step[row] = number
            for column in range(width):
                square = decayed * exp_avg_sq[row, column] + fresh * total[column] * total[column]
                exp_avg_sq[row, column] = square + np.float32(1e-30)  # denormals are slow
                total[column] /= np.sqrt(square * unbias) + np.float32(epsilon)
        for column in range(width):
            weight[row, column] -= step_size * total[column]
            total[column] = 0
