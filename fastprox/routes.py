"""Which method `solve` takes when none is named."""

from __future__ import annotations

from fastprox.methods import AcceleratedProximalGradient, CoordinateNewton, Method, linear, svm
from fastprox.methods.quasi_newton import LBFGS
from fastprox.problem import Problem
from fastprox.proximal import Zero


def fastest_method(problem: Problem, tol: float) -> Method:
    """The method that is expected to reach `tol` soonest."""
    if method := svm.route(problem, tol) or linear.route(problem, tol):
        return method
    if CoordinateNewton.suits(problem):
        return CoordinateNewton()
    if isinstance(problem.g, Zero):
        return LBFGS()
    return AcceleratedProximalGradient(restart=True)
