"""Dual coordinate descent over the rows of X, with shrinking, as in LIBLINEAR.

For `LinearSVM`, sweeps are followed by exact solves on the samples that lie on the margin, once
they have cost as much. If the sweeps turn out slow, `AugmentedLagrangian` takes over where it can,
or for a `LinearFit` with a squared norm, `ProximalNewton`.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from fastprox import checks
from fastprox.methods.base import State
from fastprox.methods.face import Face
from fastprox.methods.linear import dual_sweeps as columns
from fastprox.methods.linear.augmented_lagrangian import MultiplierSearch, expected_work
from fastprox.methods.linear.driver import SLICE, Aiming, Search, SearchState
from fastprox.methods.linear.dual_sweeps import DualSweeps
from fastprox.methods.linear.proximal_newton import NewtonSearch
from fastprox.methods.linear.subproblem import CALL_WORK, FLAT_STEP
from fastprox.methods.linear.svm import LinearSVM
from fastprox.native import Array, aligned_zeros
from fastprox.native.sampling import stream_key
from fastprox.problem import Problem
from fastprox.proximal.base import rounding_slack
from fastprox.smooth.linear import LinearFit
from fastprox.smooth.linear.design import Design
from fastprox.smooth.linear.gap import Objective
from fastprox.smooth.linear.loss_kernel import LOGISTIC
from fastprox.smooth.linear.penalty import is_piecewise
from fastprox.smooth.linear.svm_dual import row_squares, stretched_gap

_EPS = float(np.finfo(np.float64).eps)
_LARGEST_FACE = 1024
# Longer steps than the exact ones save about a quarter of the sweeps.
_RELAXATION = 1.3
# A sample is set aside once its slope exceeds this share of the last sweep's worst violation.
_SHRINKING = 0.2
# A review comes after this many passes' worth of visits, or once the gap has fallen this far.
_PASSES_PER_REVIEW, _REDUCTION = 3.0, 0.1
_IDLE_ITERATIONS = 8
# The gap is noisy, so one iteration is taken to lower its logarithm by this much at least.
_LEAST_RATE = 0.3


@dataclass(frozen=True)
class DualCoordinate(Aiming):
    """What `solve` picks for `LinearSVM`, and for wide data with a squared norm as the penalty.

    An iteration is a review of all samples, and the sweeps over the active ones that follow it.
    """

    @staticmethod
    def suits(problem: Problem) -> bool:
        f, g = problem.f, problem.g
        if isinstance(f, LinearFit) and f.outputs == 1 and is_piecewise(g):
            return f.objective(g).penalty.is_uniform_ridge(f.design.coefficients)
        return isinstance(problem, LinearSVM)

    @property
    def random(self) -> bool:
        return True

    def start(self, problem: Problem, x: Array, seed: int) -> State:
        if not self.suits(problem):
            raise checks.NotApplicableError(
                "DualCoordinate needs a LinearSVM, or a LinearFit with one output and a "
                "SquaredNorm of one positive weight"
            )
        if isinstance(problem, LinearSVM):
            return SearchState(x=x, search=HingeSearch(problem, x, self.tol, seed))
        objective = problem.f.objective(problem.g)  # type: ignore[attr-defined]
        return SearchState(x=x, search=RidgeSearch(objective, x, self.tol, seed))


def _sweeps(
    design: Design, table: Array, primal: Array, bias_weight: float, seed: int
) -> DualSweeps:
    return DualSweeps(
        rows=design.data.unsorted_rows,
        table=table,
        primal=primal,
        bias_weight=bias_weight,
        order=np.arange(design.samples, dtype=np.uint32),
        pulls=np.empty(design.samples),
        lagging=np.empty(design.samples, np.uint32),
        key=stream_key(seed),
        active=design.samples,
    )


def visit_work(design: Design) -> float:
    """That of one coordinate step."""
    return 12 + 2 * design.work / design.samples


class HingeSearch(Search):
    """A run on `LinearSVM`."""

    def __init__(self, problem: LinearSVM, x: Array, tol: float | None, seed: int) -> None:
        f = self._f = problem.f
        super().__init__(x, f.design, tol)
        table, ends = aligned_zeros((x.size, 8), np.float64), f.signs * problem.costs
        table[:, columns.TARGET] = f.signs * f.wanted
        table[:, columns.LOW], table[:, columns.HIGH] = np.minimum(ends, 0), np.maximum(ends, 0)
        table[:, columns.STEP] = 1 / np.maximum(f.coordinate_lipschitz, 1 / FLAT_STEP)
        primal = np.zeros(f.design.size)
        if x.any():
            x = x.clip(0, problem.costs)
            table[:, columns.VALUE], primal = x * f.signs, f.primal(x)
        self._sweeps = _sweeps(f.design, table, primal, f.bias_weight, seed)
        self._problem, self._rival_work = problem, expected_work(f.design)
        self._idle, self._least_error = 0, math.inf
        self._face: Face | None = None
        self._credit, self._damping, self._gap, self._size = 0.0, 1e-13, math.inf, 0.0

    def iterate(self) -> bool:
        sweeps, design, each = self._sweeps, self._f.design, visit_work(self._f.design)
        goal = max(0.5 * self.aim() * self._size, _REDUCTION * self._gap) if self._size else 0.0
        visits, size, error, began = sweeps.visits, self._size, self.error, self.work
        allowed = min(_PASSES_PER_REVIEW * design.samples + 4 * CALL_WORK / each, SLICE / each)
        sweeps.sweep_boxes(goal, int(allowed) if size else 1, _SHRINKING, _RELAXATION)
        work = (sweeps.visits - visits) * each
        self._credit += work
        self.work += work + self._solve_faces() + design.work + CALL_WORK
        scores = design.forward(sweeps.primal)[0]
        self._gap, value = sweeps.review(scores)
        self.x, self._size = abs(sweeps.table[:, columns.VALUE]), abs(value)
        least_margin = self._f.least_margin(scores[: design.samples] * self._f.signs)
        gap = min(self._gap, stretched_gap(least_margin, value, self.x.sum()))
        self.error = gap / self._size if self._size else math.inf
        # The dual's value levels off long before the gap does.
        idle = abs(self._size - size) <= 16 * _EPS * size and self.error >= self._least_error
        self._idle, self._least_error = (self._idle + 1) * idle, min(self._least_error, self.error)
        if not self.has_arrived() and self._is_slow(error, self.work - began):
            self.hand_over(MultiplierSearch(self._problem, self.x, self.tol))
        return self.has_arrived() or self._idle >= _IDLE_ITERATIONS

    def _is_slow(self, error: float, work: float) -> bool:
        """Whether Newton's method would be done sooner, if this `work` reduced this `error`."""
        if self.work > self._rival_work / 2:
            return True
        if not (0 < self.error < math.inf and error < math.inf):
            return False
        remaining, rate = math.log(self.error / (self.tol or _EPS)), math.log(error / self.error)
        return work * remaining > max(rate, _LEAST_RATE) * self._rival_work

    def _solve_faces(self) -> float:
        """Solve on the free samples, or on parts of them, as far as the sweeps have paid for it."""
        sweeps, design = self._sweeps, self._f.design
        rank = min(design.size, design.samples)
        # More free samples than the rank cannot stay free, and each that leaves costs an update.
        largest = min(2 * rank + 16, _LARGEST_FACE, design.samples)

        def cost(m: int, pinned: int) -> float:
            return m * m * (m / 50 + design.work / design.samples / 2 + 4 + pinned)

        m = min(sweeps.free, largest)
        if m == 0 or self._credit < cost(m, max(m - rank, 0) + m // 8):
            return 0.0
        if self._face is None:
            self._face, self._scratch = Face.create(largest), np.zeros(design.size)
        free, first, work = sweeps.list_free(), 0, 0.0
        while first < free and work < min(self._credit, SLICE):
            m = min(free - first, largest)
            pinned = sweeps.solve_face(
                first, m, self._face, self._scratch, max(self._damping, _EPS * m)
            )
            if pinned < 0:
                self._damping = min(100 * self._damping, 1.0)
            first, work = first + m, work + cost(m, max(pinned, 0)) + 2000
        self._credit -= work
        return work


class RidgeSearch(Search):
    """A run on a `LinearFit`, whose x follows from the dual variables."""

    def __init__(self, objective: Objective, x: Array, tol: float | None, seed: int) -> None:
        model, ridges = objective.model, objective.penalty.table.curvature
        design, loss, n = model.design, model.loss, model.design.samples
        super().__init__(x, design, tol)
        self._objective = objective
        self._ridge = float(ridges[0])
        costs, y = loss.weights[:n] / self._ridge, loss.targets[0, :n]
        row_squares(design.data.unsorted_rows, squares := np.empty(n))
        bias_weight, centre = 0.0, 0.0
        if objective.penalty.free_intercept:
            # A free intercept is held near a centre that follows it: a proximal point method.
            bias_weight, centre = 0.1 * float(squares.mean()) or 1.0, float(model.null[0][0])
        elif design.intercept:
            bias_weight = self._ridge / float(ridges[-1])
        table = aligned_zeros((n, 8), np.float64)
        table[:, columns.TARGET], table[:, columns.SQUARE] = y, squares + bias_weight
        values = np.zeros(design.shape)
        if x.any():  # a warm start is used only if its own dual point is any good
            point = model.at(model.inner(x))
            if objective.estimate(point).gap < point.value:
                values, centre = -point.slopes / self._ridge, point.x[-1] * bool(centre)
        if loss.kind == LOGISTIC:
            shares = np.divide(y * values[0, :n], costs, out=np.zeros(n), where=costs > 0)
            table[:, columns.HIGH], table[:, columns.STEP] = costs, shares
            table[:, columns.LOGIT] = np.log(shares.clip(1e-9) / (1 - shares).clip(1e-9))
        else:
            bend = loss.curvature * costs
            reach = np.where(bend > 0, loss.delta, 0.0) * bend
            table[:, columns.LOW] = np.where(loss.one_sided & (y > 0), 0.0, -reach)
            table[:, columns.HIGH] = np.where(loss.one_sided & (y < 0), 0.0, reach)
            table[:, columns.RIDGE] = ridge = 1 / np.maximum(bend, 1 / FLAT_STEP)
            table[:, columns.STEP] = 1 / (squares + bias_weight + ridge)
        table[:, columns.VALUE], primal = values[0, :n], np.zeros(design.features + 1)
        if values.any():
            primal[: design.features] = design.backward(values)[: design.features]
        self._sum = float(values.sum())
        primal[-1] = centre + bias_weight * self._sum
        self._sweeps = _sweeps(design, table, primal, bias_weight, seed)
        self._gaps: list[float] = []
        #: The swept gap at which the true one is next computed.
        self._due = math.inf

    def _sweep(self) -> None:
        sweeps, objective = self._sweeps, self._objective
        if objective.model.loss.kind == LOGISTIC:
            sweeps.sweep_entropies()
        else:
            sweeps.sweep_boxes(0.0, 1, 1.0, 1.0)
        if objective.penalty.free_intercept:
            sweeps.primal[-1] += sweeps.bias_weight * sweeps.table[:, columns.VALUE].sum()
        self._gaps.append(sweeps.gap)

    def _is_slow(self) -> bool:
        gaps = self._gaps
        return len(gaps) > 8 and not gaps[-1] < 0.25 * gaps[-7]

    def iterate(self) -> bool:
        objective, sweeps, model = self._objective, self._sweeps, self._objective.model
        design, limit, aim = model.design, self.work + SLICE, self.aim()
        for count in range(1, 100):
            self.work += sweeps.active * visit_work(design) + CALL_WORK
            self._sweep()
            if aim and len(self._gaps) == 1:  # the objective is seldom above the first sweep's gap
                self._due = aim * sweeps.gap
            if self.work > limit or self._is_slow() or (count > 1 and sweeps.gap <= self._due):
                break
        self.x = model.outer(sweeps.primal[: design.size].copy(), self.x.dtype)
        point, slack = model.at(model.inner(self.x)), rounding_slack(self.x.dtype)
        value = point.value + objective.penalty.kernel.value(point.x, slack)
        self.error, self.work = objective.error(point, value, slack), self.work + 2 * design.work
        self._due = sweeps.gap * max(0.7 * aim / max(self.error, 1e-300), 1e-4 if aim else 1e-2)
        if model.loss.kind != LOGISTIC:
            sweeps.review(point.scores[0])
        if self._is_slow():
            self.hand_over(NewtonSearch(objective, self.x, self.tol))
        return self.has_arrived()
