"""Timing a series of calls of a compiled method, with no return to Python between them."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic
from numpy.typing import NDArray

from fastprox.native.emitter import WORD
from fastprox.native.kernel import Kernel, jit
from fastprox.native.struct import Struct

_ARGUMENT_TYPES = (types.int64, types.int64)


@intrinsic
def _nanoseconds(typing: Any) -> Any:
    """The clock of `time.perf_counter_ns`, in the form that needs no interpreter lock."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if sys.version_info < (3, 13):
            kind, name = ir.FunctionType(WORD, []), "_PyTime_GetPerfCounter"
            return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [])
        reading = cgutils.alloca_once(builder, WORD)
        kind, name = ir.FunctionType(ir.IntType(32), [reading.type]), "PyTime_PerfCounterRaw"
        builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [reading])
        return builder.load(reading)

    return types.int64(), codegen


@intrinsic
def _fails(typing: Any, function: Any, instance: Any, count: Any) -> Any:
    """Call a method by its address, so that one loop is compiled for all methods."""

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention = context.call_conv
        kind = convention.get_function_type(types.none, _ARGUMENT_TYPES)
        callee = builder.inttoptr(values[0], ir.PointerType(kind))
        status, _ = convention.call_function(
            builder, callee, types.none, _ARGUMENT_TYPES, values[1:]
        )
        return status.is_error

    return types.boolean(types.int64, *_ARGUMENT_TYPES), codegen


@jit
def _call_each(function: int, instance: int, counts: NDArray[Any], out: NDArray[Any]) -> bool:
    began = _nanoseconds()
    for k in range(counts.size):
        if _fails(function, instance, counts[k]):
            return False
        out[k] = 1e-9 * (_nanoseconds() - began)
    return True


def timed_calls(instance: Struct, method: str, counts: NDArray[np.int64]) -> NDArray[Any] | None:
    """The seconds from the start to the end of `method(count)`, for each count in turn.

    None, with nothing done, unless the method is compiled and gives no result.
    """
    kernel = getattr(type(instance), method)
    if instance.interpreted or not isinstance(kernel, Kernel):
        return None
    kernel.entry.compile(signature := (instance._numba_type_, types.int64))
    compiled = kernel.entry.overloads[signature]
    if compiled.signature.return_type != types.none:
        return None
    function = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
    if not _call_each(function, instance._address, counts, seconds := np.empty(counts.size)):
        raise RuntimeError(f"{type(instance).__name__}.{method} raised an exception")
    return seconds
