"""Causal attention with both its products in 16-bit integers, and no work on masked positions.

Pretrained models put much of their attention on the first token. It is kept apart, in floats, so
that it does not take up the digits of the others.
"""

import math

import numpy as np

from lmduel._util.arrays import Array
from lmduel._util.compiled import fast_math_kernel
from lmduel._util.threads import over_spans
from lmduel.neural.kernels.quantisation import LARGEST, LENGTH, quantise_rows, tiles_of_rows
from lmduel.neural.kernels.tiles import COLUMNS, ROWS, aligned, exp2, multiply

_STEPS = np.float32(16)  # in a bit, when the highest score is found among integers


def causal_attention(query: Array, key: Array, value: Array, scaling: float) -> Array:
    """Each is contiguous, (heads, length, width). Consecutive heads may share a key and a value."""
    mixed, sharing = np.empty_like(query), len(query) // len(key)
    bits = np.float32(scaling * math.log2(math.e))

    def work(head: int, end: int) -> None:
        heads = slice(head * sharing, end * sharing)
        _attend(query[heads], key[head], value[head], bits, mixed[heads])

    over_spans(work, 0, len(key), 1)
    return mixed


@fast_math_kernel
def _attend(query: Array, key: Array, value: Array, bits: np.float32, mixed: Array) -> None:
    length, width = key.shape
    keys, key_units = tiles_of_rows(_centred(key), COLUMNS)
    values, value_units = tiles_of_rows(_later_by_column(value), COLUMNS)
    dots, sums = aligned(ROWS, len(key_units)), aligned(ROWS, len(value_units))
    odds, shares = np.empty(length, np.float32), np.empty((ROWS, 2), np.float32)
    for head in range(len(query)):
        queries, query_units = quantise_rows(query[head], ROWS)
        weights = aligned(ROWS, (length + 1) // 2)
        halves = weights.view(np.int16)
        for first in range(0, length, ROWS):
            seen = min(first + ROWS, length)
            for column in range(0, seen, COLUMNS):
                multiply(dots[:, column:], queries[first:], keys[column // COLUMNS])
            for row in range(seen - first):
                unit, earlier = query_units[first + row] * bits, odds[: first + row + 1]
                shares[row] = _softmax(dots[row], unit, key_units, earlier, halves[row])
            for column in range(0, width, COLUMNS):
                multiply(sums[:, column:], weights, values[column // COLUMNS, : (seen + 1) // 2])
            for row in range(seen - first):
                of_first, of_later = shares[row, 0], shares[row, 1]
                for at in range(width):
                    later = np.float32(sums[row, at]) * value_units[at]
                    mixed[head, first + row, at] = of_first * value[0, at] + of_later * later


@fast_math_kernel
def _softmax(
    dots: Array, unit: np.float32, key_units: Array, odds: Array, weights: Array
) -> tuple[np.float32, np.float32]:
    """Fills `weights`, and returns the first token's probability and that of one unit of them."""
    later, highest = odds[1:], np.int32(-(2**30))
    later_dots, later_units, later_weights = dots[1:], key_units[1:], weights[1:]
    for at in range(len(later)):
        later[at] = np.float32(later_dots[at]) * unit * later_units[at]
        highest = max(highest, np.int32(later[at] * _STEPS))
    max_score, total, squares = np.float32(highest + 1) / _STEPS, np.float32(0), np.float32(1e-16)
    for at in range(len(later)):
        later[at] = exp2(later[at] - max_score)
        total += later[at]
        squares += later[at] * later[at]
    scale = min(LENGTH / np.sqrt(squares), LARGEST)
    for at in range(len(later)):
        later_weights[at] = np.int32(np.rint(later[at] * scale))
    of_first = exp2(np.float32(dots[0]) * unit * key_units[0] - max_score)
    return of_first / (of_first + total), np.float32(1) / (scale * (of_first + total))


@fast_math_kernel
def _centred(key: Array) -> Array:
    """What all keys share changes no probability, and would take up their digits."""
    mean, centred = np.zeros(key.shape[1], np.float32), np.empty_like(key)
    for row in range(len(key)):
        for at in range(len(mean)):
            mean[at] += key[row, at] / np.float32(len(key))
    for row in range(len(key)):
        for at in range(len(mean)):
            centred[row, at] = key[row, at] - mean[at]
    return centred


@fast_math_kernel
def _later_by_column(value: Array) -> Array:
    columns = np.zeros((value.shape[1], len(value)), np.float32)
    for at in range(value.shape[1]):
        for row in range(1, len(value)):
            columns[at, row] = value[row, at]
    return columns
