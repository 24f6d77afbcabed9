"""The problem f + g, and the certificate that says how well a point solves it."""

from __future__ import annotations

import contextlib
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastprox import checks
from fastprox.native import Array, jit
from fastprox.native.sums import dot
from fastprox.proximal import Proximable, Zero
from fastprox.proximal.base import rounding_slack
from fastprox.smooth import Smooth

_EPS = float(np.finfo(np.float64).eps)
# A nonconvex prox jumps, and a point that long steps leave is still stationary for short ones.
_NONCONVEX_STEP_FACTOR = 1e-3


@dataclass(frozen=True)
class Certificate:
    """How good a point is, computed from that point alone.

    `error` is what `tol` bounds: the duality gap relative to the objective's size or, where `gap`
    is None, the relative optimality residual.
    """

    objective: float
    gap: float | None
    error: float


class Problem:
    """Minimise f(x) + g(x), for a smooth f and a proximable g, which may be left out."""

    def __init__(self, f: Smooth, g: Proximable | None = None) -> None:
        if not isinstance(f, Smooth):
            raise TypeError(
                f"f must be a smooth term such as Quadratic, got {type(f).__name__}. Wrap plain "
                "functions as SmoothFunction(value, gradient)."
            )
        if g is not None and not isinstance(g, Proximable):
            raise TypeError(f"g must be a proximable term such as Box, got {type(g).__name__}")
        self.f, self.g = f, f.penalty(Zero() if g is None else g)
        if None not in (f.size, self.g.size) and f.size != self.g.size:
            raise ValueError(
                f"g has parameters of shape ({self.g.size},), but f takes x of shape ({f.size},)"
            )
        #: The length of x, or None if only a start can tell.
        self.size = f.size or self.g.size
        self._start_gradients: dict[int, Array] = {}

    @property
    def convex(self) -> bool:
        """Whether both terms are known to be convex."""
        return self.f.convex and self.g.convex

    def start(self, x0: ArrayLike | None = None) -> Array:
        """A checked copy of x0 in the problem's precision, or the default start."""
        if x0 is not None:
            return checks.vector(x0, "x0", self.size, self.f.dtype).copy()
        if self.size is None:
            raise ValueError("x0 is needed, because neither f nor g fixes the length of x")
        return self.f.default_start(self.size, self.f.dtype or np.dtype(np.float64))

    def objective(self, x: ArrayLike) -> float:
        """f(x) + g(x) in float64. Feasibility allows for rounding in the precision of x."""
        x, slack = self._widened(x)
        return self.f.evaluate(x)[0] + self.g.compile(x.size, x.dtype).value(x, slack)

    @np.errstate(all="ignore")
    def certify(self, x: ArrayLike, x0: Array | None = None, tol: float = 0.0) -> Certificate:
        """Judge x by its duality gap or, where the problem has none, its optimality residual.

        Where zero is a solution the problem has no size of its own, so the start `x0` lends one.
        No work goes into sharpening a gap that already meets `tol`.
        """
        x, slack = self._widened(x)
        found = self.f.duality_gap(self.g, x, slack, tol)
        if found is None:
            return self._certify_by_residual(x, slack, x0)
        if not math.isfinite(found.objective + found.gap):
            return Certificate(found.objective, math.inf, math.inf)
        gap = max(found.gap, _EPS * found.scale)  # a smaller one is lost in rounding
        scale = found.scale
        if x0 is not None and gap > scale and x0.any() and self._zero_is_stationary(x.size):
            scale = max(scale, abs(self.f.evaluate(x0)[0]))
        return Certificate(found.objective, gap, _ratio(gap, scale))

    @np.errstate(all="ignore")
    def residual(self, x: ArrayLike) -> float:
        """|x - prox(x - t grad f(x))| / t, relative to the gradient's size at x or at the start.

        It is zero only at a stationary point, and does not depend on the problem's units.
        """
        return self._certify_by_residual(*self._widened(x)).error

    def _widened(self, x: ArrayLike) -> tuple[Array, float]:
        x = checks.vector(x, "x", self.size)
        return x.astype(np.float64, copy=False), rounding_slack(x.dtype)

    def _certify_by_residual(self, x: Array, slack: float, x0: Array | None = None) -> Certificate:
        value, gradient = self.f.evaluate(x)
        kernel = self.g.compile(x.size, x.dtype)
        objective = value + kernel.value(x, slack)
        if not (math.isfinite(objective) and np.isfinite(gradient).all()):
            return Certificate(objective, None, math.inf)
        steps = self._residual_steps(x, value, gradient)
        if isinstance(self.g, Zero):
            residual = gradient
        else:
            moved = x - steps * gradient
            if np.ndim(steps):
                _prox_with_steps(kernel, moved, steps)
            else:
                kernel.prox(moved.copy(), steps, moved)
            # A move too small to change x must not pass for none.
            residual = (abs(x - moved) + _EPS * abs(x)) / steps
        # Weighted like this, the units of single coordinates drop out too.
        weights = np.sqrt(steps)
        typical = self._start_gradient(x.size)
        if x0 is not None and self._zero_is_stationary(x.size):
            typical = self.f.evaluate(x0)[1]
        scale = max(_norm(weights * gradient), _norm(weights * typical))
        return Certificate(objective, None, _ratio(_norm(weights * residual), scale))

    def _residual_steps(self, x: Array, value: float, gradient: Array) -> Any:
        """The inverse of f's curvature: for each coordinate where that is known and g allows."""
        curvatures = self.f.curvatures_near(x, value, gradient)
        factor = 1.0 if self.g.convex else _NONCONVEX_STEP_FACTOR
        if curvatures is None:
            if isinstance(self.g, Zero):
                return 1.0
            return factor / (self.f.lipschitz or local_curvature(self.f, x, gradient))
        largest = float(curvatures.max()) or 1.0
        if not self.g.separable:
            return factor / largest
        return factor / np.where(curvatures > 0, curvatures, largest)

    def _start_gradient(self, size: int) -> Array:
        """A gradient of typical size, the same whatever x0 a run has.

        It is that at the default start or, where a user's f is undefined, half a unit away.
        """
        if size not in self._start_gradients:
            start = self.f.default_start(size, np.dtype(np.float64)).astype(np.float64)
            self._start_gradients[size] = np.zeros(size)
            for shift in (0.0, 0.5):
                with contextlib.suppress(ArithmeticError, ValueError):
                    if np.isfinite(gradient := self.f.evaluate(start + shift)[1]).all():
                        self._start_gradients[size] = gradient
                        break
        return self._start_gradients[size]

    def _zero_is_stationary(self, size: int) -> bool:
        return not (self._start_gradient(size).any() or self.g.prox(np.zeros(size), 1.0).any())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.f!r}, {self.g!r})"


def local_curvature(f: Smooth, x: Array, gradient: Array) -> float:
    """An estimate of f's curvature near x, from a short move down the gradient."""
    length, slope = _norm(x) or 1.0, _norm(gradient)
    direction = gradient / slope if slope else np.full_like(x, x.size**-0.5)
    for fraction in (1e-3, 1e-6):
        change = f.evaluate(x - fraction * length * direction)[1] - gradient
        if 0 < (curvature := _norm(change) / (fraction * length)) < math.inf:
            return curvature
    return slope / length or 1.0


def _norm(vector: Array) -> float:
    """The Euclidean norm, with no overflow or underflow in extreme units."""
    square = dot(vector, vector)
    if 1e-30 < square < 1e30:
        return math.sqrt(square)
    peak = float(abs(vector).max())
    return peak * _norm(vector / peak) if 0 < peak < math.inf else peak


def _ratio(error: float, scale: float) -> float:
    if error == 0:
        return 0.0
    return error / scale if 0 < scale < math.inf and error == error else math.inf


@jit
def _prox_with_steps(g: Any, v: Array, steps: Array) -> None:
    for i in range(v.size):
        v[i] = g.prox_at(i, v[i], steps[i])
