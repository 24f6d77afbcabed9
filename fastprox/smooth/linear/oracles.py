"""How the general methods reach a linear model."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastprox.lines import Lines
from fastprox.native import Array, Struct, inline, jit
from fastprox.smooth.linear.design import Products
from fastprox.smooth.linear.loss_kernel import SOFTMAX, LossKernel
from fastprox.smooth.linear.model import Model


class Gradients(Struct):
    """Full gradients. Sums are in float64, whatever the precision of x."""

    products: Products
    loss: LossKernel
    wide: Array
    scores: Array
    slopes: Array
    curvatures: Array
    sums: Array
    values: Array

    @classmethod
    def create(cls, model: Model, **more: Any) -> Gradients:
        design = model.design
        return cls(
            products=design.products,
            loss=model.loss,
            wide=np.empty(design.size),
            sums=design.scratch(),
            values=np.empty(model.loss.tasks),
            **{name: np.empty(design.shape) for name in ("scores", "slopes", "curvatures")},
            **more,
        )

    @jit
    def refresh(self, x: Array) -> float:
        """Compute the scores and slopes at x, and give f."""
        wide = self.wide
        for j in range(x.size):
            wide[j] = x[j]
        self.products.forward(wide, self.scores, self.sums)
        return self.loss.evaluate(self.scores, self.slopes, self.curvatures, self.values)

    @jit
    def evaluate(self, x: Array, out: Array) -> float:
        value, wide = self.refresh(x), self.wide
        self.products.backward(self.slopes, wide, self.sums)
        for j in range(x.size):
            out[j] = wide[j]
        return value

    @inline
    def gradient(self, x: Array, out: Array) -> None:
        self.evaluate(x, out)


class Coordinates(Gradients):
    """Keeps the scores and slopes, so that a coordinate costs the nonzeros of its column."""

    columns: Lines

    @inline
    def _place(self, i: int) -> tuple[int, int]:
        """The output and the feature of coordinate i. The intercept's feature is -1."""
        p, outputs = self.columns.count, len(self.scores)
        if i >= outputs * p:
            return i - outputs * p, -1
        return (0, i) if i < p else (i // p, i % p)

    @jit
    def partial(self, i: int) -> float:
        k, j = self._place(i)
        slopes = self.slopes[k]
        if j >= 0:
            return self.columns.dot(j, slopes)
        total = 0.0
        for sample in range(slopes.size):
            total += slopes[sample]
        return total

    @jit
    def move(self, i: int, change: float) -> None:
        columns, loss = self.columns, self.loss
        k, j = self._place(i)
        scores, slopes = self.scores[k], self.slopes[k]
        start, end = columns.span(j) if j >= 0 else (0, columns.length)
        if j >= 0:
            columns.add(j, change, scores)
        else:
            for sample in range(end):
                scores[sample] += change
        if j < 0 or 4 * (end - start) > columns.length:  # whole vectors are then faster
            loss.evaluate(self.scores, self.slopes, self.curvatures, self.values)
            return
        for p in range(start, end):
            sample = int(columns.index(p, start))
            if loss.kind == SOFTMAX:
                loss.update_softmax(sample, self.scores, self.slopes)
            else:
                slopes[sample] = loss.weights[sample] * loss.derivative(sample, scores[sample])
