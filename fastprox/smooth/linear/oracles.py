"""How the general methods reach a linear model."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastprox.data_matrix import DataMatrix
from fastprox.lines import Lines
from fastprox.native import Array, Struct, aligned_zeros, inline, jit, parallel
from fastprox.native.arrays import copy, sum_of
from fastprox.smooth.linear.design import Design, Products, padded, share
from fastprox.smooth.linear.loss_kernel import SOFTMAX, LossKernel
from fastprox.smooth.linear.model import Model

# A block of rows with this many entries is still in the cache when it is read for the second time.
# Wide data take longer blocks, since x and the sums then compete for the cache.
_ENTRIES_PER_BLOCK = 4000
# Sums in the precision of x move to float64 after this many rows, or this many terms a feature.
_ROWS_PER_SUM, _TERMS_PER_SUM = 1024, 16
# Rows this short waste most of a vector, so small data of that shape are read by columns.
_SHORT_ROW, _SMALL_COPY = 16, 20_000


def gradient_oracle(model: Model, x: Array) -> Gradients:
    """The fastest that suits the data."""
    design, data = model.design, model.design.data
    if not data.sparse and design.features < _SHORT_ROW and data.entries <= _SMALL_COPY:
        design = Design(DataMatrix(data.columns, by_rows=False), design.intercept, design.outputs)
    if design.data.by_rows and design.outputs == 1:
        return RowGradients.for_rows(design, model.loss, x.dtype)
    return Gradients.create(design, model.loss)


class Gradients(Struct):
    """Full gradients, in float64 whatever the precision of x."""

    products: Products
    loss: LossKernel
    wide: Array
    scores: Array
    slopes: Array
    curvatures: Array
    sums: Array
    values: Array

    @classmethod
    def create(cls, design: Design, loss: LossKernel, **more: Any) -> Gradients:
        return cls(
            products=design.products,
            loss=loss,
            wide=np.empty(design.size),
            sums=design.scratch(),
            values=np.empty(loss.tasks),
            **{name: np.empty(design.shape) for name in ("scores", "slopes", "curvatures")},
            **more,
        )

    @inline
    def _forward(self, x: Array) -> None:
        copy(x, self.wide)
        self.products.forward(self.wide, self.scores, self.sums)

    @inline
    def _backward(self, out: Array) -> None:
        self.products.backward(self.slopes, self.wide, self.sums)
        copy(self.wide, out)

    @jit
    def evaluate(self, x: Array, out: Array) -> float:
        self._forward(x)
        value = self.loss.evaluate(self.scores, self.slopes, self.curvatures, self.values)
        self._backward(out)
        return value

    @jit
    def gradient(self, x: Array, out: Array) -> None:
        self._forward(x)
        self.loss.all_slopes(self.scores, self.slopes)
        self._backward(out)


@jit
def _rows_task(task: int, oracle: RowGradients, x: Array) -> None:
    products, lines, slopes = oracle.products, oracle.products.lines, oracle.own_slopes
    total, running, p = oracle.totals[task], oracle.running[task], products.features
    first, end = share(task, len(oracle.totals), lines.count)
    for j in range(total.size):
        total[j] = 0.0
    for begin in range(first, end, oracle.rows_per_sum):
        for start in range(begin, min(begin + oracle.rows_per_sum, end), oracle.block):
            stop = min(start + oracle.block, end)
            lines.dots(start, stop, x, slopes)
            own = slopes[start:stop]
            for i in range(own.size if products.intercept else 0):
                own[i] += x[p]
            oracle.loss.fill_slopes(start, stop, slopes, slopes)
            lines.combine(start, stop, slopes, running)
            if products.intercept:
                total[p] += sum_of(own, own.size)
        for j in range(p):
            total[j] += running[j]
            running[j] = 0


class RowGradients(Gradients):
    """For one output: `gradient` reads each row once, and multiplies in the precision of x."""

    own_slopes: Array
    #: A row for each task.
    totals: Array
    running: Array
    block: int
    rows_per_sum: int

    @classmethod
    def for_rows(cls, design: Design, loss: LossKernel, dtype: np.dtype[Any]) -> Gradients:
        each = max(design.data.entries, 1) / design.samples
        block = padded(1 + int(max(_ENTRIES_PER_BLOCK, 4 * design.features) / each))
        rows = max(_ROWS_PER_SUM, _TERMS_PER_SUM * design.features / each)
        shape = (design.products.summing_tasks, padded(design.features + 1) + 16)
        return cls.create(
            design,
            loss,
            own_slopes=aligned_zeros(design.shape[1], dtype),
            totals=aligned_zeros(shape, np.float64),
            running=aligned_zeros(shape, dtype),
            block=block,
            rows_per_sum=block * (1 + int(rows / block)),
        )

    @jit
    def gradient(self, x: Array, out: Array) -> None:
        totals = self.totals
        parallel(_rows_task, len(totals), (self, x))
        first = totals[0]
        for task in range(1, len(totals)):
            other = totals[task]
            for j in range(out.size):
                first[j] += other[j]
        copy(first, out)


@inline
def place_of(i: int, features: int, outputs: int) -> tuple[int, int]:
    """The output and the feature of coordinate i. The intercept's feature is -1."""
    if i >= outputs * features:
        return i - outputs * features, -1
    return (0, i) if i < features else (i // features, i % features)


@inline
def is_full(columns: Lines, j: int) -> bool:
    """Whether feature j has so many entries that whole vectors of slopes are the faster way."""
    start, end = columns.span(max(j, 0))
    return j < 0 or 4 * (end - start) > columns.length


@inline
def along(columns: Lines, j: int, slopes: Array) -> float:
    """Feature j times a vector over the samples."""
    return np.float64(columns.dot(j, slopes)) if j >= 0 else sum_of(slopes, columns.length)


@inline
def add_feature(columns: Lines, j: int, weight: float, scores: Array) -> None:
    """scores += weight * feature j."""
    if j >= 0:
        columns.add(j, weight, scores)
    else:
        for sample in range(columns.length):
            scores[sample] += weight


class Coordinates(Struct):
    """Keeps scores and slopes, in the precision of x, so that a coordinate costs its column."""

    products: Products
    loss: LossKernel
    columns: Lines
    scores: Array
    slopes: Array
    #: x and its scores in float64, for `refresh`.
    wide: Array
    wide_scores: Array
    sums: Array

    @classmethod
    def create(cls, model: Model, x: Array) -> Coordinates:
        design = model.design
        oracle = cls(
            products=design.products,
            loss=model.loss,
            columns=design.data.columns,
            scores=aligned_zeros(design.shape, x.dtype),
            slopes=aligned_zeros(design.shape, x.dtype),
            wide=np.empty(design.size),
            wide_scores=np.empty(design.shape),
            sums=design.scratch(),
        )
        oracle.refresh(x)
        return oracle

    @jit
    def refresh(self, x: Array) -> None:
        copy(x, self.wide)
        self.products.forward(self.wide, self.wide_scores, self.sums)
        for k in range(len(self.scores)):
            copy(self.wide_scores[k], self.scores[k])
        self.loss.all_slopes(self.scores, self.slopes)

    @jit
    def partial(self, i: int) -> float:
        k, j = place_of(i, self.columns.count, len(self.scores))
        return along(self.columns, j, self.slopes[k])

    @jit
    def move(self, i: int, change: float) -> None:
        columns, loss = self.columns, self.loss
        k, j = place_of(i, columns.count, len(self.scores))
        scores, slopes = self.scores[k], self.slopes[k]
        add_feature(columns, j, change, scores)
        if is_full(columns, j):
            loss.all_slopes(self.scores, self.slopes)
            return
        start, end = columns.span(j)
        for p in range(start, end):
            sample = int(columns.index(p, start))
            if loss.kind == SOFTMAX:
                loss.update_softmax(sample, self.scores, self.slopes)
            else:
                slopes[sample] = loss.weights[sample] * loss.derivative(sample, scores[sample])
