"""Explicit SIMD vectors for kernels. LLVM lowers them on any processor.

Vectors support `+ - * /`, unary minus, `abs` and comparisons, with each other and with numbers,
which take the vector's precision. Comparisons give masks, which support `& | ~`.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils, config, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike, NDArray

from fastprox.native.struct import address_of


def _has_avx512() -> bool:
    if config.CPU_FEATURES is not None:
        return "+avx512f" in config.CPU_FEATURES
    return bool(binding.get_host_cpu_features().get("avx512f"))


VECTOR_BYTES = 64 if _has_avx512() else 32
_CACHE_LINE = 64
_INDEX = ir.IntType(32)


def lane_count(dtype: DTypeLike) -> int:
    """How many numbers of this type a vector holds. Kernels call `lanes`."""
    return VECTOR_BYTES // np.dtype(dtype).itemsize


def aligned_zeros(shape: int | tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Zeros that begin on a cache line. Alignment changes speed, never results."""
    size = math.prod(shape) if isinstance(shape, tuple) else shape
    length = size * np.dtype(dtype).itemsize
    raw = np.zeros(length + _CACHE_LINE, np.uint8)
    start = -address_of(raw) % _CACHE_LINE
    return raw[start : start + length].view(dtype).reshape(shape)


class Vector(types.Type):
    """`count` floats, or `count` booleans: a mask."""

    def __init__(self, dtype: types.Type, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Vector_{dtype}_{count}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.count))


def _vector_of(source: Any) -> Vector:
    """The vector type that goes with an array, a vector or a number."""
    if isinstance(source, Vector):
        return source
    dtype = getattr(source, "dtype", source)
    return Vector(dtype, 8 * VECTOR_BYTES // dtype.bitwidth)


def _convert(context: Any, builder: Any, value: Any, given: Any, wanted: Any) -> Any:
    if isinstance(given, Vector):
        return value
    if not isinstance(wanted, Vector):
        return context.cast(builder, value, given, wanted)
    empty = context.get_value_type(wanted)(ir.Undefined)
    scalar = context.cast(builder, value, given, wanted.dtype)
    first = builder.insert_element(empty, scalar, _INDEX(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(_INDEX, wanted.count)(None))


def _common(*operands: Any) -> Any:
    """The type that operands meet in: their vector, else the first of them that is a float."""
    vectors = {operand for operand in operands if isinstance(operand, Vector)}
    if vectors:
        return vectors.pop() if len(vectors) == 1 else None
    return next((o for o in operands if isinstance(o, types.Float)), types.int64)


def _lifted(emit: Callable[..., Any], common: Any, first: int = 0) -> Callable[..., Any]:
    """Code that converts the arguments from `first` on to `common`, then calls `emit`."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = list(zip(arguments, signature.args, strict=True))[first:]
        converted = [_convert(context, builder, value, given, common) for value, given in pairs]
        return emit(builder, *arguments[:first], *converted)

    return codegen


def call_llvm(builder: Any, name: str, *operands: Any, result: Any = None) -> Any:
    """Call the LLVM intrinsic `name`, overloaded on the type of its last operand."""
    last = operands[-1].type
    is_vector = isinstance(last, ir.VectorType)
    suffix = f"v{last.count}{last.element.intrinsic_name}" if is_vector else last.intrinsic_name
    function_type = ir.FunctionType(result or last, [operand.type for operand in operands])
    function = cgutils.get_or_insert_function(builder.module, function_type, f"{name}.{suffix}")
    return builder.call(function, operands)


def _define(operators: tuple[Any, ...], emit: Callable[..., Any], compares: bool = False) -> None:
    def result(*operands: Any) -> Any:
        common = _common(*operands)
        if not isinstance(common, Vector):
            return None
        return Vector(types.boolean, common.count) if compares else common

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _lifted(emit, _common(*signature.args))(context, builder, signature, arguments)

    for function in operators:
        if function in (operator.neg, operator.invert, abs):
            type_callable(function)(lambda context: lambda a: result(a))
            lower_builtin(function, Vector)(lower)
            continue
        type_callable(function)(lambda context: lambda a, b: result(a, b))
        for pair in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
            lower_builtin(function, *pair)(lower)


def _arithmetic(instruction: str) -> Callable[..., Any]:
    # Contraction only: the order of a vector's operations is the one that was written.
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",))


def _comparison(symbol: str) -> Callable[..., Any]:
    method = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"
    return lambda builder, a, b: getattr(builder, method)(symbol, a, b)


_define((operator.add, operator.iadd), _arithmetic("fadd"))
_define((operator.sub, operator.isub), _arithmetic("fsub"))
_define((operator.mul, operator.imul), _arithmetic("fmul"))
_define((operator.truediv, operator.itruediv), _arithmetic("fdiv"))
_define((operator.neg,), lambda builder, a: builder.fneg(a))
_define((abs,), lambda builder, a: call_llvm(builder, "llvm.fabs", a))
_define((operator.and_,), lambda builder, a, b: builder.and_(a, b))
_define((operator.or_,), lambda builder, a, b: builder.or_(a, b))
_define((operator.invert,), lambda builder, a: builder.xor(a, a.type([1] * a.type.count)))
for _name, _symbol in dict(lt="<", le="<=", gt=">", ge=">=", eq="==", ne="!=").items():
    _define((getattr(operator, _name),), _comparison(_symbol), compares=True)


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any, count: int) -> Any:
    """The address of `count` numbers from a flat index of an array: the first two arguments."""
    array_type = signature.args[0]
    array = context.make_array(array_type)(context, builder, arguments[0])
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    if context.enable_boundscheck:
        for end in (index, builder.add(index, index.type(count - 1))):
            cgutils.do_boundscheck(context, builder, end, array.nitems)
    stored = ir.VectorType(context.get_data_type(array_type.dtype), count)
    return builder.bitcast(builder.gep(array.data, [index], inbounds=True), stored.as_pointer())


def _is_flat(array: Any) -> bool:
    return isinstance(array, types.Array) and array.layout == "C"


@intrinsic
def lanes(typing: Any, source: Any) -> Any:
    """How many numbers a vector of this array's, vector's or number's precision holds."""
    count = _vector_of(source).count
    return types.intp(source), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """The vector at a flat index of a C-contiguous array."""
    vector = _vector_of(array)

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, arguments, vector.count), align=1)

    return (vector(array, index), codegen) if _is_flat(array) else None


