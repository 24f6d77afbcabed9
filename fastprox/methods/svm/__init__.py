"""The working-set method for dual SVMs, and when `solve` takes it."""

from __future__ import annotations

from fastprox.methods.base import Method
from fastprox.methods.svm.working_set import WorkingSet
from fastprox.problem import Problem
from fastprox.proximal.box_hyperplane import BoxHyperplane
from fastprox.smooth.kernels import KernelMatrix, StoredKernelMatrix

__all__ = ["WorkingSet"]

# Up to this size, `CoordinateNewton` is the faster on a stored Q with no intercept.
_LARGEST_FOR_SWEEPS = 1000


def route(problem: Problem, tol: float) -> Method | None:
    """The method of this family that suits the problem, if one does."""
    matrix = getattr(problem.f, "matrix", None)
    large = isinstance(matrix, KernelMatrix) or (
        isinstance(matrix, StoredKernelMatrix) and matrix.size > _LARGEST_FOR_SWEEPS
    )
    if (large or isinstance(problem.g, BoxHyperplane)) and WorkingSet.suits(problem):
        return WorkingSet(tol)
    return None
