"""LIBSVM's classifier: a problem for each pair of classes, in its units, by its stopping rule."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastprox.methods.svm.block import Block
from fastprox.methods.svm.rounds import WHOLE_BLOCK_SHARE
from fastprox.methods.svm.selection import Selection
from fastprox.methods.svm.working_set import WorkingSet
from fastprox.native import Array
from fastprox.native.sums import dot
from fastprox.problem import Certificate, Problem
from fastprox.proximal.box_hyperplane import BoxHyperplane
from fastprox.result import Result
from fastprox.smooth import Quadratic
from fastprox.smooth.kernels import Gram, KernelMatrix
from fastprox.solve import solve

# LIBSVM stops at a violation of tol. The dual's error goes with its square, so half of it leaves
# room for the luck of where each solver happens to stop.
_STRICTNESS = 2.0
# Where the sum of C K_ii is below this, it aims lower in proportion, down to this share.
_FULL_REACH, _LEAST_SHARE = 30.0, 1e-3
# Pairs up to this size, and this work in their whole kernel, are first tried in one block.
_SMALL_SIZE = 640
_SMALL_WORK = 4e7
_SMALL_STEPS_PER_SAMPLE = 16


class Settings(NamedTuple):
    tol: float
    max_iterations: int | None
    budget: float
    shrinking: bool
    seed: int


class Machine(NamedTuple):
    """What separates the first class of a pair, on the positive side, from the second."""

    #: Alpha times the sign, for the samples of the first class and then of the second.
    coefficients: Array
    intercept: float
    objective: float = 0.0
    gap: float = 0.0
    iterations: int = 0
    #: How `solve` ended, if it did not converge.
    failure: Result | None = None


class PairDual(Problem):
    """The dual over alpha. The error of a point is its violation, in units of the margin."""

    f: Quadratic

    def __init__(self, gram: Gram, signs: Array, limits: Array, budget: float) -> None:
        matrix = KernelMatrix(gram, signs, 1.0, budget, np.dtype(np.float64))
        super().__init__(Quadratic(matrix, -np.ones(gram.size)), BoxHyperplane(0.0, limits, signs))
        self._signs, self._everyone = signs, np.arange(gram.size)
        self._bounds = _bounds(signs, limits)

    def _survey(self, alpha: Array) -> tuple[Selection, float, float]:
        """With the violation and the objective."""
        gradient = self.f.matrix @ alpha - 1
        whole = Selection.create(self._signs * alpha, self._signs * gradient, *self._bounds, True)
        return whole, whole.survey(self._everyone), dot(alpha, gradient - 1) / 2

    @np.errstate(all="ignore")
    def certify(self, x: ArrayLike, x0: Array | None = None, tol: float = 0.0) -> Certificate:
        _, violation, objective = self._survey(np.asarray(x, np.float64))
        error = _STRICTNESS * violation if math.isfinite(objective) else math.inf
        return Certificate(objective, None, error)

    def machine(self, result: Result) -> Machine:
        whole, _, objective = self._survey(result.x)
        gap, failure = whole.gap_among(self._everyone), None if result.converged else result
        return Machine(whole.u, -whole.multiplier, -objective, gap, result.iterations, failure)


class _SmallPairs:
    """Takes a whole pair as one block. Starting a run would cost more than solving it."""

    def __init__(self, gram: Gram, largest: int) -> None:
        self.capacity = min(largest, _SMALL_SIZE, int(math.sqrt(_SMALL_WORK / gram.cost)))
        self._gram = gram

    @functools.cached_property
    def _scratch(self) -> tuple[Any, Block, Selection, Array]:
        u, gradient, lower, upper = np.zeros((4, self.capacity))
        whole = Selection.create(u, gradient, lower, upper, balanced=True)
        return self._gram.values(), Block.create(self.capacity), whole, np.arange(self.capacity)

    def attempt(
        self, members: Array, signs: Array, limits: Array, alpha: Array, tol: float, budget: int
    ) -> tuple[Machine, bool]:
        """Where a few steps for each sample lead, and whether that meets the tolerance."""
        (values, block, whole, positions), m = self._scratch, members.size
        everyone, linear = positions[:m], -signs
        whole.lower[:m], whole.upper[:m] = _bounds(signs, limits)
        whole.u[:m], whole.gradient[:m] = signs * alpha, linear
        values.fill(members, everyone, 1.0, members, block.matrix(m))
        block.open(whole, everyone)
        if alpha.any():
            block.write_back(whole, everyone, linear)
        steps = block.steps(min(budget, _SMALL_STEPS_PER_SAMPLE * m), WHOLE_BLOCK_SHARE * tol)
        objective = block.write_back(whole, everyone, linear)
        met = whole.survey(everyone) <= tol and math.isfinite(objective)
        gap = whole.gap_among(everyone)
        return Machine(whole.u[:m].copy(), -whole.multiplier, -objective, gap, steps), met


def train(
    gram: Gram,
    groups: list[Array],
    limits: Array,
    settings: Settings,
    start: Array | None = None,
    report: Callable[[int, float], None] | None = None,
) -> list[Machine]:
    """The machine for each pair of `groups`, which list the samples of each class.

    `start` holds alpha for each sample, in a row for each of the other classes. `report` hears of
    the pair's number and its violation as the work goes on.
    """
    small = _SmallPairs(gram, sum(sorted(group.size for group in groups)[-2:]))

    def fit(number: int, first: int, second: int) -> Machine:
        own, other = groups[first], groups[second]
        members = np.concatenate([own, other])
        if not (own.size and other.size):  # a class with no weight loses
            return Machine(np.zeros(members.size), float(np.sign(own.size - other.size)))
        signs, bounds, alpha = np.ones(members.size), limits[members], np.zeros(members.size)
        signs[own.size :] = -1.0
        if start is not None:
            alpha[: own.size], alpha[own.size :] = start[second - 1, own], start[first, other]
            _make_feasible(alpha, bounds, own.size)
        # At a small C all decision values lie close together, and so must the violation.
        reach = dot(bounds, gram.diagonal[members])
        violation = settings.tol / _STRICTNESS * min(max(reach / _FULL_REACH, _LEAST_SHARE), 1.0)
        budget, spent = settings.max_iterations, 0
        if budget is None:
            budget = default_budget(members.size)
        if members.size <= small.capacity:
            machine, met = small.attempt(members, signs, bounds, alpha, violation, budget)
            if report:
                report(number, violation)
            if met:
                return machine
            alpha, spent = abs(machine.coefficients), machine.iterations
        problem = PairDual(gram.take(members), signs, bounds, settings.budget)
        method = WorkingSet(
            violation=violation,
            shrinking=settings.shrinking,
            report=report and functools.partial(report, number),
        )
        options: dict[str, Any] = dict(tol=settings.tol, seed=settings.seed, warn=False)
        result = solve(problem, method, x0=alpha, max_iterations=budget - spent, **options)
        return problem.machine(dataclasses.replace(result, iterations=spent + result.iterations))

    return [fit(number, *pair) for number, pair in enumerate(class_pairs(len(groups)))]


def class_pairs(classes: int) -> list[tuple[int, int]]:
    """In LIBSVM's order."""
    return list(itertools.combinations(range(classes), 2))


def default_budget(samples: int) -> int:
    """LIBSVM's own limit on iterations, but less for small problems, which fail sooner."""
    return max(min(10**7, 10**4 * samples), 100 * samples)


def _bounds(signs: Array, limits: Array) -> tuple[Array, Array]:
    """Those of alpha times the sign."""
    ends = signs * limits
    return np.minimum(ends, 0.0), np.maximum(ends, 0.0)


def _make_feasible(alpha: Array, limits: Array, firsts: int) -> None:
    """Clip, and scale down the class with the larger sum. A projection would lose the zeros."""
    np.minimum(alpha, limits, out=alpha)
    sides = np.split(alpha, [firsts])
    total = min(side.sum() for side in sides)
    for side in sides:
        if side.sum() > total * (1 + 1e-13):
            side *= total / side.sum()
