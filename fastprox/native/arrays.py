"""Whole-array operations for kernels, where NumPy's forms would allocate or compile slowly."""

from __future__ import annotations

from fastprox.native import Array, jit


@jit
def copy(source: Array, out: Array) -> None:
    """out = the start of source, in the precision of `out`."""
    for i in range(out.size):
        out[i] = source[i]
