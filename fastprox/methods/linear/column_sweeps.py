"""Solving a subproblem by cyclic coordinate descent on the columns of X, with extrapolation.

Every few sweeps, Anderson's extrapolation of the last iterates is taken if it lowers the model.
"""

from __future__ import annotations

import numpy as np

from fastprox.lines import Lines
from fastprox.methods.linear.subproblem import CALL_WORK, FLAT_STEP, Solver, Subproblem
from fastprox.native import Array, at, jit
from fastprox.native.sums import dot
from fastprox.smooth.linear import hessian
from fastprox.smooth.linear.penalty import PenaltyKernel

_MEMORY = 5
_MOST_SWEEPS = 1000


@jit
def _sweep(
    columns: Lines,
    g: PenaltyKernel,
    coordinates: Array,
    table: Array,
    curvatures: Array,
    changes: Array,
    values: Array,
    start: Array,
    mass: float,
) -> float:
    """For one output. Gives the squared length of the move.

    `changes` is what the features' moves have done to the slopes. An intercept follows each move by
    the column's weighted mean, which centres the columns at no cost in sparsity.
    """
    gradient, steps, sums, means = table[0], table[1], table[2], table[3]
    m, length, shift = columns.count, 0.0, 0.0
    if values.size > m:
        partial = gradient[m] + mass * (values[m] - start[m])
        for j in range(m):
            partial += sums[j] * (values[j] - start[j])
        new = g.prox_at(coordinates[m], values[m] - steps[m] * partial, steps[m])
        length, shift = (new - values[m]) ** 2 / steps[m], new - start[m]
        values[m] = new
    for j in range(m):
        old, step = values[j], steps[j]
        partial = gradient[j] + columns.dot(j, changes) + shift * sums[j]
        new = g.prox_at(coordinates[j], old - step * partial, step)
        if new != old:
            values[j], move = new, new - old
            length, shift = length + move * move / step, shift - move * means[j]
            first, end = columns.span(j)
            for p in range(first, end):
                i = columns.index(p, first)
                changes[i] += move * columns.value(p) * at(curvatures, i)
    if values.size > m and means[m]:
        values[m] = start[m] + shift
    return length


@jit
def _sweep_classes(
    columns: Lines,
    g: PenaltyKernel,
    coordinates: Array,
    table: Array,
    curvatures: Array,
    shares: Array,
    scores: Array,
    mean: Array,
    values: Array,
) -> float:
    """For a softmax. `scores` are those of the move, and `mean` their mean under the `shares`."""
    outputs, m, length = len(scores), columns.count, 0.0
    for place in range(values.size):
        is_feature = place < outputs * m
        k = place // m if is_feature else place - outputs * m
        first, end = columns.span(place % m) if is_feature else (0, columns.length)
        own, weights, share = scores[k], curvatures[k], shares[k]
        old, partial, step = values[place], table[0, place], table[1, place]
        for p in range(first, end):
            i = np.uint64(columns.index(p, first) if is_feature else np.uint64(p))
            partial += (columns.value(p) if is_feature else 1.0) * weights[i] * (own[i] - mean[i])
        new = g.prox_at(coordinates[place], old - step * partial, step)
        if new != old:
            values[place], length = new, length + (new - old) ** 2 / step
            for p in range(first, end):
                i = np.uint64(columns.index(p, first) if is_feature else np.uint64(p))
                change = (new - old) * (columns.value(p) if is_feature else 1.0)
                own[i] += change
                mean[i] += change * share[i]
    return length


class ColumnSweeps(Solver):
    def __init__(self, sub: Subproblem) -> None:
        design, self.sub, self.values = sub.design, sub, sub.start.copy()
        weights = hessian.own_curvatures(sub.curvatures)
        self._table = np.zeros((4, design.size))
        gradient, steps, sums, means = self._table
        gradient[:], diagonal, self._mass = sub.gradient, design.squares(weights), 0.0
        if design.outputs > 1:
            self._shares, self._mean = (
                hessian.probabilities(sub.curvatures),
                np.zeros(design.shape[1]),
            )
        elif design.intercept:
            sums[:], self._mass = design.backward(weights), float(diagonal[-1])
            if self._mass > 0 and sub.penalty.is_smooth_at(sub.coordinates[-1]):
                means[:] = sums / (self._mass + sub.penalty.table.curvature[-1])
                diagonal[:-1] = np.maximum(diagonal - sums * means, 1e-12 * diagonal)[:-1]
        steps[:] = FLAT_STEP
        np.divide(1, diagonal, out=steps, where=diagonal > 1 / FLAT_STEP)
        self._changes = np.zeros(design.shape)
        self._history = np.empty((_MEMORY + 1, design.size))
        self._goal, self._sweeps = -1.0, 0

    def _sweep(self) -> float:
        sub = self.sub
        shared = (sub.design.data.columns, sub.penalty.kernel, sub.coordinates, self._table)
        if sub.design.outputs > 1:
            classes = (sub.curvatures, self._shares, self._changes, self._mean)
            return _sweep_classes(*shared, *classes, self.values)
        vectors = (sub.curvatures[0], self._changes[0], self.values, sub.start)
        return _sweep(*shared, *vectors, self._mass)

    def advance(self, budget: float) -> float:
        sub, work = self.sub, 0.0
        while not (self.done or work > budget):
            if self._sweeps % (_MEMORY + 1) == 0 and self._sweeps:
                self._extrapolate()
                work += 2 * sub.design.work + 4 * CALL_WORK
            length = self._sweep()
            self._history[self._sweeps % (_MEMORY + 1)] = self.values
            self._goal = sub.reduction**2 * length if self._goal < 0 else self._goal
            self._sweeps, work = self._sweeps + 1, work + 2 * sub.design.work
            self.done = not length > self._goal or self._sweeps >= _MOST_SWEEPS
        if self.done:  # the line search needs the memory
            del self._history, self._table, self._changes
        return work

    def _model(self, values: Array) -> tuple[float, Array]:
        """The model's value, and the scores of the move."""
        sub, move = self.sub, values - self.sub.start
        scores = sub.design.forward(move)
        form = dot(hessian.applied(sub.curvatures, scores.copy()), scores)
        penalty = sub.penalty.kernel.value_on(sub.coordinates, values)
        return dot(sub.gradient, move) + form / 2 + penalty, scores

    def _extrapolate(self) -> None:
        # Iterates become moves in place, since the history is as large as several copies of x.
        sub, history, units = self.sub, self._history, np.sqrt(self._table[1])
        for k in range(_MEMORY, 0, -1):
            history[k] -= history[k - 1]
            history[k] /= units
        moves = history[1:]
        products = np.einsum("aj,bj->ab", moves, moves)
        products /= products.trace()
        try:
            mix = np.linalg.solve(products + 1e-13 * np.eye(_MEMORY), np.ones(_MEMORY))
        except np.linalg.LinAlgError:
            return
        # A mean of the iterates is the last, less each move times the weight of those before it.
        trial = np.einsum("a,aj->j", (mix - mix.cumsum()) / mix.sum(), moves)
        trial *= units
        trial += self.values
        sub.penalty.kernel.clip(sub.coordinates, trial)
        value, scores = self._model(trial)
        if not value < self._model(self.values)[0]:
            return
        self.values = trial
        if sub.design.outputs > 1:
            self._changes, self._mean = scores, np.einsum("ki,ki->i", self._shares, scores)
        else:
            shift = trial[-1] - sub.start[-1] if sub.design.intercept else 0.0
            self._changes = sub.curvatures * (scores - shift)
