"""The vector operations under the integer kernels: a tile of a matrix product, and an exponential.

Each int32 of a matrix is a pair of int16, whose two products are added. Nothing checks its bounds.
"""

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

_INDEX, _INT = ir.IntType(64), ir.IntType(32)
_INTS, _FLOATS = ir.VectorType(_INT, _LANES), ir.VectorType(ir.FloatType(), _LANES)
_HALVES = ir.VectorType(ir.IntType(16), 2 * _LANES)
_EXP2_TERMS = 0.0095701, 0.05591786, 0.24024745, 0.69312181, 0.99999926  # from x^4 down
_ROUNDER = np.float32(1.5 * 2**23)  # a sum with it has no digits after the point


@intrinsic  # type: ignore[untyped-decorator]
def multiply(typing: Any, out: Any, left: Any, right: Any) -> Any:
    """out[:ROWS, :COLUMNS] = left[:ROWS] @ right[:, :COLUMNS]"""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        out, left, right = (
            _Operand(context, builder, *one) for one in _typed(signature, arguments)
        )
        for row, column, dots in _products(builder, left, _INDEX(0), right, []):
            out.store(dots, row, column)

    return types.void(out, left, right), build


@intrinsic  # type: ignore[untyped-decorator]
def add_product(typing: Any, out: Any, rows: Any, tiles: Any, first_row: Any, tile: Any) -> Any:
    """out += rows @ tiles.T for one tile, where both are `Quantised`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target = _Operand(context, builder, signature.args[0], arguments[0])
        for row, column, value in _in_units(context, builder, signature, arguments):
            target.store(_add(builder, target.load(_FLOATS, row, column), value), row, column)

    return types.void(out, rows, tiles, types.int64, types.int64), build


@intrinsic  # type: ignore[untyped-decorator]
def exp2_of_product(
    typing: Any, out: Any, rows: Any, tiles: Any, first_row: Any, tile: Any, out_row: Any
) -> Any:
    """out = 2^(rows @ tiles.T + the bits of both) for one tile, while it is in the registers."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target = _Operand(context, builder, signature.args[0], arguments[0])
        row_bits, column_bits = _fields(context, builder, signature, arguments, "bits")
        shift, cells, logits = builder.sub(arguments[5], arguments[3]), [], []
        for row, column, value in _in_units(context, builder, signature, arguments):
            bits = _add(builder, row_bits.spread(_FLOATS, row), column_bits.load(_FLOATS, column))
            cells.append((builder.add(row, shift), column))
            logits.append(_add(builder, value, bits))
        for cell, power in zip(cells, _exp2(builder, logits), strict=True):
            target.store(power, *cell)

    return types.void(out, rows, tiles, types.int64, types.int64, types.int64), build


@intrinsic  # type: ignore[untyped-decorator]
def exp2(typing: Any, x: Any) -> Any:
    """2^x within 4e-6, for x from -60 to 110. A loop that calls it can use vector instructions."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _exp2(builder, arguments)[0]

    return types.float32(types.float32), build


@inlined
def nearest(x: np.float32) -> np.int32:
    """Its low 16 bits are x, rounded to an int16."""
    return np.float32(x + _ROUNDER).view(np.int32)


@inlined
def pair(low: np.float32, high: np.float32) -> np.int32:
    """Two values, rounded to int16, in one int32."""
    return np.int32(nearest(low) & 0xFFFF | nearest(high) << 16)


@inlined
def aligned(rows: int, columns: int) -> Array:
    """An int32 matrix of zeros that starts at a cache line, and has a tile's row to spare."""
    room = np.zeros(rows * columns + 16 + COLUMNS, np.int32)
    start = (64 - np.int64(room.ctypes.data) % 64) // 4
    return room[start : start + rows * columns].reshape(rows, columns)


