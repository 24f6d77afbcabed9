"""Samples as kernels read them: x'z or, for a radial kernel, -|x - z|^2 / 2, a tile at a time.

A tile pairs a few *sources* with a *panel* of targets. `pack` lays the targets out one to a lane,
so that `measure` works on whole vectors and never sums across lanes. Each entry is summed in the
order of the features, so it is the same bits wherever it falls, and K is exactly symmetric.
"""

from __future__ import annotations

import numpy as np

from fastprox.lines import DenseLines, SparseLines
from fastprox.native import Array, at, inline, jit
from fastprox.native.simd import lanes, load, minimum, splat, store

#: A panel is this many vectors wide, which is enough independent sums to keep a core busy.
PANEL_VECTORS = 8


class DensePoints(DenseLines):
    """A panel is made of strips two vectors wide, each of which meets four sources at once."""

    #: Squared norms, which give distances from inner products. If there are none, distances come
    #: from differences: at half the speed, but with no loss however far the data lie from zero.
    squares: Array

    def scratch(self, width: int) -> tuple[int, int]:
        """The rows that a panel of this many targets needs, and the length of `slots`."""
        return self.length + 1, 0

    @jit
    def pack(self, targets: Array, panel: Array, slots: Array) -> None:
        strip, length = 2 * lanes(panel), self.length
        for lane in range(targets.size):
            start, place = targets[lane] * length, lane // strip * strip * length + lane % strip
            for k in range(length):
                panel[np.uint64(place + k * strip)] = at(self.values, start + k)
            if self.squares.size:
                panel[length * PANEL_VECTORS * lanes(panel) + lane] = self.squares[targets[lane]]

    @inline
    def release(self, targets: Array, slots: Array) -> None:
        pass

    @jit
    def measure(
        self, sources: Array, panel: Array, slots: Array, used: int, radial: bool, tile: Array
    ) -> None:
        """Fill the first `used` lanes of a row of `tile` for each source."""
        values, squares, length, last = self.values, self.squares, self.length, sources.size - 1
        half = lanes(panel)
        width, by_differences = PANEL_VECTORS * half, radial and squares.size == 0
        for lane in range(0, used, 2 * half):
            for s in range(0, sources.size, 4):
                four = (
                    at(sources, s),
                    at(sources, min(s + 1, last)),
                    at(sources, min(s + 2, last)),
                    at(sources, min(s + 3, last)),
                )
                a, b, c, d = four[0] * length, four[1] * length, four[2] * length, four[3] * length
                a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = splat(panel, 0)
                if by_differences:
                    for k in range(length):
                        place = lane * length + 2 * half * k
                        p, q = load(panel, place), load(panel, place + half)
                        e, f = p - at(values, a + k), q - at(values, a + k)
                        a0, a1 = a0 + e * e, a1 + f * f
                        e, f = p - at(values, b + k), q - at(values, b + k)
                        b0, b1 = b0 + e * e, b1 + f * f
                        e, f = p - at(values, c + k), q - at(values, c + k)
                        c0, c1 = c0 + e * e, c1 + f * f
                        e, f = p - at(values, d + k), q - at(values, d + k)
                        d0, d1 = d0 + e * e, d1 + f * f
                else:
                    for k in range(length):
                        place = lane * length + 2 * half * k
                        p, q = load(panel, place), load(panel, place + half)
                        x, y = at(values, a + k), at(values, b + k)
                        a0, a1, b0, b1 = a0 + p * x, a1 + q * x, b0 + p * y, b1 + q * y
                        x, y = at(values, c + k), at(values, d + k)
                        c0, c1, d0, d1 = c0 + p * x, c1 + q * x, d0 + p * y, d1 + q * y
                row = 0
                for left, right in ((a0, a1), (b0, b1), (c0, c1), (d0, d1)):
                    if by_differences:
                        left, right = -0.5 * left, -0.5 * right
                    elif radial:
                        square, place = at(squares, four[row]), length * width + lane
                        left -= 0.5 * (square + load(panel, place))
                        right -= 0.5 * (square + load(panel, place + half))
                    store(tile, (s + row) * width + lane, left)
                    store(tile, (s + row) * width + lane + half, right)
                    row += 1


class SparsePoints(SparseLines):
    """A panel has a row for each feature that its targets use, and `slots` tells which.

    Row 0 is zero and serves all other features. Row 1 holds the targets' squared norms.
    """

    squares: Array

    def scratch(self, width: int) -> tuple[int, int]:
        """The rows that a panel of this many targets needs, and the length of `slots`."""
        longest = np.sort(np.diff(self.starts))[-width:]
        return 2 + min(self.length, int(longest.sum())), self.length

    @jit
    def pack(self, targets: Array, panel: Array, slots: Array) -> None:
        width, rows = PANEL_VECTORS * lanes(panel), 2
        for lane in range(targets.size):
            panel[width + lane] = self.squares[targets[lane]]
            start, end = self.span(targets[lane])
            for p in range(start, end):
                feature = at(self.indices, p)
                if slots[feature] == 0:
                    slots[feature] = rows
                    for place in range(0, width, lanes(panel)):
                        store(panel, rows * width + place, splat(panel, 0))
                    rows += 1
                panel[np.uint64(slots[feature] * width + lane)] = at(self.values, p)

    @jit
    def release(self, targets: Array, slots: Array) -> None:
        for lane in range(targets.size):
            start, end = self.span(targets[lane])
            for p in range(start, end):
                slots[at(self.indices, p)] = 0

    @jit
    def measure(
        self, sources: Array, panel: Array, slots: Array, used: int, radial: bool, tile: Array
    ) -> None:
        """Fill a row of `tile` for each source."""
        step = lanes(panel)
        width = PANEL_VECTORS * step
        for s in range(sources.size):
            a = b = c = d = e = f = g = h = splat(panel, 0)
            start, end = self.span(at(sources, s))
            for p in range(start, end):
                x, row = at(self.values, p), slots[at(self.indices, p)] * width
                a, b = a + x * load(panel, row), b + x * load(panel, row + step)
                c, d = c + x * load(panel, row + 2 * step), d + x * load(panel, row + 3 * step)
                e, f = e + x * load(panel, row + 4 * step), f + x * load(panel, row + 5 * step)
                g, h = g + x * load(panel, row + 6 * step), h + x * load(panel, row + 7 * step)
            square, lane = at(self.squares, at(sources, s)), 0
            for value in (a, b, c, d, e, f, g, h):
                if radial:
                    value = minimum(value - 0.5 * (square + load(panel, width + lane)), 0)
                store(tile, s * width + lane, value)
                lane += step
