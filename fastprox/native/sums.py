"""Sums for Python code that runs between kernels."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

_BLAS_STAYS_SERIAL = 10_000


def dot(a: NDArray[Any], b: NDArray[Any]) -> float:
    """a'b, without waking BLAS's threads, which would spin on the cores that kernels need."""
    if a.size <= _BLAS_STAYS_SERIAL:
        return float(np.vdot(a, b))
    a, b, rest = a.reshape(-1), b.reshape(-1), a.size % _BLAS_STAYS_SERIAL
    pieces = (vector[rest:].reshape(-1, _BLAS_STAYS_SERIAL) for vector in (a, b))
    with np.errstate(all="ignore"):  # as `vdot` does
        return float(np.vecdot(*pieces).sum() + np.vdot(a[:rest], b[:rest]))
