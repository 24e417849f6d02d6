"""Blocks of 64 floats held in vector registers.

Numba vectorises element-wise loops by itself, but it will not keep a row of sums in registers, nor
reorder a sum without fastmath. These few operations do both, in a fixed order.
"""

from typing import Any

from llvmlite import ir
from numba import float32, int64, types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 64
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INDEX = ir.IntType(32)


class _BlockType(types.Type):
    pass


_block = _BlockType("Block")
register_model(_BlockType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, kind: Any, args: Any) -> Any:
    array = context.make_array(kind)(context, builder, args[0])
    if context.enable_boundscheck:
        for lane in (0, LANES - 1):
            index = builder.add(args[1], args[1].type(lane))
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    return builder.bitcast(builder.gep(array.data, [args[1]]), _VECTOR.as_pointer())


def _lanes(builder: Any, vector: Any, indices: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INDEX, len(indices))(indices))


def _fold(builder: Any, vector: Any, combine: Any) -> Any:
    while (half := vector.type.count // 2) > 0:
        low, high = list(range(half)), list(range(half, 2 * half))
        vector = combine(_lanes(builder, vector, low), _lanes(builder, vector, high))
    return builder.extract_element(vector, _INDEX(0))


def _smaller(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), left, right)


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """The block that starts at a flat offset into a contiguous float32 array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, args), align=4)

    return _block(array, int64), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, block: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, array, args), align=4)

    return types.void(array, int64, _block), emit


@intrinsic
def splat(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = builder.insert_element(_VECTOR(None), args[0], _INDEX(0))
        return _lanes(builder, vector, [0] * LANES)

    return _block(float32), emit


@intrinsic
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        name = f"llvm.fmuladd.v{LANES}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return _block(_block, _block, _block), emit


@intrinsic
def minimum(_: Any, left: Any, right: Any) -> Any:
    return _block(_block, _block), lambda c, builder, s, args: _smaller(builder, *args)


@intrinsic
def lane_sum(_: Any, block: Any) -> Any:
    return float32(_block), lambda c, builder, s, args: _fold(builder, args[0], builder.fadd)


@intrinsic
def lane_minimum(_: Any, block: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _fold(builder, args[0], lambda left, right: _smaller(builder, left, right))

    return float32(_block), emit


@intrinsic
def equal_lanes(_: Any, left: Any, right: Any) -> Any:
    """A bit for each lane in which the blocks agree."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(builder.fcmp_ordered("==", *args), ir.IntType(LANES))

    return int64(_block, _block), emit
