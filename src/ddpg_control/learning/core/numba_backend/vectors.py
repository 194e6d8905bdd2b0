"""A SIMD vector type for Numba: `LANE_COUNT` float32 values, held in registers.

Code that uses it is as fast as hand-vectorised C, on any target of LLVM. It needs no
`fastmath`, so sums are evaluated in source order.

Vectors support + - * / with vectors and scalars. These functions are callable from compiled code
only, on float32 matrices whose rows are contiguous.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numba
from llvmlite import binding, ir
from llvmlite.ir import IRBuilder, Value
from numba.core import cgutils, types
from numba.core.base import BaseContext as Context
from numba.core.types import Type
from numba.core.typing import Signature
from numba.extending import models, overload, register_model

_CPU_FEATURES = vars(numba.config)["CPU_FEATURES"] or binding.get_host_cpu_features().flatten()
LANE_COUNT = 64 if "+avx512f" in _CPU_FEATURES else 16
"""Chosen so that four vectors fill half of the registers."""
PANEL_ROWS = 18 * 1024 // (4 * LANE_COUNT)
"""Vectors in a panel of 18 KiB: about half of an L1 data cache."""
TILE_SIZE = 16
"""Rows and columns of the tile that `transpose_tile` transposes."""

VECTOR_IR = ir.VectorType(ir.FloatType(), LANE_COUNT)
INDEX_IR = ir.IntType(64)
type Values = Sequence[Value]
type Definition = tuple[Signature, Callable[..., Value | None]]
intrinsic: Callable[[Callable[..., Definition]], Callable] = numba.extending.intrinsic
"""Decorates a function from a typing context and argument types to a signature and a codegen."""


class VectorType(Type):
    """The only instance is `VECTOR`."""


VECTOR = VectorType("Vector")
register_model(VectorType)(partial(models.PrimitiveModel, be_type=VECTOR_IR))


def _shuffle(builder: IRBuilder, a: Value, b: Value, lanes: Iterable[int]) -> Value:
    """Select `lanes` from the concatenation of `a` and `b`."""
    mask = list(lanes)
    return builder.shuffle_vector(a, b, ir.VectorType(ir.IntType(32), len(mask))(mask))


def _as_vector(context: Context, builder: IRBuilder, value: Value, dtype: Type) -> Value:
    """Broadcast `value` to every lane, unless it is a vector already."""
    if dtype == VECTOR:
        return value
    scalar = context.cast(builder, value, dtype, types.float32)
    first_lane = builder.insert_element(VECTOR_IR(None), scalar, INDEX_IR(0))
    return _shuffle(builder, first_lane, first_lane, [0] * LANE_COUNT)


def _define_elementwise(emit: Callable[..., Value], *signature: Type) -> Definition:
    """Define an elementwise intrinsic whose result `emit(builder, *vectors)` generates."""

    def codegen(context: Context, builder: IRBuilder, _: Signature, values: Values) -> Value:
        return emit(builder, *map(partial(_as_vector, context, builder), values, signature))

    return VECTOR(*signature), codegen


def _call_llvm(name: str, builder: IRBuilder, *vectors: Value) -> Value:
    signature = ir.FunctionType(VECTOR_IR, [VECTOR_IR] * len(vectors))
    name = f"llvm.{name}.v{LANE_COUNT}f32"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), vectors)


def _define_operator(name: str, emit: Callable[..., Value]) -> None:
    apply = intrinsic(lambda _, a, b: _define_elementwise(emit, a, b))

    def get_implementation(a, b):  # type: ignore[no-untyped-def]
        return (lambda a, b: apply(a, b)) if VECTOR in (a, b) else None

    for function in name, f"i{name}":
        overload(getattr(operator, function))(get_implementation)


_define_operator("add", IRBuilder.fadd)
_define_operator("sub", IRBuilder.fsub)
_define_operator("mul", IRBuilder.fmul)
_define_operator("truediv", IRBuilder.fdiv)


@intrinsic
def broadcast_scalar(_: object, scalar: Type) -> Definition:
    return _define_elementwise(lambda _, vector: vector, scalar)


@intrinsic
def multiply_add(_: object, a: Type, b: Type, c: Type) -> Definition:
    """a · b + c"""
    return _define_elementwise(partial(_call_llvm, "fmuladd"), a, b, c)


@intrinsic
def sqrt(_: object, a: Type) -> Definition:
    return _define_elementwise(partial(_call_llvm, "sqrt"), a)


@intrinsic
def select_if_le(_: object, a: Type, b: Type, then: Type, otherwise: Type) -> Definition:
    """Select `then` where a ≤ b, else `otherwise`, as also where `a` or `b` is NaN."""

    def emit(builder: IRBuilder, a: Value, b: Value, *choices: Value) -> Value:
        return builder.select(builder.fcmp_ordered("<=", a, b), *choices)

    return _define_elementwise(emit, a, b, then, otherwise)


@intrinsic
def sum_lanes(_: object, a: Type) -> Definition:
    def codegen(context: Context, builder: IRBuilder, _: Signature, values: Values) -> Value:
        (vector,) = values
        while half := vector.type.count // 2:
            halves = range(half), range(half, 2 * half)
            vector = builder.fadd(*(_shuffle(builder, vector, vector, lanes) for lanes in halves))
        return builder.extract_element(vector, INDEX_IR(0))

    return types.float32(a), codegen


@intrinsic
def allocate_panel(_: object) -> Definition:
    """Return an uninitialised matrix of PANEL_ROWS aligned vectors, on the caller's stack."""
    matrix_type = types.Array(types.float32, 2, "C")

    def codegen(context: Context, builder: IRBuilder, *_: object) -> Value:
        with builder.goto_entry_block():
            vectors = builder.alloca(VECTOR_IR, PANEL_ROWS)
        matrix = context.make_array(matrix_type)(context, builder)
        data = builder.bitcast(vectors, ir.FloatType().as_pointer())
        shape, strides = map(INDEX_IR, (PANEL_ROWS, LANE_COUNT)), map(INDEX_IR, (4 * LANE_COUNT, 4))
        context.populate_array(
            matrix, data=data, shape=list(shape), strides=list(strides), itemsize=4, meminfo=None
        )
        return matrix._getvalue()

    return matrix_type(), codegen


