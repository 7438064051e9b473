"""The gradients of a wide softmax on x86, with all three matrix products in 16-bit integers.

Odds are rounded to 15 bits of their sum over a group of words, or over a block of events.
"""

import numpy as np

from lmduel._util.arrays import Array
from lmduel._util.compiled import fast_math_kernel
from lmduel._util.threads import in_threads, spans, thread_count
from lmduel.neural.output.fused import (
    BLOCK,
    GROUP,
    LARGEST,
    Rounded,
    add_columns,
    group_odds,
    round_events,
    round_words,
)
from lmduel.neural.output.tiles import COLUMNS, ROWS, aligned, multiply, pair

_TINY = np.float32(1e-30)


def products(
    top: Array, own: Array, vectors: Array, bias: Array, skipped: Array
) -> tuple[Array, Array, Array, Array]:
    """What `loss.products` computes. Each thread takes some of the blocks of events."""
    words, top = round_words(vectors, bias), np.ascontiguousarray(top)
    by_word = _pair_rows(words.pairs.view(np.int16))
    others, pulls = np.empty_like(own), np.empty_like(top)
    blocks = spans(0, len(top), BLOCK)
    threads = min(thread_count(), len(blocks))

    def work(thread: int) -> tuple[Array, Array]:
        size = len(words.units)
        odds = np.empty((size, BLOCK), np.float32)
        to_vectors, to_bias = np.zeros((size, top.shape[1]), np.float32), np.zeros(size, np.float32)
        for block in (slice(*span) for span in blocks[thread::threads]):
            events = round_events(top[block], own[block])
            _pull(events, words, by_word, skipped[block], odds, others[block], pulls[block])
            _push(odds, top[block], others[block], to_vectors, to_bias)
        return to_vectors[: len(bias)], to_bias[: len(bias)]

    (to_vectors, to_bias), *rest = in_threads(work, range(threads))
    for more_vectors, more_bias in rest:
        to_vectors += more_vectors
        to_bias += more_bias
    return others, pulls, to_vectors, to_bias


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
def _pull(
    events: Rounded,
    words: Rounded,
    by_word: Array,
    skipped: Array,
    all_odds: Array,
    others: Array,
    pulls: Array,
) -> None:
    """Fill in the odds of one block, their sums, and odds @ vectors."""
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
        vectors = by_word[first // 2 :].T
        for top in range(0, len(sums), ROWS):
            for event in range(0, BLOCK, COLUMNS):
                multiply(dots[:, event:], vectors[top:], pairs[:, event:])
            for row in range(ROWS):
                for at in range(BLOCK):
                    sums[np.uint64(top + row), at] += np.float32(dots[row, at]) * unit[at]
    for at in range(len(pulls)):
        others[at] = totals[at]
        for column in range(pulls.shape[1]):
            pulls[at, column] = sums[column, at]


@fast_math_kernel
def _push(odds: Array, top: Array, others: Array, to_vectors: Array, to_bias: Array) -> None:
    """Add one block's p.T @ top and Σ p."""
    width, largest = top.shape[1], _TINY
    shares, padded = np.zeros(BLOCK, np.float32), np.zeros((BLOCK, width), np.float32)
    for at in range(len(top)):
        shares[at] = 1 / (1 + others[at])
        for column in range(width):
            padded[at, column] = top[at, column]
            largest = max(largest, abs(top[at, column]))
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
                total += odds[word, at] * shares[at]
            to_bias[word] += total
            units[row], factor = total / (LARGEST * scale), LARGEST / total
            for at in range(BLOCK):
                rounded[row, at] = np.int32(np.rint(odds[word, at] * shares[at] * factor))
        for column in range(0, width, COLUMNS):
            multiply(dots[:, column:], pairs, by_event[:, column:])
        for row in range(ROWS):
            word, unit = np.uint64(first + row), units[row]
            for column in range(width):
                to_vectors[word, column] += np.float32(dots[row, column]) * unit
