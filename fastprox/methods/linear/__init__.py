"""Methods for linear models, and the choice among them."""

from __future__ import annotations

from fastprox.methods.base import Method
from fastprox.methods.linear.augmented_lagrangian import AugmentedLagrangian, expected_work
from fastprox.methods.linear.dual_coordinate import DualCoordinate, visit_work
from fastprox.methods.linear.proximal_newton import ProximalNewton, hessian_is_cheap
from fastprox.methods.linear.svm import LinearSVM
from fastprox.problem import Problem
from fastprox.smooth.linear import LinearFit

__all__ = ["AugmentedLagrangian", "DualCoordinate", "LinearSVM", "ProximalNewton"]

# Sweeps take about ten passes to show whether they will win, too dear if Newton's
# method needs only the time of this many.
_SWEEPS_WORTH_TRYING = 60


def route(problem: Problem, tol: float) -> Method | None:
    """The method of this family that suits the problem, if one does."""
    if isinstance(problem, LinearSVM):
        design = problem.f.design
        sweeps = expected_work(design) / (design.samples * visit_work(design))
        return AugmentedLagrangian(tol) if sweeps <= _SWEEPS_WORTH_TRYING else DualCoordinate(tol)
    if not (isinstance(problem.f, LinearFit) and ProximalNewton.suits(problem)):
        return None
    design = problem.f.design
    # Rows are nearly orthogonal where they are sparse, or fewer than their entries.
    wide = design.data.sparse or design.features > design.samples
    if wide and not hessian_is_cheap(design, 25) and DualCoordinate.suits(problem):
        return DualCoordinate(tol)
    return ProximalNewton(tol)
