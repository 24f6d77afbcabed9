"""Checking a gradient against finite differences."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastprox import checks
from fastprox.native import Array

_RELATIVE_STEPS = (1e-3, 1e-5, 1e-7)
_MOST_DIRECTIONS = 100


@dataclass(frozen=True, eq=False)
class GradientCheck:
    """The outcome of `check_gradient`, which is true if the check passed.

    `slopes` and `differences` hold the derivative along each direction that was tried, from the
    gradient and from values. `error` is their largest gap, relative to the largest of them.
    """

    passed: bool
    error: float
    slopes: Array = field(repr=False)
    differences: Array = field(repr=False)

    def __bool__(self) -> bool:
        return self.passed


def check_gradient(
    f: Any, x: ArrayLike | None = None, *, tol: float = 1e-6, seed: int = 0
) -> GradientCheck:
    """Compare the gradient of a smooth term, at x or its start, with differences in float64.

    Each coordinate moves in proportion to its own size. Up to 100 are tried one by one, and more in
    100 random groups that cover them all. At a kink, the two may rightly differ.
    """
    f = getattr(f, "f", f)
    if not hasattr(f, "default_start"):
        raise TypeError(f"f must be a smooth term such as ModelFit, got {type(f).__name__}")
    tol = checks.positive(tol, "tol")
    if x is None and f.size is None:
        raise ValueError("x is needed, because f does not fix its length")
    start = f.default_start(f.size, np.dtype(np.float64)) if x is None else x
    point = checks.vector(start, "x", f.size, np.float64)
    random = np.random.default_rng(checks.whole(seed, "seed"))
    count = min(point.size, _MOST_DIRECTIONS)
    moves = np.where(point == 0, abs(point).mean() or 1.0, abs(point))
    groups = np.arange(point.size)
    if point.size > count:
        groups = random.permutation(groups) % count
        moves *= random.choice([-1.0, 1.0], point.size)
    slopes = np.bincount(groups, f.evaluate(point)[1] * moves)
    differences = np.empty(count)
    for group, slope in enumerate(slopes):
        direction = np.where(groups == group, moves, 0.0)
        # No one step suits both rounding and curvature, so the closest counts.
        tried = np.array([_difference(f, point, direction, step) for step in _RELATIVE_STEPS])
        differences[group] = tried[np.nan_to_num(abs(tried - slope), nan=np.inf).argmin()]
    # At a stationary point, all that is left of both is rounding in the values.
    scale = max(abs(slopes).max(), abs(differences).max(), 1e-5 * abs(f.evaluate(point)[0]))
    error = float(abs(slopes - differences).max() / (scale or 1.0))
    return GradientCheck(error <= tol, error, slopes, differences)


def _difference(f: Any, x: Array, direction: Array, step: float) -> float:
    """The central difference of fourth order."""
    near, far = (
        f.evaluate(x + length * direction)[0] - f.evaluate(x - length * direction)[0]
        for length in (step, 2 * step)
    )
    return (8 * near - far) / (12 * step)
