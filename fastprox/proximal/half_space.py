"""The half-space, whose conjugate is linear along its normal and infinite off it."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastprox import checks
from fastprox.native import Array, Struct, jit
from fastprox.proximal.base import Proximable, rounding_slack, slack_of_sum
from fastprox.proximal.norms import scale

_MOST_CORRECTIONS = 4


class HalfSpaceKernel(Struct):
    #: Of unit length.
    normal: Array
    offset: float
    own_slack: float

    @jit
    def _along(self, x: Array) -> tuple[float, float]:
        """normal'x, and the size of its terms, which sets its rounding error."""
        product = size = 0.0
        for i in range(x.size):
            term = self.normal[i] * x[i]
            product += term
            size += abs(term)
        return product, size

    @jit
    def _move(self, v: Array, distance: float, out: Array) -> tuple[float, float]:
        """out = v - distance * normal. Gives `_along(out)`."""
        product = size = 0.0
        for i in range(v.size):
            out[i] = v[i] - distance * self.normal[i]
            term = self.normal[i] * out[i]
            product += term
            size += abs(term)
        return product, size

    @jit
    def prox(self, v: Array, step: float, out: Array) -> None:
        product, size = self._move(v, max(self._along(v)[0] - self.offset, 0.0), out)
        # From far away, cancellation can leave the point outside by more than its own rounding.
        for _ in range(_MOST_CORRECTIONS):
            if product - self.offset <= slack_of_sum(self.own_slack, v.size) * size / 2:
                break
            product, size = self._move(out, 2 * (product - self.offset), out)

    @jit
    def conjugate_prox(self, v: Array, step: float, out: Array) -> None:
        scale(self.normal, max(self._along(v)[0] - step * self.offset, 0.0), out)

    @jit
    def value(self, x: Array, slack: float) -> float:
        product, size = self._along(x)
        return 0.0 if product - self.offset <= slack_of_sum(slack, x.size) * size else np.inf

    @jit
    def conjugate_value(self, y: Array, slack: float) -> float:
        length = self._along(y)[0]
        allowed = slack_of_sum(slack, y.size) * length
        for i in range(y.size):
            if not abs(y[i] - length * self.normal[i]) <= allowed:
                return np.inf
        return length * self.offset


class HalfSpace(Proximable):
    """Zero where normal'x <= offset, and infinite elsewhere."""

    def __init__(self, normal: ArrayLike, offset: float = 0.0) -> None:
        self.normal = checks.vector(normal, "normal", None, np.float64).copy()
        self.offset = checks.number(offset, "offset")
        self.size = self.normal.size
        if not (peak := float(abs(self.normal).max())):
            raise ValueError("normal must not be zero")
        length = peak * float(np.linalg.norm(self.normal / peak))
        self._unit, self._distance = self.normal / length, self.offset / length

    def compile(self, size: int, dtype: np.dtype[Any]) -> Struct:
        slack = rounding_slack(dtype)
        return HalfSpaceKernel(normal=self._unit, offset=self._distance, own_slack=slack)
