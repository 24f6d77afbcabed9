"""Partial derivatives at weight * u + z, where u and z change one coordinate at a time.

Such an oracle has `partial(i, weight)`, `move(i, change_of_u, change_of_z)`, and `refresh(u, z)`,
which clears rounding drift. u, z and their images are float64.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fastprox import checks
from fastprox.lines import Lines
from fastprox.native import Array, Struct, aligned_zeros, at, inline, jit, parallel
from fastprox.smooth.base import Smooth
from fastprox.smooth.linear import LinearFit
from fastprox.smooth.linear.design import Products, share
from fastprox.smooth.linear.loss_kernel import SOFTMAX, LossKernel
from fastprox.smooth.linear.oracles import add_feature, along, is_full, place_of
from fastprox.smooth.quadratic import Quadratic


class QuadraticPair(Struct):
    """Keeps Qu and Qz."""

    rows: Any
    linear: Array
    of_u: Array
    of_z: Array

    @inline
    def partial(self, i: int, weight: float) -> float:
        return weight * at(self.of_u, i) + at(self.of_z, i) + at(self.linear, i)

    @inline
    def move(self, i: int, change_of_u: float, change_of_z: float) -> None:
        self.rows.add_row(i, change_of_u, self.of_u)
        self.rows.add_row(i, change_of_z, self.of_z)

    @jit
    def refresh(self, u: Array, z: Array) -> None:
        self.rows.multiply_by_rows(u, self.of_u)
        self.rows.multiply_by_rows(z, self.of_z)


@jit
def _slopes_task(task: int, pair: LinearPair, k: int, weight: float) -> None:
    first, end = share(task, pair.loss.slope_tasks, pair.slopes.size)
    pair.fill_slopes(first, end, k, weight)


class LinearPair(Struct):
    """Keeps the scores of u and of z. Slopes are worked out for one column's samples at a time."""

    products: Products
    columns: Lines
    loss: LossKernel
    of_u: Array
    of_z: Array
    #: In the problem's precision.
    slopes: Array
    sums: Array

    @jit
    def _softmax_slope(self, sample: int, k: int, weight: float) -> float:
        own = weight * self.of_u[k, sample] + self.of_z[k, sample]
        mass = 0.0  # it may overflow, and the probability is then zero, as it should be
        for other in range(len(self.of_z)):
            mass += math.exp(weight * self.of_u[other, sample] + self.of_z[other, sample] - own)
        return 1 / mass - self.loss.targets[k, sample]

    @inline
    def _slope(self, sample: int, k: int, weight: float) -> float:
        if self.loss.kind == SOFTMAX:
            return at(self.loss.weights, sample) * self._softmax_slope(sample, k, weight)
        score = weight * at(self.of_u, sample) + at(self.of_z, sample)
        return at(self.loss.weights, sample) * self.loss.derivative(sample, score)

    @jit
    def fill_slopes(self, first: int, end: int, k: int, weight: float) -> None:
        """Write output k's slopes for a stretch of samples that is made of whole vectors."""
        loss, slopes = self.loss, self.slopes
        if loss.kind == SOFTMAX:
            for sample in range(first, end):
                slopes[sample] = self._slope(sample, k, weight)
            return
        own, of_u, of_z = slopes[first:end], self.of_u[0, first:end], self.of_z[0, first:end]
        for i in range(own.size):
            own[i] = weight * of_u[i] + of_z[i]
        loss.fill_slopes(first, end, slopes, slopes)

    @jit
    def partial(self, i: int, weight: float) -> float:
        columns, total = self.columns, 0.0
        k, j = place_of(i, columns.count, len(self.of_z))
        if is_full(columns, j):
            parallel(_slopes_task, self.loss.slope_tasks, (self, k, weight))
            return along(columns, j, self.slopes)
        start, end = columns.span(j)
        for p in range(start, end):
            sample: Any = np.int64(columns.index(p, start))
            total += columns.value(p) * self._slope(sample, k, weight)
        return total

    @jit
    def move(self, i: int, change_of_u: float, change_of_z: float) -> None:
        k, j = place_of(i, self.columns.count, len(self.of_z))
        add_feature(self.columns, j, change_of_u, self.of_u[k])
        add_feature(self.columns, j, change_of_z, self.of_z[k])

    @jit
    def refresh(self, u: Array, z: Array) -> None:
        self.products.forward(u, self.of_u, self.sums)
        self.products.forward(z, self.of_z, self.sums)


def coordinate_pair(f: Smooth, method: str) -> Struct:
    """The oracle for f, which must be refreshed before its first use."""
    if isinstance(f, Quadratic):
        return QuadraticPair(
            rows=f.matrix.rows(np.dtype(np.float64)),
            linear=f.q,
            of_u=aligned_zeros(f.size, np.float64),
            of_z=aligned_zeros(f.size, np.float64),
        )
    if isinstance(f, LinearFit):
        design = f.design
        return LinearPair(
            products=design.products,
            columns=f.data.columns,
            loss=f.model.loss,
            of_u=aligned_zeros(design.shape, np.float64),
            of_z=aligned_zeros(design.shape, np.float64),
            slopes=aligned_zeros(design.shape[1], f.dtype),
            sums=design.scratch(),
        )
    raise checks.NotApplicableError(
        f"{method} needs a Quadratic or a LinearFit, but f is a {type(f).__name__}. "
        "Use AcceleratedProximalGradient."
    )
