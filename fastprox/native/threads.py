"""Fork and join inside a kernel, safe under `fork` and from many Python threads.

The caller of `parallel` works through the tasks itself, and native helper threads take what they
can. So nothing waits on a helper that does not exist, as in a forked child, and a caller that finds
the helpers busy simply works alone. Helpers leave after a short idle spell.

The caller takes tasks from the front and helpers from the back, so that in a repeated job each core
mostly meets the data that it already has in its cache.
"""

from __future__ import annotations

import ctypes
import os
import sys
from typing import Any

import numpy as np
import threadpoolctl
from llvmlite import binding, ir
from numba.core import cgutils, config, types
from numba.extending import intrinsic

from fastprox.native.kernel import jit

# Words of the board that all threads share. The busy ones have a cache line each.
_LIMIT, _HELPERS, _OWNED, _FAILED = 0, 1, 2, 3
_UNCLAIMED, _FUNCTION, _ARGUMENTS = 8, 9, 10
_FINISHED = 16
_BOARD_WORDS = 24
# `_UNCLAIMED` holds the first unclaimed task times this, plus their count.
_FIRST = 1 << 32
_SPINS_PER_YIELD = 1024
_IDLE_SPINS = 600 * _SPINS_PER_YIELD  # about a millisecond

_WORD = ir.IntType(64)
_TASK = ir.FunctionType(_WORD, [_WORD, _WORD])
_YIELD = "SwitchToThread" if sys.platform == "win32" else "sched_yield"


def _default_limit() -> int:
    requested = os.environ.get("OMP_NUM_THREADS", "")
    cores = config.NUMBA_NUM_THREADS
    return max(1, min(cores, int(requested))) if requested.isdecimal() else cores


def _make_board() -> Any:
    # Never freed, because a helper may still be looking at it while Python shuts down.
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)
    address = prototype(("PyMem_RawCalloc", ctypes.pythonapi))(_BOARD_WORDS + 8, 8)
    address += -address % 64
    binding.add_symbol("fastprox_board", address)
    board = np.ctypeslib.as_array((ctypes.c_int64 * _BOARD_WORDS).from_address(address))
    board[_LIMIT] = _default_limit()
    return board


_board = _make_board()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=lambda: _board[_LIMIT + 1 :].fill(0))


def thread_count() -> int:
    """How many threads kernels may use. `threadpoolctl.threadpool_limits` changes it."""
    return int(_board[_LIMIT])


class _Controller(threadpoolctl.LibController):
    """Puts the helpers under threadpoolctl, which finds pools by a loaded library's name."""

    user_api = internal_api = "fastprox"
    filename_prefixes = ("libllvmlite", "llvmlite")

    def get_num_threads(self) -> int:
        return thread_count()

    def set_num_threads(self, num_threads: int) -> None:
        _board[_LIMIT] = max(1, num_threads)

    def get_version(self) -> None:
        return None


threadpoolctl.register(_Controller)


def _word(builder: Any, index: Any) -> Any:
    board = builder.module.globals.get("fastprox_board")
    if board is None:
        board = ir.GlobalVariable(builder.module, _WORD, "fastprox_board")
    return builder.gep(board, [index])


def _operation(arity: int, emit: Any) -> Any:
    """The signature and code of an intrinsic from integers to an integer."""
    signature = types.int64(*[types.int64] * arity)
    return signature, lambda context, builder, _, arguments: emit(builder, *arguments)


def _call_c(builder: Any, name: str, *arguments: Any) -> Any:
    function_type = ir.FunctionType(_WORD, [_WORD] * len(arguments))
    function = cgutils.get_or_insert_function(builder.module, function_type, name)
    return builder.call(function, arguments)


@intrinsic
def _read(typing: Any, index: Any) -> Any:
    return _operation(1, lambda b, i: b.load_atomic(_word(b, i), "acquire", 8))


@intrinsic
def _write(typing: Any, index: Any, value: Any) -> Any:
    return _operation(2, lambda b, i, v: b.atomic_rmw("xchg", _word(b, i), v, "acq_rel"))


@intrinsic
def _add(typing: Any, index: Any, value: Any) -> Any:
    return _operation(2, lambda b, i, v: b.atomic_rmw("add", _word(b, i), v, "acq_rel"))


@intrinsic
def _swap_if(typing: Any, index: Any, expected: Any, value: Any) -> Any:
    def emit(builder: Any, i: Any, old: Any, new: Any) -> Any:
        outcome = builder.cmpxchg(_word(builder, i), old, new, "acq_rel", "acquire")
        return builder.zext(builder.extract_value(outcome, 1), _WORD)

    return _operation(3, emit)


