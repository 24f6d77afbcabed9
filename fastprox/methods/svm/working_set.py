"""Decomposition for a quadratic over a box, with or without a constraint on a signed sum.

Each round takes a few hundred of the worst violators, nearly solves the problem on them by steps on
pairs, and then updates the gradient in one pass. Coordinates that rest at a bound are set aside
until the end (Joachims, 1999). Q is never needed whole.

One iteration is one pair step, one Newton step, or one slice of a long product with Q.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

from fastprox import checks
from fastprox.methods.base import Method, State
from fastprox.methods.svm.form import form_of
from fastprox.methods.svm.rounds import Goal, Rounds
from fastprox.native import Array
from fastprox.problem import Problem


@dataclass(frozen=True)
class WorkingSet(Method):
    """What `solve` picks for a kernel SVM.

    It asks to be judged when its relative duality gap is `tol` or, if `violation` is given, when
    the optimality conditions hold that closely; and again after each further three digits.
    `report` is called after each round with that measure.
    """

    tol: float = 1e-3
    violation: float | None = None
    shrinking: bool = True
    report: Callable[[float], None] | None = field(default=None, compare=False, repr=False)

    settles_below: ClassVar[float] = math.inf

    def __post_init__(self) -> None:
        self._set("tol", checks.non_negative(self.tol, "tol"))
        if self.violation is not None:
            self._set("violation", checks.non_negative(self.violation, "violation"))

    @staticmethod
    def suits(problem: Problem) -> bool:
        return form_of(problem) is not None

    @property
    def random(self) -> bool:
        return True

    def start(self, problem: Problem, x: Array, seed: int) -> State:
        if (form := form_of(problem)) is None:
            raise checks.NotApplicableError(
                "WorkingSet needs a Quadratic f, and a g that is linear on a finite box. A "
                "hyperplane may cut the box, if its normal's entries are all of one size."
            )
        goal = (
            Goal(self.tol, by_gap=True) if self.violation is None else Goal(self.violation, False)
        )
        return WorkingSetState(
            x=x, rounds=Rounds(problem, form, x, seed, goal, self.shrinking, self.report)
        )


class WorkingSetState(State):
    """Interpreted: a round is a few long kernels, and each compiles only if it is needed."""

    rounds: Any

    def advance(self, count: int) -> None:
        made, self.settled = self.rounds.advance(count)
        self.iterations += made

    def point(self) -> Array:
        return self.rounds.point().astype(self.x.dtype)

    def estimated_error(self) -> float:
        return self.rounds.error

    def epochs(self) -> float:
        return self.rounds.work / self.rounds.epoch_work

    def iterations_within(self, epochs: float) -> int:
        return max(int(epochs >= 1), math.floor(epochs * self.rounds.steps_per_epoch))
