"""The softmax's loss and gradients on x86, with all three matrix products in 16-bit integers.

With odds = exp(logit - target_logit), an event's loss is log(1 + Σ odds) over the other candidates.
Odds are rounded to 15 bits of their sum over a group of words, or over a block of events.
"""

import math
from typing import NamedTuple

import numpy as np

from lmduel._util.arrays import Array
from lmduel._util.compiled import fast_math_kernel
from lmduel._util.threads import over_spans, thread_count
from lmduel.neural.kernels.fused_softmax import BLOCK, GROUP, Biased, group_odds, quantise_events
from lmduel.neural.kernels.quantisation import LARGEST, Quantised, empty_tiles
from lmduel.neural.kernels.tiles import COLUMNS, ROWS, add_product, aligned, nearest, pair

_TINY = np.float32(1e-30)


class OutputWeights(NamedTuple):
    """The output layer, of which the targets' rows are read without rounding."""

    weight: Array
    scale: np.float32  # of `weight`
    bias: Array


class Events(NamedTuple):
    """A row for each event. The last four are filled in."""

    hidden: Array
    targets: Array
    loss: Array
    grad_hidden: Array
    grad_target_weight: Array
    grad_target_bias: Array


def gradients(
    events: Events, output: OutputWeights, ids: Array, candidates: Biased
) -> tuple[Array, Array]:
    """Those of the candidates' weights and biases, padded. Their `ids` are in rising order."""
    size, width = len(candidates.units), events.hidden.shape[1]
    by_word = _pair_rows(candidates.pairs.view(np.int16))

    def work(low: int, high: int) -> tuple[Array, Array]:
        # By NumPy, which asks for huge pages where numba does not.
        shapes = (size, BLOCK), (size, width)
        odds, grad_weight = (aligned.py_func(*one).view(np.float32) for one in shapes)  # type: ignore[attr-defined]
        grad_bias = np.zeros(size, np.float32)
        some = Events(*(column[low:high] for column in events))
        place = ids.searchsorted(some.targets).clip(max=len(ids) - 1)
        skipped = np.where(ids[place] == some.targets, place, -1)
        _add_blocks(some, skipped, output, candidates, by_word, odds, grad_weight, grad_bias)
        return grad_weight, grad_bias

    count = len(events.hidden)
    share = math.ceil(count / BLOCK / thread_count()) * BLOCK
    (grad_weight, grad_bias), *rest = over_spans(work, 0, count, share)
    for more_weight, more_bias in rest:
        grad_weight += more_weight
        grad_bias += more_bias
    return grad_weight, grad_bias


