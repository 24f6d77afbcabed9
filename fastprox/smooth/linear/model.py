"""A design and a loss together: f and its derivatives at a point."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np

from fastprox.native import Array
from fastprox.smooth.linear.design import Design
from fastprox.smooth.linear.loss_kernel import LossKernel


@dataclass
class Point:
    """f at x, and its derivatives in the scores. Nothing in it is ever written to."""

    design: Design
    x: Array
    scores: Array
    value: float
    slopes: Array
    curvatures: Array

    @functools.cached_property
    def gradient(self) -> Array:
        return self.design.backward(self.slopes)


class Model:
    """f in float64. With `offsets`, in coordinates whose intercepts have absorbed those."""

    def __init__(self, design: Design, loss: LossKernel, offsets: Array | None = None) -> None:
        self.design, self.loss, self.offsets = design, loss, offsets
        self._last: Point | None = None

    def at(self, x: Array) -> Point:
        """The point x, computed from x alone. A method and its judge often ask for the same one."""
        last = self._last
        if last is None or np.count_nonzero(last.x != x):
            last = self._last = None  # frees its memory first
            last = self._last = self.with_scores(x.copy(), self.design.forward(x))
        return last

    def with_scores(self, x: Array, scores: Array) -> Point:
        """The point x, whose scores are known."""
        slopes, curvatures = np.empty_like(scores), np.empty_like(scores)
        value = self.loss.evaluate(scores, slopes, curvatures, np.empty(self.loss.tasks))
        return Point(self.design, x, scores, value, slopes, curvatures)

    def inner(self, x: Array) -> Array:
        """The problem's x in these coordinates."""
        x = x.astype(np.float64, copy=self.offsets is not None)
        if self.offsets is not None:
            coefficients, intercepts = self.design.split(x)
            intercepts += (coefficients * self.offsets).sum(axis=1)
        return x

    def outer(self, x: Array, dtype: np.dtype) -> Array:
        """The inverse of `inner`, in the problem's precision."""
        result = x.astype(dtype, copy=self.offsets is not None)
        if self.offsets is not None:  # after rounding, so that the intercept makes up for it
            coefficients, intercepts = self.design.split(result)
            intercepts[:] = self.design.split(x)[1] - (coefficients * self.offsets).sum(axis=1)
        return result

    @functools.cached_property
    def coordinate_lipschitz(self) -> Array:
        design = self.design
        weights = np.tile(self.loss.curvature * self.loss.weights, (design.outputs, 1))
        return design.squares(weights)

    @functools.cached_property
    def null(self) -> tuple[Array, float]:
        """The intercepts of a model that ignores the features, and its loss."""
        design = self.design
        constants = self.loss.best_constants() if design.intercept else np.zeros(design.outputs)
        point = self.with_scores(constants, constants[:, None].repeat(design.shape[1], axis=1))
        return constants[: design.size - design.coefficients], point.value
