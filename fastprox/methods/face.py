"""Exact minimisation of a small quadratic over a box, from a point inside it.

Newton's step is followed to the first bound. That coordinate is then pinned and taken out of the
Cholesky factor in O(m^2), and the rest go on. A trace of damping makes singular blocks solvable:
their steps run along the null space to a bound.
"""

from __future__ import annotations

import math

import numpy as np

from fastprox.native import Array, Struct, inline, jit
from fastprox.native.parameters import as_matrix
from fastprox.native.simd import lanes, load, store
from fastprox.smooth.dense_matrix import add_multiple

# Bounds the time of one call, so that Ctrl-C is answered.
_PINNING_WORK = 2e8
_PADDING = 8


@jit
def _factorise(block: Array, m: int) -> bool:
    """Overwrite the upper triangle with R, where R'R is the block. False if it is not definite."""
    stride, width = block.shape[1], lanes(block)
    for i in range(m):
        row = block[i]
        for j in range(m, stride):
            row[j] = 0.0
        first = i - i % width  # whole vectors: what lies left of the diagonal is never read
        for k in range(0, i - 3, 4):
            a, b, c, d = block[k, i], block[k + 1, i], block[k + 2, i], block[k + 3, i]
            for j in range(first, m, width):
                at = k * stride + j
                part = load(row, j) - a * load(block, at) - b * load(block, at + stride)
                part -= c * load(block, at + 2 * stride)
                store(row, j, part - d * load(block, at + 3 * stride))
        for k in range(i - i % 4, i):
            add_multiple(block, k * stride, -block[k, i], row, i, m)
        if not row[i] > 0:
            return False
        scale = 1 / math.sqrt(row[i])
        for j in range(first, m + -m % width):
            row[j] = row[j] * scale if i <= j < m else 0.0
    return True


@jit
def solve_factored(factor: Array, m: int, vector: Array) -> None:
    """vector <- (R'R)^-1 vector."""
    for i in range(m):
        vector[i] /= factor[i, i]
        add_multiple(factor, i * factor.shape[1], -vector[i], vector, i + 1, m)
    for i in range(m - 1, -1, -1):
        row, later = factor[i, i + 1 : m], vector[i + 1 : m]
        known = 0.0
        for j in range(row.size):
            known += row[j] * later[j]
        vector[i] = (vector[i] - known) / factor[i, i]


@jit
def _pin(factor: Array, m: int, k: int) -> None:
    """Make row and column k those of the identity, and rotate row k into the rows below it."""
    for i in range(k):
        factor[i, k] = 0.0
    factor[k, k] = 1.0
    for i in range(k + 1, m):
        row, spare = factor[i, i:m], factor[k, i:m]
        radius = math.sqrt(row[0] * row[0] + spare[0] * spare[0])
        cosine, sine = row[0] / radius, spare[0] / radius
        for j in range(row.size):
            row[j], spare[j] = cosine * row[j] + sine * spare[j], cosine * spare[j] - sine * row[j]
        spare[0] = 0.0


class Face(Struct):
    """Room for a problem of some largest size. The caller fills the first five fields."""

    entries: Array
    descent: Array
    point: Array
    low: Array
    high: Array
    direction: Array

    @classmethod
    def create(cls, capacity: int) -> Face:
        names = ("descent", "point", "low", "high", "direction")
        entries = np.empty(capacity * (capacity + _PADDING))
        return cls(entries=entries, **{name: np.empty(capacity) for name in names})

    @inline
    def block_shape(self, m: int) -> tuple[int, int]:
        """Rows are padded to whole vectors and no more, so a small face touches little memory."""
        return m, m + -m % _PADDING

    @inline
    def constrain(self, m: int, pinned: int) -> None:
        """Lets a subclass correct `direction`. `pinned` is the coordinate last pinned, or -1."""

    @jit
    def minimise(self, m: int, damping: float) -> int:
        """Move `point`, where the gradient is -`descent`. Gives the count pinned; -1 on failure."""
        block = as_matrix(self.entries, self.block_shape(m))
        descent, point, direction = self.descent, self.point, self.direction
        for i in range(m):
            block[i, i] *= 1 + damping
        if not _factorise(block, m):
            return -1
        pinned, blocker = 0, -1
        while pinned * m * m < _PINNING_WORK:
            for i in range(m):
                direction[i] = descent[i]
            solve_factored(block, m, direction)
            self.constrain(m, blocker)
            length, blocker = 1.0, -1
            for i in range(m):
                room = (self.high[i] if direction[i] > 0 else self.low[i]) - point[i]
                if abs(room) < length * abs(direction[i]):
                    length, blocker = room / direction[i], i
            for i in range(m):
                point[i] = min(max(point[i] + length * direction[i], self.low[i]), self.high[i])
                descent[i] *= 1 - length
            if blocker < 0:
                break
            point[blocker] = self.high[blocker] if direction[blocker] > 0 else self.low[blocker]
            descent[blocker] = 0.0
            _pin(block, m, blocker)
            pinned += 1
        return pinned
