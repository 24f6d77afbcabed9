"""The penalty of a linear model: g on the coefficients, and perhaps another term on intercepts."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from fastprox.native import Array, Struct, at, inline, jit
from fastprox.native.simd import lanes, load, mask_bits, maximum, minimum, select, splat
from fastprox.proximal import Proximable, Zero
from fastprox.proximal.blocks import Blocks
from fastprox.proximal.piecewise import Pieces, PiecewiseKernel, pieces_of

ZERO = Zero()
# A coordinate at zero is passed over while its slope is within this share of its kink's.
_QUIET = 0.75


class WithIntercept(Proximable):
    """g of the first `coefficients` entries of x, plus `on_intercept` of the rest.

    It is `Blocks`, made only when asked for: the methods for linear models do without.
    """

    def __init__(
        self, g: Proximable, coefficients: int, size: int, on_intercept: Proximable = ZERO
    ) -> None:
        self.g, self.on_intercept = g, on_intercept
        self._coefficients, self.size = coefficients, size
        for fact in ("convex", "separable", "has_conjugate"):
            setattr(self, fact, getattr(g, fact))

    @functools.cached_property
    def _blocks(self) -> Proximable:
        sizes = (self._coefficients, (self.size or 0) - self._coefficients)
        return Blocks((self.g, self.on_intercept), sizes)

    @property
    def pieces(self) -> Pieces | None:
        return pieces_of(self._blocks)

    def compile(self, size: int, dtype: np.dtype[Any]) -> Struct:
        return self._blocks.compile(size, dtype)


def parts_of(g: Proximable) -> tuple[Proximable, Proximable | None]:
    """The terms on the coefficients and on the intercepts, or g and None if it covers all of x."""
    return (g.g, g.on_intercept) if isinstance(g, WithIntercept) else (g, None)


def is_piecewise(g: Proximable) -> bool:
    """Whether g is made of bounds, kinks and squares."""
    return all(pieces_of(part) is not None for part in parts_of(g) if part is not None)


class PenaltyKernel(Struct):
    """A piecewise g in float64. The first `shared` coordinates have one entry of `pieces`."""

    pieces: PiecewiseKernel
    shared: int
    #: For each entry, the slopes of -f between which a coordinate at zero is of no interest.
    quiet_low: Array
    quiet_high: Array

    @inline
    def slot(self, i: int) -> int:
        return max(i - self.shared + 1, 0)

    @inline
    def prox_at(self, i: int, v: float, step: float) -> float:
        return self.pieces.prox_at(self.slot(i), v, step)

    @inline
    def piece_at(self, i: int, x: float) -> tuple[float, float, float, float]:
        return self.pieces.piece_at(self.slot(i), x)

    @inline
    def slopes_at(self, i: int, x: float) -> tuple[float, float]:
        """The ends of the subdifferential."""
        g, k = self.pieces, np.uint64(self.slot(i))
        least = (g.left[k] if x <= g.kink[k] else g.right[k]) + g.curvature[k] * x
        most = (g.left[k] if x < g.kink[k] else g.right[k]) + g.curvature[k] * x
        return -np.inf if x <= g.lower[k] else least, np.inf if x >= g.upper[k] else most

    @jit
    def value(self, x: Array, slack: float) -> float:
        total, first = 0.0, self.shared
        for i in range(first):
            total += self.pieces.value_at(0, x[i], slack)
        for k in range(x.size - first):
            total += self.pieces.value_at(k + 1, at(x, first + k), slack)
        return total

    @inline
    def _smooth_term(self, k: int, x: float, gradient: float) -> float:
        curvature = at(self.pieces.curvature, k)
        excess = gradient + at(self.pieces.left, k) + curvature * x
        return excess * excess * select(curvature > 0, 0.5 / curvature, 0.0)

    @jit
    def smooth_gap(self, x: Array, gradient: Array) -> float:
        """`fenchel_gap` at a scale of one, for a g with no kinks or bounds."""
        total, first = 0.0, self.shared
        for i in range(first):
            total += self._smooth_term(0, x[i], gradient[i])
        for k in range(x.size - first):
            total += self._smooth_term(k + 1, at(x, first + k), at(gradient, first + k))
        return total

    @jit
    def list_lively(self, x: Array, gradient: Array, out: Array) -> int:
        """List the coordinates that are in use or might soon be, and count them."""
        width, count = lanes(x), 0
        for first in range(0, x.size, width):
            lively = -1
            if first + width <= self.shared or self.shared <= first + 1 <= x.size - width:
                if first + width <= self.shared:
                    low, high = splat(x, self.quiet_low[0]), splat(x, self.quiet_high[0])
                else:
                    low = load(self.quiet_low, self.slot(first))
                    high = load(self.quiet_high, self.slot(first))
                y = -load(gradient, first)
                lively = mask_bits(~((load(x, first) == 0.0) & (low < y) & (y < high)))
            if lively:
                for lane in range(min(width, x.size - first)):
                    out[np.uint64(count)] = first + lane
                    count += (lively >> lane) & 1
        return count

    @jit
    def value_on(self, coordinates: Array, values: Array) -> float:
        """The terms of these coordinates, at values within their bounds."""
        total = 0.0
        for k in range(values.size):
            total += self.pieces._inside_value(self.slot(coordinates[k]), values[k])
        return total

    @jit
    def clip(self, coordinates: Array, values: Array) -> None:
        for k in range(values.size):
            values[k] = self.pieces._clip(self.slot(coordinates[k]), values[k])

    @jit
    def dual_scales(self, chosen: Array, gradient: Array) -> tuple[float, float]:
        """The largest t <= 1 that keeps g*(-t gradient) finite, and the same without g's squares.

        Slopes of zero, for which no t would do, are passed over.
        """
        g, needed, cautious = self.pieces, 1.0, 1.0
        for place in range(chosen.size):
            i = chosen[place]
            k, y = np.uint64(self.slot(i)), -gradient[i]
            if needed * y > g.right[k] or needed * y < g.left[k]:
                limit, bound = (g.right[k], g.upper[k]) if y > 0 else (g.left[k], g.lower[k])
                if limit * y > 0 and abs(bound) == np.inf:
                    cautious = min(cautious, limit / y)
                    needed = needed if g.curvature[k] > 0 else min(needed, limit / y)
        return needed, cautious

    @jit
    def fenchel_gap(self, chosen: Array, x: Array, gradient: Array, scale: float) -> float:
        """g(x) + g*(y) - y'x, for the y nearest to -scale gradient at which g* is finite."""
        g, total = self.pieces, 0.0
        for place in range(chosen.size):
            i = chosen[place]
            k, y = self.slot(i), -scale * gradient[i]
            least, most = self.slopes_at(i, x[i])
            if least <= y <= most:
                continue
            if g.curvature[k] == 0:
                y = minimum(y, g.right[k]) if g.upper[k] == np.inf else y
                y = maximum(y, g.left[k]) if g.lower[k] == -np.inf else y
            total += g._inside_value(k, x[i]) + g.conjugate_at(k, y, 0.0) - y * x[i]
        return total


