"""Where a timing was taken: the machine, the libraries, the threads, and what else was running."""

from __future__ import annotations

import functools
import os
import platform
import sys
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import psutil
import threadpoolctl
from llvmlite import binding

from fastprox.native import thread_count

_LIBRARIES = ("fastprox", "numpy", "numba", "llvmlite", "scipy", "sklearn", "jax", "torch")
# The system counts processor time in ticks of 10 ms, so a shorter window would show only noise.
_LOAD_WINDOW_SECONDS = 0.2
_BUSY_CORES = 0.5


@functools.cache
def _processor() -> str:
    info = Path("/proc/cpuinfo")
    for line in info.read_text().splitlines() if info.is_file() else ():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return f"{platform.machine()} {binding.get_host_cpu_name()}"


@functools.lru_cache(maxsize=1)
def _thread_pools(module_count: int) -> threadpoolctl.ThreadpoolController:
    """Finding the pools takes milliseconds, and only an import can add one."""
    return threadpoolctl.ThreadpoolController()


def thread_counts() -> dict[str, int]:
    """The threads that fastprox's kernels, BLAS and OpenMP may use."""
    counts = {"fastprox": thread_count()}
    for pool in _thread_pools(len(sys.modules)).lib_controllers:
        counts[pool.user_api] = max(counts.get(pool.user_api, 0), pool.num_threads or 0)
    return counts


def environment() -> dict[str, Any]:
    """The date, the machine, the versions of the numerical libraries in use, and the threads."""
    loaded = {name: sys.modules[name] for name in _LIBRARIES if name in sys.modules}
    return {
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "host": platform.node(),
        "system": f"{platform.system()} {platform.machine()}",
        "processor": _processor(),
        "cores": os.cpu_count(),
        "threads": thread_counts(),
        "versions": {"python": platform.python_version()}
        | {name: str(getattr(module, "__version__", "")) for name, module in loaded.items()},
    }


class LoadMeter:
    """Tells whether other processes have lately kept the machine busy."""

    def __init__(self) -> None:
        self._began, self._others = time.perf_counter(), self._others_seconds()
        self._busy = False

    @staticmethod
    def _others_seconds() -> float:
        system = psutil.cpu_times()
        return system.user + system.system + getattr(system, "nice", 0) - time.process_time()

    def busy(self) -> bool:
        """The verdict on the latest window that was long enough to tell."""
        now = time.perf_counter()
        if now - self._began >= _LOAD_WINDOW_SECONDS:
            others = self._others_seconds()
            self._busy = others - self._others > _BUSY_CORES * (now - self._began)
            self._began, self._others = now, others
        return self._busy
