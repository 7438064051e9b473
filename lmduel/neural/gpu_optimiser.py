"""`Optimiser` in Triton: one pass over each weight, with the schedule read from the GPU's memory.

Rows' gradients are added up as fixed-point integers. Atomic additions come in any order, which
would change a sum of floats from run to run.
"""

from functools import partial

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

from lmduel.neural.devices import tf32
from lmduel.neural.embedding import Embedding, RowGradients
from lmduel.neural.kernels.graph_replay import side_by_side
from lmduel.neural.muon import muon_update
from lmduel.neural.network import Network
from lmduel.neural.schedule import BETA1, BETA2, EPSILON
from lmduel.neural.settings import TrainingSettings

_BLOCK = 1024
_FIXED_POINT = tl.constexpr(2.0**40)  # far finer than Adam's epsilon, with room for sums of 8e6


class GpuOptimiser:
    def __init__(self, network: Network, settings: TrainingSettings, batch: int) -> None:
        self.max_grad_norm = settings.clip * batch  # the loss is a sum
        self.embeddings, self.dense = network.embeddings(), network.dense_weights()
        matrices, self.non_muon = network.weight_groups(settings.recipe)
        # Muon's many small products are launched once for all the matrices of one shape.
        shapes = dict.fromkeys(matrix.shape for matrix in matrices)
        self.stacks = [[one for one in matrices if one.shape == shape] for shape in shapes]
        self.momenta = [stack[0].new_zeros(len(stack), *stack[0].shape) for stack in self.stacks]
        tables = [embedding.weight for embedding in self.embeddings]
        self.row_sums = {table: torch.zeros_like(table, dtype=torch.int64) for table in tables}
        self.exp_avgs: dict[Tensor, Tensor] = {}
        self.exp_avg_sqs: dict[Tensor, Tensor] = {}
        if settings.recipe != "paper":
            self.exp_avgs = {one: torch.zeros_like(one) for one in self.non_muon}
            self.exp_avg_sqs = {one: torch.zeros_like(one) for one in tables + self.non_muon}

    def state(self) -> list[Tensor]:
        return [*self.momenta, *self.exp_avgs.values(), *self.exp_avg_sqs.values()]

    @torch.no_grad()
    def step(self, step: Tensor) -> None:
        grads = {one: torch.zeros_like(one) if one.grad is None else one.grad for one in self.dense}
        clip = None  # what the dense gradients are multiplied by
        if self.max_grad_norm:
            norm = nn.utils.get_total_norm(grads.values())
            clip = (self.max_grad_norm / (norm + 1e-6)).clamp(max=1)
        jobs = [
            partial(self._update_stack, stack, [grads[one] for one in stack], momentum, clip, step)
            for stack, momentum in zip(self.stacks, self.momenta, strict=True)
        ]
        jobs += [
            partial(self._update_rows, one, one.take_gradients(), step) for one in self.embeddings
        ]
        jobs += [
            partial(self._update, one, grads[one], step, decays=one.dim() > 1, clip=clip)
            for one in self.non_muon
        ]
        side_by_side(jobs)
        for weight in self.dense:
            weight.grad = None
        for embedding in self.embeddings:
            embedding.whole_gradient = None

    @tf32(allowed=False)  # iterations on XXᵀ square the rounding error
    def _update_stack(
        self,
        stack: list[nn.Parameter],
        grads: list[Tensor],
        momentum: Tensor,
        clip: Tensor | None,
        step: Tensor,
    ) -> None:
        grad = torch.stack(grads) if clip is None else torch.stack(grads) * clip
        for weight, update in zip(stack, muon_update(grad, momentum).contiguous(), strict=True):
            self._update(weight, update, step)

    def _update_rows(self, embedding: Embedding, gradients: RowGradients, step: Tensor) -> None:
        weight = embedding.weight
        row_sums = self.row_sums[weight] if gradients else None
        for ids, gradient in gradients:
            size, width = gradient.numel(), gradient.shape[1]
            grid = (triton.cdiv(size, _BLOCK // 4),)
            _add_rows[grid](row_sums, ids, gradient.contiguous(), size, width, _BLOCK // 4)
        whole = embedding.whole_gradient() if embedding.whole_gradient else None
        self._update(
            weight, whole, step, row_sums, decays=embedding.decays, epsilon=embedding.epsilon
        )

    def _update(
        self,
        weight: Tensor,
        grad: Tensor | None,
        step: Tensor,
        row_sums: Tensor | None = None,
        *,
        decays: bool = True,
        epsilon: float = EPSILON,
        clip: Tensor | None = None,
    ) -> None:
        _adamw[(triton.cdiv(weight.numel(), _BLOCK),)](
            weight, None if grad is None else grad.contiguous(), clip, row_sums,
            self.exp_avgs.get(weight), self.exp_avg_sqs.get(weight), step, weight.numel(),
            int(decays), epsilon, BETA1, BETA2, _BLOCK,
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


@triton.jit(do_not_specialize=["step", "decays"])  # each variant takes time to compile
def _adamw(
    weight: tl.tensor, dense_grad: tl.tensor, clip: tl.tensor, row_sums: tl.tensor,
    exp_avg: tl.tensor, exp_avg_sq: tl.tensor, step: tl.tensor, size: tl.int64,
    decays: int, epsilon: float, BETA1: tl.constexpr, BETA2: tl.constexpr, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """The gradient is `dense_grad` x `clip` + `row_sums`, which it clears.

    Any of those may be None. So may the moments: without both, this is SGD.
    """
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = at < size
    learning_rate, shrink = tl.load(step + 1), tl.load(step + 2)  # the fields of a `Step`
    correction1, correction2 = tl.load(step + 3), tl.load(step + 4)
    value, grad = tl.load(weight + at, inside), tl.zeros([BLOCK], tl.float32)
    if dense_grad is not None:
        grad += tl.load(dense_grad + at, inside)
    if clip is not None:
        grad *= tl.load(clip)
    if row_sums is not None:
        fixed = tl.load(row_sums + at, inside)
        tl.store(row_sums + at, 0, inside & (fixed != 0))
        grad += fixed.to(tl.float32) * (1 / _FIXED_POINT)
    if exp_avg_sq is not None:
        square = BETA2 * tl.load(exp_avg_sq + at, inside) + (1 - BETA2) * grad * grad
        tl.store(exp_avg_sq + at, square, inside)
        if exp_avg is not None:
            mean = BETA1 * tl.load(exp_avg + at, inside) + (1 - BETA1) * grad
            tl.store(exp_avg + at, mean, inside)
            grad = mean / correction1
        grad /= tl.sqrt(square / correction2) + epsilon
    value *= tl.where(decays != 0, shrink, 1.0)
    tl.store(weight + at, value - learning_rate * grad, inside)
