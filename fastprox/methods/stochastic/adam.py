"""Adam (Kingma and Ba, 2015), with d_k the mean gradient of batch k, for k = 1, 2, ...

    m_k = beta1 m_{k-1} + (1 - beta1) d_k
    v_k = beta2 v_{k-1} + (1 - beta2) d_k^2
    x_k = x_{k-1} - step_k (m_k / (1 - beta1^k)) / (sqrt(v_k / (1 - beta2^k)) + epsilon)

Here step_k = step / (1 + decay (k - 1)). Each coordinate thus has a step of its own, and a
separable g is applied with those steps (Melchior, Joseph and Moolekamp, 2019), which keeps the
problem's own solutions as the fixed points.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastprox import checks
from fastprox.methods.base import State
from fastprox.methods.stochastic.base import StochasticMethod
from fastprox.methods.stochastic.update import ScheduledState, flushed, fraction
from fastprox.native import (
    Array,
    Mutable,
    Sampling,
    Struct,
    aligned_zeros,
    at,
    inline,
    jit_with,
    like,
)
from fastprox.native.simd import select, sqrt
from fastprox.problem import Problem
from fastprox.proximal import Proximable, Zero
from fastprox.smooth.finite_sum import Samples


@dataclass(frozen=True)
class Adam(StochasticMethod):
    """Adam. An iteration is one batch. A g must be separable."""

    step: float = 0.001
    decay: float = 0.0
    batch_size: int = 1
    sampling: Sampling = "random"
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("step", checks.positive(self.step, "step"))
        self._set("decay", checks.non_negative(self.decay, "decay"))
        self._set("beta1", fraction(self.beta1, "beta1"))
        self._set("beta2", fraction(self.beta2, "beta2"))
        self._set("epsilon", checks.positive(self.epsilon, "epsilon"))

    def start(self, problem: Problem, x: Array, seed: int) -> State:
        f, g = self.finite_sum(problem), problem.g
        if not g.separable:
            raise checks.NotApplicableError(
                f"Adam has a step for each coordinate, so it needs a separable g, and "
                f"{type(g).__name__} is not. Use StochasticGradient."
            )
        batches = self.batches(f, seed)
        oracle = f.samples(x, Zero(), batches.size)
        w = oracle.w
        return AdamState(
            x=w,
            samples=oracle,
            batches=batches,
            entries=_on_entries(g, oracle),
            gradient=aligned_zeros(w.size, w.dtype),
            mean=aligned_zeros(w.size, w.dtype),
            square=aligned_zeros(w.size, w.dtype),
            step=self.step,
            decay=self.decay,
            beta1=self.beta1,
            beta2=self.beta2,
            epsilon=self.epsilon,
        )


class Unchanged(Struct):
    @inline
    def prox_at(self, j: int, v: float, step: float) -> float:
        return v


class Padded(Struct):
    """A separable g on the entries of a padded iterate."""

    g: Any
    #: The coordinate of x that each entry holds; zero, and not `used`, in the padding.
    coordinates: Array
    used: Array

    @inline
    def prox_at(self, j: int, v: float, step: float) -> float:
        moved = like(v, self.g.prox_at(at(self.coordinates, j), v, step))
        return select(at(self.used, j) != 0, moved, v)


def _on_entries(g: Proximable, oracle: Samples) -> Struct:
    """The `prox_at` of g for the entries of an oracle's iterate."""
    if isinstance(g, Zero):
        return Unchanged()
    w = oracle.w
    places = oracle.flat(np.arange(w.size))
    kernel = g.compile(places.size, w.dtype)
    if np.array_equal(places, np.arange(w.size)):
        return kernel
    coordinates, used = np.zeros(w.size, np.int64), np.zeros_like(w)
    coordinates[places], used[places] = np.arange(places.size), 1
    return Padded(g=kernel, coordinates=coordinates, used=used)


class AdamState(ScheduledState):
    #: g, on the entries of the oracle's layout.
    entries: Any
    gradient: Array
    mean: Array
    square: Array
    beta1: float
    beta2: float
    epsilon: float
    beta1_power: Mutable[float] = 1.0
    beta2_power: Mutable[float] = 1.0

    @jit_with(exact=True)
    def update(self, batch: Array, step: float) -> None:
        w, gradient, mean, square = self.x, self.gradient, self.mean, self.square
        self.samples.add_gradient(w, batch, 1 / batch.size, gradient)
        self.beta1_power = flushed(self.beta1_power * self.beta1)
        self.beta2_power = flushed(self.beta2_power * self.beta2)
        # With the bias corrections in `rate` and `boost`, an entry takes just one division.
        root = math.sqrt(1 - self.beta2_power)
        rate, boost = like(w, step * root), like(w, 1 / (1 - self.beta1_power))
        floor = like(w, max(self.epsilon * root, np.finfo(w.dtype).tiny))
        keep1, take1 = like(w, self.beta1), like(w, 1 - self.beta1)
        keep2, take2 = like(w, self.beta2), like(w, 1 - self.beta2)
        for j in range(w.size):
            d = gradient[j]
            m = flushed(keep1 * mean[j] + take1 * d)
            v = flushed(keep2 * square[j] + take2 * d * d)
            gradient[j], mean[j], square[j] = 0, m, v
            own_step = rate / (sqrt(v) + floor)
            # v - v is NaN once v has overflowed, which would otherwise freeze the entry unseen.
            w[j] = self.entries.prox_at(j, w[j] - own_step * (boost * m) + (v - v), own_step)
