"""Ways to read arrays in kernels: a number or an array alike, and flat memory as a matrix."""

from __future__ import annotations

from typing import Any

from numba.core import cgutils, types
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array


def _element(context: Any, builder: Any, parameter: Any, value: Any, index: Any) -> Any:
    if not isinstance(parameter, types.Array):
        return value
    array = context.make_array(parameter)(context, builder, value)
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, index, array.nitems)
    return builder.load(builder.gep(array.data, [index], inbounds=True))


@intrinsic
def at(typing: Any, parameter: Any, index: Any) -> Any:
    """`parameter[index]` of a contiguous array, with no wrap-around; a number as it is."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _element(context, builder, parameter, *arguments)

    return getattr(parameter, "dtype", parameter)(parameter, types.intp), codegen


@intrinsic
def each_at(typing: Any, parameters: Any, index: Any) -> Any:
    """`at` of each member of a tuple."""
    result = types.Tuple([getattr(parameter, "dtype", parameter) for parameter in parameters])

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = cgutils.unpack_tuple(builder, arguments[0], len(parameters))
        pairs = zip(parameters, values, strict=True)
        elements = [_element(context, builder, *pair, arguments[1]) for pair in pairs]
        return context.make_tuple(builder, result, elements)

    return result(parameters, types.intp), codegen


@intrinsic
def as_matrix(typing: Any, array: Any, shape: Any) -> Any:
    """The start of a contiguous array, seen as a matrix. Unlike `reshape`, it compiles at once."""
    matrix_type = types.Array(array.dtype, 2, "C")

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source = context.make_array(array)(context, builder, arguments[0])
        rows, columns = cgutils.unpack_tuple(builder, arguments[1], 2)
        size = rows.type(context.get_abi_sizeof(context.get_data_type(array.dtype)))
        matrix = context.make_array(matrix_type)(context, builder)
        strides = [builder.mul(columns, size), size]
        populate_array(matrix, source.data, [rows, columns], strides, size, meminfo=None)
        return matrix._getvalue()

    return matrix_type(array, types.UniTuple(types.intp, 2)), codegen
