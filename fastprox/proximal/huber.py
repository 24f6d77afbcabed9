"""The Huber penalty, which is the conjugate of a square on a box."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from fastprox import checks
from fastprox.native import Array
from fastprox.proximal.base import common_size
from fastprox.proximal.conjugate import Conjugate
from fastprox.proximal.piecewise import Pieces, Piecewise, scale_into


class Huber(Conjugate):
    """The sum of weight * h(x_i), with h = x^2 / 2 up to |x| = delta, and linear beyond.

    This is a penalty on x. The loss of the same name is `fastprox.losses.Huber`.
    """

    def __init__(self, weight: ArrayLike = 1.0, delta: ArrayLike = 1.0) -> None:
        self.weight = checks.parameter(weight, "weight", signed=False)
        self.delta = checks.parameter(delta, "delta")
        checks.positive(np.min(self.delta), "delta")
        common_size(weight=self.weight, delta=self.delta)
        self._slope = slope = self.weight * self.delta
        inverse = 1 / np.where(slope > 0, self.weight, 1.0)[()]
        super().__init__(Piecewise(Pieces(lower=-slope, upper=slope, curvature=inverse)))

    @property
    def coercive(self) -> bool:
        return bool(np.all(self._slope > 0))

    def dual_scale(self, y: Array) -> float:
        return scale_into(y, -self._slope, self._slope)
