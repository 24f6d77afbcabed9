"""The problem on the working set, solved by steps on pairs of coordinates.

The pair is the second-order choice of Fan, Chen and Lin (2005). Where the sum is not constrained, a
spare coordinate with no curvature, slope or bounds takes up the difference, so one loop serves both
problems. Where pair steps crawl, Newton steps on the free coordinates take over.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from fastprox.methods.face import Face, solve_factored
from fastprox.methods.svm.selection import Selection
from fastprox.native import Array, Mutable, Struct, at, inline, jit
from fastprox.native.parameters import as_matrix
from fastprox.native.simd import lanes, largest, load, maximum, select, splat, store

_EPS = float(np.finfo(np.float64).eps)
_PADDING = 8
# Stands in for a curvature of zero, or one that is lost in rounding.
_FLAT = 1e-290


class Block(Struct):
    """Room for some largest working set. Vectors have the spare coordinate next, then padding."""

    entries: Array
    point: Array
    gradient: Array
    low: Array
    high: Array
    diagonal: Array
    #: Zero where a coordinate can rise, or fall, and otherwise infinity.
    rise_barrier: Array
    fall_barrier: Array
    positions: Array
    size: Mutable[int] = 0
    #: The change in a gradient when a free coordinate moves by its last bit.
    resolution: Mutable[float] = 0.0

    @classmethod
    def create(cls, capacity: int) -> Block:
        length = capacity + _PADDING - capacity % _PADDING
        names = ("point", "gradient", "low", "high", "diagonal", "rise_barrier", "fall_barrier")
        vectors: dict[str, Any] = {name: np.empty(length) for name in names}
        return cls(
            entries=np.empty(length * length),
            positions=np.arange(length, dtype=np.float64),
            **vectors,
        )

    def matrix(self, size: int) -> Array:
        """The place for H on this many coordinates, which the caller fills before `open`."""
        stride = size + _PADDING - size % _PADDING
        return self.entries[: size * stride].reshape(size, stride)

    @inline
    def _stride(self) -> int:
        return self.size + _PADDING - self.size % _PADDING

    @inline
    def _mark(self, k: int) -> None:
        self.rise_barrier[k] = select(self.point[k] < self.high[k], 0.0, np.inf)
        self.fall_barrier[k] = select(self.point[k] > self.low[k], 0.0, np.inf)

    @jit
    def open(self, whole: Selection, members: Array) -> None:
        """Take the members' values, gradients and bounds."""
        self.size = m = members.size
        stride, entries, coarsest = self._stride(), self.entries, 0.0
        for k in range(stride):
            if k < m:
                i = members[k]
                self.point[k], self.gradient[k] = whole.u[i], whole.gradient[i]
                self.low[k], self.high[k] = whole.lower[i], whole.upper[i]
                for j in range(m, stride):
                    entries[k * stride + j] = 0.0
            else:
                self.point[k] = self.gradient[k] = 0.0
                self.high[k] = np.inf if k == m and not whole.balanced else 0.0
                self.low[k] = -self.high[k]
            entries[m * stride + k] = 0.0
            self.diagonal[k] = entries[k * stride + k] if k < m else 0.0
            if self.low[k] < self.point[k] < self.high[k]:
                size = abs(self.diagonal[k] * self.point[k]) + abs(self.gradient[k])
                coarsest = max(coarsest, size)
        self.resolution = 2 * _EPS * coarsest

    @inline
    def _best_partner(self, i: int) -> tuple[int, float]:
        """The coordinate whose fall gains most with the rise of i, and the violation."""
        gradient, stride = self.gradient, self._stride()
        own = self.diagonal[i]
        floor, slope = _EPS * abs(own) + _FLAT, gradient[i]
        best = violation = splat(gradient, 0)
        place = splat(gradient, -1)
        for k in range(0, stride, lanes(gradient)):
            excess = maximum(load(gradient, k) - load(self.fall_barrier, k) - slope, 0)
            curvature = own + load(self.diagonal, k) - 2 * load(self.entries, i * stride + k)
            gain = excess * excess / maximum(curvature, floor)
            place = select(gain > best, load(self.positions, k), place)
            best, violation = maximum(best, gain), maximum(violation, excess)
        return int(largest(select(best == largest(best), place, -1))), largest(violation)

    @inline
    def _shift(self, i: int, j: int, amount: float) -> int:
        """Update the gradient for a move from j to i. Gives the lowest that can rise, or -1."""
        gradient, entries, stride = self.gradient, self.entries, self._stride()
        best, place = splat(gradient, -np.inf), splat(gradient, -1)
        for k in range(0, stride, lanes(gradient)):
            change = load(entries, i * stride + k) - load(entries, j * stride + k)
            slope = load(gradient, k) + amount * change
            store(gradient, k, slope)
            key = -(slope + load(self.rise_barrier, k))
            place = select(key > best, load(self.positions, k), place)
            best = maximum(best, key)
        return int(largest(select(best == largest(best), place, -1)))

    @jit
    def steps(self, most: int, tolerance: float) -> int:
        """Make up to `most` steps. Fewer mean a violation within tolerance, or rounding."""
        point, low, high = self.point, self.low, self.high
        for k in range(self._stride()):
            self._mark(k)
        i = j = self.size  # a first shift that changes nothing
        amount, made = 0.0, 0
        while True:
            i = self._shift(i, j, amount)
            if made == most or i < 0:
                return made
            j, violation = self._best_partner(i)
            if j < 0 or not violation > max(tolerance, self.resolution):
                return made
            curvature = self.diagonal[i] + self.diagonal[j]
            curvature -= 2 * at(self.entries, i * self._stride() + j)
            amount = (self.gradient[j] - self.gradient[i]) / max(curvature, _FLAT)
            above, below = high[i] - point[i], point[j] - low[j]
            rounding = _EPS * max(abs(point[i]), abs(point[j]))
            if amount <= rounding and amount < min(above, below):
                return made
            amount = min(amount, above, below)
            # What rounding leaves of the room would make a coordinate look free.
            point[i] = high[i] if above - amount <= rounding else point[i] + amount
            point[j] = low[j] if below - amount <= rounding else point[j] - amount
            point[self.size] = 0.0
            self._mark(i)
            self._mark(j)
            made += 1

    @jit
    def write_back(self, whole: Selection, members: Array, linear: Array) -> float:
        """If the block is the whole problem: set u and a fresh gradient. Gives the objective."""
        point, stride, objective = self.point, self._stride(), 0.0
        for k in range(self.size):
            product = 0.0
            for j in range(self.size):
                product += at(self.entries, k * stride + j) * point[j]
            self.gradient[k] = product + linear[k]
            whole.u[members[k]], whole.gradient[members[k]] = point[k], self.gradient[k]
            objective += point[k] * (product / 2 + linear[k])
        return objective

    def free(self) -> Array:
        """The positions that lie at no bound."""
        point = self.point[: self.size]
        return np.flatnonzero((self.low[: self.size] < point) & (point < self.high[: self.size]))

    def newton(self, free: Array, balanced: bool) -> float:
        """Minimise exactly over these positions, if that helps. Gives the multiplications."""
        m, rows = free.size, self.matrix(self.size)[free]
        hessian, point, slopes = rows[:, free], self.point[free], self.gradient[free]
        if balanced:  # only differences between slopes matter, and a common part costs digits
            slopes = slopes - slopes.mean()
        face = BalancedFace.over(point, self.low[free], self.high[free], -slopes, balanced)
        block = face.entries[: m * (m + -m % _PADDING)].reshape(m, -1)[:, :m]
        # A constant changes nothing along the hyperplane, and gives curvature across it.
        block[:] = hessian + balanced * hessian.diagonal().mean()
        np.fill_diagonal(block, block.diagonal().clip(_EPS * block.diagonal().max() + _FLAT))
        pinned = face.minimise(m, 16 * _EPS * m)
        change = face.point - point
        rise = np.einsum("i,ij", change, rows)
        if pinned >= 0 and np.sum(change * (slopes + rise[free] / 2)) < 0:
            self.point[free] = face.point
            self.gradient[: rise.size] += rise
        return m * m * (m / 6 + 6 * max(pinned, 0)) + 16 * rows.size


