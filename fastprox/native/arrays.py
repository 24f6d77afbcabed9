"""Whole-array operations for kernels, where NumPy's forms would allocate or compile slowly."""

from __future__ import annotations

from fastprox.native import Array, inline, jit


@jit
def copy(source: Array, out: Array) -> None:
    """out = the start of source, in the precision of `out`."""
    for i in range(out.size):
        out[i] = source[i]


@inline
def sum_of(vector: Array, count: int) -> float:
    """The sum of the first `count` entries, in float64."""
    result = 0.0
    for i in range(count):
        result += vector[i]
    return result
