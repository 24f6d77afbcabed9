"""Methods for linear models, and the choice among them."""

from __future__ import annotations

from fastprox.methods.base import Method
from fastprox.methods.linear.proximal_newton import ProximalNewton
from fastprox.problem import Problem

__all__ = ["ProximalNewton"]


def route(problem: Problem, tol: float) -> Method | None:
    """The method of this family that suits the problem, if one does."""
    return ProximalNewton(tol) if ProximalNewton.suits(problem) else None
