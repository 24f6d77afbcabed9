"""Methods for one family of problems, and the choice among them."""

from __future__ import annotations

from fastprox.methods.base import Method
from fastprox.problem import Problem


def route(problem: Problem, tol: float) -> Method | None:
    """The method of this family that suits the problem, if one does."""
    return None