@fast_math_kernel
def _pair_rows(rounded: Array) -> Array:
    """Each two rows as one of pairs, as wide as whole tiles read."""
    pairs = np.zeros((len(rounded) // 2, (rounded.shape[1] + ROWS - 1) // ROWS * ROWS), np.int32)
    for row in range(len(pairs)):
        for column in range(rounded.shape[1]):
            low, high = rounded[2 * row, column], rounded[2 * row + 1, column]
            pairs[row, column] = np.int32(low) & 0xFFFF | np.int32(high) << 16
    return pairs


@fast_math_kernel
def _add_blocks(
    events: Events,
    skipped: Array,  # each target's place among the candidates, or -1
    output: OutputWeights,
    words: Biased,
    by_word: Array,
    odds: Array,
    grad_weight: Array,
    grad_bias: Array,
) -> None:
    weight, scale, bias = output
    width = weight.shape[1]
    for low in range(0, len(skipped), BLOCK):
        block = slice(low, low + BLOCK)
        hidden, targets = events.hidden[block], events.targets[block]
        target_logit, target_prob = np.zeros(BLOCK, np.float32), np.zeros(BLOCK, np.float32)
        for at in range(len(hidden)):
            word, dot = np.uint64(targets[at]), np.float32(0)
            for column in range(width):
                dot += hidden[at, column] * weight[word, column]
            target_logit[at] = dot * scale + bias[word]
        rounded = quantise_events(hidden, target_logit)
        odds_sum, sums = _sum_over_words(rounded, words, by_word, skipped[block], odds)
        for at in range(len(hidden)):
            event, word = np.uint64(low + at), np.uint64(targets[at])
            target_prob[at] = prob = np.float32(1 / (1 + odds_sum[at]))
            slope = np.float32(-odds_sum[at]) * prob
            # The exponential clamps its logits, which would hide that training has diverged.
            is_finite = math.isfinite(target_logit[at])
            events.loss[event] = math.log1p(odds_sum[at]) if is_finite else np.nan
            events.grad_target_bias[event] = slope
            for column in range(width):
                events.grad_hidden[event, column] = sums[column, at] * prob
            for column in range(width):
                events.grad_hidden[event, column] += slope * scale * weight[word, column]
                events.grad_target_weight[event, column] = slope * hidden[at, column]
        _sum_over_events(odds, hidden, target_prob, grad_weight, grad_bias)


@fast_math_kernel
def _sum_over_words(
    events: Biased, words: Biased, by_word: Array, skipped: Array, all_odds: Array
) -> tuple[Array, Array]:
    """Fills in the odds of one block, and gives their sums and (odds @ weight).T."""
    odds_sum, sums = np.zeros(BLOCK), aligned(by_word.shape[1], BLOCK).view(np.float32)
    ones, scale = np.ones(len(sums), np.float32), np.empty(BLOCK, np.float32)
    total, unit = np.empty(BLOCK, np.float32), np.empty(BLOCK, np.float32)
    by_event = aligned(GROUP // 2, BLOCK)
    right = Quantised(by_event.reshape(GROUP // 2, -1, COLUMNS).transpose(1, 0, 2), unit)
    for first in range(0, len(all_odds), GROUP):
        odds, units = all_odds[first : first + GROUP], words.units[first : first + GROUP]
        group_odds(events, words, first, odds)
        for at in range(len(skipped)):
            if first <= skipped[at] < first + GROUP:
                odds[skipped[at] - first, at] = 0
        for at in range(BLOCK):
            total[at], unit[at] = 0, _TINY
        for row in range(GROUP // 2):
            low, high = units[2 * row] / LARGEST, units[2 * row + 1] / LARGEST
            for at in range(BLOCK):
                total[at] += odds[2 * row, at] + odds[2 * row + 1, at]
                unit[at] += odds[2 * row, at] * low + odds[2 * row + 1, at] * high
        for at in range(BLOCK):
            odds_sum[at] += total[at]  # a long float32 sum would lose its small terms
            scale[at] = np.float32(1) / unit[at]
        for row in range(GROUP // 2):
            low, high = units[2 * row], units[2 * row + 1]
            for at in range(BLOCK):
                by_event[row, at] = pair(
                    odds[2 * row, at] * low * scale[at], odds[2 * row + 1, at] * high * scale[at]
                )
        left = Quantised(by_word[first // 2 :].T, ones)
        for row in range(0, len(sums), ROWS):
            for tile in range(BLOCK // COLUMNS):
                add_product(sums, left, right, row, tile)
    return odds_sum, sums


@fast_math_kernel
def _sum_over_events(
    odds: Array, hidden: Array, target_prob: Array, grad_weight: Array, grad_bias: Array
) -> None:
    """Add one block's p.T @ hidden and Σ p, where p = odds target_prob."""
    right = _quantise_columns(hidden)
    rounded, units = aligned(GROUP, BLOCK // 2).view(np.int16), np.empty(GROUP, np.float32)
    left = Quantised(rounded.view(np.int32), units)
    for first in range(0, len(odds), GROUP):
        group, grads = odds[first : first + GROUP], grad_weight[first : first + GROUP]
        for row in range(GROUP):
            total = _TINY
            for at in range(BLOCK):
                total += group[row, at] * target_prob[at]
            grad_bias[np.uint64(first + row)] += total
            units[row] = total / LARGEST
        for row in range(GROUP):
            factor = np.float32(1) / units[row]
            for at in range(BLOCK):
                rounded[row, at] = nearest(group[row, at] * target_prob[at] * factor)
        for row in range(0, GROUP, ROWS):
            for tile in range(len(right.pairs)):
                add_product(grads, left, right, row, tile)  # past a row's end, it adds zeros


@fast_math_kernel
def _quantise_columns(hidden: Array) -> Quantised:
    """Those of one block, by tiles."""
    width = hidden.shape[1]
    padded = np.zeros((BLOCK, (width + COLUMNS - 1) // COLUMNS * COLUMNS), np.float32)
    units = np.full(padded.shape[1], _TINY)
    for at in range(len(hidden)):
        for column in range(width):
            padded[at, column] = hidden[at, column]
            units[column] = max(units[column], abs(hidden[at, column]) / LARGEST)
    scale = np.empty_like(units)
    for column in range(len(units)):
        scale[column] = np.float32(1) / units[column]
    tiles = empty_tiles(width, BLOCK // 2)
    for tile in range(len(tiles)):
        for at in range(BLOCK // 2):
            for within in range(COLUMNS):
                place = np.uint64(tile * COLUMNS + within)
                low, high = padded[2 * at, place], padded[2 * at + 1, place]
                tiles[tile, at, within] = pair(low * scale[place], high * scale[place])
    return Quantised(tiles, units)
