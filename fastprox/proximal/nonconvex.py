"""Penalties that level off, so that they do not shrink large entries: L0, MCP and SCAD."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastprox import checks
from fastprox.native import Struct, at, inline, like
from fastprox.native.simd import maximum, minimum, select
from fastprox.proximal.base import (
    Proximable,
    SeparableKernel,
    common_size,
)


class LevellingKernel(SeparableKernel):
    """In |x|: `slope` up to `bend`, curvature -`concavity` up to `end`, then the value `plateau`.

    The prox is the global minimiser at any step. It works in float64, since it compares squares.
    """

    slope: Any
    bend: Any
    end: Any
    plateau: Any
    concavity: Any

    shares_cores = True

    @inline
    def prox_at(self, i: int, v: float, step: float) -> float:
        slope, bend, size = at(self.slope, i), at(self.bend, i), abs(np.float64(v))
        shrunk, bending = maximum(size - step * slope, 0.0), step * at(self.concavity, i)
        if bending < 1:  # the square outweighs the concavity, and the prox is continuous
            on_bend = (size - step * slope - bending * bend) * (1 / (1 - bending))
            best = minimum(maximum(shrunk, on_bend), size)
        else:
            near, far = minimum(shrunk, bend), maximum(size, at(self.end, i))
            near_cost = (size - near) * (size - near) / 2 + step * slope * near
            far_cost = (size - far) * (size - far) / 2 + step * at(self.plateau, i)
            best = select(near_cost <= far_cost, near, far)
        return math.copysign(like(v, best), v)

    @inline
    def value_at(self, i: int, x: float, slack: float) -> float:
        size = abs(np.float64(x))
        if size > at(self.end, i):
            return at(self.plateau, i)
        past = size - at(self.bend, i)
        return at(self.slope, i) * size - (at(self.concavity, i) * past**2 / 2 if past > 0 else 0.0)


class _Levelling(Proximable):
    convex = has_conjugate = False
    separable = finite = True

    def __init__(self, **shape: Any) -> None:
        self.size = common_size(**shape)
        if self.size is not None:  # so that there are two kernels, not one for each mix
            shape = {name: np.full(self.size, value) for name, value in shape.items()}
        self._kernel = LevellingKernel(**shape)

    def compile(self, size: int, dtype: np.dtype[Any]) -> Struct:
        return self._kernel


class L0(_Levelling):
    """The sum of the weights of the entries that are not zero."""

    def __init__(self, weight: ArrayLike = 1.0) -> None:
        self.weight = checks.parameter(weight, "weight", signed=False)
        super().__init__(slope=0.0, bend=0.0, end=0.0, plateau=self.weight, concavity=math.inf)


class _Folded(_Levelling):
    """A slope of `weight` up to |x| = `straight` * weight, which falls to 0 at gamma * weight."""

    def __init__(self, weight: ArrayLike, gamma: float, straight: float) -> None:
        self.weight = slope = checks.parameter(weight, "weight", signed=False)
        self.gamma = checks.number(gamma, "gamma")
        if self.gamma <= straight:
            raise ValueError(f"gamma must be above {straight:g}, got {gamma}")
        super().__init__(
            slope=slope,
            bend=straight * slope,
            end=self.gamma * slope,
            plateau=(self.gamma + straight) * slope * slope / 2,
            concavity=1 / (self.gamma - straight),
        )


class MCP(_Folded):
    """The sum of weight |x_i| - x_i^2 / (2 gamma), held level from |x_i| = gamma * weight."""

    def __init__(self, weight: ArrayLike = 1.0, gamma: float = 3.0) -> None:
        super().__init__(weight, gamma, straight=0.0)


class SCAD(_Folded):
    """The sum of weight |x_i| up to |x_i| = weight, bending to level at gamma * weight."""

    def __init__(self, weight: ArrayLike = 1.0, gamma: float = 3.7) -> None:
        super().__init__(weight, gamma, straight=1.0)
