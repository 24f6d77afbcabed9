"""Least squares along a path of penalties, from one Gram matrix and no further pass over X."""

from __future__ import annotations

import math

import numpy as np

from fastprox.methods.face import Face
from fastprox.methods.linear.direct import LARGEST_HESSIAN, solve_face, sweep_until
from fastprox.methods.linear.driver import SLICE
from fastprox.methods.linear.subproblem import CALL_WORK
from fastprox.native import Array, jit
from fastprox.proximal import Proximable
from fastprox.smooth.dense_matrix import add_multiple
from fastprox.smooth.linear import LinearFit
from fastprox.smooth.linear.gap import Objective
from fastprox.smooth.linear.hessian import add_hessian, hessian_work
from fastprox.smooth.linear.penalty import PenaltyKernel, is_piecewise

_EPS = float(np.finfo(np.float64).eps)
_MOST_ROUNDS = 50


@jit
def _measure(
    matrix: Array, g: PenaltyKernel, coordinates: Array, w: Array, partials: Array, table: Array
) -> tuple[float, float, float]:
    """Compute `partials` afresh. Gives f(w) - f(0), g(w), and the size of f's terms."""
    gradient, roots, m = table[0], table[1], w.size
    change = size = 0.0
    for j in range(m):
        partials[j] = gradient[j]
    for j in range(m):
        if w[j] != 0:
            add_multiple(matrix, j * m, w[j], partials, 0, m)
    for j in range(m):
        change += 0.5 * w[j] * (gradient[j] + partials[j])
        size += roots[j] * abs(w[j])
    return change, g.value_on(coordinates, w), size * size


class GramPath:
    """Minimises f / strength + g, with the intercept eliminated."""

    @staticmethod
    def suits(f: LinearFit, g: Proximable, count: int) -> bool:
        """Whether it applies, and beats `count` solves."""
        design = f.design
        if not (f.model.loss.quadratic and is_piecewise(g) and design.size <= LARGEST_HESSIAN):
            return False
        objective = f.objective(f.penalty(g))
        penalty, rounds_intercept = objective.penalty, objective.model.offsets is not None
        if rounds_intercept and f.dtype != np.float64:
            return False
        plain = penalty.bounded and penalty.unpenalised.size == design.intercept
        each = 2 * design.work + 20 * CALL_WORK - design.size**2
        return plain and hessian_work(design) <= count * each

    def __init__(self, objective: Objective) -> None:
        model, design = objective.model, objective.model.design
        self._model, self._g, p = model, objective.penalty.kernel, design.features
        self._x = np.concatenate([np.zeros(p), model.null[0]])
        point, matrix = model.at(self._x), np.zeros((design.size, design.size))
        add_hessian(design, point.curvatures, 0, design.samples, matrix)
        self._null, self._table = (
            point.value,
            np.array([point.gradient, np.sqrt(matrix.diagonal())]),
        )
        if design.intercept:
            self._means = matrix[p, :p] / matrix[p, p]
            matrix = matrix[:p, :p] - np.outer(self._means, matrix[p, :p])
            self._table[0, :p] -= self._means * point.gradient[p]
        self._matrix, self._face = matrix, Face.create(p)
        self._coordinates, self._free = np.arange(p), np.empty(p, np.int64)

    def solve(
        self, strength: float, x0: Array | None, tol: float, dtype: np.dtype
    ) -> tuple[Array, float, float, int] | None:
        """x, its objective and gap, and the sweeps made. None if `tol` was not reached."""
        g, coordinates, x = self._g, self._coordinates, self._x.copy()
        w, partials = x[: coordinates.size], np.empty(coordinates.size)
        if x0 is not None:
            w[:] = x0[: w.size]
        g.clip(coordinates, w)
        table = self._table / [[strength], [math.sqrt(strength)]]
        state = (self._matrix / strength, g, coordinates, w, partials)
        null, work, sweeps = self._null / strength, 0.0, 0
        for _ in range(_MOST_ROUNDS):
            change, penalty, size = _measure(*state, table)
            gap = min(
                (1 - scale) ** 2 * (null + change) + g.fenchel_gap(coordinates, w, partials, scale)
                for scale in set(g.dual_scales(coordinates, partials))
            )
            # The Gram matrix gives f as a difference, whose rounding the gap must cover.
            objective, gap = null + change + penalty, max(gap, 0.0) + 16 * _EPS * (null + size)
            if gap <= tol * objective and objective > 0:
                if w.size < x.size:
                    x[-1] -= self._means @ w
                return self._model.outer(x, dtype), strength * objective, strength * gap, sweeps
            if work > SLICE:
                break
            goal = 1e-2 * gap * gap / objective if objective > 0 else 0.0
            _, more, made, m = sweep_until(*state, self._free, goal, CALL_WORK, SLICE)
            work, sweeps = work + more, sweeps + made
            if m >= 0:
                solve_face(*state, self._free[:m], self._face, 16 * _EPS * m)
        return None
