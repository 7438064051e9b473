"""The two vector operations that numba cannot find by itself: a matrix tile and an exponential."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from lmduel.compiled import inlined, processor_has

_LANES = 16 if processor_has("avx512bw") else 8
ROWS, COLUMNS = 5, 2 * _LANES  # a tile's sums fill the vector registers


@intrinsic  # type: ignore[untyped-decorator]
def add_product(typing: Any, out: Any, left: Any, right: Any, depth: Any) -> Any:
    """out[:ROWS, :COLUMNS] += left[:ROWS, :depth] @ right[:depth, :COLUMNS], unchecked.

    The rows of `out` and `right` must be contiguous. An int32 stands for a pair of int16, whose
    two products are added, and then `out` is overwritten.
    """
    in_pairs = out.dtype == types.int32

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        arrays = [
            context.make_array(signature.args[k])(context, builder, arguments[k]) for k in range(3)
        ]
        index = ir.IntType(64)
        vector = ir.VectorType(ir.IntType(32) if in_pairs else ir.FloatType(), _LANES)

        def at(which: int, row: Any, column: Any, kind: Any = vector) -> Any:
            down, across = cgutils.unpack_tuple(builder, arrays[which].strides)
            across = across if which == 1 else index(4)
            offset = builder.add(builder.mul(row, down), builder.mul(column, across))
            start = builder.bitcast(arrays[which].data, ir.IntType(8).as_pointer())
            return builder.bitcast(builder.gep(start, [offset]), kind.as_pointer())

        def multiply_add(one: Any, other: Any, total: Any) -> Any:
            if not in_pairs:
                return builder.fadd(
                    builder.fmul(one, other, flags=["contract"]), total, flags=["contract"]
                )
            halves = ir.VectorType(ir.IntType(16), 2 * _LANES)
            name = "llvm.x86.avx2.pmadd.wd" if _LANES == 8 else "llvm.x86.avx512.pmaddw.d.512"
            kind = ir.FunctionType(vector, [halves, halves])
            function = cgutils.get_or_insert_function(builder.module, kind, name)
            operands = [builder.bitcast(operand, halves) for operand in (one, other)]
            return builder.add(builder.call(function, operands), total)

        cells = [(index(row), index(column)) for row in range(ROWS) for column in (0, _LANES)]
        totals = [cgutils.alloca_once_value(builder, vector(None)) for _ in cells]
        with cgutils.for_range(builder, arguments[3]) as loop:
            for (row, column), total in zip(cells, totals, strict=True):
                value = builder.load(at(1, row, loop.index, vector.element))
                first = builder.insert_element(vector(None), value, index(0))
                spread = builder.shuffle_vector(
                    first, first, ir.VectorType(ir.IntType(32), _LANES)(None)
                )
                values = builder.load(at(2, loop.index, column), align=4)
                builder.store(multiply_add(spread, values, builder.load(total)), total)
        for cell, total in zip(cells, totals, strict=True):
            result = builder.load(total)
            if not in_pairs:
                result = builder.fadd(result, builder.load(at(0, *cell), align=4))
            builder.store(result, at(0, *cell), align=4)

    return types.void(out, left, right, types.int64), build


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
