"""A clock that stands still while this thread compiles, or loads compiled code."""

from __future__ import annotations

import threading
import time
from typing import Any

from numba.core import event


class _Compiling(threading.local):
    depth = 0
    began = 0.0
    seconds = 0.0


_compiling = _Compiling()


class _Listener(event.Listener):
    def on_start(self, _: Any) -> None:
        if _compiling.depth == 0:
            _compiling.began = time.perf_counter()
        _compiling.depth += 1

    def on_end(self, _: Any) -> None:
        _compiling.depth -= 1
        if _compiling.depth == 0:
            _compiling.seconds += time.perf_counter() - _compiling.began


event.register("numba:compiler_lock", _Listener())


def compile_seconds() -> float:
    """How long this thread has spent compiling and loading kernels."""
    return _compiling.seconds


def work_clock() -> float:
    """Seconds from an arbitrary origin, without `compile_seconds`."""
    return time.perf_counter() - _compiling.seconds
