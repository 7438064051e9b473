"""`sampled_cross_entropy` and its gradients, without ever holding all the logits.

With odds = exp(logit - target_logit), an event's loss is log(1 + Σ odds) over the other candidates.
"""

import math
from typing import Any

import torch
from torch import Tensor

from lmduel._util.compiled import processor_has
from lmduel._util.threads import spans
from lmduel.neural.prior import Prior


def block_rows(words: int, device: torch.device) -> int:
    """Events whose logits fit a processor's cache together, or keep a GPU busy."""
    return max(16, (4_800_000 if device.type == "cpu" else 64_000_000) // words // 16 * 16)


def product_type(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and processor_has("avx512bf16")
    return torch.bfloat16 if native else torch.float32


class BlockedLoss(torch.autograd.Function):
    """The loss and all its gradients, in one pass over blocks of events."""

    @staticmethod
    def forward(
        ctx: Any,
        hidden: Tensor,  # (events, width)
        target_logit: Tensor,  # (events,)
        weight: Tensor,  # (candidates, width)
        bias: Tensor,
        targets: Tensor,
        words: Tensor,
        prior: Prior | None,
    ) -> Tensor:
        place = torch.searchsorted(words, targets).clamp_(max=len(words) - 1)
        skipped = torch.where(words[place] == targets, place, -1)  # each target's column
        operands = hidden, target_logit, weight, bias, skipped
        odds_sum, weighted_sum, grad_weight, grad_bias = products(*operands, words, prior)
        target_prob = 1 / (1 + odds_sum)
        grad_hidden = weighted_sum * target_prob[:, None]
        grad_target_logit = -odds_sum * target_prob
        ctx.gradients = grad_hidden, grad_target_logit, grad_weight, grad_bias
        # An infinite target's odds are all 0, which would hide that training has diverged.
        return torch.where(target_logit.isfinite(), odds_sum.log1p(), torch.nan).sum()

    @staticmethod
    def backward(ctx: Any, *grad_loss: Tensor) -> tuple[Tensor | None, ...]:
        return *(gradient * grad_loss[0] for gradient in ctx.gradients), None, None, None


def products(
    hidden: Tensor,
    target_logit: Tensor,
    weight: Tensor,
    bias: Tensor,
    skipped: Tensor,
    words: Tensor,
    prior: Prior | None,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """With odds = exp(logits - target_logit), 0 where skipped, and p = odds / (1 + Σ odds):

    Σ odds and odds @ weight for each event, and p.T @ hidden and Σ p for each word. Two extra
    columns make the three matrix products add the bias, subtract `target_logit` and take both sums.
    """
    dtype, width = product_type(hidden.device), hidden.shape[1]
    left = _widened(hidden, torch.ones_like(target_logit), -target_logit)
    right = _widened(weight, bias, torch.ones_like(bias)).to(dtype)
    rows = min(block_rows(len(right), left.device), len(left))
    place, keep = skipped.clamp(min=0)[:, None], (skipped < 0)[:, None]
    in_bits = (left * math.log2(math.e)).to(dtype)  # exp2 is the faster exponential
    block = right.new_empty(rows, len(right))
    if len(right) > rows:  # BLAS is faster when the shorter side is the contiguous one
        block = block.view(len(right), rows).T
    weighted_sum, grads = torch.empty_like(left), torch.zeros_like(right, dtype=left.dtype)
    for low, high in spans(0, len(left), rows):
        odds = torch.mm(in_bits[low:high], right.T, out=block[: high - low]).exp2_()
        if prior:
            odds *= prior(low, high, words).to(odds)
        odds.scatter_(1, place[low:high], odds.gather(1, place[low:high]) * keep[low:high])
        weighted_sum[low:high] = odds @ right
        scaled = left[low:high] * (1 / (1 + weighted_sum[low:high, width + 1, None]))
        grads += odds.T @ scaled.to(dtype)
    odds_sum, grad_weight, grad_bias = weighted_sum[:, width + 1], grads[:, :width], grads[:, width]
    return odds_sum, weighted_sum[:, :width], grad_weight, grad_bias


def _widened(matrix: Tensor, one: Tensor, other: Tensor) -> Tensor:
    padding = matrix.new_zeros(len(matrix), -(matrix.shape[1] + 2) % 8)  # whole registers
    return torch.cat([matrix, one[:, None], other[:, None], padding], dim=1)
