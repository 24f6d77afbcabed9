"""Coordinate proximal gradient, for a separable g. One iteration draws one index i, and sets

x_i <- prox_{step_i g_i}(x_i - step_i (grad f(x))_i)
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastprox import checks
from fastprox.methods.base import Method, State, inverse_curvature
from fastprox.native import SAMPLINGS, Array, Sampler, Sampling, jit, like
from fastprox.problem import Problem

_EPOCHS_PER_REFRESH = 64
_DRAWS_PER_BLOCK = 256


@dataclass(frozen=True)
class CoordinateGradient(Method):
    """CG. `step` is "coordinate" (1/Q_ii), "global" (1/L), a number, or one for each coordinate."""

    step: Any = "coordinate"
    sampling: Sampling = "random"

    def __post_init__(self) -> None:
        checks.choice(self.sampling, "sampling", SAMPLINGS)
        if isinstance(self.step, str):
            checks.choice(self.step, "step", ("coordinate", "global"))
        else:
            step = checks.parameter(self.step, "step")
            checks.positive(np.min(step), "step")
            self._set("step", step if isinstance(step, float) else tuple(step.tolist()))

    def start(self, problem: Problem, x: Array, seed: int) -> State:
        require_separable(problem, "CoordinateGradient")
        return CoordinateState(
            x=x,
            f=problem.f.coordinates(x),
            g=problem.g.compile(x.size, x.dtype),
            steps=self._steps(problem, x),
            sampler=Sampler.create(x.size, self.sampling, seed),
            drawn=np.empty(_DRAWS_PER_BLOCK, np.int64),
        )

    def _steps(self, problem: Problem, x: Array) -> Array:
        step, f = self.step, problem.f
        if isinstance(step, tuple):
            return checks.vector(step, "step", x.size, x.dtype)
        if isinstance(step, str):
            curvature = f.lipschitz if step == "global" else f.coordinate_lipschitz
            step = inverse_curvature(curvature, x.dtype)
        return np.full(x.size, step, x.dtype)

    def step_is_too_long(self, problem: Problem) -> bool:
        if isinstance(self.step, str):
            return False
        return bool(np.any(np.asarray(self.step) * problem.f.coordinate_lipschitz >= 2))


def require_separable(problem: Problem, method: str) -> None:
    """Refuse a g that ties coordinates together."""
    if not problem.g.separable:
        raise checks.NotApplicableError(
            f"{method} needs a separable g, and {type(problem.g).__name__} is not separable. "
            "Use ProximalGradient or AcceleratedProximalGradient."
        )


@jit
def update_coordinates(f: Any, g: Any, x: Array, steps: Array, indices: Array) -> None:
    """Make one iteration for each index. A coordinate that stays put costs O(1) of a quadratic."""
    for k in range(indices.size):
        i = np.uint64(indices[k])  # unsigned, so that indexing does not test for wrap-around
        old, step = x[i], steps[i]
        new = like(x, g.prox_at(indices[k], like(x, old - step * f.partial(indices[k])), step))
        if new != old:
            x[i] = new
            f.move(indices[k], new - old)


class CoordinateState(State):
    f: Any
    g: Any
    steps: Array
    sampler: Sampler
    drawn: Array

    @jit
    def advance(self, count: int) -> None:
        period = _EPOCHS_PER_REFRESH * max(self.x.size, _DRAWS_PER_BLOCK)
        while count > 0:
            block = min(count, self.drawn.size, period - self.iterations % period)
            indices = self.drawn[:block]
            self.sampler.fill(indices)
            update_coordinates(self.f, self.g, self.x, self.steps, indices)
            self.iterations += block
            count -= block
            if self.iterations % period == 0:
                self.f.refresh(self.x)

    def epochs(self) -> float:
        return self.iterations / self.x.size

    def iterations_within(self, epochs: float) -> int:
        return math.floor(epochs * self.x.size + 1e-6)
