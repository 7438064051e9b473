"""`cross_entropy(linear(hidden, weight, bias), targets)` in Triton, with no logit in memory.

As in FlashAttention, each tile of logits is made and used in registers: once for the partition sums
and `grad_hidden`, and again for the weights' gradients. Products are in bfloat16, sums in float32.
"""

from functools import partial
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from lmduel.neural.embedding import Embedding
from lmduel.neural.kernels.graph_replay import Background

WIDEST = 256  # of a hidden vector; a tile's sums must fit the registers
_ROWS = 128  # matrices are padded to a multiple of this, so that the inner loops need few masks
_MOST_SPLITS = 32
_LOG2_E = tl.constexpr(1.4426950408889634)  # logits are in bits, as exp2 is the faster exponential


class Tiles(NamedTuple):
    events: int
    words: int
    warps: int
    stages: int
    registers: int | None = None  # a limit lets more tiles share a processor


def _forward_tiles(padded_width: int) -> Tiles:
    return Tiles(128, 64, 8, 3) if padded_width <= 128 else Tiles(64, 32, 4, 3)


def _backward_tiles(padded_width: int) -> Tiles:
    return Tiles(64, 64, 4, 3, 168) if padded_width <= 128 else Tiles(32, 64, 4, 3)


class FusedCrossEntropy(torch.autograd.Function):
    """The sum over the events. It leaves its gradients for `vectors` and `biases` with them.

    Those are found in the background, while the small kernels of the backward pass run.
    """

    @staticmethod
    def forward(
        ctx: Any,
        hidden: Tensor,  # (events, width)
        vectors: Embedding,  # (words, width); tied, it has one more row, which is no word
        biases: Embedding,  # (words, 1)
        targets: Tensor,  # (events,)
    ) -> Tensor:
        (events, width), words = hidden.shape, len(biases.weight)
        operands = padded_bfloat16(hidden), padded_bfloat16(vectors.weight), biases.weight
        rows, padded = operands[0].shape
        tiles, targets = _forward_tiles(padded), targets.contiguous()

        # A batch has too few tiles of events to fill the GPU, so the vocabulary is split as well.
        processors = torch.cuda.get_device_properties(hidden.device).multi_processor_count
        wanted = min(max(processors // (rows // tiles.events), 1), _MOST_SPLITS)
        span = triton.cdiv(words, wanted * tiles.words) * tiles.words
        splits = triton.cdiv(words, span)
        parts = [hidden.new_empty(rows, splits, size) for size in (1, 1, padded)]
        _sum_over_words[rows // tiles.events, splits](
            *operands, *parts, words, span, padded, tiles.events, tiles.words,
            num_warps=tiles.warps, num_stages=tiles.stages, maxnreg=tiles.registers,
        )  # fmt: skip

        losses, log2_sums = hidden.new_empty(events), hidden.new_empty(events)
        ctx.grad_hidden = hidden.new_empty(events, width)
        _join_splits[(events,)](
            *operands, *parts, targets, losses, log2_sums, ctx.grad_hidden,
            splits, width, padded, triton.next_power_of_2(splits), num_warps=2,
        )  # fmt: skip
        job = partial(_weight_gradients, *operands, targets, log2_sums, vectors.weight.shape)
        gradients = Background(job)
        vectors.whole_gradient = partial(gradients.result, 0)
        biases.whole_gradient = partial(gradients.result, 1)
        return losses.sum()

    @staticmethod
    def backward(ctx: Any, *grad_loss: Tensor) -> tuple[Tensor | None, ...]:
        return ctx.grad_hidden * grad_loss[0], None, None, None


def _weight_gradients(
    hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, log2_sums: Tensor,
    shape: torch.Size,
) -> list[Tensor]:  # fmt: skip
    """`hidden` and `weight` are padded, and `shape` is that of the weight without padding."""
    (rows, width), padded = shape, hidden.shape[1]
    grad_weight, grad_bias = bias.new_empty(shape), torch.empty_like(bias)
    tiles = _backward_tiles(padded)
    _sum_over_events[(triton.cdiv(rows, tiles.words),)](
        hidden, weight, bias, targets, log2_sums, grad_weight, grad_bias,
        len(targets), len(bias), rows, width, padded, tiles.events, tiles.words,
        num_warps=tiles.warps, num_stages=tiles.stages, maxnreg=tiles.registers,
    )  # fmt: skip
    return [grad_weight, grad_bias]


def padded_bfloat16(matrix: Tensor) -> Tensor:
    """With zeros up to whole tiles."""
    rows, width = matrix.shape
    shape = triton.cdiv(rows, _ROWS) * _ROWS, max(triton.next_power_of_2(width), 32)
    padded = matrix.new_empty(shape, dtype=torch.bfloat16)
    _pad[(shape[0] // 16,)](matrix.contiguous(), padded, rows, width, shape[1], 16)
    return padded


@triton.jit
def _pad(
    matrix: tl.tensor, padded: tl.tensor, rows: int,
    WIDTH: tl.constexpr, PADDED: tl.constexpr, ROWS: tl.constexpr,
) -> None:  # fmt: skip
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    inside = (row < rows)[:, None] & (tl.arange(0, PADDED) < WIDTH)[None, :]
    values = tl.load(matrix + _cells(row, WIDTH, PADDED), inside, other=0.0)
    tl.store(padded + _cells(row, PADDED, PADDED), values)


@triton.jit
def _cells(row: tl.tensor, STRIDE: tl.constexpr, COLUMNS: tl.constexpr) -> tl.tensor:
    return row.to(tl.int64)[:, None] * STRIDE + tl.arange(0, COLUMNS)[None, :]


@triton.jit
def _sum_over_words(
    hidden: tl.tensor, weight: tl.tensor, bias: tl.tensor,
    maxima: tl.tensor, sums: tl.tensor, weighted_sums: tl.tensor, words: int, span: int,
    PADDED: tl.constexpr, EVENTS: tl.constexpr, WORDS: tl.constexpr,
) -> None:  # fmt: skip
    """Over one split: the largest logit, Σ exp(logit - largest), and Σ of that x weight."""
    event, split = tl.program_id(0) * EVENTS + tl.arange(0, EVENTS), tl.program_id(1)
    x = tl.load(hidden + _cells(event, PADDED, PADDED))
    largest = tl.full([EVENTS], float("-inf"), tl.float32)
    total = tl.zeros([EVENTS], tl.float32)
    weighted = tl.zeros([EVENTS, PADDED], tl.float32)
    for first in range(split * span, tl.minimum((split + 1) * span, words), WORDS):
        word = first + tl.arange(0, WORDS)
        w = tl.load(weight + _cells(word, PADDED, PADDED))
        b = tl.load(bias + word, word < words, other=float("-inf")) * _LOG2_E
        logits = tl.dot(x, tl.trans(w)) * _LOG2_E + b[None, :]  # (EVENTS, WORDS)
        new_largest = tl.maximum(largest, tl.max(logits, 1))
        terms, rescale = tl.exp2(logits - new_largest[:, None]), tl.exp2(largest - new_largest)
        total = total * rescale + tl.sum(terms, 1)
        weighted = tl.dot(terms.to(w.dtype), w, weighted * rescale[:, None])
        largest = new_largest
    place = event * tl.num_programs(1) + split
    tl.store(maxima + place, largest)
    tl.store(sums + place, total)
    tl.store(weighted_sums + _cells(place, PADDED, PADDED), weighted)


@triton.jit
def _join_splits(
    hidden: tl.tensor, weight: tl.tensor, bias: tl.tensor,
    maxima: tl.tensor, sums: tl.tensor, weighted_sums: tl.tensor, targets: tl.tensor,
    losses: tl.tensor, log2_sums: tl.tensor, grad_hidden: tl.tensor, splits: int,
    WIDTH: tl.constexpr, PADDED: tl.constexpr, SPLITS: tl.constexpr,
) -> None:  # fmt: skip
    """For one event: loss = log Z - target_logit, and grad_hidden = Σ p weight - weight[target]."""
    event, column, split = tl.program_id(0), tl.arange(0, PADDED), tl.arange(0, SPLITS)
    place, exists = event * splits + split, split < splits
    split_maxima = tl.load(maxima + place, exists, other=float("-inf"))
    largest = tl.max(split_maxima, 0)
    rescale = tl.exp2(split_maxima - largest)
    total = tl.sum(tl.load(sums + place, exists, other=0.0) * rescale, 0)
    weighted = tl.load(weighted_sums + _cells(place, PADDED, PADDED), exists[:, None], other=0.0)
    expected = tl.sum(weighted * rescale[:, None], 0) / total

    target = tl.load(targets + event)
    x = tl.load(hidden + event * PADDED + column).to(tl.float32)
    w = tl.load(weight + target * PADDED + column).to(tl.float32)
    target_logit, log2_sum = tl.sum(x * w, 0) + tl.load(bias + target), largest + tl.log2(total)
    tl.store(losses + event, log2_sum / _LOG2_E - target_logit)
    tl.store(log2_sums + event, log2_sum)
    tl.store(grad_hidden + event * WIDTH + column, expected - w, column < WIDTH)


@triton.jit
def _sum_over_events(
    hidden: tl.tensor, weight: tl.tensor, bias: tl.tensor, targets: tl.tensor,
    log2_sums: tl.tensor, grad_weight: tl.tensor, grad_bias: tl.tensor,
    events: int, words: int, rows: int,
    WIDTH: tl.constexpr, PADDED: tl.constexpr, EVENTS: tl.constexpr, WORDS: tl.constexpr,
) -> None:  # fmt: skip
    """For a tile of words, with g = p - one_hot(target): grad_weight = g.T @ hidden, and Σ g."""
    word = tl.program_id(0) * WORDS + tl.arange(0, WORDS)
    w = tl.load(weight + _cells(word, PADDED, PADDED))
    b = tl.load(bias + word, word < words, other=float("-inf")) * _LOG2_E
    weight_sum, bias_sum = tl.zeros([WORDS, PADDED], tl.float32), tl.zeros([WORDS], tl.float32)
    for first in range(0, events, EVENTS):
        event = first + tl.arange(0, EVENTS)
        x = tl.load(hidden + _cells(event, PADDED, PADDED))
        log2_sum = tl.load(log2_sums + event, event < events, other=float("inf"))
        target = tl.load(targets + event, event < events, other=-1).to(tl.int32)
        logits = tl.dot(w, tl.trans(x)) * _LOG2_E + b[:, None]  # (WORDS, EVENTS)
        probs = tl.exp2(logits - log2_sum[None, :])
        grad_logits = tl.where(word[:, None] == target[None, :], probs - 1, probs)
        weight_sum = tl.dot(grad_logits.to(x.dtype), x, weight_sum)
        bias_sum += tl.sum(grad_logits, 1)
    inside = (word < rows)[:, None] & (tl.arange(0, PADDED) < WIDTH)[None, :]
    tl.store(grad_weight + _cells(word, WIDTH, PADDED), weight_sum, inside)
    tl.store(grad_bias + word, bias_sum, word < words)
