"""What SG and Adam share: the schedule of steps, and the loop over batches."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastprox import checks
from fastprox.methods.stochastic.base import StochasticState
from fastprox.native import Array, inline, jit, like
from fastprox.native.simd import select


def fraction(value: Any, name: str) -> float:
    """A number from zero up to, but not including, one."""
    if (checked := checks.non_negative(value, name)) >= 1:
        raise ValueError(f"{name} must be below 1, got {value}")
    return checked


@inline
def flushed(value: float) -> float:
    """Zero for a subnormal number. Decaying means get stuck on those, which many CPUs find slow."""
    return select(abs(value) < np.finfo(value).tiny, like(value, 0), value)  # type: ignore[call-overload]


class ScheduledState(StochasticState):
    """Takes the steps step / (1 + decay k). A subclass gives `update(batch, step)` or `descend`."""

    step: float
    decay: float

    @jit
    def advance(self, count: int) -> None:
        goal = self.iterations + count
        while self.iterations < goal:
            length, drawn = self.batches.draw(goal - self.iterations)
            steps, first = self.batches.steps[:drawn], self.iterations
            for k in range(drawn):
                steps[k] = self.step / (1 + self.decay * (first + k)) if self.decay else self.step
            self.descend(self.batches.indices[:length], steps)
            self.iterations += drawn

    @inline
    def descend(self, indices: Array, steps: Array) -> None:
        """Take a block of steps."""
        size = self.batches.size
        for k in range(steps.size):
            self.update(indices[k * size : (k + 1) * size], steps[k])
