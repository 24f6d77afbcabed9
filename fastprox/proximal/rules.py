"""New terms from old: scaling, translating and adding a linear term.

All three are h(x) = factor g(x - shift) + slope'x, for which

    prox of step h at v = shift + prox of (step factor) g at (v - shift - step slope)
    h*(y) = factor g*((y - slope) / factor) + shift'(y - slope)
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastprox import checks
from fastprox.native import Array, Struct, at, inline, jit, like
from fastprox.proximal.base import Proximable, SeparableKernel, check_term
from fastprox.proximal.conjugate import conjugate_kernel
from fastprox.proximal.norms import largest_entry
from fastprox.proximal.piecewise import Pieces, Piecewise, pieces_of

#: At this step a prox is the projection onto the domain.
VANISHING_STEP = 1e-30


@jit
def _value_near(g: Any, z: Array, slack: float, reach: float, nearest: Array) -> float:
    """g(z), or g at the nearest point of its domain if that is within `reach` in each entry.

    Taking a shift off x leaves a rounding error of the size of x, which g knows nothing of.
    """
    value = g.value(z, slack)
    if value < np.inf:
        return value
    g.prox(z, VANISHING_STEP, nearest)
    for i in range(z.size):
        if not abs(nearest[i] - z[i]) <= reach:
            return value
    return g.value(nearest, slack)


@inline
def _value_near_at(g: Any, i: int, z: float, slack: float, reach: float) -> float:
    """`_value_near` for one coordinate."""
    value = g.value_at(i, z, slack)
    if value < np.inf:
        return value
    nearest = like(z, g.prox_at(i, z, like(z, VANISHING_STEP)))
    return g.value_at(i, nearest, slack) if abs(nearest - z) <= reach else value


class _Parts(Struct):
    original: Any
    conjugate: Any
    factor: float
    shift: Array
    slope: Array


class RuleKernel(_Parts):
    inner: Array
    nearest: Array

    @jit
    def prox(self, v: Array, step: float, out: Array) -> None:
        for i in range(v.size):
            self.inner[i] = v[i] - self.shift[i] - step * self.slope[i]
        self.original.prox(self.inner, step * self.factor, out)
        for i in range(v.size):
            out[i] += self.shift[i]

    @jit
    def conjugate_prox(self, v: Array, step: float, out: Array) -> None:
        for i in range(v.size):
            self.inner[i] = (v[i] - self.slope[i] - step * self.shift[i]) / self.factor
        self.conjugate.prox(self.inner, step / self.factor, out)
        for i in range(v.size):
            out[i] = self.slope[i] + self.factor * out[i]

    @jit
    def value(self, x: Array, slack: float) -> float:
        linear = 0.0
        for i in range(x.size):
            self.inner[i] = x[i] - self.shift[i]
            linear += self.slope[i] * x[i]
        reach = slack * largest_entry(x, -1.0)
        inner = _value_near(self.original, self.inner, slack, reach, self.nearest)
        return self.factor * inner + linear

    @jit
    def conjugate_value(self, y: Array, slack: float) -> float:
        linear = 0.0
        for i in range(y.size):
            self.inner[i] = (y[i] - self.slope[i]) / self.factor
            linear += self.shift[i] * (y[i] - self.slope[i])
        reach = slack * largest_entry(y, -1.0) / self.factor
        inner = _value_near(self.conjugate, self.inner, slack, reach, self.nearest)
        return self.factor * inner + linear


class SeparableRuleKernel(_Parts, SeparableKernel):
    @inline
    def prox_at(self, i: int, v: float, step: float) -> float:
        inner = like(v, v - at(self.shift, i) - step * at(self.slope, i))
        return at(self.shift, i) + self.original.prox_at(i, inner, like(v, step * self.factor))

    @inline
    def conjugate_prox_at(self, i: int, v: float, step: float) -> float:
        inner = like(v, (v - at(self.slope, i) - step * at(self.shift, i)) / self.factor)
        moved = self.conjugate.prox_at(i, inner, like(v, step / self.factor))
        return at(self.slope, i) + self.factor * moved

    @inline
    def value_at(self, i: int, x: float, slack: float) -> float:
        z = like(x, x - at(self.shift, i))
        inner = _value_near_at(self.original, i, z, slack, slack * abs(x))
        return self.factor * inner + at(self.slope, i) * x

    @inline
    def conjugate_at(self, i: int, y: float, slack: float) -> float:
        tilted = y - at(self.slope, i)
        z, reach = like(y, tilted / self.factor), slack * abs(y) / self.factor
        inner = _value_near_at(self.conjugate, i, z, slack, reach)
        return self.factor * inner + at(self.shift, i) * tilted


class Derived(Proximable):
    """A term built from others. If it can be written as `Pieces` it is, so that it is as fast."""

    _plain: Piecewise | None = None

    @property
    def pieces(self) -> Pieces | None:
        """See `pieces_of`."""
        return self._plain.pieces if self._plain else None


class _Rule(Derived):
    def __init__(
        self, g: Proximable, name: str, factor: float = 1.0, shift: Any = 0.0, slope: Any = 0.0
    ) -> None:
        self.g = check_term(g)
        self._factor, self._shift, self._slope = factor, shift, slope
        own_size = np.size(shift + slope) if np.ndim(shift + slope) else None
        if own_size and g.size not in (None, own_size):
            raise ValueError(f"{name} has length {own_size}, but g takes x of length {g.size}")
        self.size = own_size or g.size
        for fact in ("convex", "separable", "finite", "has_conjugate", "conjugate_is_finite"):
            setattr(self, fact, getattr(g, fact))
        # `Pieces` has no constant term, which a moved square or a tilted kink would need.
        if (p := pieces_of(g)) and not (np.any(p.curvature * shift) or np.any(p.kink * slope)):
            places = (place + shift for place in (p.lower, p.upper, p.kink))
            slopes = (factor * side + slope for side in (p.left, p.right))
            self._plain = Piecewise(Pieces(*places, *slopes, factor * p.curvature))  # type: ignore[call-arg]

    @property
    def coercive(self) -> bool:
        if self._plain:
            return self._plain.coercive
        return self.conjugate_is_finite if np.any(self._slope) else self.g.coercive

    def dual_scale(self, y: Array) -> float:
        return self._plain.dual_scale(y) if self._plain else self.g.dual_scale(y / self._factor)

    def compile(self, size: int, dtype: np.dtype[Any]) -> Struct:
        if self._plain:
            return self._plain.compile(size, dtype)
        original = self.g.compile(size, dtype)
        if getattr(original, "interpreted", True):
            raise TypeError(
                f"{type(self).__name__} needs a g that compiles to a Struct: {self.g!r}"
            )
        parts: dict[str, Any] = {
            "original": original,
            "conjugate": conjugate_kernel(original, size, dtype),
            "factor": self._factor,
            "shift": np.full(size, self._shift),
            "slope": np.full(size, self._slope),
        }
        if self.separable:
            return SeparableRuleKernel(**parts)
        return RuleKernel(inner=np.empty(size, dtype), nearest=np.empty(size, dtype), **parts)


class Scaled(_Rule):
    """factor * g(x), for a positive factor. `factor * g` gives the same."""

    def __init__(self, g: Proximable, factor: float) -> None:
        super().__init__(g, "factor", factor=checks.positive(factor, "factor"))
        self.factor = self._factor


class Translated(_Rule):
    """g(x - shift)."""

    def __init__(self, g: Proximable, shift: ArrayLike) -> None:
        super().__init__(g, "shift", shift=checks.parameter(shift, "shift"))
        self.shift = self._shift


class Tilted(_Rule):
    """g(x) + slope'x."""

    def __init__(self, g: Proximable, slope: ArrayLike) -> None:
        super().__init__(g, "slope", slope=checks.parameter(slope, "slope"))
        self.slope = self._slope
