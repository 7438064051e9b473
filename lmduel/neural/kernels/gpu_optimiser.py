"""`Optimiser` in Triton: one pass over each weight, with the schedule read from the GPU's memory.

Rows' gradients are added up as fixed-point integers. Atomic additions come in any order, which
would change a sum of floats from run to run.
"""

from collections.abc import Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

from lmduel.neural.embedding import Embedding
from lmduel.neural.schedule import BETA1, BETA2, EPSILON

_BLOCK = 1024
_FIXED_POINT = tl.constexpr(2.0**40)  # far finer than Adam's epsilon, with room for sums of 8e6


class GpuOptimiser:
    def __init__(
        self, embeddings: list[Embedding], dense: list[nn.Parameter], adaptive: bool
    ) -> None:
        self.adaptive = adaptive
        self.embeddings, self.dense = embeddings, dense
        self.row_sums = [torch.zeros_like(one.weight, dtype=torch.int64) for one in embeddings]
        self.row_exp_avg_sqs = [torch.zeros_like(one.weight) for one in embeddings]
        self.exp_avgs = [torch.zeros_like(weight) for weight in dense]
        self.exp_avg_sqs = [torch.zeros_like(weight) for weight in dense]

    def state(self) -> list[Tensor]:
        return [*self.row_exp_avg_sqs, *self.exp_avgs, *self.exp_avg_sqs]

    def step(self, step: Tensor) -> None:
        for embedding, row_sums, exp_avg_sq in zip(
            self.embeddings, self.row_sums, self.row_exp_avg_sqs, strict=True
        ):
            gradients = embedding.take_gradients()
            for ids, gradient in gradients:
                size, width = gradient.numel(), gradient.shape[1]
                grid = (triton.cdiv(size, _BLOCK // 4),)
                _add_rows[grid](row_sums, ids, gradient.contiguous(), size, width, _BLOCK // 4)
            grads = embedding.take_whole_gradient(), row_sums if gradients else None
            moments = None, exp_avg_sq
            self._update(
                embedding.weight, grads, moments, step, embedding.decays, embedding.epsilon
            )
        for weight, *pair in zip(self.dense, self.exp_avgs, self.exp_avg_sqs, strict=True):
            assert weight.grad is not None
            grads, weight.grad = (weight.grad.contiguous(), None), None
            self._update(weight, grads, pair, step, weight.dim() > 1, EPSILON)

    def _update(
        self,
        weight: Tensor,
        grads: Sequence[Tensor | None],
        moments: Sequence[Tensor | None],
        step: Tensor,
        decays: bool,
        epsilon: float,
    ) -> None:
        _adamw[(triton.cdiv(weight.numel(), _BLOCK),)](
            weight, *grads, *moments, step, weight.numel(),
            decays, self.adaptive, BETA1, BETA2, epsilon, _BLOCK,
        )  # fmt: skip


@triton.jit
def _add_rows(
    row_sums: tl.tensor, ids: tl.tensor, gradient: tl.tensor, size: tl.int64,
    WIDTH: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    row = tl.load(ids + at // WIDTH, at < size)
    fixed = (tl.load(gradient + at, at < size) * _FIXED_POINT).to(tl.int64)
    tl.atomic_add(row_sums + row * WIDTH + at % WIDTH, fixed, at < size, sem="relaxed")


@triton.jit
def _adamw(
    weight: tl.tensor, dense_grad: tl.tensor, row_sums: tl.tensor,
    exp_avg: tl.tensor, exp_avg_sq: tl.tensor, step: tl.tensor, size: tl.int64,
    DECAYS: tl.constexpr, ADAPTIVE: tl.constexpr, BETA1: tl.constexpr, BETA2: tl.constexpr,
    EPSILON: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """The gradient is `dense_grad` plus `row_sums`, which it clears. Either may be None."""
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = at < size
    learning_rate, shrink = tl.load(step + 1), tl.load(step + 2)  # the fields of a `Step`
    correction1, correction2 = tl.load(step + 3), tl.load(step + 4)
    value, grad = tl.load(weight + at, inside), tl.zeros([BLOCK], tl.float32)
    if dense_grad is not None:
        grad += tl.load(dense_grad + at, inside)
    if row_sums is not None:
        fixed = tl.load(row_sums + at, inside)
        tl.store(row_sums + at, 0, inside & (fixed != 0))
        grad += fixed.to(tl.float32) * (1 / _FIXED_POINT)
    if ADAPTIVE:
        square = BETA2 * tl.load(exp_avg_sq + at, inside) + (1 - BETA2) * grad * grad
        tl.store(exp_avg_sq + at, square, inside)
        if exp_avg is not None:
            mean = BETA1 * tl.load(exp_avg + at, inside) + (1 - BETA1) * grad
            tl.store(exp_avg + at, mean, inside)
            grad = mean / correction1
        grad /= tl.sqrt(square / correction2) + EPSILON
    if DECAYS:
        value *= shrink
    tl.store(weight + at, value - learning_rate * grad, inside)
