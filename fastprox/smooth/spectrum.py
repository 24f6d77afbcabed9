"""Extreme eigenvalues of symmetric operators, the same bits every time.

ARPACK restarts from hidden random state when it meets an invariant subspace, as it does on every
low-rank matrix, so its results would not repeat.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from fastprox.native import Array
from fastprox.native.sums import dot
from fastprox.smooth.constants import library

Operator = Callable[[Array], Array]

_RELATIVE_RESIDUAL = 2e-7
_SMALL = 48  # a Lanczos run this short is not worth importing SciPy for
_EPS = float(np.finfo(np.float64).eps)


def _lanczos(multiply: Operator, size: int) -> Iterator[tuple[list[float], list[float]]]:
    """The tridiagonal matrix's diagonal and off-diagonal, after each step from a fixed start.

    The extreme Ritz values need no reorthogonalisation, so memory stays O(size).
    """
    vector = np.random.default_rng(0).standard_normal(size)
    vector /= dot(vector, vector) ** 0.5
    previous, norm = np.zeros(size), 0.0
    diagonal: list[float] = []
    off_diagonal: list[float] = []
    while True:
        product = multiply(vector) - norm * previous
        diagonal.append(dot(vector, product))
        product -= diagonal[-1] * vector
        peak = float(abs(product).max())  # scaled, so that tiny or huge units do not overflow
        norm = peak and peak * dot(scaled := product / peak, scaled) ** 0.5
        off_diagonal.append(norm)
        yield diagonal, off_diagonal
        if not norm > 8 * _EPS * max(map(abs, diagonal[-32:])):
            return
        previous, vector = vector, product / norm


def _ritz(diagonal: list[float], off_diagonal: list[float], index: int) -> tuple[float, float]:
    """A Ritz value, counted from the least, and its residual."""
    unit = max(map(abs, diagonal)) or 1.0
    main, side = np.divide(diagonal, unit), np.divide(off_diagonal[:-1], unit)
    if main.size <= _SMALL:
        values, vectors = np.linalg.eigh(np.diag(main) + np.diag(side, -1))
    else:
        only = {"select": "i", "select_range": (index, index)}
        values, vectors = library("scipy.linalg").eigh_tridiagonal(main, side, **only)
        index = 0
    return float(values[index]) * unit, abs(float(vectors[-1, index])) * off_diagonal[-1]


def largest_eigenvalue(multiply: Operator, size: int) -> float:
    """The largest eigenvalue of an operator on float64 vectors, raised by its residual."""
    next_check = 8
    for diagonal, off_diagonal in _lanczos(multiply, size):
        if (steps := len(diagonal)) >= next_check:
            value, residual = _ritz(diagonal, off_diagonal, steps - 1)
            if residual <= _RELATIVE_RESIDUAL * value or steps > 20 * size + 100:
                break
            next_check = steps + max(4, steps // 8)
    else:
        value, residual = _ritz(diagonal, off_diagonal, len(diagonal) - 1)
    return max(value + residual, 0.0) * (1 + 16 * _EPS)


def least_curvature_seen(multiply: Operator, size: int, steps: int = 24) -> float:
    """An upper bound on the least eigenvalue, from a few products."""
    for diagonal, off_diagonal in _lanczos(multiply, size):  # noqa: B007
        if len(diagonal) >= min(steps, size):
            break
    return _ritz(diagonal, off_diagonal, 0)[0]


def least_eigenvalue(entries: Array, floor: float) -> float:
    """The least eigenvalue of a symmetric matrix, never too high; zero if it is below `floor`.

    A Cholesky factorisation is many times faster than finding eigenvalues directly.
    """
    linalg = library("scipy.linalg")
    shifted = entries.astype(np.float64).T  # Fortran order, which LAPACK can overwrite
    shifted.flat[:: len(shifted) + 1] -= floor
    try:
        factor = linalg.cho_factor(shifted, overwrite_a=True, check_finite=False)
    except linalg.LinAlgError:
        return 0.0
    inverse = largest_eigenvalue(
        lambda v: linalg.cho_solve(factor, v, check_finite=False), len(shifted)
    )
    return floor + 1 / inverse
