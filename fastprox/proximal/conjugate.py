"""The convex conjugate g*(y) = sup over x of y'x - g(x)."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastprox.native import Array, Struct, inline, jit
from fastprox.proximal.base import Proximable, SeparableKernel
from fastprox.proximal.piecewise import pieces_of


class MoreauKernel(Struct):
    """prox of step g* at v = v - step (prox of g / step at v / step)."""

    original: Any
    scaled: Array

    @jit
    def prox(self, v: Array, step: float, out: Array) -> None:
        scaled = self.scaled
        for i in range(v.size):
            scaled[i] = v[i] / step
        self.original.prox(scaled, 1 / step, out)
        for i in range(v.size):
            out[i] = step * (scaled[i] - out[i])  # exactly zero where the prox stood still

    @jit
    def value(self, y: Array, slack: float) -> float:
        return self.original.conjugate_value(y, slack)

    @jit
    def conjugate_value(self, x: Array, slack: float) -> float:
        return self.original.value(x, slack)


class SeparableMoreauKernel(SeparableKernel):
    """The Moreau identity, one coordinate at a time."""

    original: Any

    @inline
    def prox_at(self, i: int, v: float, step: float) -> float:
        scaled = v / step
        return step * (scaled - self.original.prox_at(i, scaled, 1 / step))

    @inline
    def value_at(self, i: int, y: float, slack: float) -> float:
        return self.original.conjugate_at(i, y, slack)

    @inline
    def conjugate_at(self, i: int, x: float, slack: float) -> float:
        return self.original.value_at(i, x, slack)


class Conjugate(Proximable):
    """The conjugate of a convex g: by its closed form if it has one, else by the Moreau identity.

    Closed forms land exactly on their bounds, which the identity misses by rounding.
    """

    def __init__(self, g: Proximable) -> None:
        if not isinstance(g, Proximable):
            raise TypeError(f"g must be a proximable term such as L1, got {type(g).__name__}")
        if not g.convex:
            raise ValueError(f"g must be convex to have a conjugate here, and {g!r} is not")
        self.g = g
        self._closed = g.closed_conjugate()
        self.size = g.size

    @property
    def separable(self) -> bool:  # type: ignore[override]
        return self.g.separable

    @property
    def conjugate_is_finite(self) -> bool:  # type: ignore[override]
        return self._closed is not None and self._closed.conjugate_is_finite

    @property
    def pieces(self) -> Any:
        """See `pieces_of`."""
        return self._closed and pieces_of(self._closed)

    def closed_conjugate(self) -> Proximable:
        return self.g

    def compile(self, size: int, dtype: np.dtype[Any]) -> Struct:
        if self._closed is not None:
            return self._closed.compile(size, dtype)
        original = self.g.compile(size, dtype)
        if self.separable:
            return SeparableMoreauKernel(original=original)
        return MoreauKernel(original=original, scaled=np.empty(size, dtype))
