"""Separable terms made of bounds, one kink and a square. One kernel serves them all."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastprox import checks
from fastprox.native import Array, Struct, at, inline, like
from fastprox.native.simd import maximum, minimum, select
from fastprox.proximal.base import (
    Proximable,
    SeparableKernel,
    common_size,
    in_precision,
)


class Pieces(NamedTuple):
    """left min(x - kink, 0) + right max(x - kink, 0) + curvature x^2 / 2, on [lower, upper].

    Each is a number or a vector. The slopes are finite, and `left <= right`.
    """

    lower: Any = -math.inf
    upper: Any = math.inf
    kink: Any = 0.0
    left: Any = 0.0
    right: Any = 0.0
    curvature: Any = 0.0


def slope_range(pieces: Pieces) -> tuple[Any, Any]:
    """The least and the greatest slope of each coordinate: the domain of the conjugate."""
    curved = pieces.curvature > 0
    least = np.where(curved | (pieces.lower > -math.inf), -math.inf, pieces.left)
    return least[()], np.where(curved | (pieces.upper < math.inf), math.inf, pieces.right)[()]


def scale_into(y: Array, least: Any, most: Any) -> float:
    """The largest t <= 1 with least <= t y <= most, for bounds on either side of zero."""
    with np.errstate(all="ignore"):
        return 1 / float(np.fmax.reduce(abs(y / np.where(y > 0, most, least)), initial=1.0))


class PiecewiseKernel(SeparableKernel):
    """`Pieces`, compiled: all numbers or all vectors."""

    lower: Any
    upper: Any
    kink: Any
    left: Any
    right: Any
    curvature: Any

    shares_cores = True

    @inline
    def _clip(self, i: int, x: float) -> float:
        return minimum(maximum(x, at(self.lower, i)), at(self.upper, i))

    @inline
    def prox_at(self, i: int, v: float, step: float) -> float:
        one = like(v, 1)
        shrink = one / (one + step * at(self.curvature, i))
        on_left = (v - step * at(self.left, i)) * shrink
        on_right = (v - step * at(self.right, i)) * shrink
        return self._clip(i, minimum(maximum(on_right, at(self.kink, i)), on_left))

    @inline
    def conjugate_prox_at(self, i: int, v: float, step: float) -> float:
        # Slopes and bounds trade places. With no curvature, it lands exactly on a slope.
        left, right, curvature = at(self.left, i), at(self.right, i), at(self.curvature, i)
        share = curvature / (step + curvature)
        y = maximum(v - step * at(self.kink, i), left + share * (v - left))
        y = minimum(y, right + share * (v - right))
        return minimum(maximum(y, v - step * at(self.upper, i)), v - step * at(self.lower, i))

    @inline
    def _inside_value(self, i: int, x: float) -> float:
        offset = np.float64(x) - at(self.kink, i)
        slope = select(offset < 0, at(self.left, i), at(self.right, i))
        return slope * offset + 0.5 * at(self.curvature, i) * x * x

    @inline
    def value_at(self, i: int, x: float, slack: float) -> float:
        nearest = self._clip(i, x)
        width = np.float64(at(self.upper, i)) - at(self.lower, i)
        allowed = slack * maximum(abs(np.float64(nearest)), select(width < np.inf, width, 0.0))
        return select(abs(x - nearest) > allowed, np.inf, self._inside_value(i, nearest))

    @inline
    def conjugate_at(self, i: int, y: float, slack: float) -> float:
        left, right, curvature = at(self.left, i), at(self.right, i), at(self.curvature, i)
        # With no curvature, a slope beyond the kink's sends the maximiser to a bound.
        allowed = slack * maximum(abs(left), abs(right))
        best: Any = np.float64(at(self.kink, i))
        if curvature > 0:
            best = minimum(maximum(best, (y - right) / curvature), (y - left) / curvature)
        elif y > right and (y > right + allowed or at(self.upper, i) < np.inf):
            best = np.float64(np.inf)
        elif y < left and (y < left - allowed or at(self.lower, i) > -np.inf):
            best = np.float64(-np.inf)
        best = self._clip(i, best)
        return np.inf if abs(best) == np.inf else y * best - self._inside_value(i, best)

    @inline
    def piece_at(self, i: int, x: float) -> tuple[float, float, float, float]:
        """The ends of the smooth piece that holds x, and g's first and second derivatives there.

        At a bound or a kink, x is one of the ends.
        """
        low, high, kink = at(self.lower, i), at(self.upper, i), at(self.kink, i)
        left, right, curvature = at(self.left, i), at(self.right, i), at(self.curvature, i)
        if left != right:
            low = select(x < kink, low, maximum(low, kink))
            high = select(x < kink, minimum(high, kink), high)
        return low, high, select(x < kink, left, right) + curvature * x, curvature


class Piecewise(Proximable):
    """A term given by its `Pieces`. Its prox lands exactly on bounds and kinks."""

    separable = True

    def __init__(self, pieces: Pieces) -> None:
        self.size = common_size(**pieces._asdict())
        if self.size is not None:  # so that there are two kernels, not one for each mix
            pieces = Pieces(*(np.full(self.size, piece, np.float64) for piece in pieces))
        self._pieces = pieces
        self._kernels: dict[np.dtype[Any], Struct] = {}

    @property
    def pieces(self) -> Pieces:
        """All numbers, or all vectors."""
        return self._pieces

    @functools.cached_property
    def _slopes(self) -> tuple[Any, Any]:
        return slope_range(self.pieces)

    @functools.cached_property
    def finite(self) -> bool:  # type: ignore[override]
        return bool(np.all((self.pieces.lower == -math.inf) & (self.pieces.upper == math.inf)))

    @functools.cached_property
    def conjugate_is_finite(self) -> bool:  # type: ignore[override]
        least, most = self._slopes
        return bool(np.all((least == -math.inf) & (most == math.inf)))

    @functools.cached_property
    def coercive(self) -> bool:
        least, most = self._slopes
        return bool(np.all((least < 0) & (most > 0)))

    def dual_scale(self, y: Array) -> float:
        return scale_into(y, *self._slopes)

    def compile(self, size: int, dtype: np.dtype[Any]) -> Struct:
        if dtype not in self._kernels:  # it has no scratch space, so runs can share it
            fields = {name: in_precision(p, dtype) for name, p in self.pieces._asdict().items()}
            self._kernels[dtype] = PiecewiseKernel(**fields)
        return self._kernels[dtype]


class Zero(Piecewise):
    """The term that a problem with no g has."""

    def __init__(self) -> None:
        super().__init__(Pieces())

    def closed_conjugate(self) -> Proximable:
        return Box(0.0, 0.0)


class Box(Piecewise):
    """Zero where lower <= x <= upper, and infinite elsewhere. Bounds may be infinite."""

    def __init__(self, lower: ArrayLike = -math.inf, upper: ArrayLike = math.inf) -> None:
        self.lower = checks.parameter(lower, "lower", infinite=True)
        self.upper = checks.parameter(upper, "upper", infinite=True)
        super().__init__(Pieces(lower=self.lower, upper=self.upper))
        low, high = self.pieces[:2]
        empty = np.flatnonzero((low > high) | (low == math.inf) | (high == -math.inf))
        if empty.size:
            place = f" at coordinate {empty[0]}" if self.size else ""
            raise ValueError(f"lower is above upper{place}, or both are infinite: the box is empty")

    def closed_conjugate(self) -> Proximable:
        # Its slopes are the bounds, and an infinite slope is a bound at zero.
        low, high = self.pieces[:2]
        has_low, has_high = np.isfinite(low), np.isfinite(high)
        left = np.where(has_low, low, np.where(has_high, high, 0.0))[()]
        right = np.where(has_high, high, left)[()]
        lower, upper = np.where(has_low, -np.inf, 0.0)[()], np.where(has_high, np.inf, 0.0)[()]
        return Piecewise(Pieces(lower, upper, left=left, right=right))


class NonNegative(Box):
    """Zero where no x_i is negative, and infinite elsewhere."""

    def __init__(self) -> None:
        super().__init__(lower=0.0)

    def __repr__(self) -> str:
        return "NonNegative()"


class L1(Piecewise):
    """The sum of weight * |x_i|."""

    def __init__(self, weight: ArrayLike = 1.0) -> None:
        self.weight = checks.parameter(weight, "weight", signed=False)
        super().__init__(Pieces(left=-self.weight, right=self.weight))

    def closed_conjugate(self) -> Proximable:
        return Box(-self.weight, self.weight)


class Hinge(Piecewise):
    """The sum of weight * max(0, 1 - x_i)."""

    def __init__(self, weight: ArrayLike = 1.0) -> None:
        self.weight = checks.parameter(weight, "weight", signed=False)
        super().__init__(Pieces(kink=1.0, left=-self.weight))

    def closed_conjugate(self) -> Proximable:
        return Piecewise(Pieces(lower=-self.weight, upper=0.0, left=1.0, right=1.0))


class SquaredNorm(Piecewise):
    """The sum of weight * x_i^2 / 2."""

    def __init__(self, weight: ArrayLike = 1.0) -> None:
        self.weight = checks.parameter(weight, "weight", signed=False)
        super().__init__(Pieces(curvature=self.weight))

    def closed_conjugate(self) -> Proximable:
        weighted = np.asarray(self.weight) > 0
        reach = np.where(weighted, np.inf, 0.0)[()]
        inverse = (weighted / np.where(weighted, self.weight, 1.0))[()]
        return Piecewise(Pieces(lower=-reach, upper=reach, curvature=inverse))


class ElasticNet(Piecewise):
    """The sum of l1 * |x_i| + l2 * x_i^2 / 2. Either weight may be zero anywhere."""

    def __init__(self, l1: ArrayLike = 1.0, l2: ArrayLike = 1.0) -> None:
        self.l1 = checks.parameter(l1, "l1", signed=False)
        self.l2 = checks.parameter(l2, "l2", signed=False)
        common_size(l1=self.l1, l2=self.l2)
        super().__init__(Pieces(left=-self.l1, right=self.l1, curvature=self.l2))


def pieces_of(g: Proximable) -> Pieces | None:
    """The pieces of a term that compiles to a `PiecewiseKernel`, else None."""
    return getattr(g, "pieces", None)
