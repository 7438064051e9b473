"""The gradients of a wide softmax on x86, with all three matrix products in 16-bit integers.

Odds are rounded to 15 bits of their sum over a group of words, or over a block of events.
"""

import numpy as np

from lmduel._util.arrays import Array
from lmduel._util.compiled import fast_math_kernel
from lmduel._util.threads import in_threads, spans, thread_count
from lmduel.neural.kernels.fused_softmax import (
    BLOCK,
    GROUP,
    LARGEST,
    Rounded,
    add_columns,
    group_odds,
    round_events,
    round_words,
)
from lmduel.neural.kernels.tiles import COLUMNS, ROWS, aligned, multiply, pair

_TINY = np.float32(1e-30)


def products(
    hidden: Array, target_logit: Array, weight: Array, bias: Array, skipped: Array
) -> tuple[Array, Array, Array, Array]:
    """What `blocked_loss.products` computes. Each thread takes some of the blocks of events."""
    words, hidden = round_words(weight, bias), np.ascontiguousarray(hidden)
    by_word = _pair_rows(words.pairs.view(np.int16))
    odds_sum, weighted_sum = np.empty_like(target_logit), np.empty_like(hidden)
    blocks = spans(0, len(hidden), BLOCK)
    threads = min(thread_count(), len(blocks))

    def work(thread: int) -> tuple[Array, Array]:
        size = len(words.units)
        odds = np.empty((size, BLOCK), np.float32)
        grad_weight, grad_bias = (
            np.zeros((size, hidden.shape[1]), np.float32),
            np.zeros(size, np.float32),
        )
        for block in (slice(*span) for span in blocks[thread::threads]):
            events = round_events(hidden[block], target_logit[block])
            _sum_over_words(
                events, words, by_word, skipped[block], odds, odds_sum[block], weighted_sum[block]
            )
            _sum_over_events(odds, hidden[block], odds_sum[block], grad_weight, grad_bias)
        return grad_weight[: len(bias)], grad_bias[: len(bias)]

    (grad_weight, grad_bias), *rest = in_threads(work, range(threads))
    for more_weight, more_bias in rest:
        grad_weight += more_weight
        grad_bias += more_bias
    return odds_sum, weighted_sum, grad_weight, grad_bias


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
def _sum_over_words(
    events: Rounded,
    words: Rounded,
    by_word: Array,
    skipped: Array,
    all_odds: Array,
    odds_sum: Array,
    weighted_sum: Array,
) -> None:
    """Fill in the odds of one block, their sums, and odds @ weight."""
    totals, sums = np.zeros(BLOCK), np.zeros((by_word.shape[1], BLOCK), np.float32)
    unit, scale = np.empty(BLOCK, np.float32), np.empty(BLOCK, np.float32)
    pairs, dots = aligned(GROUP // 2, BLOCK), aligned(ROWS, BLOCK)
    for first in range(0, len(all_odds), GROUP):
        odds, units = all_odds[first : first + GROUP], words.units[first : first + GROUP]
        group_odds(events, words, first, odds)
        for at in range(len(skipped)):
            if first <= skipped[at] < first + GROUP:
                odds[skipped[at] - first, at] = 0
        add_columns(odds, totals)
        for at in range(BLOCK):
            unit[at] = _TINY
        for row in range(GROUP):
            weight = units[row] / LARGEST
            for at in range(BLOCK):
                unit[at] += odds[row, at] * weight
        for at in range(BLOCK):
            scale[at] = np.float32(1) / unit[at]
        for row in range(GROUP // 2):
            low, high = units[2 * row], units[2 * row + 1]
            for at in range(BLOCK):
                pairs[row, at] = pair(
                    odds[2 * row, at] * low * scale[at], odds[2 * row + 1, at] * high * scale[at]
                )
        weight = by_word[first // 2 :].T
        for tile_row in range(0, len(sums), ROWS):
            for event in range(0, BLOCK, COLUMNS):
                multiply(dots[:, event:], weight[tile_row:], pairs[:, event:])
            for row in range(ROWS):
                for at in range(BLOCK):
                    sums[np.uint64(tile_row + row), at] += np.float32(dots[row, at]) * unit[at]
    for at in range(len(weighted_sum)):
        odds_sum[at] = totals[at]
        for column in range(weighted_sum.shape[1]):
            weighted_sum[at, column] = sums[column, at]


@fast_math_kernel
def _sum_over_events(
    odds: Array, hidden: Array, odds_sum: Array, grad_weight: Array, grad_bias: Array
) -> None:
    """Add one block's p.T @ hidden and Σ p."""
    width, largest = hidden.shape[1], _TINY
    target_prob, padded = np.zeros(BLOCK, np.float32), np.zeros((BLOCK, width), np.float32)
    for at in range(len(hidden)):
        target_prob[at] = 1 / (1 + odds_sum[at])
        for column in range(width):
            padded[at, column] = hidden[at, column]
            largest = max(largest, abs(hidden[at, column]))
    by_event = aligned(BLOCK // 2, (width + COLUMNS - 1) // COLUMNS * COLUMNS)
    scale = LARGEST / largest
    for at in range(BLOCK // 2):
        for column in range(width):
            by_event[at, column] = pair(
                padded[2 * at, column] * scale, padded[2 * at + 1, column] * scale
            )
    rounded, units = np.empty((ROWS, BLOCK), np.int16), np.empty(ROWS, np.float32)
    pairs, dots = rounded.view(np.int32), aligned(ROWS, by_event.shape[1])
    for first in range(0, len(odds), ROWS):
        for row in range(ROWS):
            word, total = np.uint64(first + row), _TINY
            for at in range(BLOCK):
                total += odds[word, at] * target_prob[at]
            grad_bias[word] += total
            units[row], factor = total / (LARGEST * scale), LARGEST / total
            for at in range(BLOCK):
                rounded[row, at] = np.int32(np.rint(odds[word, at] * target_prob[at] * factor))
        for column in range(0, width, COLUMNS):
            multiply(dots[:, column:], pairs, by_event[:, column:])
        for row in range(ROWS):
            word, unit = np.uint64(first + row), units[row]
            for column in range(width):
                grad_weight[word, column] += np.float32(dots[row, column]) * unit