@intrinsic
def load_like(typing: Any, array: Any, index: Any, model: Any) -> Any:
    """Like `load`, converted to the precision of `model`: an array, a vector or a number."""
    vector = _vector_of(model)

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _pointer(context, builder, signature, arguments, vector.count)
        value = builder.load(pointer, align=1)
        if array.dtype == vector.dtype:
            return value
        resize = builder.fpext if array.dtype.bitwidth < vector.dtype.bitwidth else builder.fptrunc
        return resize(value, context.get_value_type(vector))

    return (vector(array, index, model), codegen) if _is_flat(array) else None


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write a vector at a flat index of a C-contiguous array."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = _pointer(context, builder, signature, arguments, value.count)
        builder.store(arguments[2], pointer, align=1)

    fits = _is_flat(array) and value == _vector_of(array)
    return (types.void(array, index, value), codegen) if fits else None


@intrinsic
def splat(typing: Any, model: Any, value: Any) -> Any:
    """A vector with `value` in every lane, in the precision of an array, a vector or a number."""
    vector = _vector_of(model)
    return vector(model, value), _lifted(lambda builder, _, filled: filled, vector, first=1)


@intrinsic
def like(typing: Any, model: Any, value: Any) -> Any:
    """The number `value` in the precision of an array, a vector or a number."""
    dtype = getattr(model, "dtype", model)
    return dtype(model, value), _lifted(lambda builder, _, number: number, dtype, first=1)


@intrinsic
def select(typing: Any, mask: Any, chosen: Any, other: Any) -> Any:
    """`chosen` where `mask` holds, else `other`, with no branch. Also for plain numbers."""
    common = _common(chosen, other)
    if isinstance(mask, Vector) and not isinstance(common, Vector):
        common = _vector_of(types.float32 if mask.count == VECTOR_BYTES // 4 else types.float64)
    return common(mask, chosen, other), _lifted(ir.IRBuilder.select, common, first=1)


def _extreme(symbol: str, a: Any, b: Any) -> Any:
    def emit(builder: Any, x: Any, y: Any) -> Any:
        return builder.select(builder.fcmp_ordered(symbol, y, x), y, x)

    return _common(a, b)(a, b), _lifted(emit, _common(a, b))


@intrinsic
def maximum(typing: Any, a: Any, b: Any) -> Any:
    """The larger, of vectors or floats. A NaN in `a` passes through; one in `b` does not."""
    return _extreme(">", a, b)


@intrinsic
def minimum(typing: Any, a: Any, b: Any) -> Any:
    """The smaller, of vectors or floats. A NaN in `a` passes through; one in `b` does not."""
    return _extreme("<", a, b)


@intrinsic
def sqrt(typing: Any, a: Any) -> Any:
    """The square root of a vector or a float."""
    return a(a), _lifted(lambda builder, x: call_llvm(builder, "llvm.sqrt", x), a)


def _reduction(vector: Vector, combine: Callable[..., Any]) -> Any:
    def emit(builder: Any, value: Any) -> Any:
        while (half := value.type.count // 2) >= 1:
            picks = [ir.VectorType(_INDEX, half)(list(range(s, s + half))) for s in (0, half)]
            value = combine(builder, *(builder.shuffle_vector(value, value, p) for p in picks))
        return builder.extract_element(value, _INDEX(0))

    return vector.dtype(vector), _lifted(emit, vector)


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes."""
    return _reduction(vector, _arithmetic("fadd"))


@intrinsic
def largest(typing: Any, vector: Any) -> Any:
    """The largest lane."""
    return _reduction(vector, lambda b, x, y: b.select(b.fcmp_ordered(">", y, x), y, x))


@intrinsic
def mask_bits(typing: Any, mask: Any) -> Any:
    """A mask as an integer, with lane i in bit i."""

    def emit(builder: Any, value: Any) -> Any:
        return builder.zext(builder.bitcast(value, ir.IntType(mask.count)), ir.IntType(64))

    return types.int64(mask), _lifted(emit, mask)
