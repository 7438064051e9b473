"""The cross-entropy of a pretrained model's head, which is too wide for `gpu_loss`.

In training, cuBLAS makes the logits, and one kernel reduces each row and overwrites it with its
gradient. In scoring, each tile of logits is reduced in registers, and so is never rounded.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from lmduel.neural.kernels.gpu_loss import Tiles

_ROWS = 256  # cuBLAS is several times slower on a vocabulary of an odd size
_BLOCK = 8192
_CACHED_VALUES = 2**22  # of the hidden vectors that pass over the vocabulary together
_TILES = Tiles(128, 128, 4, 3)


class HeadCrossEntropy(torch.autograd.Function):
    """`cross_entropy(hidden @ weight.T, targets, reduction="sum")`, with products in bfloat16."""

    @staticmethod
    def forward(ctx: Any, hidden: Tensor, weight: Tensor, targets: Tensor) -> Tensor:
        rounded, vectors = hidden.bfloat16(), centred(weight, torch.bfloat16)
        logits, ctx.words = rounded @ vectors.T, len(weight)
        losses = hidden.new_empty(len(hidden))
        _cross_entropy[(len(hidden),)](
            logits, targets, losses, ctx.words, len(vectors), _BLOCK, num_warps=16
        )
        ctx.save_for_backward(rounded, vectors, logits)
        return losses.sum()

    @staticmethod
    def backward(ctx: Any, *grad_loss: Tensor) -> tuple[Tensor | None, ...]:
        hidden, vectors, grad_logits = ctx.saved_tensors
        grad_hidden = torch.mm(grad_logits, vectors, out_dtype=torch.float32) * grad_loss[0]
        grad_weight = torch.mm(grad_logits.T, hidden * grad_loss[0], out_dtype=torch.float32)
        return grad_hidden, grad_weight[: ctx.words], None


def centred(weight: Tensor, dtype: torch.dtype) -> Tensor:
    """Padded. What all output vectors share changes no probability, and would take their digits."""
    words, width = weight.shape
    vectors = weight.new_empty(triton.cdiv(words, _ROWS) * _ROWS, width, dtype=dtype)
    torch.sub(weight, weight.mean(dim=0), out=vectors[:words])
    vectors[words:].zero_()
    return vectors


def target_log_probs(hidden: Tensor, vectors: Tensor, targets: Tensor, words: int) -> Tensor:
    """In float32. `vectors` is padded, and its first `words` rows count."""
    hidden, width, tiles = hidden.contiguous(), hidden.shape[1], _TILES
    log_sums = hidden.new_empty(triton.cdiv(words, tiles.words), len(hidden), dtype=torch.float32)
    group = triton.cdiv(min(len(hidden), _CACHED_VALUES // width), tiles.events)
    grid = group, len(log_sums), triton.cdiv(len(hidden), group * tiles.events)
    with torch.cuda.device(hidden.device):
        _log_sum_of_tile[grid](
            hidden, vectors, log_sums, len(hidden), words, width, tiles.events, tiles.words,
            num_warps=tiles.warps, num_stages=tiles.stages,
        )  # fmt: skip
    return (hidden.float() * vectors[targets]).sum(dim=1) - log_sums.logsumexp(dim=0)


@triton.jit(do_not_specialize=["events"])
def _log_sum_of_tile(
    hidden: tl.tensor, vectors: tl.tensor, log_sums: tl.tensor, events: int, words: int,
    WIDTH: tl.constexpr, EVENTS: tl.constexpr, WORDS: tl.constexpr,
) -> None:  # fmt: skip
    tile = tl.program_id(2) * tl.num_programs(0) + tl.program_id(0)
    if tile * EVENTS >= events:
        return
    event = tile * EVENTS + tl.arange(0, EVENTS)
    word, column = tl.program_id(1) * WORDS + tl.arange(0, WORDS), tl.arange(0, 64)[None, :]
    x_at = hidden + tl.minimum(event, events - 1).to(tl.int64)[:, None] * WIDTH + column
    w_at = vectors + word.to(tl.int64)[:, None] * WIDTH + column
    logits = tl.zeros([EVENTS, WORDS], tl.float32)
    for first in range(0, WIDTH, 64):
        x = tl.load(x_at + first, column < WIDTH - first, other=0.0)
        w = tl.load(w_at + first, column < WIDTH - first, other=0.0)
        logits = tl.dot(x, tl.trans(w), logits)
    logits = tl.where(word[None, :] < words, logits, float("-inf"))
    largest = tl.max(logits, 1)
    log_sum = largest + tl.log(tl.sum(tl.exp(logits - largest[:, None]), 1))
    tl.store(log_sums + tl.program_id(1).to(tl.int64) * events + event, log_sum, event < events)


@triton.jit
def _cross_entropy(
    logits: tl.tensor, targets: tl.tensor, losses: tl.tensor, words: int, padded: int,
    BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """For one event, over its first `words` logits. It leaves their gradient in their place."""
    event = tl.program_id(0)
    row, target = logits + event.to(tl.int64) * padded, tl.load(targets + event)
    largest, total = float("-inf"), 0.0
    for first in range(0, padded, BLOCK):
        values = _some_logits(row, first + tl.arange(0, BLOCK), words, padded)
        new_largest = tl.maximum(largest, tl.max(values, 0))
        total = total * tl.exp(largest - new_largest) + tl.sum(tl.exp(values - new_largest), 0)
        largest = new_largest
    log_sum = largest + tl.log(total)
    tl.store(losses + event, log_sum - tl.load(row + target).to(tl.float32))
    tl.debug_barrier()  # the target's logit must be read before any thread overwrites it
    for first in range(0, padded, BLOCK):
        word = first + tl.arange(0, BLOCK)
        probs = tl.exp(_some_logits(row, word, words, padded) - log_sum)
        tl.store(row + word, tl.where(word == target, probs - 1, probs), word < padded)


@triton.jit
def _some_logits(row: tl.tensor, word: tl.tensor, words: int, padded: int) -> tl.tensor:
    """The load is masked by the padded size, which lets it take 16 bytes at once."""
    return tl.where(word < words, tl.load(row + word, word < padded).to(tl.float32), float("-inf"))
