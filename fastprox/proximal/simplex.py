"""The simplex, the max norm and the L1 ball. Each prox cuts v at one level."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fastprox import checks
from fastprox.native import Array, Struct, inline, jit, jit_with
from fastprox.native.simd import maximum, minimum
from fastprox.proximal.base import Proximable, slack_of_sum
from fastprox.proximal.conjugate import Conjugate
from fastprox.proximal.norms import Norm, NormKernel, largest_entry, ratio


@jit_with(exact=True)
def _cut(v: Array, mirror: float, mass: float, depths: Array) -> tuple[float, float]:
    """The peak of u = max(v, mirror v), and the depth under it above which u holds `mass`.

    Depths keep their digits however far v lies from zero. Michelot's (1986) iteration takes the
    level that would suit the entries left, and drops those below it, until none drops.
    """
    peak = largest_entry(v, mirror)
    count = np.uint64(0)
    for i in range(v.size):
        depths[count] = below = peak - maximum(np.float64(v[i]), mirror * v[i])
        count += np.uint64(below <= mass)
    while True:
        total = _sum(depths[:count], 1.0)
        depth, kept = (mass + total) / count, np.uint64(0)
        for k in range(count):
            depths[kept] = below = depths[k]
            kept += np.uint64(below <= depth)
        if kept == count:
            return peak, depth
        count = kept


@jit
def _sum(v: Array, mirror: float) -> float:
    """The sum of max(v, mirror v): with a mirror of -1, the L1 norm."""
    total = 0.0
    for i in range(v.size):
        total += maximum(np.float64(v[i]), mirror * v[i])
    return total


class SimplexKernel(Struct):
    total: float
    depths: Array

    @jit_with(exact=True)
    def prox(self, v: Array, step: float, out: Array) -> None:
        peak, depth = _cut(v, 1.0, self.total, self.depths)
        for i in range(v.size):
            out[i] = maximum(depth - (peak - v[i]), 0.0)

    @jit
    def conjugate_prox(self, v: Array, step: float, out: Array) -> None:
        peak, depth = _cut(v, 1.0, step * self.total, self.depths)
        for i in range(v.size):
            out[i] = minimum(np.float64(v[i]), peak - depth)

    @jit
    def value(self, x: Array, slack: float) -> float:
        allowed = slack_of_sum(slack, x.size) * self.total
        total = _sum(x, 1.0)
        inside = abs(total - self.total) <= allowed and _sum(x, -1.0) - total <= allowed
        return 0.0 if inside else np.inf

    @jit
    def conjugate_value(self, y: Array, slack: float) -> float:
        return self.total * largest_entry(y, 1.0)


class Simplex(Proximable):
    """Zero where no x_i is negative and they add up to `total`, and infinite elsewhere."""

    conjugate_is_finite = True

    def __init__(self, total: float = 1.0) -> None:
        self.total = checks.non_negative(total, "total")

    def compile(self, size: int, dtype: np.dtype[Any]) -> Struct:
        return SimplexKernel(total=self.total, depths=np.empty(size))


class MaxNormKernel(NormKernel):
    weight: float
    depths: Array

    @jit
    def prox(self, v: Array, step: float, out: Array) -> None:
        peak, depth = _cut(v, -1.0, step * self.weight, self.depths)
        level = maximum(peak - depth, 0.0)
        for i in range(v.size):
            out[i] = minimum(maximum(np.float64(v[i]), -level), level)

    @jit_with(exact=True)
    def conjugate_prox(self, v: Array, step: float, out: Array) -> None:
        peak, depth = _cut(v, -1.0, self.weight, self.depths)
        inside = depth >= peak
        for i in range(v.size):
            cut = math.copysign(maximum(depth - (peak - abs(v[i])), 0.0), np.float64(v[i]))
            out[i] = v[i] if inside else cut

    @jit
    def value(self, x: Array, slack: float) -> float:
        return self.weight * largest_entry(x, -1.0)

    @inline
    def dual_norm(self, y: Array) -> float:
        return ratio(_sum(y, -1.0), self.weight)


class MaxNorm(Norm):
    """weight * max |x_i|."""

    def __init__(self, weight: float = 1.0) -> None:
        self.weight = self._least_weight = checks.non_negative(weight, "weight")

    def compile(self, size: int, dtype: np.dtype[Any]) -> Struct:
        return MaxNormKernel(weight=self.weight, depths=np.empty(size))


class L1Ball(Conjugate):
    """Zero where the sum of |x_i| is at most `radius`, and infinite elsewhere."""

    def __init__(self, radius: float = 1.0) -> None:
        self.radius = checks.non_negative(radius, "radius")
        super().__init__(MaxNorm(self.radius))