class BalancedFace(Face):
    """A `Face` whose steps keep the sum of the coordinates."""

    #: One for each coordinate that is still free, and otherwise zero.
    normal: Array
    correction: Array

    @classmethod
    def over(
        cls, point: Array, low: Array, high: Array, descent: Array, balanced: bool
    ) -> BalancedFace:
        m = point.size
        return cls(
            entries=np.empty(m * (m + _PADDING)),
            point=point.copy(),
            low=low,
            high=high,
            descent=descent,
            normal=np.full(m, float(balanced)),
            direction=np.empty(m),
            correction=np.empty(m),
        )

    @jit
    def constrain(self, m: int, pinned: int) -> None:
        normal, direction, correction = self.normal, self.direction, self.correction
        if pinned >= 0:
            normal[pinned] = 0.0
        count = excess = response = 0.0
        for k in range(m):
            correction[k] = normal[k]
            count += normal[k]
        if count == 0:
            return
        solve_factored(as_matrix(self.entries, self.block_shape(m)), m, correction)
        for k in range(m):
            excess += normal[k] * direction[k]
            response += normal[k] * correction[k]
        multiplier, excess = excess / response, 0.0
        for k in range(m):
            direction[k] -= multiplier * correction[k]
            self.descent[k] -= multiplier * normal[k]
            excess += normal[k] * direction[k]
        for k in range(m):  # what cancellation left
            direction[k] -= excess / count * normal[k]
