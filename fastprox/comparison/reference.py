"""The solution that answers are measured against, and the evidence that it is one."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastprox import checks
from fastprox.native import Array, work_clock
from fastprox.problem import Problem
from fastprox.result import Status
from fastprox.run import Run, check_problem
from fastprox.solve import solve

# The tolerance to ask of `solve`, and the residual that then counts as rounding level.
_TIGHT = {np.dtype(np.float64): (1e-13, 1e-13), np.dtype(np.float32): (1e-6, 1e-6)}
_FRUITLESS_ROUNDS = 2


@dataclass(frozen=True, eq=False)
class Reference:
    """A solution `x` with its objective, relative optimality residual and duality gap.

    Where only the optimal value is known, the others are None.
    """

    objective: float
    x: Array | None = field(default=None, repr=False)
    residual: float | None = None
    gap: float | None = None

    @classmethod
    def at(cls, problem: Problem, x: ArrayLike) -> Reference:
        """The point x, with the evidence computed afresh."""
        x = checks.vector(x, "reference", problem.size).copy()
        certificate = problem.certify(x)
        if not math.isfinite(certificate.objective):
            raise ValueError("reference is no solution: the objective is not finite there")
        return cls(certificate.objective, x, problem.residual(x), certificate.gap)

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Reference:
        x, residual, gap = fields["x"], fields["residual"], fields["gap"]
        return cls(
            float(fields["objective"]),
            None if x is None else np.array(x, float),
            None if residual is None else float(residual),
            None if gap is None else float(gap),
        )


def find_reference(
    problem: Problem, *, x0: ArrayLike | None = None, max_time: float = 60.0
) -> Reference:
    """Solve as exactly as the precision allows, in about `max_time` seconds at most."""
    check_problem(problem)
    start = problem.start(x0)
    tol, rounding_level = _TIGHT[start.dtype]
    deadline = work_clock() + checks.positive(max_time, "max_time")
    result = solve(problem, x0=start, tol=tol, max_time=max_time, warn=False)
    if result.status in (Status.UNBOUNDED, Status.DIVERGED):
        raise ValueError(f"the problem has no solution to compare against. {result.message}")
    best, least = result.x, problem.residual(result.x)
    # A duality gap can be the square of the distance, so go on while the residual still falls.
    run, fruitless = None, 0
    while least > rounding_level and fruitless < _FRUITLESS_ROUNDS and work_clock() < deadline:
        run = run or Run(problem, result.method, x0=best)
        count = max(2, result.iterations // 2, run.iterations)
        run.advance_within(count, deadline - work_clock(), until_settled=True)
        if run.status != Status.RUNNING:
            break
        residual = problem.residual(run.x)
        fruitless = 0 if residual < least / 2 else fruitless + 1
        if residual < least:
            best, least = run.x, residual
    return Reference.at(problem, best)
