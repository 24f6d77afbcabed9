"""Accelerated proximal gradient (Beck and Teboulle, 2009), with x_{-1} = x_0.

    y_k = x_k + beta_k (x_k - x_{k-1})
    x_{k+1} = prox_{step g}(y_k - step grad f(y_k))

    "nesterov":         beta_k = (t_k - 1) / t_{k+1},
                        t_0 = 1,  t_{k+1} = (1 + sqrt(1 + 4 t_k^2)) / 2
    "strongly-convex":  beta_k = (1 - sqrt(mu step)) / (1 + sqrt(mu step))

A restart (O'Donoghue and Candes, 2015) drops the momentum when it points uphill, that is, when
(y_k - x_{k+1})'(x_{k+1} - x_k) > 0.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fastprox import checks
from fastprox.methods.base import Method, State
from fastprox.methods.forward_backward import FullGradientState, forward_backward
from fastprox.native import Array, Mutable, jit, like
from fastprox.problem import Problem


@dataclass(frozen=True)
class AcceleratedProximalGradient(Method):
    """APG. `step` is as in `ProximalGradient`; with no `mu`, that of f is computed if needed."""

    step: float | None = None
    momentum: Literal["nesterov", "strongly-convex"] = "nesterov"
    mu: float | None = None
    restart: bool = False

    def __post_init__(self) -> None:
        checks.choice(self.momentum, "momentum", ("nesterov", "strongly-convex"))
        if self.restart not in (True, False):
            raise TypeError(f"restart must be True or False, got {self.restart!r}")
        if self.step is not None:
            self._set("step", checks.positive(self.step, "step"))
        if self.mu is not None:
            self._set("mu", checks.positive(self.mu, "mu"))
            if self.momentum == "nesterov":
                raise ValueError('mu is used only with momentum="strongly-convex"')

    def start(self, problem: Problem, x: Array, seed: int) -> State:
        mu = 0.0
        if self.momentum == "strongly-convex":
            known = self.mu or problem.f.strong_convexity
            if not known:
                raise checks.NotApplicableError(
                    f'momentum="strongly-convex" needs mu > 0, and mu is '
                    f"{'unknown' if known is None else 'zero to rounding'} for this f. "
                    'Use momentum="nesterov" with restart=True, or give mu.'
                )
            mu = known
        # Without restarts, the rate holds only for steps that never grow.
        rule = forward_backward(problem, x, self.step, growth=1.1 if self.restart else 1.0)
        return AcceleratedState(
            x=x, rule=rule, previous=x.copy(), y=x.copy(), mu=mu, restart=bool(self.restart)
        )

    def step_is_too_long(self, problem: Problem) -> bool:
        return self.step is not None and self.step * (problem.f.lipschitz or 0) > 4 / 3


@jit
def _extrapolate(x: Array, previous: Array, beta: float, y: Array) -> None:
    """Write y, and make `previous` the present x."""
    own_beta = like(x, beta)
    for i in range(x.size):
        y[i] = x[i] + own_beta * (x[i] - previous[i])
        previous[i] = x[i]


@jit
def _points_uphill(y: Array, x: Array, previous: Array) -> bool:
    product = 0.0
    for i in range(x.size):
        product += np.float64(y[i] - x[i]) * (x[i] - previous[i])
    return product > 0


class AcceleratedState(FullGradientState):
    previous: Array
    y: Array
    #: Zero selects Nesterov's sequence.
    mu: float
    restart: bool
    t: Mutable[float] = 1.0

    @jit
    def advance(self, count: int) -> None:
        for _ in range(count):
            next_t = (1 + math.sqrt(1 + 4 * self.t * self.t)) / 2
            beta = (self.t - 1) / next_t
            if self.mu > 0 and self.t > 1:
                root = math.sqrt(min(self.mu * self.rule.step, 1.0))
                beta = (1 - root) / (1 + root)
            _extrapolate(self.x, self.previous, beta, self.y)
            self.rule.apply(self.y, self.x)
            uphill = self.restart and _points_uphill(self.y, self.x, self.previous)
            self.t = 1.0 if uphill else next_t
            self.iterations += 1
