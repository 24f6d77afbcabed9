"""Proximal Newton on working sets, for a `LinearFit` and a g made of bounds, kinks and squares.

    d = argmin grad f(x)'d + d'Hd / 2 + g(x + d),  over the working set
    x <- x + t d,  with t from a line search

For the squared loss the model is exact, and this is working-set coordinate descent. The model is
minimised on its stored Hessian if that is cheap, or once iterating without it has cost as much.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from fastprox import checks
from fastprox.methods.base import State
from fastprox.methods.linear import working_set
from fastprox.methods.linear.column_sweeps import ColumnSweeps
from fastprox.methods.linear.conjugate_gradients import ConjugateGradients
from fastprox.methods.linear.direct import Direct, StoredHessian, direct_work
from fastprox.methods.linear.driver import SLICE, Aiming, Search, SearchState
from fastprox.methods.linear.subproblem import CALL_WORK, Solver, Subproblem
from fastprox.native import Array
from fastprox.native.sums import dot
from fastprox.problem import Problem
from fastprox.proximal.base import rounding_slack
from fastprox.smooth.linear import LinearFit
from fastprox.smooth.linear.design import Design
from fastprox.smooth.linear.gap import Objective
from fastprox.smooth.linear.hessian import applied
from fastprox.smooth.linear.loss_kernel import CLIPPED
from fastprox.smooth.linear.model import Point
from fastprox.smooth.linear.penalty import is_piecewise

_EPS = float(np.finfo(np.float64).eps)
_SUFFICIENT_DECREASE = 1e-4
# A decrease below this fraction of the objective cannot be told from rounding.
_NOISE = 1e-11
_MOST_TRIALS = 60
# A working set's columns with more entries are freed for the line search, which needs the memory.
_LARGEST_KEPT_COPY = 1_000_000


@dataclass(frozen=True)
class ProximalNewton(Aiming):
    """What `solve` picks for most linear models. An iteration is at most one step."""

    @staticmethod
    def suits(problem: Problem) -> bool:
        return isinstance(problem.f, LinearFit) and is_piecewise(problem.g)

    def start(self, problem: Problem, x: Array, seed: int) -> State:
        if not (isinstance(problem.f, LinearFit) and self.suits(problem)):
            raise checks.NotApplicableError(
                "ProximalNewton needs a LinearFit f, and a g made of bounds, kinks and squares"
            )
        return SearchState(x=x, search=NewtonSearch(problem.f.objective(problem.g), x, self.tol))


def hessian_is_cheap(design: Design, products: float) -> bool:
    """Whether the whole Hessian takes no longer to make and factorise than this many products."""
    return direct_work(design, design.size, smooth=True) <= products * design.work + 25 * CALL_WORK


class NewtonSearch(Search):
    """All that a run of `ProximalNewton` changes."""

    def __init__(self, objective: Objective, x: Array, tol: float | None) -> None:
        design, loss = objective.model.design, objective.model.loss
        # An optimality residual is the root of the like of a gap.
        super().__init__(x, design, tol if objective.has_gap or not tol else tol**2)
        self._objective, self._model, self._penalty = objective, objective.model, objective.penalty
        self._point: Point | None = None
        self._solver: Solver | None = None
        self._features = np.arange(0)
        self._part: Design = design
        self._stored: StoredHessian | None = None
        # Plain least squares takes a second step, which repairs the digits that the first lost.
        self._refines = loss.quadratic and self._penalty.unpenalised.size == design.size
        self._selects = not (self._penalty.smooth or hessian_is_cheap(design, 10))
        if self._selects and design.data.sparse:
            design.data.columns  # noqa: B018  (made now, while Ctrl-C is not held back)
        self._iterating_work, self._damping = 0.0, 1e-12
        #: Curvatures are kept above this share of their bound, as in Levenberg and Marquardt's
        #: method. Huber's loss needs it most, since it has slopes where it has no curvature.
        self._least_floor = 1e-10 if loss.delta < math.inf else 0.0
        self._floor = 1e-2 if self._least_floor else 0.0

    def iterate(self) -> bool:
        if self._point is None:
            self._begin()
        if self._solver is None and not self._open():
            return True
        limit = self.work + SLICE
        while solver := self._solver:
            if solver.done:
                return self._close(solver)
            if self.work >= limit:
                break
            self._advance(solver, limit - self.work)
        return False

    def _value(self, point: Point) -> float:
        return point.value + self._penalty.kernel.value(point.x, rounding_slack(self.x.dtype))

    def _begin(self) -> None:
        """Start from x, or from the model without features if x is worse than that."""
        model, design = self._model, self._model.design
        point = model.at(self._rounded(model.inner(self.x)))
        value = self._value(point)
        if not value <= math.log(max(design.outputs, 2)) + 1e-9 or model.loss.kind == CLIPPED:
            null = self._rounded(np.concatenate([np.zeros(design.coefficients), model.null[0]]))
            near = self._penalty.kernel.value(null, rounding_slack(self.x.dtype)) + model.null[1]
            if not value <= near:
                point = model.at(null)
                value = self._value(point)
        self._move_to(point, value)

    def _rounded(self, x: Array) -> Array:
        """The nearest point within the bounds that the problem's x can stand for."""
        if not self._penalty.finite:
            self._penalty.kernel.clip(np.arange(x.size), x := x.copy())
        return self._model.inner(self._model.outer(x, self.x.dtype))

    def _move_to(self, point: Point, value: float) -> None:
        self._point, self._objective_value = point, value
        self.x = self._model.outer(point.x, self.x.dtype)
        self.error = self._objective.error(point, value, rounding_slack(self.x.dtype))

    def _open(self) -> bool:
        """Set up the next subproblem. False if there is no point in one."""
        point, model, design = self._point, self._model, self._model.design
        assert point is not None
        free_features = (self._penalty.unpenalised < design.coefficients).any()
        vanished = 0 <= self._objective_value < (_EPS if free_features else 1e-200)
        if vanished and model.loss.kind != CLIPPED:
            return False  # the classes are separable, and no x attains the infimum
        growing, free = False, design.size
        if self._selects:
            features, used, growing = working_set.choose(self._objective, point, self._features)
            free = design.outputs * used
            if features is not self._features:
                self._part, self._stored = design, None  # frees the old columns first
                self._features, self._part = features, design.restricted(features)
        part = self._part
        chosen = slice(None) if part is design else design.coordinates(self._features)
        curvatures = point.curvatures
        if self._floor:
            curvatures = model.loss.damped(point.scores, point.slopes, curvatures, self._floor)
        sub = Subproblem(
            design=part,
            coordinates=np.arange(design.size) if isinstance(chosen, slice) else chosen,
            penalty=self._penalty,
            start=point.x[chosen],
            gradient=point.gradient[chosen],
            curvatures=curvatures,
            reduction=self._reduction(growing),
        )
        # Iterating would take about this many products, however well it went.
        products = 50 if model.loss.quadratic or not self._penalty.smooth else 25
        if design.outputs > 1 or design.data.sparse:
            products = 8 if design.outputs > 1 else 15
        # The last steps' cost foretells the next one's, and a stored Hessian saves on them all.
        self._iterating_work *= 0.8 if self._stored else 0.5 * (design.outputs == 1)
        self._affordable = products * part.work + 25 * CALL_WORK
        self._direct_work = direct_work(part, min(free, part.size), self._penalty.smooth)
        if (self._stored and design.outputs == 1) or self._direct_is_due():
            self._go_direct(sub, sub.start.copy())
        else:
            self._solver = ConjugateGradients(sub) if self._penalty.smooth else ColumnSweeps(sub)
        return True

    def _reduction(self, growing: bool) -> float:
        """How far to solve the model: no further than it is right, or than the goal needs."""
        smooth = self._penalty.smooth
        needed = (0.2 * self.aim() / max(self.error, 1e-300)) ** (0.5 if smooth else 1.0)
        if growing:
            useful = 0.2
        elif self._model.loss.quadratic:
            useful = 1e-7 if smooth else 1e-2
        else:
            useful = self.error ** (0.25 if smooth else 0.5)
        return min(max(needed, useful, 1e-7), 0.25)

    def _direct_is_due(self) -> bool:
        return self._direct_work <= self._affordable + self._iterating_work

    def _go_direct(self, sub: Subproblem, values: Array) -> None:
        self._stored = self._stored or StoredHessian(self._part)
        credit = 2 * self._model.design.work + 5 * CALL_WORK
        self._solver = Direct(sub, self._stored, values, self._damping, credit)
        self._damping /= 100  # it keeps a singular first step sane, but would slow refinement

    def _advance(self, solver: Solver, budget: float) -> None:
        if isinstance(solver, Direct):
            self.work += solver.advance(budget)
            return
        work = solver.advance(
            min(budget, self._direct_work - self._affordable - self._iterating_work)
        )
        self.work, self._iterating_work = self.work + work, self._iterating_work + work
        if not solver.done and self._direct_is_due():
            self._go_direct(solver.sub, solver.values)

    def _close(self, solver: Solver) -> bool:
        """Step towards the model's minimiser. True if x should now be judged."""
        point, self._solver = self._point, None
        assert point is not None
        before, error = self._objective_value, self.error
        self.work += 2 * self._model.design.work + CALL_WORK
        if self._selects and not self._stored and self._part.data.entries > _LARGEST_KEPT_COPY:
            solver.sub.design = self._part = self._model.design
            self._features = np.arange(0)
        x = point.x.copy()
        x[solver.sub.coordinates] = solver.values
        length, found, value = self._line_search(point, self._rounded(x))
        if length < 0.3:
            self._floor = min(max(self._floor, 1e-4) / max(length, 1e-3) ** 0.5, 1.0)
        elif length >= 1:
            self._floor = max(self._floor / 4 * (self._floor > 1e-6), self._least_floor)
        del point, x  # the new gradient needs the memory
        self._move_to(found, value)
        stuck = before - value <= 64 * _EPS * abs(before) and not self.error < error / 2
        if self._refines and isinstance(solver, Direct):
            self._refines = False
            return False
        return self.has_arrived() or (stuck and (length > 0 or self._floor == 1))

    def _line_search(self, point: Point, x: Array) -> tuple[float, Point, float]:
        """A length t, the point there, and its objective."""
        model, before = self._model, self._objective_value
        trial = model.at(x)
        value, slope = self._value(trial), 0.0  # an exact model needs no search
        if not model.loss.quadratic:
            move = x - point.x
            slope = dot(point.gradient, move) + (value - trial.value) - (before - point.value)
        if not math.isfinite(slope) or (model.loss.quadratic and not math.isfinite(value)):
            return 0.0, point, before
        if slope >= -_NOISE * abs(before):
            sound = value <= before * (1 + math.copysign(_NOISE**0.5, before))
            return (1.0, trial, value) if sound else (1.0, point, before)
        length, scores = 1.0, trial.scores - point.scores

        def at(t: float) -> tuple[Point, float]:
            found = model.with_scores(point.x + t * move, point.scores + t * scores)
            self.work += 4 * scores.size + CALL_WORK
            return found, self._value(found)

        for _ in range(_MOST_TRIALS):
            if value <= before + _SUFFICIENT_DECREASE * length * slope:
                break
            parabola = -slope * length / (2 * (value - before - slope * length))
            length *= min(parabola, 0.5) if parabola > 0.1 else 0.1
            trial, value = at(length)
        else:
            return 0.0, point, before
        # Where curvature fades along the step, as the logistic loss's does, Newton falls short.
        if length == 1 and self._penalty.smooth and value - before < 0.54 * slope:
            ridge = self._penalty.each(self._penalty.table.curvature) * move
            linear, square = (
                dot(self._penalty.each(self._penalty.table.left), move),
                dot(ridge, move),
            )
            for _ in range(4):
                rate = dot(trial.slopes, scores) + dot(ridge, trial.x) + linear
                bend = dot(applied(trial.curvatures, scores.copy()), scores) + square
                further = min(-rate / bend, 3 * length) if bend > 0 else 3 * length
                if not further > 0.1 * length:
                    break
                found, lower = at(length + further)
                if not lower < value:
                    break
                length, trial, value = length + further, found, lower
        return length, trial, value
