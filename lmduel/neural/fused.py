"""A wide softmax on x86, in loops that use each logit while it is still in the nearest cache.

x86 multiplies 16-bit integers faster than floats. Scaled by their lengths, vectors keep about 30
times the precision of bfloat16 in them. The target's own logit and all gradients stay float32.
"""

import math
from typing import NamedTuple

import numpy as np

from lmduel.arrays import Array, Floats
from lmduel.compiled import fast_math_kernel, over_spans, processor_has, spans
from lmduel.neural.tiles import COLUMNS, ROWS, add_product, exp2

_BLOCK = 128  # events that meet the whole vocabulary together
_GROUP = 32 * ROWS  # words whose odds stay in the cache together
_LENGTH = 45_000  # two vectors this long have a product that fits 32 bits
_MOST_ERROR = 2e-3  # in one logit; events that might have more are left to floats
_LOG2_E = np.float32(math.log2(math.e))


def pays_off(words: int, width: int) -> bool:
    return processor_has("avx2") and words >= 2000 and 16 <= width <= 8192


def padded(width: int) -> int:
    """How far along a row `products` may read."""
    return math.ceil((width + ROWS) / COLUMNS) * COLUMNS


class Rounded(NamedTuple):
    """Vectors as pairs of 16-bit multiples of one unit each, and what each adds to a logit."""

    pairs: Array
    units: Array
    bits: Array


