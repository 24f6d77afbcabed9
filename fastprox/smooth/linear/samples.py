"""Stochastic steps on a linear model, where a sample's gradient is its row times one slope.

An anchor of SAGA or SVRG is then one number for each output, and SG is the case with no anchors.
So the step is written once, in `RowSteps`, over several ways to hold the iterate: the plain
vector here, and those in `lazy`.
"""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np

from fastprox.lines import Lines
from fastprox.native import Array, Struct, aligned_zeros, at, inline, jit, like
from fastprox.native.prefetch import prefetch
from fastprox.proximal import Proximable, Zero
from fastprox.smooth.finite_sum import Samples
from fastprox.smooth.linear.loss_kernel import LossKernel
from fastprox.smooth.linear.model import Model
from fastprox.smooth.linear.penalty import parts_of

# Rows come in random order, so they are asked for this many samples ahead. The processor fetches
# the rest of a long row by itself.
_AHEAD = 4
_ENTRIES_AHEAD = 128
_CACHED_FEATURES = 50_000


class RowSteps(Struct):
    """The oracle of `anchors`. A subclass holds w and the anchors' mean, and gives:

    - optionally `begin(step)`, which is called before each step;
    - `score(i, k)`: output k of sample i at w;
    - `push(i, k, move, drift)`: add these multiples of row i to output k of w and of the mean;
    - `finish(step)`: w = prox(w - step * mean);
    - `clear_mean()`.
    """

    w: Array
    rows: Lines
    sparse: bool
    #: The arrays of sparse rows, else empty.
    row_starts: Array
    row_indices: Array
    loss: LossKernel
    outputs: int
    intercept: bool
    #: Each sample's anchor slopes; empty for SG.
    table: Array
    follows: bool
    #: The slopes of a batch, and the changes from their anchors.
    slopes: Array
    changes: Array

    gradients_per_sample: ClassVar[int] = 1

    @staticmethod
    def shared(model: Model, batch_size: int, anchored: bool, follows: bool) -> dict[str, Any]:
        """The fields above, but for `w`."""
        design, rows = model.design, model.design.data.rows
        return {
            "rows": rows,
            "sparse": design.data.sparse,
            "row_starts": getattr(rows, "starts", np.empty(0, np.int64)),
            "row_indices": getattr(rows, "indices", np.empty(0, np.uint32)),
            "loss": model.loss,
            "outputs": design.outputs,
            "intercept": design.intercept,
            "table": np.zeros(anchored * design.samples * design.outputs),
            "follows": follows,
            "slopes": np.zeros(batch_size * design.outputs),
            "changes": np.zeros(batch_size * design.outputs),
        }

    @inline
    def begin(self, step: float) -> None:
        """Nothing, by default."""

    @inline
    def fetch_coordinate(self, j: Any) -> None:
        prefetch(self.w, j)

    @inline
    def _score_at(self, point: Array, i: int, k: int, factor: float) -> float:
        """Output k of sample i, at a vector whose coefficients count `factor` times."""
        features = self.rows.length
        score = factor * self.rows.dot(i, point[np.uint64(k * features) :])
        return score + at(point, self.outputs * features + k) if self.intercept else score

    @inline
    def _add_row(self, i: int, k: int, weight: float, factor: float, out: Array) -> None:
        """Add weight * row i, with `factor` times as much for the coefficients."""
        if weight != 0:
            self.rows.add(i, weight * factor, out[np.uint64(k * self.rows.length) :])
            if self.intercept:
                out[np.uint64(self.outputs * self.rows.length + k)] += weight

    @inline
    def _slope(self, i: int, score: float) -> float:
        return self.rows.count * at(self.loss.weights, i) * self.loss.derivative(i, score)

    @jit
    def _softmax(self, i: int, slopes: Array) -> None:
        """Turn the scores of sample i into its slopes."""
        peak, mass = -np.inf, 0.0
        for k in range(slopes.size):
            peak = max(peak, slopes[k])
        for k in range(slopes.size):
            slopes[k] = math.exp(slopes[k] - peak)
            mass += slopes[k]
        weight = self.rows.count * self.loss.weights[i]
        for k in range(slopes.size):
            slopes[k] = weight * (slopes[k] / mass - self.loss.targets[k, i])

    @inline
    def _to_slopes(self, i: int, first: int, outputs: int) -> None:
        """Turn the scores of sample i, from `slopes[first]` on, into its slopes."""
        if outputs == 1:
            self.slopes[np.uint64(first)] = self._slope(i, at(self.slopes, first))
        else:
            self._softmax(i, self.slopes[first : first + outputs])

    @inline
    def _fetch(self, indices: Array, position: int) -> None:
        """Ask for a far sample's numbers, a nearer one's row, and the next one's coordinates."""
        if position + 2 * _AHEAD < indices.size:
            rows, i = self.rows, at(indices, position + 2 * _AHEAD)
            prefetch(self.loss.targets, i)
            prefetch(self.loss.weights, i)
            if self.table.size:
                prefetch(self.table, i * self.outputs)
            start, end = rows.span(at(indices, position + _AHEAD))
            end = min(end + 7, start + _ENTRIES_AHEAD)
            for p in range(start, end, 8):
                prefetch(rows.values, p)
            if self.sparse:
                prefetch(self.row_starts, i)
                for p in range(start, end + 8, 16):
                    prefetch(self.row_indices, p)
                if rows.length > _CACHED_FEATURES:
                    start, end = rows.span(at(indices, position + 1))
                    for p in range(start, end):
                        self.fetch_coordinate(np.int64(rows.index(p, start)))

    @jit
    def descend(self, indices: Array, batch_size: int, steps: Array) -> None:
        if batch_size == 1 and self.outputs == 1:  # the same code, with its short loops removed
            self._descend(indices, 1, steps, 1)
        else:
            self._descend(indices, batch_size, steps, self.outputs)

    @inline
    def _descend(self, indices: Array, batch_size: int, steps: Array, outputs: int) -> None:
        slopes, changes, table = self.slopes, self.changes, self.table
        share = 1 / self.rows.count
        for number in range(steps.size):
            first = number * batch_size
            size, step = max(min(batch_size, indices.size - first), 1), at(steps, number)
            self.begin(step)
            for b in range(size):
                self._fetch(indices, first + b)
                i = at(indices, first + b)
                for k in range(outputs):
                    slopes[np.uint64(b * outputs + k)] = self.score(i, k)
                self._to_slopes(i, b * outputs, outputs)
                for k in range(outputs):
                    old = at(table, i * outputs + k) if table.size else 0.0
                    changes[np.uint64(b * outputs + k)] = at(slopes, b * outputs + k) - old
            rate = step / size
            for b in range(size):
                i = at(indices, first + b)
                for k in range(outputs):
                    drift, slope = 0.0, at(slopes, b * outputs + k)
                    if self.follows:  # a sample that is in the batch twice drifts once
                        drift = share * (slope - at(table, i * outputs + k))
                        table[np.uint64(i * outputs + k)] = slope
                    # `finish` will step along the new mean, so its drift is given back here.
                    self.push(i, k, step * drift - rate * at(changes, b * outputs + k), drift)
            self.finish(step)

    @jit
    def anchor(self, first: int, end: int) -> None:
        if first == 0:
            self.clear_mean()
        for i in range(first, end):
            for k in range(self.outputs):
                self.slopes[k] = self.score(i, k)
            self._to_slopes(i, 0, self.outputs)
            for k in range(self.outputs):
                self.table[i * self.outputs + k] = self.slopes[k]
                self.push(i, k, 0.0, self.slopes[k] / self.rows.count)

    @jit
    def resum(self) -> None:
        self.clear_mean()
        for i in range(self.rows.count):
            for k in range(self.outputs):
                self.push(i, k, 0.0, self.table[i * self.outputs + k] / self.rows.count)


