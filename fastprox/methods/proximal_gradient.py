"""Proximal gradient, which is gradient descent where there is no g.

x_{k+1} = prox_{step g}(x_k - step grad f(x_k))
"""

from __future__ import annotations

from dataclasses import dataclass

from fastprox import checks
from fastprox.methods.base import Method, State
from fastprox.methods.forward_backward import FullGradientState, forward_backward
from fastprox.native import Array, jit
from fastprox.problem import Problem


@dataclass(frozen=True)
class ProximalGradient(Method):
    """PG. With no `step` it is 1/L, or found by backtracking where L is unknown."""

    step: float | None = None

    def __post_init__(self) -> None:
        if self.step is not None:
            self._set("step", checks.positive(self.step, "step"))

    def start(self, problem: Problem, x: Array, seed: int) -> State:
        return ProximalGradientState(x=x, rule=forward_backward(problem, x, self.step, growth=1.25))

    def step_is_too_long(self, problem: Problem) -> bool:
        return self.step is not None and self.step * (problem.f.lipschitz or 0) > 2 - 1e-5


class ProximalGradientState(FullGradientState):
    @jit
    def advance(self, count: int) -> None:
        for _ in range(count):
            self.rule.apply(self.x, self.x)
            self.iterations += 1
