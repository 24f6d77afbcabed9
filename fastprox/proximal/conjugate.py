"""The convex conjugate g*(y) = sup over x of y'x - g(x)."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastprox.native import Array, Struct, inline, jit
from fastprox.proximal.base import (
    Proximable,
    SeparableKernel,
    check_term,
)
from fastprox.proximal.piecewise import pieces_of


class SwappedKernel(Struct):
    """The conjugate of a kernel that has `conjugate_prox`."""

    original: Any

    @jit
    def prox(self, v: Array, step: float, out: Array) -> None:
        self.original.conjugate_prox(v, step, out)

    @jit
    def conjugate_prox(self, v: Array, step: float, out: Array) -> None:
        self.original.prox(v, step, out)

    @jit
    def value(self, y: Array, slack: float) -> float:
        return self.original.conjugate_value(y, slack)

    @jit
    def conjugate_value(self, x: Array, slack: float) -> float:
        return self.original.value(x, slack)


class MoreauKernel(SwappedKernel):
    """prox of step g* at v = v - step (prox of g / step at v / step)."""

    scaled: Array

    @jit
    def prox(self, v: Array, step: float, out: Array) -> None:
        scaled = self.scaled
        for i in range(v.size):
            scaled[i] = v[i] / step
        self.original.prox(scaled, 1 / step, out)
        for i in range(v.size):
            out[i] = step * (scaled[i] - out[i])  # exactly zero where the prox stood still


class SeparableSwappedKernel(SeparableKernel):
    """The conjugate, one coordinate at a time."""

    original: Any

    @property
    def shares_cores(self) -> bool:  # type: ignore[override]
        return self.original.shares_cores

    @inline
    def prox_at(self, i: int, v: float, step: float) -> float:
        return self.original.conjugate_prox_at(i, v, step)

    @inline
    def conjugate_prox_at(self, i: int, v: float, step: float) -> float:
        return self.original.prox_at(i, v, step)

    @inline
    def value_at(self, i: int, y: float, slack: float) -> float:
        return self.original.conjugate_at(i, y, slack)

    @inline
    def conjugate_at(self, i: int, x: float, slack: float) -> float:
        return self.original.value_at(i, x, slack)


def conjugate_kernel(kernel: Struct, size: int, dtype: np.dtype[Any]) -> Struct:
    """The conjugate of a compiled term, whose scratch space it shares."""
    if isinstance(kernel, SeparableKernel):
        return SeparableSwappedKernel(original=kernel)
    if hasattr(kernel, "conjugate_prox"):
        return SwappedKernel(original=kernel)
    return MoreauKernel(original=kernel, scaled=np.empty(size, dtype))


class Conjugate(Proximable):
    """The conjugate of a convex g: by its closed form if it has one, else by the Moreau identity.

    Closed forms land exactly on their bounds, which the identity misses by rounding.
    """

    def __init__(self, g: Proximable) -> None:
        if not check_term(g).convex:
            raise ValueError(f"g must be convex to have a conjugate here, and {g!r} is not")
        self._original, self._closed = g, g.closed_conjugate()
        self.size, self.separable = g.size, g.separable
        self.finite, self.conjugate_is_finite = g.conjugate_is_finite, g.finite

    @property
    def g(self) -> Proximable:
        """The term that this is the conjugate of."""
        return self._original

    @property
    def pieces(self) -> Any:
        """See `pieces_of`."""
        return self._closed and pieces_of(self._closed)

    @property
    def coercive(self) -> bool:
        return self._closed.coercive if self._closed else self.conjugate_is_finite

    def dual_scale(self, y: Array) -> float:
        return self._closed.dual_scale(y) if self._closed else 1.0

    def closed_conjugate(self) -> Proximable:
        return self.g

    def compile(self, size: int, dtype: np.dtype[Any]) -> Struct:
        if self._closed is not None:
            return self._closed.compile(size, dtype)
        return conjugate_kernel(self.g.compile(size, dtype), size, dtype)

    def __repr__(self) -> str:
        return f"Conjugate({self.g!r})" if type(self) is Conjugate else super().__repr__()
