"""What must hold on any convex problem. FASTPROX_TEST_CASES=10000 runs a long, wider set."""

import os

import numpy as np
import pytest

import fastprox as fp
from tests.random_problems import random_case

LONG = os.environ.get("FASTPROX_TEST_CASES")
SEEDS = range(int(LONG or 60))
METHODS = [fp.AcceleratedProximalGradient(restart=True), fp.CoordinateGradient()]
if LONG:  # each further method and precision has its own kernels to compile
    METHODS += [fp.ProximalGradient(), fp.AcceleratedCoordinateGradient(), fp.SAGA(), fp.SVRG()]


def excess_allowed(case, result, best):
    """How far above the optimum a converged result may be."""
    size = max(abs(best), abs(case.objective(np.zeros_like(result.x))))
    # A residual bounds the objective only through the condition number.
    rounding = max(
        1e-13, 4 * np.finfo(result.x.dtype).eps
    )  # another x may be that far outside a box
    return rounding * size + (30 * result.tol * size if result.gap is None else result.gap)


@pytest.mark.parametrize("seed", SEEDS)
def test_converged_is_earned_and_methods_agree(seed):
    case = random_case(seed, None if LONG else np.float64)
    problem = case.problem()
    results = [fp.solve(problem)]
    for method in METHODS:
        try:
            results.append(fp.solve(problem, method, max_epochs=1000, warn=False))
        except fp.NotApplicableError:
            assert case.loss is None  # a quadratic is no finite sum
    values = [case.objective(result.x) for result in results]
    best = min(*values, case.polished(results[0].x))
    for result, value in zip(results, values, strict=True):
        assert result.x.dtype == case.matrix.dtype
        assert result.status not in ("diverged", "unbounded"), (case, result)
        assert result.objective == pytest.approx(value, rel=1e-6, abs=1e-12), (case, result)
        if result.converged or result.gap is not None:
            assert value - best <= excess_allowed(case, result, best), (case, result)


@pytest.mark.parametrize("seed", SEEDS)
def test_rescaling_the_data_and_the_penalty_changes_nothing(seed):
    case = random_case(seed, None if LONG else np.float64)
    scaled = case.rescaled((1e-6, 1e-2, 1e3, 1e6)[seed % 4])
    first, second = fp.solve(case.problem()), fp.solve(scaled.problem())
    allowed = excess_allowed(case, first, first.objective) + excess_allowed(
        scaled, second, first.objective
    )
    rounding = 100 * np.finfo(case.matrix.dtype).eps * abs(first.objective)
    assert abs(second.objective - first.objective) <= allowed + rounding, (case, first, second)


def test_classes_that_a_box_all_but_separates_are_solved():
    assert fp.solve(random_case(3836).problem()).converged
