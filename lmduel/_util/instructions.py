"""Portable processor instructions that numba has no name for. None checks its bounds."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

WINDOW = 16


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any, to: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), to.as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def matching_bits(typing: Any, values: Any, start: Any, wanted: Any) -> Any:
    """Bit k is whether values[start + k] == wanted, for k below WINDOW."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.IntType(32), WINDOW)
        window = builder.load(_pointer(context, builder, signature, arguments, vector), align=4)
        first = builder.insert_element(vector(None), arguments[2], vector.element(0))
        equal = builder.icmp_signed(
            "==", window, builder.shuffle_vector(first, first, vector(None))
        )
        return builder.zext(builder.bitcast(equal, ir.IntType(WINDOW)), ir.IntType(64))

    return types.int64(values, types.int64, types.int32), build


@intrinsic  # type: ignore[untyped-decorator]
def eight_bytes(typing: Any, data: Any, start: Any) -> Any:
    """data[start : start + 8] as one little-endian integer."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(
            _pointer(context, builder, signature, arguments, ir.IntType(64)), align=1
        )

    return types.int64(data, types.int64), build


@intrinsic  # type: ignore[untyped-decorator]
def trailing_zeros(typing: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.int64), build


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(typing: Any, values: Any, place: Any) -> Any:
    """Start to load values[place] into the cache, without waiting for it."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, number = (
            _pointer(context, builder, signature, arguments, ir.IntType(8)),
            ir.IntType(32),
        )
        kind = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, number(0), number(3), number(1)])  # read, keep, data

    return types.void(values, types.int64), build