class LinearSamples(RowSteps, Samples):
    """Keeps w up to date, for any g. With anchors or a g, a step touches every coordinate."""

    gradient: Array
    #: Empty for SG.
    mean: Array
    #: It acts on the first `covered` coordinates, which are none if there is no g.
    g: Any
    covered: int

    @classmethod
    def create(
        cls, model: Model, x: Array, g: Proximable, batch_size: int, anchored: bool, follows: bool
    ) -> LinearSamples:
        main, on_intercept = parts_of(g)
        covered = x.size
        if isinstance(on_intercept, Zero):
            g, covered = main, model.design.coefficients
        w = aligned_zeros(x.size, x.dtype)
        w[:] = x
        return (SeparableSamples if g.separable else cls)(
            w=w,
            gradient=aligned_zeros(x.size, x.dtype),
            mean=aligned_zeros(anchored * x.size, x.dtype),
            g=g.compile(covered, x.dtype),
            covered=0 if isinstance(g, Zero) else covered,
            **cls.shared(model, batch_size, anchored, follows),
        )

    @inline
    def score(self, i: int, k: int) -> float:
        return self._score_at(self.w, i, k, 1.0)

    @inline
    def push(self, i: int, k: int, move: float, drift: float) -> None:
        self._add_row(i, k, move, 1.0, self.w)
        if self.mean.size:
            self._add_row(i, k, drift, 1.0, self.mean)

    @inline
    def finish(self, step: float) -> None:
        w, mean, own_step = self.w, self.mean, like(self.w, step)
        for j in range(mean.size):
            w[j] -= own_step * mean[j]
        self.prox(step)

    @jit
    def clear_mean(self) -> None:
        for j in range(self.mean.size):
            self.mean[j] = 0

    @inline
    def prox(self, step: float) -> None:
        if self.covered:
            w, before = self.w[: self.covered], self.gradient[: self.covered]
            for j in range(w.size):
                before[j] = w[j]
            self.g.prox(before, step, w)

    @jit
    def add_gradient(self, point: Array, batch: Array, scale: float, out: Array) -> None:
        for b in range(batch.size):
            self._fetch(batch, b)
            for k in range(self.outputs):
                self.slopes[k] = self._score_at(point, batch[b], k, 1.0)
            self._to_slopes(batch[b], 0, self.outputs)
            for k in range(self.outputs):
                self._add_row(batch[b], k, scale * self.slopes[k], 1.0, out)


class SeparableSamples(LinearSamples):
    """Applies a separable g in place, and in the same pass as the mean."""

    @inline
    def finish(self, step: float) -> None:
        w, mean, own_step = self.w, self.mean, like(self.w, step)
        if not mean.size:
            self.prox(step)
            return
        for j in range(self.covered):
            w[j] = self.g.prox_at(j, w[j] - own_step * mean[j], own_step)
        for j in range(np.uint64(self.covered), np.uint64(w.size)):
            w[j] -= own_step * mean[j]

    @inline
    def prox(self, step: float) -> None:
        w, own_step = self.w, like(self.w, step)
        for j in range(self.covered):
            w[j] = self.g.prox_at(j, w[j], own_step)


@jit
def largest_weighted_square(rows: Lines, weights: Array, intercept: bool) -> float:
    """The largest of weight * |row|^2, where an intercept adds a 1 to each row."""
    largest = 0.0
    for i in range(rows.count):
        largest = max(largest, weights[i] * (rows.square(i) + intercept))
    return largest
