"""The linear SVM with a penalty weight for each feature, which may be zero.

A positive weight rescales its feature. A zero weight puts an equality constraint on the dual, which
the proximal point method removes: each round is a `LinearSVM` in which the unpenalised coefficients
pay only for moving from where the last round left them.
"""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np

from fastprox.data_matrix import DataMatrix
from fastprox.methods.linear import LinearSVM
from fastprox.native import Array
from fastprox.native.sums import dot
from fastprox.result import Result, Status
from fastprox.smooth.linear.design import Design
from fastprox.smooth.linear.gap import LARGEST_CORRECTION, solve_semidefinite
from fastprox.smooth.linear.gram import add_gram
from fastprox.solve import solve

_EPS = float(np.finfo(np.float64).eps)
_MOST_ROUNDS = 60
# While moves shrink slowly their price is cut by this factor, though not so far that rounding wins.
_CHEAPENING, _MOST_CHEAPENING = 8.0, 1e8
# Where the free features separate the classes, the optimum is zero, and the gap is judged against
# this share of the objective at w = 0.
_LEAST_SCALE = 1e-6


def fit_linear_svm(
    data: DataMatrix, signs: Array, weights: Any, options: dict[str, Any], **terms: Any
) -> tuple[Array, float, Result]:
    """w, b, and the result for alpha. `options` go to `solve`, and `terms` to `LinearSVM`."""
    free = np.flatnonzero(weights == 0)
    units = np.where(weights == 0, 1.0, weights) ** -0.5
    if free.size:
        return _Rounds(data, signs, units, free, terms).run(options)
    scaled = data.with_columns(np.multiply, units) if np.ndim(weights) else data
    problem = LinearSVM(scaled, signs, **terms)
    result = solve(problem, warn=False, **options)
    w, b = problem.primal_solution(result.x)
    return w * units if np.ndim(weights) else w, b, result


class _Rounds:
    def __init__(
        self, data: DataMatrix, signs: Array, units: Array, free: Array, terms: dict[str, Any]
    ) -> None:
        if free.size > LARGEST_CORRECTION:
            raise ValueError(
                f"penalty_weights may hold {LARGEST_CORRECTION} zeros at most with the hinge, got "
                f"{free.size}"
            )
        self._data, self._signs, self._terms = data, signs, terms
        self._units, self._free = units, free
        self._design = Design(data.take_columns(free), intercept=False)
        penalised = units.copy()
        penalised[free] = 0
        #: The dual without the free features, whose value bounds the optimum where they balance.
        self._rest = LinearSVM(data.with_columns(np.multiply, penalised), signs, **terms)
        self._costs = np.full(signs.size, self._rest.costs)
        self._norms = np.sqrt(self._design.squares(self._padded(np.ones(signs.size))))

    def _padded(self, values: Array) -> Array:
        return np.pad(values, (0, self._design.shape[1] - values.size))[None]

    def _scores(self, coefficients: Array) -> Array:
        return self._design.forward(coefficients)[0, : self._signs.size]

    def _first_units(self) -> Array:
        """Free features that together weigh as much as the rest, and can move a margin at once."""
        square = max(self._rest.f.coordinate_lipschitz.mean(), 100 / self._costs.sum())
        each = math.sqrt(square * self._signs.size / self._free.size)
        return each / np.where(self._norms > 0, self._norms, 1.0)

    def run(self, options: dict[str, Any]) -> tuple[Array, float, Result]:
        tol, limit = options["tol"], options["max_iterations"]
        free, units, first_units = self._free, self._units.copy(), self._first_units()
        centre, alpha = np.zeros(free.size), np.zeros(self._signs.size)
        cheapening, last_move, iterations, status = 1.0, math.inf, 0, Status.STALLED
        for _ in range(_MOST_ROUNDS):
            units[free] = math.sqrt(cheapening) * first_units
            scaled = self._data.with_columns(np.multiply, units)
            problem = LinearSVM(scaled, self._signs, offset=self._scores(centre), **self._terms)
            left = None if limit is None else limit - iterations
            own: dict[str, Any] = options | {"tol": tol / 4, "max_iterations": left}
            result = solve(problem, x0=alpha, warn=False, **own)
            alpha, iterations = result.x, iterations + result.iterations
            w, b = problem.primal_solution(alpha)
            price = dot(w[free], w[free]) / 2
            objective = problem.primal_objective(alpha) - price
            w *= units
            w[free] = centre = centre + w[free]
            gap = max(objective - self._lower_bound(alpha), _EPS * objective)
            error = gap / max(objective, _LEAST_SCALE * self._costs.sum())
            if error <= tol or result.status not in (Status.CONVERGED, Status.STALLED):
                status = Status.CONVERGED if error <= tol else result.status
                break
            if (move := math.sqrt(price * cheapening)) > last_move / 4:
                cheapening = min(_CHEAPENING * cheapening, _MOST_CHEAPENING)
            last_move = move
        facts: dict[str, Any] = dict(objective=gap - objective, gap=gap, error=error, tol=tol)
        return w, b, dataclasses.replace(result, status=status, iterations=iterations, **facts)

    def _lower_bound(self, alpha: Array) -> float:
        """The dual's value once samples inside their bounds have balanced the free features."""
        design, signs = self._design, self._signs
        room = np.minimum(alpha, self._costs - alpha)
        matrix = np.zeros((design.size, design.size))
        add_gram(design, self._padded(room)[0], 0, design.samples, matrix)
        allowed = 64 * _EPS * self._norms * math.sqrt(dot(alpha, alpha))
        for _ in range(4):
            excess = design.backward(self._padded(signs * alpha))
            if (abs(excess) <= allowed).all():
                return max(-self._rest.f.evaluate(alpha)[0], 0.0)
            change = room * signs * self._scores(solve_semidefinite(matrix, excess))
            alpha = (alpha - change).clip(0, self._costs)
        return 0.0
