"""Stochastic gradient (Robbins and Monro, 1951), with d_k the mean gradient of batch k.

    step_k = step / (1 + decay k),  k = 0, 1, ...
    v_k = momentum v_{k-1} + d_k,  v_{-1} = 0
    x_{k+1} = prox_{step_k g}(x_k - step_k v_k)

With averaging (Polyak and Juditsky, 1992) it reports the mean of x_1, ..., x_k in place of x_k.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fastprox import checks
from fastprox.methods.base import State
from fastprox.methods.stochastic.base import StochasticMethod
from fastprox.methods.stochastic.update import ScheduledState, flushed, fraction
from fastprox.native import Array, Sampling, aligned_zeros, inline, like
from fastprox.problem import Problem


@dataclass(frozen=True)
class StochasticGradient(StochasticMethod):
    """SG. An iteration is one batch, and `decay` counts iterations, not epochs."""

    step: float
    decay: float = 0.0
    batch_size: int = 1
    sampling: Sampling = "random"
    momentum: float = 0.0
    average: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("step", checks.positive(self.step, "step"))
        self._set("decay", checks.non_negative(self.decay, "decay"))
        self._set("momentum", fraction(self.momentum, "momentum"))
        if not isinstance(self.average, bool | np.bool_):
            raise TypeError(f"average must be True or False, got {self.average!r}")

    def start(self, problem: Problem, x: Array, seed: int) -> State:
        f = self.finite_sum(problem)
        batches = self.batches(f, seed)
        if not (self.momentum or self.average):
            oracle = f.descent(x, problem.g, batches.size)
            return PlainState(
                x=oracle.w, samples=oracle, batches=batches, step=self.step, decay=self.decay
            )
        oracle = f.samples(x, problem.g, batches.size)
        w = oracle.w
        return SmoothedState(
            x=w,
            samples=oracle,
            batches=batches,
            step=self.step,
            decay=self.decay,
            momentum=self.momentum,
            velocity=aligned_zeros(w.size, w.dtype),
            total=aligned_zeros(w.size if self.average else 0, np.float64),
        )


class PlainState(ScheduledState):
    @inline
    def descend(self, indices: Array, steps: Array) -> None:
        self.samples.descend(indices, self.batches.size, steps)


class SmoothedState(ScheduledState):
    """With momentum or averaging, each step touches every coordinate."""

    momentum: float
    #: momentum * v, to which the next batch adds its gradient.
    velocity: Array
    #: The sum of the iterates; empty without averaging.
    total: Array

    @inline
    def update(self, batch: Array, step: float) -> None:
        w, velocity, total = self.x, self.velocity, self.total
        own_step, momentum = like(w, step), like(w, self.momentum)
        self.samples.add_gradient(w, batch, 1 / batch.size, velocity)
        for j in range(w.size):
            w[j] -= own_step * velocity[j]
            velocity[j] = flushed(momentum * velocity[j])
        self.samples.prox(step)
        for j in range(total.size):
            total[j] += w[j]

    def point(self) -> Array:
        if not (self.total.size and self.iterations):
            return super().point()
        return self.samples.flat((self.total / self.iterations).astype(self.x.dtype))
