"""The softmax's training loss, exact or importance-sampled.

Both kinds of training estimate Z / exp(y_target) = 1 + Σ exp(y_v - y_target) / π_v over the other
candidates v, where π_v is v's chance of being one. In exact training every word is, with π = 1.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from lmduel._util.compiled import processor_has
from lmduel._util.threads import spans
from lmduel.neural.output import fused, fused_gradients

Prior = Callable[[int, int, Tensor], Tensor]
"""(low, high, words) -> what multiplies exp(y) of those words for those events."""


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
        context: Any,
        top: Tensor,  # (events, width)
        own: Tensor,  # (events,) the targets' logits
        vectors: Tensor,  # (candidates, width)
        bias: Tensor,
        targets: Tensor,
        words: Tensor,
        prior: Prior | None,
    ) -> Tensor:
        place = torch.searchsorted(words, targets).clamp_(max=len(words) - 1)
        operands = top, own, vectors, bias, torch.where(words[place] == targets, place, -1)
        in_floats = top.is_cpu and product_type(top.device) == torch.float32
        if in_floats and not prior and fused.pays_off(*vectors.shape):
            found = fused_gradients.products(*(tensor.detach().numpy() for tensor in operands))
            others, pulls, to_vectors, to_bias = map(torch.from_numpy, found)
        else:
            others, pulls, to_vectors, to_bias = products(*operands, words, prior)
        share = 1 / (1 + others)
        context.gradients = pulls * share[:, None], -others * share, to_vectors, to_bias
        return (others.log1p() + 0 * own).sum()  # the fused loops would hide a NaN

    @staticmethod
    def backward(context: Any, *outer: Tensor) -> tuple[Tensor | None, ...]:
        return *(gradient * outer[0] for gradient in context.gradients), None, None, None


def products(
    top: Tensor,
    own: Tensor,
    vectors: Tensor,
    bias: Tensor,
    skipped: Tensor,
    words: Tensor,
    prior: Prior | None,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """With odds = exp(logits - own), 0 where skipped, and p = odds / (1 + Σ odds):

    Σ odds and odds @ vectors for each event, and p.T @ top and Σ p for each word. Two extra columns
    make the three matrix products add the bias, subtract `own` and take both sums.
    """
    dtype, width = product_type(top.device), top.shape[1]
    left = _widened(top, torch.ones_like(own), -own)
    right = _widened(vectors, bias, torch.ones_like(bias)).to(dtype)
    rows = min(block_rows(len(right), left.device), len(left))
    place, keep = skipped.clamp(min=0)[:, None], (skipped < 0)[:, None]
    in_bits = (left * math.log2(math.e)).to(dtype)  # exp2 is the faster exponential
    block = right.new_empty(rows, len(right))
    if len(right) > rows:  # BLAS is faster when the shorter side is the contiguous one
        block = block.view(len(right), rows).T
    pulls, pushes = torch.empty_like(left), torch.zeros_like(right, dtype=left.dtype)
    for low, high in spans(0, len(left), rows):
        odds = torch.mm(in_bits[low:high], right.T, out=block[: high - low]).exp2_()
        if prior:
            odds *= prior(low, high, words).to(odds)
        odds.scatter_(1, place[low:high], odds.gather(1, place[low:high]) * keep[low:high])
        pulls[low:high] = odds @ right
        shares = left[low:high] * (1 / (1 + pulls[low:high, width + 1, None]))
        pushes += odds.T @ shares.to(dtype)
    return pulls[:, width + 1], pulls[:, :width], pushes[:, :width], pushes[:, width]


def _widened(matrix: Tensor, one: Tensor, other: Tensor) -> Tensor:
    padding = matrix.new_zeros(len(matrix), -(matrix.shape[1] + 2) % 8)  # whole vector registers
    return torch.cat([matrix, one[:, None], other[:, None], padding], dim=1)
