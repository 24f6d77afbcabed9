"""Conjugate gradients on the free coordinates, for faces too large to factorise.

They are preconditioned by the diagonal, and end at the first step that would leave the face. That
step is projected back, and followed as far as it lowers the objective.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from fastprox.native import Array, Mutable, Struct, aligned_zeros, jit


class FaceSearch(Struct):
    """The state of the iteration. `f` is a `TrackedGradient`, and `g` a `PiecewiseKernel`."""

    f: Any
    g: Any
    #: For each coordinate: its piece's ends, its inverse curvature, and g's slope and curvature.
    #: The inverse curvature is zero where the coordinate is not free.
    low: Array
    high: Array
    scale: Array
    slope: Array
    curvature: Array
    direction: Array
    product: Array
    last_norm: Mutable[float] = 0.0
    first_norm: Mutable[float] = 0.0

    @classmethod
    def create(cls, f: Any, g: Any, x: Array) -> FaceSearch:
        names = ("low", "high", "scale", "slope", "curvature", "direction", "product")
        vectors: dict[str, Any] = {name: aligned_zeros(x.size, x.dtype) for name in names}
        return cls(f=f, g=g, **vectors)

    @jit
    def begin(self, x: Array, steps: Array) -> None:
        for i in range(x.size):
            low, high, self.slope[i], curvature = self.g.piece_at(i, x[i])
            self.low[i], self.high[i], self.curvature[i] = low, high, curvature
            self.scale[i] = steps[i] / (1 + steps[i] * curvature) if low < x[i] < high else 0
            self.direction[i] = 0
        self.first_norm = self.last_norm = 0.0

    @jit
    def step(self, x: Array, reduction: float) -> bool:
        """One product, or two at a bound. False once the residual has fallen by `reduction`."""
        gradient, slope, scale, direction = self.f.current, self.slope, self.scale, self.direction
        norm = 0.0
        for i in range(x.size):
            norm += np.float64(scale[i]) * (gradient[i] + slope[i]) ** 2
        self.first_norm = self.first_norm or norm
        if not norm > reduction**2 * self.first_norm:
            return False
        beta = norm / self.last_norm if self.last_norm > 0 else 0.0
        self.last_norm = norm
        for i in range(x.size):
            direction[i] = beta * direction[i] - scale[i] * (gradient[i] + slope[i])
        descent, bend = self._measure()
        if not (bend > 0 and descent > 0):
            return False
        length = reach = descent / bend
        for i in range(x.size):
            room = (self.high[i] if direction[i] > 0 else self.low[i]) - x[i]
            if abs(room) < reach * abs(direction[i]):
                reach = room / direction[i]
        if reach == length:
            self._move(x, length)
            return True
        for i in range(x.size):
            target = min(max(x[i] + length * direction[i], self.low[i]), self.high[i])
            direction[i] = target - x[i] if scale[i] > 0 else 0
        descent, bend = self._measure()
        if descent > 0:  # the whole segment to the projected point is feasible
            self._move(x, min(descent / bend, 1.0) if bend > 0 else 1.0)
        return False

    @jit
    def _measure(self) -> tuple[float, float]:
        """The objective's rate of descent and its curvature along `direction`."""
        direction, product, gradient = self.direction, self.product, self.f.current
        self.f.rows.multiply(direction, product)
        descent = bend = 0.0
        for i in range(direction.size):
            d = np.float64(direction[i])
            descent -= d * (gradient[i] + self.slope[i])
            bend += d * (product[i] + self.curvature[i] * d)
        return descent, bend

    @jit
    def _move(self, x: Array, length: float) -> None:
        for i in range(x.size):
            change = length * self.direction[i]
            x[i] = min(max(x[i] + change, self.low[i]), self.high[i])
            self.slope[i] += self.curvature[i] * change
            self.f.current[i] += length * self.product[i]
