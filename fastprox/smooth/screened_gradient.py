"""The gradient of a quadratic, exact only where the next prox step can tell the difference.

A coordinate held firmly at a bound or a kink gives the same prox for a whole interval of partial
derivatives. By Cauchy-Schwarz, a move d changes the i-th by at most sqrt(Q_ii) |d|_Q. So while the
run stays in a ball around the last full gradient, such coordinates sleep, and an iteration costs
only the small block of Q on the others. The iterates are those of the textbook method.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fastprox.native import Array, Mutable, Struct, aligned_zeros, at, jit, like
from fastprox.native.parameters import as_matrix
from fastprox.smooth.dense_matrix import DenseRows

#: Below this size a whole product costs no more than the bookkeeping.
SMALLEST_SIZE = 128
_LARGEST_BLOCK = 2048
_CALLS_PER_BALL = 128
_CALLS_PER_RETRY = 32
_PADDING = 16  # whole vectors, in any precision


class ScreenedGradient(Struct):
    """Wraps a `TrackedGradient`, which does the work while too few coordinates sleep."""

    tracked: Any
    g: Any
    step: float
    roots: Array
    #: The first `count` are awake. `asleep` is one for the others.
    awake: Array
    asleep: Array
    block: DenseRows
    move: Array
    change: Array
    #: The point and the gradient at the last screening.
    centre: Array
    centre_gradient: Array
    rounding: float
    count: Mutable[int] = 0
    squared_radius: Mutable[float] = 0.0
    calls: Mutable[int] = 0

    @classmethod
    def create(
        cls, tracked: Any, g: Any, step: float, diagonal: Array, x: Array
    ) -> ScreenedGradient:
        capacity, dtype = min(x.size // 2, _LARGEST_BLOCK), x.dtype
        block = DenseRows(
            entries=aligned_zeros((capacity, capacity), dtype),
            indices=np.empty(capacity, np.int64),
            weights=np.empty(capacity, dtype),
            bands=np.empty(0, np.int64),
            partial=np.empty((0, 0), dtype),
        )
        return cls(
            tracked=tracked,
            g=g,
            step=step,
            roots=np.sqrt(diagonal),
            awake=np.empty(x.size, np.int64),
            asleep=np.zeros_like(x),
            block=block,
            move=aligned_zeros(capacity, dtype),
            change=aligned_zeros(capacity, dtype),
            centre=x.copy(),
            centre_gradient=np.zeros_like(x),
            rounding=capacity * float(np.finfo(dtype).eps),
        )

    @property
    def rows(self) -> Any:
        return self.tracked.rows

    @jit
    def gradient(self, x: Array, out: Array) -> None:
        """`out` must be the same array each time: entries that sleep are left as they are."""
        self.calls += 1
        screening = self.count > 0
        if screening and self.calls < _CALLS_PER_BALL and self._within_ball(x, out):
            return
        if screening:
            self.tracked.calls = 0  # afresh, which also clears its drift
        self.tracked.gradient(x, out)
        if screening or self.calls >= _CALLS_PER_RETRY:
            self._screen(x, out)

    @jit
    def _within_ball(self, x: Array, out: Array) -> bool:
        """Write the awake coordinates' gradient, and say whether that is all that is needed."""
        m, awake, centre, asleep = self.count, self.awake, self.centre, self.asleep
        move, change = self.move[:m], self.change[:m]
        for k in range(m):
            move[k] = at(x, awake[k]) - at(centre, awake[k])
        self.block.read = 0
        self.block.multiply_by_rows(move, change)
        self.tracked.rows.read += self.block.read * m / x.size
        squared_length, woken = 0.0, 0
        for k in range(m):
            j = np.uint64(awake[k])
            out[j] = self.centre_gradient[j] + change[k]
            squared_length += np.float64(move[k]) * change[k]
            squared_length += self.rounding * (self.roots[j] * move[k]) ** 2
        for i in range(x.size):
            woken += (asleep[i] != 0) & (x[i] != centre[i])
        return woken == 0 and squared_length <= self.squared_radius

    @jit
    def _screen(self, x: Array, gradient: Array) -> None:
        """Centre a new ball on x, wide enough for a whole period at half again the recent pace."""
        travelled = 0.0
        for i in range(x.size):
            travelled += np.float64(x[i] - self.centre[i]) * (gradient[i] - self.centre_gradient[i])
            self.centre[i], self.centre_gradient[i] = x[i], gradient[i]
        radius = 1.5 * math.sqrt(abs(travelled)) * _CALLS_PER_BALL / self.calls
        step, m = like(x, self.step), 0
        for i in range(x.size):
            reach = radius * self.roots[i]
            low = self.g.prox_at(i, like(x, x[i] - step * (gradient[i] + reach)), step)
            high = self.g.prox_at(i, like(x, x[i] - step * (gradient[i] - reach)), step)
            self.asleep[i] = (like(x, low) == x[i]) & (like(x, high) == x[i])
            m += self.asleep[i] == 0
        spare = _PADDING - m % _PADDING
        self.squared_radius, self.calls = radius * radius, 0
        self.count = 0 if m + spare > self.move.size else m + spare
        if self.count > 0:
            m = 0
            for i in range(x.size):
                if self.asleep[i] == 0 or spare > 0:
                    spare -= self.asleep[i] != 0
                    self.awake[m], self.asleep[i] = i, 0
                    m += 1
            self.tracked.rows.gather(self.awake[:m], as_matrix(self.block.entries, (m, m)))
            self.tracked.rows.read += m * m / x.size
