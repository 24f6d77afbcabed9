"""A box cut by a hyperplane: the feasible set of an SVM's dual when there is an intercept."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastprox import checks
from fastprox.native import Array, Struct, inline, jit
from fastprox.native.sampling import random_below
from fastprox.native.simd import maximum, minimum, select
from fastprox.proximal.base import Proximable, common_size, rounding_slack
from fastprox.proximal.piecewise import Box

_EPS = float(np.finfo(np.float64).eps)
# Steps along the hyperplane each leave it by a rounding error, and a run makes millions.
_DRIFT = 1e-12
_NEWTON_STEPS = 8


class BoxHyperplaneKernel(Struct):
    """Works in float64, whatever the precision of its vectors."""

    lower: Array
    upper: Array
    normal: Array
    offset: float
    #: Scratch space: the point to project, and lists of breakpoints and their coordinates.
    point: Array
    breakpoints: Array
    owners: Array

    @inline
    def _clip(self, i: int, x: float) -> float:
        return minimum(maximum(x, self.lower[i]), self.upper[i])

    @jit
    def _excess(self, t: float) -> tuple[float, float, float]:
        """normal'x - offset at x = clip(point - t normal), its rate of fall, and its rounding."""
        excess, rate, size = -self.offset, 0.0, abs(self.offset)
        for i in range(self.point.size):
            a, v = self.normal[i], self.point[i]
            x = self._clip(i, v - t * a)
            inside = (self.lower[i] < x) & (x < self.upper[i])
            excess += a * x
            rate += select(inside, a * a, 0.0)
            size += abs(a * x) + select(inside, abs(a * v), 0.0)
        return excess, rate, 2 * _EPS * size

    @jit
    def _multiplier(self) -> float:
        """The zero of the excess, which is piecewise linear: by Newton from 0, else bisection."""
        t, low, high = 0.0, -np.inf, np.inf
        for _ in range(_NEWTON_STEPS):
            excess, rate, rounding = self._excess(t)
            if not abs(excess) > rounding:
                return t
            low, high = (t, high) if excess > 0 else (low, t)
            t += excess / rate
            if not low < t < high:
                break
        points, count = self.breakpoints, 0
        for i in range(self.point.size):
            for bound in (self.lower[i], self.upper[i]):
                points[count] = (self.point[i] - bound) / self.normal[i]
                count += low < points[count] < high
        while count:
            t = points[random_below(0, count, count)]
            low, high = (t, high) if self._excess(t)[0] > 0 else (low, t)
            count, listed = 0, count
            for k in range(listed):
                points[count] = points[k]
                count += low < points[k] < high
        # The excess is linear between the two. Its rate must be read strictly inside.
        if low > -np.inf:
            t = (low + high) / 2 if high < np.inf else low + (abs(low) or 1.0)
        else:
            t = high - (abs(high) or 1.0) if high < np.inf else 0.0
        excess, rate, _ = self._excess(t)
        return min(max(t + excess / rate, low), high) if rate > 0 else t

    @jit
    def prox(self, v: Array, step: float, out: Array) -> None:
        point, normal = self.point, self.normal
        for i in range(v.size):
            point[i] = v[i]
        t = self._multiplier()
        # Once more from the shifted point, since a distant v leaves an error of its own size.
        for i in range(v.size):
            point[i] -= t * normal[i]
        t = self._multiplier()
        for i in range(v.size):
            out[i] = self._clip(i, point[i] - t * normal[i])

    @jit
    def value(self, x: Array, slack: float) -> float:
        excess, size = -self.offset, abs(self.offset)
        for i in range(x.size):
            nearest, width = self._clip(i, np.float64(x[i])), self.upper[i] - self.lower[i]
            if abs(x[i] - nearest) > slack * max(abs(nearest), width if width < np.inf else 0.0):
                return np.inf
            excess += self.normal[i] * x[i]
            size += abs(self.normal[i] * x[i])
        return 0.0 if abs(excess) <= (slack + _DRIFT) * size else np.inf

    @inline
    def _extreme(self, i: int, largest: bool) -> float:
        """The bound at which normal_i x_i is largest, or least."""
        return self.upper[i] if (self.normal[i] > 0) == largest else self.lower[i]

    @jit
    def conjugate_value(self, y: Array, slack: float) -> float:
        """The least over t of t offset + max over the box of (y - t normal)'x.

        That is convex and piecewise linear, so t is a weighted median of the y_i / normal_i.
        """
        points, owners, normal = self.breakpoints, self.owners, self.normal
        count, t, decided = 0, 0.0, 0.0
        for i in range(y.size):
            points[count], owners[count] = y[i] / normal[i], i
            count += normal[i] != 0
        while count:
            t = points[random_below(0, count, count)]
            above = below = tied_high = tied_low = 0.0
            for k in range(count):
                i = owners[k]
                high, low = normal[i] * self._extreme(i, True), normal[i] * self._extreme(i, False)
                above += select(points[k] > t, high, 0.0)
                below += select(points[k] < t, low, 0.0)
                tied_high += select(points[k] == t, high, 0.0)
                tied_low += select(points[k] == t, low, 0.0)
            rises = decided + above + below + tied_low > self.offset
            if not rises and not decided + above + below + tied_high < self.offset:
                break
            decided += below + tied_low if rises else above + tied_high
            count, listed = 0, count
            for k in range(listed):
                points[count], owners[count] = points[k], owners[k]
                count += points[k] > t if rises else points[k] < t
        result = t * self.offset
        for i in range(y.size):
            slope = y[i] - t * normal[i]
            bound = self.upper[i] if slope > 0 else self.lower[i]
            if abs(bound) < np.inf or abs(slope) > max(slack, 2 * _EPS) * abs(y[i]):
                result += slope * bound
        return result


class BoxHyperplane(Proximable):
    """Zero where lower <= x <= upper and normal'x = offset, and infinite elsewhere."""

    def __init__(
        self, lower: ArrayLike, upper: ArrayLike, normal: ArrayLike, offset: float = 0.0
    ) -> None:
        box = Box(lower, upper)
        self.lower, self.upper = box.lower, box.upper
        self.normal = checks.vector(normal, "normal", None, np.float64).copy()
        self.offset = checks.number(offset, "offset")
        self.size = common_size(lower=self.lower, upper=self.upper, normal=self.normal)
        if not self.normal.any():
            raise ValueError("normal must not be all zero")
        self._bounds = np.full(self.normal.size, self.lower), np.full(self.normal.size, self.upper)
        ends = np.array([self.normal * np.where(self.normal, side, 0) for side in self._bounds])
        least, most = ends.min(axis=0).sum(), ends.max(axis=0).sum()
        rounding = rounding_slack(np.float64) * abs(ends[np.isfinite(ends)]).sum()
        if not least - rounding <= self.offset <= most + rounding:
            raise ValueError(
                f"the hyperplane misses the box, so the set is empty: offset is {self.offset:g}, "
                f"and normal'x lies between {least:g} and {most:g}"
            )

    @property
    def conjugate_is_finite(self) -> bool:  # type: ignore[override]
        return self._bounds[0].min() > -math.inf and self._bounds[1].max() < math.inf

    def compile(self, size: int, dtype: np.dtype[Any]) -> Struct:
        return BoxHyperplaneKernel(
            lower=self._bounds[0],
            upper=self._bounds[1],
            normal=self.normal,
            offset=self.offset,
            point=np.empty(size),
            breakpoints=np.empty(2 * size + 1),
            owners=np.empty(size, np.int64),
        )
