"""All that talks to Numba and LLVM: compiling, caching, vectors, random draws and threads."""

from typing import Any

from numpy.typing import NDArray

from fastprox.native.clock import compile_seconds, work_clock
from fastprox.native.kernel import Kernel, UserKernel, inline, jit, jit_with
from fastprox.native.parameters import at, each_at
from fastprox.native.sampling import SAMPLINGS, Sampler, Sampling
from fastprox.native.simd import aligned_zeros, like
from fastprox.native.struct import Mutable, Struct
from fastprox.native.threads import parallel, thread_count

Array = NDArray[Any]

__all__ = [
    "SAMPLINGS",
    "Array",
    "Kernel",
    "Mutable",
    "Sampler",
    "Sampling",
    "Struct",
    "UserKernel",
    "aligned_zeros",
    "at",
    "compile_seconds",
    "each_at",
    "inline",
    "jit",
    "jit_with",
    "like",
    "parallel",
    "thread_count",
    "work_clock",
]
