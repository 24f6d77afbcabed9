"""The smooth part of the linear SVM's dual, which never forms the kernel matrix."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fastprox.data_matrix import DataMatrix
from fastprox.lines import Lines
from fastprox.native import Array, Struct, inline, jit
from fastprox.native.sums import dot
from fastprox.proximal import Proximable
from fastprox.smooth import spectrum
from fastprox.smooth.base import Gap, Smooth
from fastprox.smooth.constants import constant
from fastprox.smooth.linear.design import Design, Products

_EPS = float(np.finfo(np.float64).eps)


@jit
def row_squares(rows: Lines, out: Array) -> None:
    for i in range(rows.count):
        out[i] = rows.square(i)


def stretch(least_margin: float) -> float:
    """The factor on w that lifts every margin to one, if all are nearly there; else infinity.

    With a large C, rounding in the margins of w(alpha) would cost far more than this does.
    """
    return (1 + 4 * _EPS) / least_margin if 0.9 < least_margin < 1 else math.inf


def stretched_gap(least_margin: float, value: float, total: float) -> float:
    """The gap at the stretched w, from the dual's value and the sum of alpha."""
    factor = stretch(least_margin)
    return value + factor**2 * (value + total) if factor < math.inf else factor


class DualGradients(Struct):
    """Holds `primal`, which is w and then b, for the last alpha."""

    products: Products
    signs: Array
    wanted: Array
    bias_weight: float
    signed: Array
    primal: Array
    sums: Array

    @jit
    def refresh(self, x: Array) -> float:
        """Compute `primal`, and give f."""
        signed, primal, value = self.signed[0], self.primal, 0.0
        for i in range(x.size):
            signed[i] = x[i] * self.signs[i]
            value -= x[i] * self.wanted[i]
        self.products.backward(self.signed, primal, self.sums)
        for j in range(primal.size - 1):
            value += 0.5 * primal[j] * primal[j]
        value += 0.5 * self.bias_weight * primal[-1] * primal[-1]
        primal[-1] *= self.bias_weight
        return value

    @jit
    def evaluate(self, x: Array, out: Array) -> float:
        value, scores = self.refresh(x), self.signed[0]
        self.products.forward(self.primal, self.signed, self.sums)
        for i in range(x.size):
            out[i] = self.signs[i] * scores[i] - self.wanted[i]
        return value

    @inline
    def gradient(self, x: Array, out: Array) -> None:
        self.evaluate(x, out)


class DualCoordinates(DualGradients):
    """A coordinate costs the nonzeros of its row."""

    samples: Lines

    @inline
    def partial(self, i: int) -> float:
        return self.signs[i] * (self.samples.dot(i, self.primal) + self.primal[-1]) - self.wanted[i]

    @inline
    def move(self, i: int, change: float) -> None:
        self.samples.add(i, change * self.signs[i], self.primal)
        self.primal[-1] += self.bias_weight * change * self.signs[i]


class SVMDual(Smooth):
    """|sum of alpha_i y_i (x_i, s)|^2 / 2 - wanted'alpha, in float64. `bias_weight` is s^2.

    `wanted` is the margin that each sample lacks at w = 0: one, unless its score has an `offset`.
    """

    size: int

    def __init__(
        self, data: DataMatrix, signs: Array, bias_weight: float, offset: Array | None
    ) -> None:
        self.data, self.signs, self.bias_weight = data, signs, bias_weight
        self.design, self._has_offset = Design(data, intercept=True), offset is not None
        self.wanted = np.ones(signs.size) if offset is None else 1 - signs * offset
        self.size, self.dtype = signs.size, np.dtype(np.float64)

    def _fields(self) -> dict[str, Any]:
        design = self.design
        return dict(
            products=design.products,
            signs=self.signs,
            wanted=self.wanted,
            bias_weight=self.bias_weight,
            signed=np.zeros(design.shape),
            primal=np.empty(design.size),
            sums=design.scratch(),
        )

    def gradients(self, x: Array) -> DualGradients:
        return DualGradients(**self._fields())

    def coordinates(self, x: Array) -> DualCoordinates:
        oracle = DualCoordinates(samples=self.data.unsorted_rows, **self._fields())
        oracle.refresh(x)
        return oracle

    def primal(self, x: Array) -> Array:
        """w and then b."""
        signed = np.zeros(self.design.shape)
        np.multiply(x, self.signs, out=signed[0, : x.size])
        primal = self.design.backward(signed)
        primal[-1] *= self.bias_weight
        return primal

    def margins(self, primal: Array) -> Array:
        return self.design.forward(primal)[0, : self.size] * self.signs

    def least_margin(self, margins: Array) -> float:
        """For `stretch`, which does not apply with an offset."""
        return 0.0 if self._has_offset else float(margins.min())

    def half_square(self, primal: Array) -> float:
        """The primal's penalty."""
        return (dot(primal[:-1], primal[:-1]) + primal[-1] ** 2 / (self.bias_weight or 1.0)) / 2

    def evaluate(self, x: Array) -> tuple[float, Array]:
        if not x.any():
            return 0.0, -self.wanted
        primal = self.primal(x)
        return self.half_square(primal) - dot(self.wanted, x), self.margins(primal) - self.wanted

    @constant
    def lipschitz(self) -> float:  # type: ignore[override]
        """L, the largest eigenvalue of the kernel matrix."""
        return spectrum.largest_eigenvalue(lambda x: self.margins(self.primal(x)), self.size)

    @constant
    def coordinate_lipschitz(self) -> Array:  # type: ignore[override]
        """The squared norm of each row, with its constant feature."""
        row_squares(self.data.unsorted_rows, squares := np.empty(self.size))
        return squares + self.bias_weight

    @property
    def epoch_work(self) -> float:
        return 2.0 * (self.data.entries + sum(self.data.shape))

    def duality_gap(self, g: Proximable, x: Array, slack: float, tol: float) -> Gap | None:
        """With the box [0, C], this is the primal objective plus the dual's."""
        if not (g.convex and g.conjugate_is_finite):
            return None
        (value, gradient), kernel = self.evaluate(x), g.compile(x.size, x.dtype)
        penalty = kernel.value(x, slack)
        gap = penalty + kernel.conjugate_value(-gradient, slack) + dot(gradient, x)
        if (factor := stretch(least := self.least_margin(1 + gradient))) < math.inf:
            shortfall = kernel.conjugate_value(1 - factor * (1 + gradient), slack)
            gap = min(gap, stretched_gap(least, value, x.sum()) + penalty + shortfall)
        return Gap(value + penalty, gap, abs(value + penalty))

    def __repr__(self) -> str:
        return f"SVMDual({self.size} x {self.data.shape[1]})"
