"""Proximal SVRG (Johnson and Zhang, 2013; Xiao and Zhang, 2014).

s = x_k, whenever k is a multiple of the period
d_k = the mean over batch k of (grad f_i(x_k) - grad f_i(s)) + grad f(s)
x_{k+1} = prox_{step g}(x_k - step d_k)
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from fastprox import checks
from fastprox.methods.base import State
from fastprox.methods.variance_reduced.base import VarianceReducedMethod
from fastprox.native import Array
from fastprox.problem import Problem

_NEVER = 2**62


@dataclass(frozen=True)
class SVRG(VarianceReducedMethod):
    """SVRG. With no `step` it is 1 / (5 L_max), which needs a `LinearFit`.

    `period` counts the iterations between snapshots: by default, two passes over the samples.
    """

    period: int | None = None

    step_factor: ClassVar[float] = 1 / 5

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.period is not None:
            self._set("period", min(checks.whole(self.period, "period", 1), _NEVER))

    def start(self, problem: Problem, x: Array, seed: int) -> State:
        return self._state(problem, x, seed, follows=False, period=self.period, passes=2)
