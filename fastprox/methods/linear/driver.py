"""The state of the methods for linear models, whose iterations are steered from Python."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from fastprox import checks
from fastprox.methods.base import Method, State
from fastprox.methods.linear.subproblem import CALL_WORK
from fastprox.native import Array
from fastprox.smooth.linear.design import Design

#: The most work in one iteration, in the units of `Design.work`: about a tenth of a second.
SLICE = 1e8


@dataclass(frozen=True)
class Aiming(Method):
    """A method that may be told `tol`, the relative gap wanted, so as to do no more than needed.

    It asks to be judged when its own estimate meets `tol`, or with none, after every step.
    """

    tol: float | None = None
    settles_below = math.inf

    def __post_init__(self) -> None:
        if self.tol is not None:
            self._set("tol", checks.non_negative(self.tol, "tol"))


class Search(ABC):
    """Makes the iterations. `x` is replaced, never written to."""

    def __init__(self, x: Array, design: Design, tol: float | None) -> None:
        self.x, self.work, self.epoch_work = x, 0.0, 2 * design.work + CALL_WORK
        #: The method's own estimate of the relative gap.
        self.error = math.inf
        self.tol = self._goal = tol
        self.successor: Search | None = None

    @abstractmethod
    def iterate(self) -> bool:
        """Make one iteration, and say whether x should now be judged."""

    def hand_over(self, successor: Search) -> None:
        """Let another search make the remaining iterations."""
        self.successor, successor.work = successor, self.work

    def aim(self) -> float:
        """The relative gap to work towards. A run that goes on past it has set itself a new one."""
        if self._goal and self.error <= self._goal:
            self._goal = 1e-2 * self.error
        return self._goal or 0.0

    def has_arrived(self) -> bool:
        return self._goal is None or self.error <= self._goal


class SearchState(State):
    search: Search

    @np.errstate(all="ignore")
    def advance(self, count: int) -> None:
        for _ in range(count):
            self.settled = self.search.iterate()
            self.x, self.search = self.search.x, self.search.successor or self.search
            self.iterations += 1
            if self.settled:
                return

    def estimated_error(self) -> float:
        return self.search.error

    def epochs(self) -> float:
        return max(self.search.work / self.search.epoch_work, self.iterations)

    def iterations_within(self, epochs: float) -> int:
        each = self.epochs() / self.iterations if self.iterations else 8
        return max(int(epochs >= 1), int(epochs / each / 2))