def _aligned(*shape: int) -> Array:
    """Like `np.empty`, but no vector of it lies across two cache lines."""
    room = np.empty(math.prod(shape) + 16, np.float32)
    return room[-room.ctypes.data % 64 // 4 :][: math.prod(shape)].reshape(shape)


def round_words(vectors: Array, bias: Array) -> Rounded:
    pairs, units = _round(vectors, _GROUP)
    bits = np.full(len(units), -1e4, np.float32)
    bits[: len(bias)] = bias * _LOG2_E
    return Rounded(pairs, units, bits)


def _round_events(top: Array, own: Array) -> Rounded:
    """Up to one block. The events of a tile lie side by side."""
    pairs, units = _round(np.ascontiguousarray(top), _BLOCK)
    tiles = _aligned(_BLOCK // COLUMNS, pairs.shape[1], COLUMNS).view(np.int32)
    tiles[:] = pairs.reshape(-1, COLUMNS, pairs.shape[1]).transpose(0, 2, 1)
    return Rounded(tiles, units * _LOG2_E, np.resize(own * -_LOG2_E, _BLOCK))


def log_probs(top: Array, own: Array, targets: Array, words: Rounded) -> Floats:
    """NaN stands where rounding or the range of a float would matter."""
    coarsest = np.quantile(words.units[:: len(words.units) // 2000], 0.999)

    def work(low: int, high: int) -> Floats:
        events = _round_events(top[low:high], own[low:high])
        others = _total_odds(*events, np.resize(targets[low:high], _BLOCK), *words)
        error = events.units * coarsest * _LENGTH * math.sqrt(2 / 12) / _LOG2_E
        trusted = (others < 2.0**100) & (error < _MOST_ERROR)
        return np.where(trusted, -np.log1p(others), np.nan)[: high - low]

    return np.concatenate(over_spans(work, 0, len(top), _BLOCK))


def products(left: Array, right: Array, vectors: Array, skipped: Array) -> tuple[Array, Array]:
    """What `softmax.products` computes. Threads share out the words, so sums keep their order."""
    width = vectors.shape[1]
    words = round_words(vectors, right[:, width])
    size = len(words.units)
    pulls, pushes = np.empty_like(left), _aligned(size, left.shape[1])
    pushes[:] = 0
    # The padding keeps a column of this from landing in one set of the cache.
    odds = _aligned(size, 2 * _BLOCK + COLUMNS)
    share = _GROUP * math.ceil(size / _GROUP / 8)
    for low, high in spans(0, len(left), 2 * _BLOCK):
        blocks = [
            (
                _round_events(left[a:b, :width], -left[a:b, width + 1]),
                np.resize(skipped[a:b], _BLOCK),
            )
            for a, b in spans(low, high, _BLOCK)
        ]

        def forward(first: int, last: int, blocks: list[tuple[Rounded, Array]] = blocks) -> Array:
            sums = _aligned(width + 2 + ROWS, odds.shape[1])
            sums[:] = 0
            for number, (events, skip) in enumerate(blocks):
                start = number * _BLOCK
                _pull(*events, skip, *words, first, last, right, odds[:, start:], sums[:, start:])
            return sums[: width + 2, : len(blocks) * _BLOCK]

        pulls[low:high, : width + 2] = sum(over_spans(forward, 0, size, share)).T[: high - low]  # type: ignore[union-attr]
        shares = _aligned(high - low, left.shape[1])
        np.divide(left[low:high], 1 + pulls[low:high, width + 1, None], out=shares)

        def backward(first: int, last: int, shares: Array = shares) -> None:
            _push(odds[first:last], shares, width + 1, pushes[first:last])

        over_spans(backward, 0, size, share)
    return pulls, pushes[: len(right)]


@fast_math_kernel
def _round(matrix: Array, multiple: int) -> tuple[Array, Array]:
    rows, width = matrix.shape
    units = np.zeros((rows + multiple - 1) // multiple * multiple, np.float32)
    rounded = np.zeros((len(units), width + width % 2), np.int16)
    for row in range(rows):
        length = np.float32(1e-30)
        for column in range(width):
            length += matrix[row, column] * matrix[row, column]
        scale, too_large = np.float32(_LENGTH) / np.sqrt(length), False
        for column in range(width):
            too_large |= abs(matrix[row, column]) * scale > np.float32(32_000)
        scale *= np.float32(32_000 / _LENGTH if too_large else 1)
        for column in range(width):
            rounded[row, column] = np.int32(np.rint(matrix[row, column] * scale))
        units[row] = 1 / scale
    return rounded.view(np.int32), units


@fast_math_kernel
def _odds(
    tiles: Array,
    scales: Array,
    shifts: Array,
    skipped: Array,
    pairs: Array,
    units: Array,
    bits: Array,
    first: int,
    out: Array,
) -> None:
    """out[word - first, event] = 2^(logit - the target's), or 0 for the target, for one group."""
    dots = np.empty((ROWS, _BLOCK), np.int32)
    odds = np.empty(_BLOCK, np.float32)
    for top in range(first, first + _GROUP, ROWS):
        for tile in range(len(tiles)):
            add_product(dots[:, tile * COLUMNS :], pairs[top:], tiles[tile], pairs.shape[1])
        for row in range(ROWS):
            word = top + row
            unit, bias = units[word], bits[word]
            for at in range(_BLOCK):
                logit = np.float32(dots[row, at]) * unit * scales[at] + bias + shifts[at]
                odds[at] = exp2(logit) if skipped[at] != np.int32(word) else np.float32(0)
            for at in range(_BLOCK):
                out[word - first, at] = odds[at]


@fast_math_kernel
def _total_odds(
    tiles: Array,
    scales: Array,
    shifts: Array,
    skipped: Array,
    pairs: Array,
    units: Array,
    bits: Array,
) -> Floats:
    totals, sums = np.zeros(_BLOCK), np.zeros(_BLOCK, np.float32)
    odds = np.empty((_GROUP, _BLOCK), np.float32)
    for first in range(0, len(units), _GROUP):
        _odds(tiles, scales, shifts, skipped, pairs, units, bits, first, odds)
        for row in range(_GROUP):
            for at in range(_BLOCK):
                sums[at] += odds[row, at]
        for at in range(_BLOCK):  # a long float32 sum would lose its small terms
            totals[at] += sums[at]
            sums[at] = 0
    return totals


@fast_math_kernel
def _pull(
    tiles: Array,
    scales: Array,
    shifts: Array,
    skipped: Array,
    pairs: Array,
    units: Array,
    bits: Array,
    low: int,
    high: int,
    right: Array,
    odds: Array,
    sums: Array,
) -> None:
    """Fill in the odds of words `low` to `high`, and add right.T @ odds to `sums`."""
    for first in range(low, high, _GROUP):
        _odds(tiles, scales, shifts, skipped, pairs, units, bits, first, odds[first:])
        vectors = right[first : first + _GROUP].T
        for row in range(0, len(sums) - ROWS, ROWS):
            for event in range(0, _BLOCK, COLUMNS):
                add_product(
                    sums[row:, event:], vectors[row:], odds[first:, event:], vectors.shape[1]
                )


@fast_math_kernel
def _push(odds: Array, shares: Array, width: int, pushes: Array) -> None:
    for row in range(0, len(odds), ROWS):
        for column in range(0, width, COLUMNS):
            add_product(pushes[row:, column:], odds[row:], shares[:, column:], len(shares))
