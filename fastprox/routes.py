"""Which method `solve` takes when none is named."""

from __future__ import annotations

from fastprox.methods import LBFGS, AcceleratedProximalGradient, CoordinateNewton, Method
from fastprox.problem import Problem
from fastprox.proximal import Zero
from fastprox.smooth import Quadratic
from fastprox.smooth.dense_matrix import DenseMatrix


def fastest_method(problem: Problem, tol: float) -> Method:
    """The method that is expected to reach `tol` soonest."""
    if method := _specialised(problem, tol):
        return method
    if CoordinateNewton.suits(problem):
        return CoordinateNewton()
    if isinstance(problem.g, Zero):
        return LBFGS()
    return AcceleratedProximalGradient(restart=True)


def _specialised(problem: Problem, tol: float) -> Method | None:
    """Each family is imported only for problems that may be its own, since that takes a while."""
    if not isinstance(problem.f, Quadratic):
        from fastprox.methods import linear

        return linear.route(problem, tol)
    if type(problem.f.matrix) is DenseMatrix and problem.g.separable:
        return None
    from fastprox.methods import svm

    return svm.route(problem, tol)
