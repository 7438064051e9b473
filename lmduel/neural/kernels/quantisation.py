"""Vectors as 16-bit integers, each scaled by its own length."""

from typing import NamedTuple

import numpy as np

from lmduel._util.arrays import Array
from lmduel._util.compiled import fast_math_kernel, inlined, processor_has
from lmduel.neural.kernels.tiles import COLUMNS, aligned

LARGEST = np.float32(32_000)
LENGTH = np.float32(45_000)  # two vectors this long have a product that fits 32 bits


def suits_integers(width: int) -> bool:
    """Whether this processor multiplies such vectors faster as integers, and precisely enough."""
    return processor_has("avx2") and 16 <= width <= 8192


class Quantised(NamedTuple):
    """Vectors as pairs of 16-bit multiples of one unit each.

    On the left of a product, `pairs` is (vectors, pairs); on its right, (tiles, pairs, COLUMNS).
    """

    pairs: Array
    units: Array


@fast_math_kernel
def quantise_rows(matrix: Array, multiple: int) -> Quantised:
    """For the left, with rows of zeros up to that multiple."""
    rows, width = matrix.shape
    units = np.zeros((rows + multiple - 1) // multiple * multiple, np.float32)
    rounded = np.zeros((len(units), width + width % 2), np.int16)
    for row in range(rows):
        length = np.float32(1e-16)
        for column in range(width):
            length += matrix[row, column] * matrix[row, column]
        scale, too_large = LENGTH / np.sqrt(length), False
        for column in range(width):
            too_large |= abs(matrix[row, column]) * scale > LARGEST
        scale *= LARGEST / LENGTH if too_large else np.float32(1)
        for column in range(width):
            rounded[row, column] = np.int32(np.rint(matrix[row, column] * scale))
        units[row] = 1 / scale
    return Quantised(rounded.view(np.int32), units)


@inlined
def empty_tiles(vectors: int, depth: int) -> Array:
    tiles = (vectors + COLUMNS - 1) // COLUMNS
    return aligned(tiles * depth, COLUMNS).reshape(tiles, depth, COLUMNS)


@fast_math_kernel
def tiles_of_rows(matrix: Array, multiple: int) -> Quantised:
    """For the right. `multiple` is one of COLUMNS."""
    pairs, units = quantise_rows(matrix, multiple)
    tiles = empty_tiles(len(units), pairs.shape[1])
    for tile in range(len(tiles)):
        for column in range(COLUMNS):
            vector = np.uint64(tile * COLUMNS + column)
            for k in range(pairs.shape[1]):
                tiles[tile, k, column] = pairs[vector, k]
    return Quantised(tiles, units)
