"""The step y -> prox(y - step grad f(y)) that PG and APG share, at a fixed or a searched length."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fastprox.methods.base import State, inverse_curvature
from fastprox.native import Array, Mutable, Struct, aligned_zeros, jit, like
from fastprox.native.arrays import copy
from fastprox.problem import Problem, local_curvature

_MOST_HALVINGS = 100


@jit
def _descend(y: Array, gradient: Array, step: float, out: Array) -> None:
    own_step = like(y, step)
    for i in range(y.size):
        out[i] = y[i] - own_step * gradient[i]


class FixedStep(Struct):
    """One gradient a step."""

    f: Any
    g: Any
    gradient: Array
    forward: Array
    step: Mutable[float]
    gradients: Mutable[int] = 0

    @jit
    def apply(self, y: Array, out: Array) -> None:
        """Write the step from y to `out`, which may be y."""
        self.f.gradient(y, self.gradient)
        self.gradients += 1
        _descend(y, self.gradient, self.step, self.forward)
        self.g.prox(self.forward, self.step, out)


@jit
def _equal(a: Array, b: Array) -> bool:
    differences = 0
    for i in range(a.size):
        differences += a[i] != b[i]
    return differences == 0


@jit
def _moves(y: Array, at_y: Array, z: Array, at_z: Array) -> tuple[float, float, float]:
    """With d = z - y: |d|^2, the slope along d at y, and its rise from y to z."""
    square = slope = rise = 0.0
    for i in range(y.size):
        d = np.float64(z[i]) - y[i]
        square += d * d
        slope += d * at_y[i]
        rise += d * (np.float64(at_z[i]) - at_y[i])
    return square, slope, rise


class Backtracking(FixedStep):
    """Halves the step until f lies under its quadratic model (Beck and Teboulle, 2009)."""

    #: The last point tried, with f and its gradient there. PG's next step starts from it.
    trial: Array
    trial_gradient: Array
    trial_value: Mutable[float]
    growth: float
    #: Values of f that differ by less than this fraction are lost in rounding.
    resolution: float

    @jit
    def apply(self, y: Array, out: Array) -> None:
        value = np.nan
        if not _equal(y, self.trial):
            value = self.f.evaluate(y, self.gradient)
            self.gradients += 1
        if not abs(value) < np.inf:  # known already, or momentum has left the domain of f
            value = self.trial_value
            copy(self.trial, y)
            copy(self.trial_gradient, self.gradient)
        for _ in range(_MOST_HALVINGS):
            step = self.step
            _descend(y, self.gradient, step, self.forward)
            self.g.prox(self.forward, step, self.trial)
            self.trial_value = self.f.evaluate(self.trial, self.trial_gradient)
            self.gradients += 1
            square, slope, rise = _moves(y, self.gradient, self.trial, self.trial_gradient)
            excess = self.trial_value - value - slope
            if abs(excess) <= self.resolution * max(abs(value), abs(self.trial_value)) < np.inf:
                excess = rise / 2  # the same for a quadratic, and free of cancellation
            if 2 * step * excess <= square and abs(excess) < np.inf:
                if square > 0 and 2 * step * self.growth * excess <= square:
                    self.step = step * self.growth
                break
            self.step = step / 2
        copy(self.trial, out)


def forward_backward(problem: Problem, x: Array, step: float | None, growth: float) -> FixedStep:
    """The given step, else 1/L, else backtracking that lengthens by `growth` when it can."""
    f = problem.f
    shared: dict[str, Any] = {
        "g": problem.g.compile(x.size, x.dtype),
        "gradient": aligned_zeros(x.size, x.dtype),
        "forward": aligned_zeros(x.size, x.dtype),
    }
    if step is None and f.lipschitz is not None:
        step = float(inverse_curvature(f.lipschitz, x.dtype))
    if step is not None:
        return FixedStep(f=f.gradients_for_prox(x, problem.g, step), step=step, **shared)
    value, gradient = f.evaluate(x)
    if not (math.isfinite(value) and np.isfinite(gradient).all()):
        raise ValueError("f or its gradient is NaN or infinite at the start x0")
    return Backtracking(
        f=f.gradients(x),
        step=1 / local_curvature(f, x, gradient),
        trial=x.copy(),
        trial_gradient=gradient.astype(x.dtype),
        trial_value=value,
        growth=growth,
        resolution=float(np.finfo(x.dtype).eps) ** 0.6,
        **shared,
    )


class FullGradientState(State):
    """Counts each evaluation of the gradient as an epoch."""

    rule: FixedStep

    @property
    def f(self) -> Any:
        return self.rule.f

    def epochs(self) -> float:
        return float(self.rule.gradients)

    def iterations_within(self, epochs: float) -> int:
        if isinstance(self.rule, Backtracking) and epochs >= 1:
            return max(1, math.floor(epochs / 4))
        return math.floor(epochs)
