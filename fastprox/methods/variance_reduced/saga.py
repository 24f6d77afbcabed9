"""SAGA (Defazio, Bach and Lacoste-Julien, 2014), with a_i = grad f_i(x_0) at first.

d_k = the mean over batch k of (grad f_i(x_k) - a_i) + the mean of all a_i
x_{k+1} = prox_{step g}(x_k - step d_k)
a_i = grad f_i(x_k), for each i in batch k
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from fastprox.methods.base import State
from fastprox.methods.variance_reduced.base import VarianceReducedMethod
from fastprox.native import Array
from fastprox.problem import Problem

# The mean of the a_i is kept by updates. Their rounding would otherwise bias it for good.
_PASSES_PER_RESUM = 16


@dataclass(frozen=True)
class SAGA(VarianceReducedMethod):
    """SAGA. With no `step` it is 1 / (3 L_max), which needs a `LinearFit`."""

    step_factor: ClassVar[float] = 1 / 3

    def start(self, problem: Problem, x: Array, seed: int) -> State:
        return self._state(problem, x, seed, follows=True, period=None, passes=_PASSES_PER_RESUM)
