"""Stochastic steps that cost only a row's nonzeros, with no penalty or an elastic net.

While no row touches it, a coordinate with the anchors' mean m takes the same step each time:

    x <- soft(x - step m, step l1) / (1 + step l2)

Any number of those are one step of a length G:

    x <- soft(x - G (m + l2 x), G l1),  with  1 - G l2 = the product of 1 / (1 + step l2)

unless x crosses zero on the way, which is handled apart. A clock runs at step / that product, and
each coordinate holds the time at which it was last brought up to date, which gives its G.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fastprox.native import Array, Mutable, aligned_zeros, at, inline, jit, jit_with, like
from fastprox.native.prefetch import prefetch
from fastprox.native.simd import maximum, minimum
from fastprox.proximal import Proximable, Zero
from fastprox.proximal.piecewise import pieces_of
from fastprox.smooth.linear.model import Model
from fastprox.smooth.linear.penalty import parts_of
from fastprox.smooth.linear.samples import LinearSamples, RowSteps

# The four numbers of a coordinate's record, which share one cache line.
_X, _MEAN, _TIME, _L1 = range(4)
# Below this product, all coordinates are brought up to date and the clock starts again.
_LEAST_PRODUCT = 1e-150
_LEAST_SCALE = 1e-9
_TINY = float(np.finfo(np.float64).tiny)


@inline
def _soft(v: float, threshold: float) -> float:
    return v - minimum(maximum(v, -threshold), threshold)


@inline
def _length_of(count: float, step: float, l2: float) -> float:
    """G for this many equal steps."""
    return -math.expm1(-count * math.log1p(step * l2)) / l2 if l2 > 0 else count * step


@jit_with(exact=True)
def _across_zero(x: float, m: float, l1: float, l2: float, step: float, length: float) -> float:
    """Steps of total `length` for |m| > l1, which carry x to zero and beyond, and are all equal."""
    pull = m + math.copysign(l1, x) + l2 * x
    to_zero = x / pull
    count = -math.log1p(-l2 * to_zero) / math.log1p(step * l2) if l2 > 0 else to_zero / step
    before = _length_of(np.floor(count), step, l2)
    x = _soft(x - before * pull - step * m, step * l1) / (1 + step * l2)
    done = (before + step) / (1 + step * l2)
    rest = minimum(length, maximum(0.0, (length - done) / (1 - l2 * done)))
    return _soft(x - rest * (m + l2 * x), rest * l1)


class LazySamples(RowSteps):
    """Holds the iterate in float64 records. `w` turns NaN once a score has blown up."""

    records: Array
    #: The intercepts and their mean. Every row touches them, so they are always up to date.
    bias: Array
    bias_mean: Array
    #: The weight of the squares if all share one, else zero, with one for each in `own_l2`.
    l2: float
    own_l2: Array
    has_l1: bool
    product: Mutable[float] = 1.0
    clock: Mutable[float] = 0.0
    step: Mutable[float] = 1.0

    @classmethod
    def create(
        cls,
        model: Model,
        x: Array,
        weights: tuple[Array, Array],
        batch_size: int,
        anchored: bool,
        follows: bool,
    ) -> LazySamples:
        (l1, l2), count = weights, model.design.coefficients
        records = aligned_zeros(4 * count, np.float64)
        records[_X::4], records[_L1::4] = x[:count], l1
        uniform = l2.min() == l2.max()
        return cls(
            w=np.zeros(1, x.dtype),
            records=records,
            bias=x[count:].astype(np.float64),
            bias_mean=np.zeros(x.size - count),
            l2=float(l2[0]) if uniform else 0.0,
            own_l2=np.empty(0) if uniform else l2.copy(),
            has_l1=bool(l1.any()),
            **cls.shared(model, batch_size, anchored, follows),
        )

    @inline
    def _current(self, j: Any, clock: float, product: float) -> float:
        records, l2 = self.records, self.l2
        x, m = at(records, 4 * j + _X), at(records, 4 * j + _MEAN)
        length = product * (clock - at(records, 4 * j + _TIME))
        if self.own_l2.size:  # the clock is then the sum of the steps, which are all equal
            l2 = at(self.own_l2, j)
            length = _length_of(length / self.step, self.step, l2)
        new = x - length * (m + l2 * x)
        if self.has_l1:
            l1 = at(records, 4 * j + _L1)
            new = _soft(new, length * l1)
            # |m| > l1, x was not zero, and it has lost its sign. Only the whole is predictable.
            if minimum(minimum(abs(m) - l1, abs(x)), _TINY - math.copysign(1.0, x) * new) > 0:
                new = _across_zero(x, m, l1, l2, self.step, length)
        return new

    @inline
    def fetch_coordinate(self, j: int) -> None:
        prefetch(self.records, 4 * j)

    @inline
    def score(self, i: int, k: int) -> float:
        rows, records, clock, product = self.rows, self.records, self.clock, self.product
        start, end = rows.span(i)
        score = self.bias[k] if self.intercept else 0.0
        for p in range(start, end):
            j = k * rows.length + np.int64(rows.index(p, start))
            x = self._current(j, clock, product)
            records[np.uint64(4 * j + _X)] = x
            records[np.uint64(4 * j + _TIME)] = clock
            score += rows.value(p) * x
        self.w[0] += like(self.w, 0) * like(self.w, score)
        return score

    @inline
    def push(self, i: int, k: int, move: float, drift: float) -> None:
        # The row is up to date. This step's mean and prox are left to its next visit.
        rows, records = self.rows, self.records
        start, end = rows.span(i)
        for p in range(start, end if move != 0 or drift != 0 else start):
            j, value = k * rows.length + np.int64(rows.index(p, start)), rows.value(p)
            records[np.uint64(4 * j + _X)] += move * value
            records[np.uint64(4 * j + _MEAN)] += drift * value
        if self.intercept:
            self.bias[k] += move
            self.bias_mean[k] += drift

    @inline
    def begin(self, step: float) -> None:
        if self.own_l2.size and step != self.step:
            self._catch_up()
        self.step = step

    @inline
    def finish(self, step: float) -> None:
        for k in range(self.bias.size):
            self.bias[k] -= step * self.bias_mean[k]
        self.clock += step / self.product
        self.product /= 1 + step * self.l2
        if self.product < _LEAST_PRODUCT:
            self._catch_up()

    @jit
    def _catch_up(self) -> None:
        for j in range(self.records.size // 4):
            self.records[4 * j + _X] = self._current(j, self.clock, self.product)
            self.records[4 * j + _TIME] = 0.0
        self.clock, self.product = 0.0, 1.0

    @jit
    def clear_mean(self) -> None:
        self._catch_up()
        for j in range(self.records.size // 4):
            self.records[4 * j + _MEAN] = 0.0
        for k in range(self.bias.size):
            self.bias_mean[k] = 0.0

    @jit
    def _read(self, out: Array) -> None:
        for j in range(self.records.size // 4):
            out[j] = self._current(j, self.clock, self.product)
        for k in range(self.bias.size):
            out[self.records.size // 4 + k] = self.bias[k]

    def point(self) -> Array:
        """A copy of the iterate. Reading it never changes the run."""
        self._read(out := np.empty(self.records.size // 4 + self.bias.size, self.w.dtype))
        return out


class ScaledSamples(RowSteps):
    """SG with one l2 and no l1, where the iterate's coefficients are just `scale` times w's."""

    l2: float
    coefficients: int
    scale: Mutable[float] = 1.0
    inverse: Mutable[float] = 1.0

    @inline
    def score(self, i: int, k: int) -> float:
        return self._score_at(self.w, i, k, self.scale)

    @inline
    def push(self, i: int, k: int, move: float, drift: float) -> None:
        self._add_row(i, k, move, self.inverse, self.w)

    @inline
    def finish(self, step: float) -> None:
        self.inverse += self.inverse * step * self.l2
        self.scale = 1 / self.inverse
        if self.scale < _LEAST_SCALE:  # long before w could overflow, even in float32
            for j in range(self.coefficients):
                self.w[j] *= self.scale
            self.scale = self.inverse = 1.0

    def point(self) -> Array:
        """A copy of the iterate. Reading it never changes the run."""
        x = self.w.copy()
        x[: self.coefficients] *= self.scale
        return x


def _elastic_weights(model: Model, g: Proximable) -> tuple[Array, Array] | None:
    """The coefficients' l1 and l2, one for all or each, if g is an elastic net on them alone."""
    main, on_intercept = parts_of(g)
    pieces, count = pieces_of(main), model.design.coefficients
    if pieces is None or not isinstance(on_intercept, Zero | None) or not main.finite:
        return None
    if np.any(pieces.kink) or np.any(pieces.left != -pieces.right):
        return None
    l1, l2 = np.atleast_1d(pieces.right, pieces.curvature)
    if model.design.intercept and on_intercept is None and (l1 + l2)[-model.design.outputs :].any():
        return None
    return l1[:count], l2[:count]


def row_steps(
    model: Model, x: Array, g: Proximable, batch_size: int, *, anchored: bool, follows: bool
) -> RowSteps:
    """The oracle that does the least work a step."""
    if weights := _elastic_weights(model, g):
        l1, l2 = weights
        if not (anchored or l1.any()) and l2.min() == l2.max():
            shared = RowSteps.shared(model, batch_size, anchored, follows)
            count = model.design.coefficients
            return ScaledSamples(w=x, l2=float(l2[0]), coefficients=count, **shared)
        if model.design.data.sparse:
            return LazySamples.create(model, x, weights, batch_size, anchored, follows)
    return LinearSamples.create(model, x, g, batch_size, anchored, follows)
