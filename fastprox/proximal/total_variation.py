"""Total variation along a line, by Johnson's (2013) dynamic programme, which takes O(n) always.

Given x_k, the least cost of all earlier entries is a convex function of it. Its derivative is
piecewise linear, and each step clips that to [-weight, weight], which drops knots from its two ends
and adds one at each. The solution is then x_{k-1} = x_k, clipped to the two knots added at step k.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from fastprox import checks
from fastprox.native import Array, Struct, jit, jit_with
from fastprox.native.simd import maximum, minimum
from fastprox.proximal.base import Proximable, slack_of_sum


class TotalVariationKernel(Struct):
    weight: float
    #: A queue with two ends: each knot, and by how much the derivative's slope rises there.
    knots: Array
    rises: Array
    #: The bounds on each x_k, given the next.
    floors: Array
    ceilings: Array

    @jit_with(exact=True)
    def _denoise(self, v: Array, weight: float) -> None:
        """Leave the prox, less v[0], in `floors`. Without that offset, sums keep their digits."""
        knots, rises, floors, ceilings = self.knots, self.rises, self.floors, self.ceilings
        one, origin = np.uint64(1), np.float64(v[0])
        low, high = np.uint64(v.size), np.uint64(v.size) + one
        knots[low], rises[low], knots[high], rises[high] = -weight, 1.0, weight, -1.0
        floors[0], ceilings[0] = -weight, weight
        for k in range(1, v.size):
            target = v[k] - origin
            # From the left, the derivative is slope * x - level - weight. The last x makes it 0.
            slope, level = 1.0, target if k < v.size - 1 else target + weight
            while low <= high and slope * knots[low] <= level:
                slope += rises[low]
                level += rises[low] * knots[low]
                low += one
            floors[k], left_slope = level / slope, slope
            slope, level = 1.0, target
            while low <= high and slope * knots[high] >= level:
                slope -= rises[high]
                level -= rises[high] * knots[high]
                high -= one
            ceilings[k] = level / slope
            low, high = low - one, high + one
            knots[low], rises[low] = floors[k], left_slope
            knots[high], rises[high] = ceilings[k], -slope
        x = floors[v.size - 1] if v.size > 1 else 0.0
        floors[v.size - 1] = x
        for k in range(v.size - 2, -1, -1):
            floors[k] = x = minimum(maximum(x, floors[k]), ceilings[k])

    @jit
    def _solve(self, v: Array, weight: float) -> None:
        """`_denoise`, but for a weight that flattens v, and might drown its digits."""
        origin, mean, spread = np.float64(v[0]), 0.0, 0.0
        for k in range(v.size):
            mean += v[k] - origin
            spread += abs(v[k] - origin)
        if weight < spread:
            self._denoise(v, weight)
        else:
            for k in range(v.size):
                self.floors[k] = mean / v.size

    @jit
    def prox(self, v: Array, step: float, out: Array) -> None:
        self._solve(v, step * self.weight)
        for k in range(v.size):
            out[k] = self.floors[k] + v[0] if self.weight > 0 else v[k]

    @jit_with(exact=True)
    def conjugate_prox(self, v: Array, step: float, out: Array) -> None:
        # The running sums of v - prox(v), held within their bounds. Each entry makes up for the
        # rounding of those before it.
        self._solve(v, self.weight)
        x, wanted, written = self.floors, 0.0, 0.0
        for k in range(v.size - 1):
            wanted += (v[k] - np.float64(v[0])) - x[k]
            if x[k + 1] != x[k]:
                wanted = self.weight if x[k + 1] < x[k] else -self.weight
            out[k] = minimum(maximum(wanted, -self.weight), self.weight) - written
            written += out[k]
        out[v.size - 1] = -written

    @jit
    def value(self, x: Array, slack: float) -> float:
        total = 0.0
        for k in range(x.size - 1):
            total += abs(np.float64(x[k + 1]) - x[k])
        return self.weight * total

    @jit
    def conjugate_value(self, y: Array, slack: float) -> float:
        allowed, running = slack_of_sum(slack, y.size) * self.weight, 0.0
        for k in range(y.size):
            running += y[k]
            if not abs(running) <= self.weight + allowed:
                return np.inf
        return 0.0 if abs(running) <= allowed else np.inf


class TotalVariation(Proximable):
    """weight * the sum of |x_{i+1} - x_i|."""

    finite = True

    def __init__(self, weight: float = 1.0) -> None:
        self.weight = checks.non_negative(weight, "weight")

    def compile(self, size: int, dtype: np.dtype[Any]) -> Struct:
        return TotalVariationKernel(
            weight=self.weight,
            knots=np.empty(2 * size + 2),
            rises=np.empty(2 * size + 2),
            floors=np.empty(size),
            ceilings=np.empty(size),
        )
