"""The methods as a student would first write them, in NumPy, for a box constraint.

The study times them beside the compiled ones to show how much real time depends on the code.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from fastprox.native import Array

Gradient = Callable[[Array], Array]
Log = Callable[[Array], object] | None
Box = tuple[float, float]


def proximal_gradient(
    gradient: Gradient, box: Box, step: float, x: Array, count: int, log: Log = None
) -> Array:
    for _ in range(count):
        x = (x - step * gradient(x)).clip(*box)
        if log:
            log(x)
    return x


def accelerated_gradient(
    gradient: Gradient, box: Box, step: float, x: Array, count: int, log: Log = None
) -> Array:
    previous, t = x, 1.0
    for _ in range(count):
        next_t = (1 + math.sqrt(1 + 4 * t * t)) / 2
        y = x + (t - 1) / next_t * (x - previous)
        previous, x, t = x, (y - step * gradient(y)).clip(*box), next_t
        if log:
            log(x)
    return x


def coordinate_gradient(
    Q: Array, q: Array, box: Box, steps: Array, x: Array, count: int, log: Log = None
) -> Array:
    (lower, upper), x = box, x.copy()
    for i in np.random.default_rng(0).integers(x.size, size=count).tolist():
        x[i] = min(max(x[i] - steps[i] * (Q[i].dot(x) + q[i]), lower), upper)
        if log:
            log(x)
    return x
