"""Pieces of the update rules of SG and Adam."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastprox import checks
from fastprox.native import Array, inline, jit, like
from fastprox.native.simd import select


def fraction(value: Any, name: str) -> float:
    """A number from zero up to, but not including, one."""
    if (checked := checks.non_negative(value, name)) >= 1:
        raise ValueError(f"{name} must be below 1, got {value}")
    return checked


@jit
def fill_steps(step: float, decay: float, first: int, out: Array) -> None:
    """step / (1 + decay k), for k from `first` on."""
    if decay == 0:
        for k in range(out.size):
            out[k] = step
    else:
        for k in range(out.size):
            out[k] = step / (1 + decay * (first + k))


@inline
def flushed(value: float) -> float:
    """Zero for a subnormal number. Decaying means get stuck on those, which many CPUs find slow."""
    return select(abs(value) < np.finfo(value).tiny, like(value, 0), value)  # type: ignore[call-overload]
