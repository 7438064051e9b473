"""A linear layer in 16-bit integers, which x86 multiplies twice as fast as floats.

Each input and each output's weights are scaled by their own length, so that no sum can overflow
and a token's result does not depend on the tokens beside it.
"""

import math
from typing import NamedTuple

import numpy as np

from lmduel._util.arrays import Array
from lmduel._util.compiled import fast_math_kernel, inlined
from lmduel._util.threads import over_spans, thread_count
from lmduel.neural.kernels.quantisation import quantise_rows, tiles_of_rows
from lmduel.neural.kernels.tiles import COLUMNS, ROWS, aligned, exp2, multiply

_CACHED_BYTES = 200_000  # of the inputs that meet all the weights together
_GROUP = 128  # outputs whose integer sums stay in the cache together
_GELU_LINEAR = np.float32(-2 * math.sqrt(2 / math.pi) * math.log2(math.e))
_GELU_CUBIC = np.float32(0.044715) * _GELU_LINEAR


class Packed(NamedTuple):
    """The weights for the right of a product, and what goes with them."""

    tiles: Array
    units: Array
    bias: Array
    centre: Array
    shrink: Array


def pack(weight: Array, bias: Array, centre: Array, shrink: Array) -> Packed:
    """`weight` is (outputs, inputs)."""
    tiles, units = tiles_of_rows(np.ascontiguousarray(weight), COLUMNS)
    return Packed(tiles, units, bias, centre, shrink)


def linear(inputs: Array, packed: Packed, outputs: Array, gelu: bool) -> None:
    """outputs = ((inputs - centre) shrink) @ weight.T + bias, and then GELU if asked for."""
    most = max(_CACHED_BYTES // (2 * inputs.shape[1]), 8 * ROWS)
    blocks = math.ceil(len(inputs) / most / thread_count()) * thread_count()
    size = math.ceil(len(inputs) / blocks / ROWS) * ROWS

    def work(low: int, high: int) -> None:
        _linear(inputs[low:high], packed, outputs[low:high], gelu)

    over_spans(work, 0, len(inputs), size)


@fast_math_kernel
def _linear(inputs: Array, packed: Packed, outputs: Array, gelu: bool) -> None:
    tiles, units, bias, centre, shrink = packed
    balanced = np.empty_like(inputs)
    for row in range(len(inputs)):
        for at in range(len(centre)):
            balanced[row, at] = (inputs[row, at] - centre[at]) * shrink[at]
    pairs, scales = quantise_rows(balanced, ROWS)
    width = outputs.shape[1]
    dots = aligned(len(pairs), _GROUP)
    for first in range(0, width, _GROUP):
        count = min(_GROUP, width - first)
        for column in range(0, count, COLUMNS):
            tile = tiles[(first + column) // COLUMNS]
            for row in range(0, len(pairs), ROWS):
                multiply(dots[row:, column:], pairs[row:], tile)
        some_units, some_bias = units[first:], bias[first:]
        for row in range(len(inputs)):
            scale, found, out = scales[row], dots[row], outputs[row, first:]
            for at in range(count):
                out[at] = np.float32(found[at]) * scale * some_units[at] + some_bias[at]
            if gelu:
                for at in range(count):
                    out[at] = _gelu(out[at])


@inlined
def _gelu(x: np.float32) -> np.float32:
    """GPT-2's: x (1 + tanh u) / 2 = x / (1 + e^-2u), with u = sqrt(2 / pi) (x + 0.044715 x^3)."""
    return x / (np.float32(1) + exp2(x * (_GELU_LINEAR + _GELU_CUBIC * x * x)))