def _get_pointer(
    context: Context, builder: IRBuilder, dtype: Type, matrix: Value, index: Values, to: ir.Type
) -> Value:
    """Return a pointer to a value of type `to` that starts at matrix[index]."""
    array = context.make_array(dtype)(context, builder, matrix)
    return builder.bitcast(
        cgutils.get_item_pointer(context, builder, dtype, array, index), to.as_pointer()
    )


@intrinsic
def load(_: object, matrix: Type, row: Type, column: Type) -> Definition:
    """matrix[row, column : column + LANE_COUNT]"""

    def codegen(context: Context, builder: IRBuilder, _: Signature, values: Values) -> Value:
        return builder.load(
            _get_pointer(context, builder, matrix, values[0], values[1:], VECTOR_IR), align=4
        )

    return VECTOR(matrix, types.int64, types.int64), codegen


@intrinsic
def store(_: object, matrix: Type, row: Type, column: Type, vector: Type) -> Definition:
    """matrix[row, column : column + LANE_COUNT] = vector"""

    def codegen(context: Context, builder: IRBuilder, _: Signature, values: Values) -> None:
        pointer = _get_pointer(context, builder, matrix, values[0], values[1:3], VECTOR_IR)
        builder.store(values[3], pointer, align=4)

    return types.void(matrix, types.int64, types.int64, VECTOR), codegen


@intrinsic
def transpose_tile(_: object, out: Type, matrix: Type, row: Type, column: Type) -> Definition:
    """out[j, i] = matrix[i, j], for the tile that starts at matrix[row, column]."""
    half, tile_row = TILE_SIZE // 2, ir.VectorType(ir.FloatType(), TILE_SIZE)
    interleaved = [i // 2 + i % 2 * TILE_SIZE for i in range(TILE_SIZE)]

    def codegen(context: Context, builder: IRBuilder, _: Signature, values: Values) -> None:
        def get_row_pointers(dtype: Type, array: Value, row: Value, column: Value) -> list[Value]:
            indices = ([builder.add(row, INDEX_IR(i)), column] for i in range(TILE_SIZE))
            return [
                _get_pointer(context, builder, dtype, array, index, tile_row) for index in indices
            ]

        rows = [builder.load(pointer, align=4) for pointer in get_row_pointers(matrix, *values[1:])]
        # Interleaving the upper rows with the lower ones log2(TILE_SIZE) times is a transpose.
        for _pass in range(half.bit_length()):
            rows = [
                _shuffle(builder, upper, lower, (start + lane for lane in interleaved))
                for upper, lower in zip(rows[:half], rows[half:], strict=True)
                for start in (0, half)
            ]
        out_pointers = get_row_pointers(out, values[0], values[3], values[2])
        for vector, pointer in zip(rows, out_pointers, strict=True):
            builder.store(vector, pointer, align=4)

    return types.void(out, matrix, types.int64, types.int64), codegen