@jit
def _survey(table: Array, is_smooth: Array, unpenalised: Array) -> tuple[bool, bool, bool, int]:
    """Fill the table's last two rows with the quiet slopes, and the two masks.

    Gives whether g is finite, bounded below and never negative, and its count of last free entries.
    """
    finite = bounded = positive = True
    free = 0
    for k in range(table.shape[1]):
        lower, upper, kink = table[0, k], table[1, k], table[2, k]
        left, right, flat = table[3, k], table[4, k], table[5, k] == 0
        low = -np.inf if lower == 0 else _QUIET * left if kink == 0 else np.inf
        high = np.inf if upper == 0 else _QUIET * right if kink == 0 else -np.inf
        table[6, k] = np.inf if low > 0 or high < 0 or lower > 0 or upper < 0 else low
        table[7, k] = high
        no_floor, no_ceiling = lower == -np.inf, upper == np.inf
        # The nearer slope at which g* becomes infinite, measured outwards from zero.
        reach = min(-left if flat and no_floor else 1.0, right if flat and no_ceiling else 1.0)
        is_smooth[k], unpenalised[k] = no_floor and no_ceiling and left == right, reach <= 0
        finite &= no_floor and no_ceiling
        bounded &= reach >= 0
        positive &= left <= 0 <= right
        free = free + 1 if is_smooth[k] and flat and left == 0 else 0
    return finite, bounded, positive, free


class Penalty:
    """A piecewise g on all of a model's x, with what the methods and the gap need to know of it."""

    def __init__(self, g: Proximable, coefficients: int, size: int) -> None:
        main, tail = parts_of(g)
        covered, pieces = size if tail is None else coefficients, pieces_of(main)
        own = np.size(pieces.lower)  # type: ignore[union-attr]
        self.size, self._shared = size, covered - own + 1
        table = np.empty((8, own + size - covered))
        table[:6, :own] = np.array(pieces).reshape(6, own)
        if tail is not None:
            table[:6, own:] = np.array(pieces_of(tail)).reshape(6, -1)
        self._smooth, unpenalised = np.empty((2, table.shape[1]), bool)
        #: Whether g has no bounds, and whether it is bounded below.
        self.finite, self.bounded, positive, free = _survey(table, self._smooth, unpenalised)
        *rows, low, high = table
        self.table = Pieces(*rows)
        compiled = PiecewiseKernel(**self.table._asdict())
        self.kernel = PenaltyKernel(
            pieces=compiled, shared=self._shared, quiet_low=low, quiet_high=high
        )
        #: Whether g has neither bounds nor kinks.
        self.smooth = np.count_nonzero(self._smooth) == self._smooth.size
        #: A lower bound on g.
        self.floor = 0.0 if positive else -np.inf
        #: The coordinates along which g does not grow, in one direction or both.
        self.unpenalised = self._coordinates(unpenalised)
        self.free_intercept = 0 < min(size - coefficients, table.shape[1]) <= free

    def lively(self, x: Array, gradient: Array) -> Array:
        """The coordinates that can add to the gap or join a working set."""
        listed = np.empty(self.size + 1, np.int64)
        return listed[: self.kernel.list_lively(x, gradient, listed)].copy()

    def _coordinates(self, chosen: Array) -> Array:
        slots = chosen.nonzero()[0]
        if chosen[0]:
            return np.concatenate([np.arange(self._shared), slots[1:] + self._shared - 1])
        return slots + (self._shared - 1)

    def each(self, field: Array) -> Array:
        """A field of `table`, for every coordinate."""
        if self._shared == 1:
            return field
        result = np.empty(self.size)
        result[: self._shared], result[self._shared :] = field[0], field[1:]
        return result

    def is_uniform_ridge(self, coefficients: int) -> bool:
        """Whether g is one positive weight times the coefficients' squares, and any on the rest."""
        ridges = self.table.curvature[: max(coefficients - self._shared, 0) + 1]
        return self.smooth and not self.table.left.any() and 0 < ridges.min() == ridges.max()

    def is_smooth_at(self, i: int) -> bool:
        return bool(self._smooth[max(i - self._shared + 1, 0)])