class _Operand:
    """An array of 32-bit values, as the generated code reads and writes it."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        self.builder, self.array = builder, context.make_array(kind)(context, builder, value)
        self.shape = cgutils.unpack_tuple(builder, self.array.shape)
        self.strides = cgutils.unpack_tuple(builder, self.array.strides)
        if kind.layout == "C":
            self.strides[-1] = _INDEX(4)

    def load(self, kind: Any, *place: Any) -> Any:
        return self.builder.load(self._pointer(kind, place), align=4)

    def store(self, value: Any, *place: Any) -> None:
        self.builder.store(value, self._pointer(value.type, place), align=4)

    def spread(self, kind: Any, *place: Any) -> Any:
        """One value, in every lane."""
        first = self.builder.insert_element(kind(None), self.load(kind.element, *place), _INT(0))
        return self.builder.shuffle_vector(first, first, _INTS(None))

    def _pointer(self, kind: Any, place: tuple[Any, ...]) -> Any:
        builder = self.builder
        pointer = builder.bitcast(self.array.data, ir.IntType(8).as_pointer())
        for index, stride in zip(place, self.strides, strict=True):
            pointer = builder.gep(pointer, [builder.mul(index, stride)])
        return builder.bitcast(pointer, kind.as_pointer())


def _typed(signature: Any, arguments: Any) -> list[tuple[Any, Any]]:
    return list(zip(signature.args, arguments, strict=True))


def _fields(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> Any:
    """That field of both sides of a product."""
    field = signature.args[1].fields.index(name)
    return [
        _Operand(context, builder, kind[field], builder.extract_value(value, field))
        for kind, value in _typed(signature, arguments)[1:3]
    ]


def _products(builder: Any, left: _Operand, first_row: Any, right: _Operand, tile: Any) -> Any:
    """(row, column, sums) for each vector of a tile."""
    name = "llvm.x86.avx2.pmadd.wd" if _LANES == 8 else "llvm.x86.avx512.pmaddw.d.512"
    kind = ir.FunctionType(_INTS, [_HALVES, _HALVES])
    multiply_pairs = cgutils.get_or_insert_function(builder.module, kind, name)
    rows = [builder.add(first_row, _INDEX(row)) for row in range(ROWS)]
    cells = [(row, _INDEX(column)) for row in rows for column in (0, _LANES)]
    totals = [cgutils.alloca_once_value(builder, _INTS(None)) for _ in cells]
    with cgutils.for_range(builder, right.shape[-2]) as loop:
        for (row, column), total in zip(cells, totals, strict=True):
            spread = builder.bitcast(left.spread(_INTS, row, loop.index), _HALVES)
            values = right.load(_HALVES, *tile, loop.index, column)
            product = builder.call(multiply_pairs, [spread, values])
            builder.store(builder.add(builder.load(total), product), total)
    return [(*cell, builder.load(total)) for cell, total in zip(cells, totals, strict=True)]


def _in_units(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """`_products` as floats, with their columns in the whole matrix."""
    left, right = _fields(context, builder, signature, arguments, "pairs")
    row_units, column_units = _fields(context, builder, signature, arguments, "units")
    first_row, tile = arguments[3:5]
    found = []
    for row, within, dots in _products(builder, left, first_row, right, [tile]):
        column = builder.add(builder.mul(tile, _INDEX(COLUMNS)), within)
        value = _times(builder, builder.sitofp(dots, _FLOATS), column_units.load(_FLOATS, column))
        found.append((row, column, _times(builder, value, row_units.spread(_FLOATS, row))))
    return found


def _exp2(builder: Any, values: list[Any]) -> list[Any]:
    """An exponent field times a polynomial in the rest. Steps alternate between the values."""
    kind = values[0].type
    is_vector = isinstance(kind, ir.VectorType)
    integers = _INTS if is_vector else _INT

    def constant(of: Any, value: float) -> Any:
        return of([of.element(value)] * _LANES if is_vector else value)

    def bounded(value: Any, beyond: str, bound: float) -> Any:
        limit = constant(kind, bound)
        return builder.select(builder.fcmp_ordered(beyond, value, limit), limit, value)

    values = [bounded(bounded(value, "<", -60.0), ">", 110.0) for value in values]
    rounder = constant(kind, float(_ROUNDER))
    shifted = [builder.fadd(value, rounder) for value in values]
    wholes = [builder.bitcast(one, integers) for one in shifted]  # in the low bits
    offset = constant(integers, int(_ROUNDER.view(np.int32)))
    rests = [
        builder.fsub(value, builder.sitofp(builder.sub(whole, offset), kind))
        for value, whole in zip(values, wholes, strict=True)
    ]
    powers = [constant(kind, _EXP2_TERMS[0]) for _ in values]
    for term in _EXP2_TERMS[1:]:
        pairs = zip(powers, rests, strict=True)
        powers = [_add(builder, _times(builder, *both), constant(kind, term)) for both in pairs]
    # A product, since adding to the exponent's bits could turn NaN into a number.
    exponents = [builder.add(whole, constant(integers, 127)) for whole in wholes]
    factors = [builder.bitcast(builder.shl(one, constant(integers, 23)), kind) for one in exponents]
    return [_times(builder, *both) for both in zip(powers, factors, strict=True)]


def _add(builder: Any, one: Any, other: Any) -> Any:
    return builder.fadd(one, other, flags=["contract"])


def _times(builder: Any, one: Any, other: Any) -> Any:
    return builder.fmul(one, other, flags=["contract"])
