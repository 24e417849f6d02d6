"""Blocks of 64 floats held in vector registers, and narrower ones for short rows.

Numba vectorises element-wise loops by itself, but it will not keep a row of sums in registers, nor
reorder a sum without fastmath. These few operations do both, in a fixed order.
"""

from typing import Any

from llvmlite import ir
from numba import float32, int64, types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

# The floats in a block of vector registers, and in the two narrower blocks for short rows.
LANES = 64
HALF = 32
QUARTER = 16
_INDEX = ir.IntType(32)


class _BlockType(types.Type):
    def __init__(self, lanes: int) -> None:
        super().__init__(f"Block{lanes}")
        self.vector = ir.VectorType(ir.FloatType(), lanes)


_block, _half, _quarter = map(_BlockType, (LANES, HALF, QUARTER))
register_model(_BlockType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))


def _address(context: Any, builder: Any, kind: Any, args: Any, vector: Any) -> Any:
    array = context.make_array(kind)(context, builder, args[0])
    offset = args[1]
    if context.enable_boundscheck:
        for lane in (0, vector.count - 1):
            index = builder.add(offset, offset.type(lane))
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    return builder.bitcast(builder.gep(array.data, [offset]), vector.as_pointer())


def _for_width(context: Any, builder: Any, kind: Any, row: Any, emit: Any) -> None:
    """Emits code for each width of block, to be chosen by the row's length."""
    length = context.make_array(kind)(context, builder, row).nitems
    end = builder.append_basic_block()
    cases = {width: builder.append_basic_block() for width in (_block, _half, _quarter)}
    switch = builder.switch(length, cases[_block])
    for width, case in cases.items():
        if width != _block:
            switch.add_case(length.type(width.vector.count), case)
        builder.position_at_end(case)
        emit(width.vector)
        builder.branch(end)
    builder.position_at_end(end)


def _lanes(builder: Any, vector: Any, indices: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INDEX, len(indices))(indices))


def _fold(builder: Any, vector: Any, combine: Any) -> Any:
    while (half := vector.type.count // 2) > 0:
        low = _lanes(builder, vector, list(range(half)))
        high = _lanes(builder, vector, list(range(half, 2 * half)))
        vector = combine(low, high)
    return builder.extract_element(vector, _INDEX(0))


def _smaller(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), left, right)


def _zeros(kind: _BlockType) -> Any:
    def zeros(_: Any) -> Any:
        return kind(), lambda *_: kind.vector(None)

    return intrinsic(zeros)


# Each returns a block of zeros, which tells the operations that end in `_like` their width.
whole, half, quarter = map(_zeros, (_block, _half, _quarter))


@intrinsic
def load_like(_: Any, like: Any, array: Any, offset: Any) -> Any:
    """The block that starts at a flat offset into a contiguous float32 array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, args[1:], like.vector), align=4)

    return like(like, array, int64), emit


@intrinsic
def store_like(_: Any, array: Any, offset: Any, block: Any) -> Any:
    """Write a block at a flat offset into a contiguous float32 array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, array, args, block.vector), align=4)

    return types.void(array, int64, block), emit


@intrinsic
def load(_: Any, row: Any, offset: Any) -> Any:
    """A whole block of a vector. One that is shorter reads as if zeros followed it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = cgutils.alloca_once(builder, _block.vector)

        def widened(vector: Any) -> None:
            part = builder.load(_address(context, builder, row, args, vector), align=4)
            lanes = ir.VectorType(_INDEX, LANES)([min(n, vector.count) for n in range(LANES)])
            builder.store(builder.shuffle_vector(part, vector(None), lanes), result)

        _for_width(context, builder, row, args[0], widened)
        return builder.load(result)

    return _block(row, int64), emit


@intrinsic
def store(_: Any, row: Any, offset: Any, block: Any) -> Any:
    """As much of a whole block as the vector has room for."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def narrowed(vector: Any) -> None:
            part = _lanes(builder, args[2], list(range(vector.count)))
            builder.store(part, _address(context, builder, row, args, vector), align=4)

        _for_width(context, builder, row, args[0], narrowed)

    return types.void(row, int64, _block), emit


def _filled(builder: Any, vector: Any, value: Any) -> Any:
    return _lanes(
        builder, builder.insert_element(vector(None), value, _INDEX(0)), [0] * vector.count
    )


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """A whole block with the value in every lane."""
    return _block(float32), lambda c, builder, s, args: _filled(builder, _block.vector, args[0])


@intrinsic
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """`left * right + addend`, where `left` is a block, or a number for every lane."""
    is_block = isinstance(left, _BlockType)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = addend.vector
        factor, *others = args
        kind = ir.FunctionType(vector, [vector] * 3)
        name = f"llvm.fmuladd.v{vector.count}f32"
        function = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(
            function, [factor if is_block else _filled(builder, vector, factor), *others]
        )

    return addend(addend if is_block else float32, addend, addend), emit


@intrinsic
def add(_: Any, left: Any, right: Any) -> Any:
    """The sum of two blocks, lane by lane."""
    return left(left, left), lambda c, builder, s, args: builder.fadd(*args)


@intrinsic
def multiply(_: Any, left: Any, right: Any) -> Any:
    """The product of two blocks, lane by lane."""
    return left(left, left), lambda c, builder, s, args: builder.fmul(*args)


@intrinsic
def minimum(_: Any, left: Any, right: Any) -> Any:
    """The smaller of two blocks, lane by lane."""
    return _block(_block, _block), lambda c, builder, s, args: _smaller(builder, *args)


@intrinsic
def lane_sum(_: Any, block: Any) -> Any:
    """The sum of a block's lanes, added up by halves."""
    return float32(_block), lambda c, builder, s, args: _fold(builder, args[0], builder.fadd)


@intrinsic
def lane_minimum(_: Any, block: Any) -> Any:
    """The least of a block's lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _fold(builder, args[0], lambda left, right: _smaller(builder, left, right))

    return float32(_block), emit


def _comparison(operator: str) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(builder.fcmp_ordered(operator, *args), ir.IntType(LANES))

    def compare(_: Any, left: Any, right: Any) -> Any:
        return int64(_block, _block), emit

    return intrinsic(compare)


# Each compares two blocks, and returns a bit for every lane in which the comparison holds.
equal_lanes, lanes_at_most = map(_comparison, ("==", "<="))
