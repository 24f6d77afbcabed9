"""Generated kernels that other kernels call by address.

A caller is then compiled once for all routines, and a routine once for all callers.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from fastprox.native.digest import digest, module_digest
from fastprox.native.emitter import WORD, advanced
from fastprox.native.kernel import Kernel
from fastprox.native.struct import Struct

#: Writes a routine's body, given a builder, the plan and a pointer to the arguments' words.
Emit = Callable[[Any, Any, Any], None]

_ARGUMENT_TYPES = (types.int64,)


class Routine(Struct):
    """The machine code that a library function `emit` writes for a plan. See `call_routine`.

    The plan is plain data whose `repr` says all about it, since the code is cached by that text.
    """

    address: int

    @staticmethod
    @functools.lru_cache(maxsize=256)
    def create(emit: Emit, plan: Hashable) -> Routine:
        @intrinsic
        def body(typing: Any, words: Any) -> Any:
            def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
                emit(builder, plan, builder.inttoptr(arguments[0], WORD.as_pointer()))

            return types.void(words), codegen

        def routine(words: Any) -> None:
            body(words)

        kernel = Kernel(routine)
        vars(kernel)["key"] = digest(module_digest(emit.__module__), emit.__name__, plan)
        kernel.entry.compile(_ARGUMENT_TYPES)
        compiled = kernel.entry.overloads[_ARGUMENT_TYPES]
        made = Routine(
            address=compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
        )
        vars(made).update(_recipe=(emit, plan), _compiled=compiled)
        return made

    def __reduce__(self) -> tuple[Any, ...]:
        return _load_routine, self._recipe


def _load_routine(emit: Emit, plan: Hashable) -> Routine:
    return Routine.create(emit, plan)


@intrinsic
def call_routine(typing: Any, address: Any, arguments: Any) -> Any:
    """In a kernel, run a routine on a tuple of arrays, int64 and float64 numbers.

    It receives one word for each: an array's address, or a number's bits.
    """

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> None:
        words = cgutils.alloca_once(builder, WORD, size=len(arguments))
        for index, kind in enumerate(arguments):
            value = builder.extract_value(values[1], index)
            if isinstance(kind, types.Array):
                value = builder.ptrtoint(
                    context.make_array(kind)(context, builder, value).data, WORD
                )
            builder.store(builder.bitcast(value, WORD), advanced(builder, words, index))
        function_type = context.call_conv.get_function_type(types.none, _ARGUMENT_TYPES)
        function = builder.inttoptr(values[0], ir.PointerType(function_type))
        start = builder.ptrtoint(words, WORD)
        context.call_conv.call_function(builder, function, types.none, _ARGUMENT_TYPES, [start])

    return types.void(types.int64, arguments), codegen