@intrinsic
def _call(typing: Any, function: Any, arguments: Any, index: Any) -> Any:
    return _operation(3, lambda b, f, a, i: b.call(b.inttoptr(f, _TASK.as_pointer()), [a, i]))


@intrinsic
def _yield(typing: Any) -> Any:
    return _operation(0, lambda builder: _call_c(builder, _YIELD))


def _compiled(typing: Any, kernel: Any, argument_types: tuple[Any, ...]) -> Any:
    signature = kernel.get_call_type(typing, argument_types, {})
    return kernel.dispatcher.overloads[signature.args]


def _trampoline(context: Any, module: Any, task: Any, packed_type: Any) -> Any:
    """A C function of (address of packed arguments, index) that gives 1 if the task raised."""
    function = ir.Function(module, _TASK, module.get_unique_name("task"))
    function.linkage = "internal"
    builder = ir.IRBuilder(function.append_basic_block())
    address, index = function.args
    arguments = [index]
    if len(packed_type):
        pointer = builder.inttoptr(address, context.get_value_type(packed_type).as_pointer())
        arguments += cgutils.unpack_tuple(builder, builder.load(pointer), len(packed_type))
    context.add_linking_libs([task.library])
    status, _ = context.call_internal_no_propagate(builder, task.fndesc, task.signature, arguments)
    builder.ret(builder.zext(status.is_error, _WORD))
    return function


@intrinsic
def _start_thread(typing: Any, kernel: Any) -> Any:
    task = _compiled(typing, kernel, (types.int64,))

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        entry = builder.ptrtoint(_trampoline(context, builder.module, task, ()), _WORD)
        return _call_c(builder, "PyThread_start_new_thread", entry, _WORD(0))

    return types.int64(kernel), codegen


@jit
def _run_one_task(from_front: int) -> bool:
    unclaimed = _read(_UNCLAIMED)
    first, count = unclaimed >> 32, unclaimed & (_FIRST - 1)
    if count == 0 or not _swap_if(_UNCLAIMED, unclaimed, unclaimed - 1 + from_front * _FIRST):
        return False
    # The job is read after the claim, which keeps its owner waiting and so keeps it in place.
    if _call(_read(_FUNCTION), _read(_ARGUMENTS), first if from_front else first + count - 1):
        _write(_FAILED, 1)
    _add(_FINISHED, 1)
    return True


@jit
def _help(_: int) -> None:
    idle = 0
    while idle < _IDLE_SPINS and _read(_HELPERS) < _read(_LIMIT):
        idle = 0 if _run_one_task(0) else idle + 1
        if idle % _SPINS_PER_YIELD == _SPINS_PER_YIELD - 1:
            _yield()
    _add(_HELPERS, -1)


@jit
def _share(function: int, arguments: int, count: int) -> None:
    failed = 0
    threads = min(_read(_LIMIT), count)
    if threads > 1 and _swap_if(_OWNED, 0, 1):
        _write(_FUNCTION, function)
        _write(_ARGUMENTS, arguments)
        _write(_FINISHED, 0)
        _write(_UNCLAIMED, count)
        while _read(_HELPERS) < threads - 1:
            _add(_HELPERS, 1)
            if _start_thread(_help) == -1:
                _add(_HELPERS, -1)
                break
        waited = 0
        while _read(_FINISHED) < count:
            waited = 0 if _run_one_task(1) else waited + 1
            if waited % _SPINS_PER_YIELD == _SPINS_PER_YIELD - 1:
                _yield()
        failed = _write(_FAILED, 0)
        _write(_OWNED, 0)
    else:
        for index in range(count):
            failed |= _call(function, arguments, index)
    if failed:
        raise RuntimeError("a parallel task raised an exception")


@intrinsic
def parallel(typing: Any, task: Any, count: Any, arguments: Any) -> Any:
    """In a kernel, call `task(index, *arguments)` for each index below `count`, on all cores.

    Choose `count` from the problem alone and give each task its own output: results are then the
    same bits for any number of threads. A call costs under a microsecond while helpers are awake.
    """
    packed = types.Tuple([types.unliteral(argument) for argument in arguments])
    compiled = _compiled(typing, task, (types.int64, *packed))
    share = _compiled(typing, _share._numba_type_, (types.int64,) * 3)  # type: ignore[attr-defined]

    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> None:
        function = _trampoline(context, builder.module, compiled, packed)
        slot = cgutils.alloca_once_value(builder, values[2])
        job = [builder.ptrtoint(function, _WORD), builder.ptrtoint(slot, _WORD), values[1]]
        context.add_linking_libs([share.library])
        context.call_internal(builder, share.fndesc, share.signature, job)

    return types.void(task, types.int64, packed), codegen
