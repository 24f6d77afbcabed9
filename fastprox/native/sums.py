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
    return float(np.einsum("i,i", a.ravel(), b.ravel()))
