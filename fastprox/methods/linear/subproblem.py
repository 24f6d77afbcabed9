"""The quadratic model that a proximal Newton step minimises, and what its solvers share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

from fastprox.native import Array
from fastprox.smooth.linear import hessian
from fastprox.smooth.linear.design import Design
from fastprox.smooth.linear.penalty import Penalty

#: The step along a coordinate on which f has no curvature: long enough to reach any kink or bound.
FLAT_STEP = 1e150
#: A round of calls from Python, in the units of `Design.work`.
CALL_WORK = 2e4


@dataclass
class Subproblem:
    """Minimise gradient'd + d'Hd / 2 + g(start + d) over some `coordinates` of x.

    `design` maps just those, and H is its Hessian for the `curvatures`.
    """

    design: Design
    coordinates: Array
    penalty: Penalty
    start: Array
    gradient: Array
    curvatures: Array
    #: The fraction to which a solver should cut its residual.
    reduction: float

    def weighted_scores(self, move: Array) -> Array:
        """The change in the slopes that this move makes."""
        return hessian.applied(self.curvatures, self.design.forward(move))


class Solver(ABC):
    """Improves `values`, which is start + d, in pieces short enough for Ctrl-C to wait for."""

    sub: Subproblem
    values: Array
    done: bool = False

    @abstractmethod
    def advance(self, budget: float) -> float:
        """Make some progress, with about this much work at most, and give the work that it took."""
