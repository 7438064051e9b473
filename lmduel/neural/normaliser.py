"""Scores under a full softmax from one fused loop, in which logits never leave the nearest cache.

x86 multiplies 16-bit integers twice as fast as floats. Scaled by their lengths, vectors keep about
100 times the precision of bfloat16 in them. The target's own logit is not rounded at all.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from lmduel.arrays import Array, Floats
from lmduel.compiled import fast_math_kernel, inlined, over_spans, processor_has

_LANES = 16 if processor_has("avx512bw") else 8
_WORDS, _EVENTS = 5, 2 * _LANES  # a tile, whose sums fill the vector registers
_BLOCK = 128  # events that meet the whole vocabulary together
_LENGTH = 45_000  # two vectors this long have a product that fits 32 bits
_MOST_ERROR = 2e-3  # in one logit; events that might have more are left to floats
_LOG2_E = math.log2(math.e)


def pays_off(words: int, width: int) -> bool:
    return processor_has("avx2") and words >= 2000 and 16 <= width <= 8192


class Normaliser:
    def __init__(self, vectors: Array, bias: Array) -> None:
        self.vectors, self.bias = vectors, np.ascontiguousarray(bias)
        self.rounded, self.units = _rounded(vectors, _WORDS)
        self.bits = np.full(len(self.units), -1e4, np.float32)
        self.bits[: len(bias)] = bias * _LOG2_E
        self.coarsest = float(np.quantile(self.units, 0.999))

    def log_probs(self, top: Array, targets: Array) -> Floats:
        """NaN stands where rounding or the range of a float would matter."""
        scores = np.empty(len(top))

        def work(low: int, high: int) -> None:
            rows, words = np.ascontiguousarray(top[low:high]), targets[low:high].astype(np.int32)
            own = np.einsum("ij,ij->i", rows, self.vectors[words]) + self.bias[words]
            rounded, units = _rounded(rows, _BLOCK)
            # Pairs of columns, with the events of a tile side by side.
            pairs = rounded.view(np.int32).reshape(-1, _EVENTS, rounded.shape[1] // 2)
            others = _other_odds(
                np.ascontiguousarray(pairs.transpose(0, 2, 1)),
                units * np.float32(_LOG2_E),
                np.resize(own * np.float32(_LOG2_E), len(units)),
                np.resize(words, len(units)),
                self.rounded.view(np.int32),
                self.units,
                self.bits,
            )[: high - low]
            error = units[: high - low] * self.coarsest * _LENGTH * math.sqrt(2 / 12)
            trusted = (others < 2.0**100) & (error < _MOST_ERROR)
            scores[low:high] = np.where(trusted, -np.log1p(others), np.nan)

        over_spans(work, 0, len(top), 4 * _BLOCK)
        return scores


@fast_math_kernel
def _rounded(matrix: Array, multiple: int) -> tuple[Array, Array]:
    """Rows as 16-bit multiples of one unit each, padded to whole tiles and pairs."""
    rows, width = matrix.shape
    units = np.zeros((rows + multiple - 1) // multiple * multiple, np.float32)
    rounded = np.zeros((len(units), width + width % 2), np.int16)
    for row in range(rows):
        length, largest = 0.0, 1e-20
        for value in matrix[row]:
            length += value * value
            largest = max(largest, abs(value))
        units[row] = max(math.sqrt(length) / _LENGTH, largest / 32_000)
        for column in range(width):
            rounded[row, column] = np.rint(matrix[row, column] / units[row])
    return rounded, units


@fast_math_kernel
def _other_odds(
    tiles: Array, scale: Array, own: Array, targets: Array, rounded: Array, units: Array, bits: Array
) -> Floats:
    """For each event, Σ 2^(logit - own) over all words but its target."""
    totals = np.zeros(len(own))
    sums, products = np.zeros(_BLOCK, np.float32), np.empty((_WORDS, _BLOCK), np.int32)
    for start in range(0, len(own), _BLOCK):
        block = slice(start, start + _BLOCK)
        scales, owns, words = scale[block], own[block], targets[block]
        for first in range(0, len(rounded), _WORDS):
            for tile in range(_BLOCK // _EVENTS):
                _multiply(rounded, first, tiles, start // _EVENTS + tile, products, tile * _EVENTS)
            for row in range(_WORDS):
                word = np.int32(first + row)
                unit, bias = units[word], bits[word]
                for at in range(_BLOCK):
                    odds = _exp2(np.float32(products[row, at]) * unit * scales[at] + bias - owns[at])
                    sums[at] += odds if words[at] != word else np.float32(0)
            if first % (32 * _WORDS) == 0 or first + _WORDS == len(rounded):
                for at in range(_BLOCK):  # a long float32 sum would lose its small terms
                    totals[start + at] += sums[at]
                    sums[at] = 0
    return totals


@inlined
def _exp2(x: np.float32) -> np.float32:
    """2^x within 4e-6, for x up to 110: an exponent field times a polynomial in the rest."""
    x = min(max(x, np.float32(-100)), np.float32(110))
    whole = np.rint(x)
    rest = x - whole
    power = np.float32(0.05591786) + rest * np.float32(0.0095701)
    power = np.float32(0.24024745) + rest * power
    power = np.float32(0.69312181) + rest * power
    power = np.float32(0.99999926) + rest * power
    return power * _power_of_two(whole)


@intrinsic  # type: ignore[untyped-decorator]
def _power_of_two(typing: Any, whole: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        int32 = ir.IntType(32)
        exponent = builder.add(builder.fptosi(arguments[0], int32), int32(127))
        return builder.bitcast(builder.shl(exponent, int32(23)), ir.FloatType())

    return types.float32(types.float32), build


@intrinsic  # type: ignore[untyped-decorator]
def _multiply(typing: Any, words: Any, first: Any, tiles: Any, tile: Any, out: Any, at: Any) -> Any:
    """out[w, at + e] = Σ_k words[first + w, k] · tiles[tile, k, e], each a pair of int16."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        left, right, result = (
            context.make_array(signature.args[k])(context, builder, arguments[k]) for k in (0, 2, 4)
        )
        index, sums = ir.IntType(64), ir.VectorType(ir.IntType(32), _LANES)
        halves = ir.VectorType(ir.IntType(16), 2 * _LANES)
        name = "llvm.x86.avx2.pmadd.wd" if _LANES == 8 else "llvm.x86.avx512.pmaddw.d.512"
        kind = ir.FunctionType(sums, [halves, halves])
        multiply_add = cgutils.get_or_insert_function(builder.module, kind, name)

        def pointer(array: Any, row: Any, length: Any, column: Any, to: Any) -> Any:
            element = builder.gep(array.data, [builder.add(builder.mul(row, length), column)])
            return builder.bitcast(element, to.as_pointer())

        pairs = builder.extract_value(left.shape, 1)
        totals = [[cgutils.alloca_once_value(builder, sums(None)) for _ in "ab"] for _ in range(_WORDS)]
        with cgutils.for_range(builder, pairs) as loop:
            line = builder.add(builder.mul(arguments[3], pairs), loop.index)
            events = [
                builder.load(pointer(right, line, index(_EVENTS), index(k), halves), align=4)
                for k in (0, _LANES)
            ]
            for w, row in enumerate(totals):
                word = builder.add(arguments[1], index(w))
                pair = builder.load(pointer(left, word, pairs, loop.index, sums.element))
                spread = builder.insert_element(sums(None), pair, index(0))
                spread = builder.bitcast(builder.shuffle_vector(spread, spread, sums(None)), halves)
                for total, values in zip(row, events, strict=True):
                    product = builder.call(multiply_add, [spread, values])
                    builder.store(builder.add(builder.load(total), product), total)
        for w, row in enumerate(totals):
            for k, total in enumerate(row):
                column = builder.add(arguments[5], index(k * _LANES))
                target = pointer(result, index(w), index(_BLOCK), column, sums)
                builder.store(builder.load(total), target, align=4)

    return types.void(words, types.int64, tiles, types.int64, out, types.int64), build
