"""The vector operations under the fused softmax: a 16-bit matrix tile and an exponential."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from lmduel._util.arrays import Array
from lmduel._util.compiled import inlined, processor_has

_LANES = 16 if processor_has("avx512bw") else 8
ROWS, COLUMNS = 5, 2 * _LANES  # a tile's sums fill the vector registers


@intrinsic  # type: ignore[untyped-decorator]
def multiply(typing: Any, out: Any, left: Any, right: Any) -> Any:
    """out[:ROWS, :COLUMNS] = left[:ROWS] @ right[:, :COLUMNS], without checking the bounds.

    Each int32 of `left` and `right` is a pair of int16, whose two products are added. The rows of
    `out` and `right` must be contiguous.
    """

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pairs = zip(signature.args, arguments, strict=True)
        arrays = [context.make_array(kind)(context, builder, value) for kind, value in pairs]
        index, vector = ir.IntType(64), ir.VectorType(ir.IntType(32), _LANES)
        halves = ir.VectorType(ir.IntType(16), 2 * _LANES)
        name = "llvm.x86.avx2.pmadd.wd" if _LANES == 8 else "llvm.x86.avx512.pmaddw.d.512"
        kind = ir.FunctionType(vector, [halves, halves])
        multiply_pairs = cgutils.get_or_insert_function(builder.module, kind, name)

        def at(which: int, row: Any, column: Any, kind: Any) -> Any:
            down, across = cgutils.unpack_tuple(builder, arrays[which].strides)
            across = across if which == 1 else index(4)
            offset = builder.add(builder.mul(row, down), builder.mul(column, across))
            start = builder.bitcast(arrays[which].data, ir.IntType(8).as_pointer())
            return builder.bitcast(builder.gep(start, [offset]), kind.as_pointer())

        cells = [(index(row), index(column)) for row in range(ROWS) for column in (0, _LANES)]
        totals = [cgutils.alloca_once_value(builder, vector(None)) for _ in cells]
        with cgutils.for_range(builder, builder.extract_value(arrays[2].shape, 0)) as loop:
            for (row, column), total in zip(cells, totals, strict=True):
                value = builder.load(at(1, row, loop.index, vector.element))
                first = builder.insert_element(vector(None), value, index(0))
                spread = builder.bitcast(builder.shuffle_vector(first, first, vector(None)), halves)
                values = builder.load(at(2, loop.index, column, halves), align=4)
                product = builder.call(multiply_pairs, [spread, values])
                builder.store(builder.add(builder.load(total), product), total)
        for cell, total in zip(cells, totals, strict=True):
            builder.store(builder.load(total), at(0, *cell, vector), align=4)

    return types.void(out, left, right), build


@inlined
def pair(low: np.float32, high: np.float32) -> np.int32:
    """Two values, rounded to int16, in one int32."""
    return np.int32(np.int32(np.rint(low)) & 0xFFFF | np.int32(np.rint(high)) << 16)


@inlined
def aligned(rows: int, columns: int) -> Array:
    """An int32 matrix of zeros, of which no vector lies across two cache lines."""
    room = np.zeros(rows * columns + 16, np.int32)
    start = (64 - np.int64(room.ctypes.data) % 64) // 4
    return room[start : start + rows * columns].reshape(rows, columns)


@inlined
def exp2(x: np.float32) -> np.float32:
    """2^x within 4e-6, for x from -60 to 110: an exponent field times a polynomial in the rest."""
    x = min(max(x, np.float32(-60)), np.float32(110))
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
