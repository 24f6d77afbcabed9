"""What norms share: each has the indicator of its dual ball as its conjugate."""

from __future__ import annotations

import numpy as np

from fastprox.native import Array, Struct, inline, jit
from fastprox.native.simd import lanes, largest, load, maximum, splat
from fastprox.proximal.base import Proximable, slack_of_sum


class NormKernel(Struct):
    """A subclass gives `prox`, `conjugate_prox`, `value` and `dual_norm(y)`, weights included."""

    @jit
    def conjugate_value(self, y: Array, slack: float) -> float:
        return 0.0 if self.dual_norm(y) <= 1 + slack_of_sum(slack, y.size) else np.inf


class Norm(Proximable):
    """A weighted norm, which compiles to a `NormKernel`. A zero weight makes it a seminorm."""

    finite = True
    _least_weight: float

    @property
    def coercive(self) -> bool:
        return self._least_weight > 0

    def dual_scale(self, y: Array) -> float:
        return 1 / max(self.compile(y.size, y.dtype).dual_norm(y), 1.0)


@inline
def ratio(length: float, weight: float) -> float:
    """length / weight, taking 0 / 0 as 0."""
    return length / weight if length != 0 else 0.0


@jit
def scale(v: Array, factor: float, out: Array) -> None:
    """out = factor v, rounded once. `out` may be v."""
    for i in range(v.size):
        out[i] = factor * v[i]


@jit
def largest_entry(v: Array, mirror: float) -> float:
    """The largest of all v_i and mirror * v_i: with a mirror of -1, the max norm."""
    width = lanes(v)
    whole = v.size - v.size % (2 * width)
    even = odd = splat(v, -np.inf)
    for i in range(0, whole, 2 * width):
        a, b = load(v, i), load(v, i + width)
        even, odd = maximum(even, maximum(a, mirror * a)), maximum(odd, maximum(b, mirror * b))
    peak = np.float64(largest(maximum(even, odd)))
    for i in range(whole, v.size):
        peak = maximum(peak, maximum(np.float64(v[i]), mirror * v[i]))
    return peak
