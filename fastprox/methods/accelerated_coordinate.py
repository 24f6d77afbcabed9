"""Accelerated coordinate descent: APPROX (Fercoq and Richtarik, 2015), for a convex separable g.

With n coordinates, t_0 = 1 / n and z_0 = x_0, one iteration draws an index i and sets

    y = (1 - t) x + t z
    z_i' = prox_{step g_i}(z_i - step (grad f(y))_i),  with step = 1 / (n t L_i)
    x' = y + n t (z' - z)
    t' = (sqrt(t^4 + 4 t^2) - t^2) / 2

Writing y = t^2 u + z leaves one entry of u and one of z to change, so that an iteration costs one
column. A restart begins again from x. The period between restarts doubles whenever x has moved
more than a third as far as in the period before, so no constant of the problem is needed.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastprox import checks
from fastprox.methods.base import Method, State, inverse_curvature
from fastprox.methods.coordinate_gradient import require_separable
from fastprox.native import Array, Mutable, Sampler, jit
from fastprox.problem import Problem
from fastprox.proximal.rules import VANISHING_STEP
from fastprox.smooth.coordinate_pairs import coordinate_pair

__all__ = ["AcceleratedCoordinateGradient"]

_FIRST_PERIOD_IN_EPOCHS = 4
_CONTRACTION = 1 / 3
_EPOCHS_PER_REFRESH = 64
_DRAWS_PER_BLOCK = 256
_NEVER = 2**62


@dataclass(frozen=True)
class AcceleratedCoordinateGradient(Method):
    """ACG, on a `Quadratic` or a `LinearFit`. Without `restart` its rate is only 1 / k^2."""

    restart: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.restart, bool | np.bool_):
            raise TypeError(f"restart must be True or False, got {self.restart!r}")

    @property
    def random(self) -> bool:
        return True

    def start(self, problem: Problem, x: Array, seed: int) -> State:
        name = type(self).__name__
        require_separable(problem, name)
        if not problem.g.convex:
            raise checks.NotApplicableError(f"{name} needs a convex g. Use CoordinateGradient.")
        # x is a sum of two terms that may nearly cancel, so the state is float64 for any problem.
        z, u = x.astype(np.float64), np.zeros(x.size)
        f, g = coordinate_pair(problem.f, name), problem.g.compile(x.size, z.dtype)
        _combine(g, 0.0, u, z, z)  # x stays feasible only if it starts so
        f.refresh(u, z)
        period = _FIRST_PERIOD_IN_EPOCHS * x.size if self.restart else _NEVER
        return AcceleratedCoordinateState(
            x=z,
            u=u,
            origin=z.copy(),
            single=x.dtype == np.float32,
            f=f,
            g=g,
            steps=inverse_curvature(problem.f.coordinate_lipschitz, z.dtype),
            sampler=Sampler.create(x.size, "random", seed),
            drawn=np.empty(_DRAWS_PER_BLOCK, np.int64),
            t=1 / x.size,
            period=period,
            next_restart=period,
        )


@jit
def _combine(g: Any, weight: float, u: Array, z: Array, out: Array) -> None:
    """out = weight u + z, put back in the domain of g if rounding has left that."""
    for i in range(z.size):
        out[i] = weight * u[i] + z[i]
        if g.value_at(i, out[i], 0.0) == np.inf:
            out[i] = g.prox_at(i, out[i], VANISHING_STEP)


class AcceleratedCoordinateState(State):
    """`x` holds z. The iterate is `weight` * u + z."""

    u: Array
    #: The iterate at the last restart.
    origin: Array
    single: bool
    f: Any
    g: Any
    steps: Array
    sampler: Sampler
    drawn: Array
    t: Mutable[float]
    period: Mutable[int]
    next_restart: Mutable[int]
    weight: Mutable[float] = 0.0
    last_move: Mutable[float] = math.inf

    @jit
    def advance(self, count: int) -> None:
        refresh = _EPOCHS_PER_REFRESH * max(self.x.size, _DRAWS_PER_BLOCK)
        while count > 0:
            due = min(refresh - self.iterations % refresh, self.next_restart - self.iterations)
            indices = self.drawn[: min(count, self.drawn.size, due)]
            self.sampler.fill(indices)
            self._update(indices)
            self.iterations += indices.size
            count -= indices.size
            if self.iterations == self.next_restart:
                self._restart()
            if indices.size == due:
                self.f.refresh(self.u, self.x)

    @jit
    def _update(self, indices: Array) -> None:
        z, u, t, weight = self.x, self.u, self.t, self.weight
        for k in range(indices.size):
            i, weight, pace = np.uint64(indices[k]), t * t, z.size * t
            step = self.steps[i] / pace
            moved = z[i] - step * self.f.partial(indices[k], weight)
            new = self.g.prox_at(indices[k], moved, step)
            if new != z[i]:
                change = new - z[i]
                lag = change * (pace - 1) / weight
                z[i], u[i] = new, u[i] + lag
                self.f.move(indices[k], lag, change)
            t *= math.sqrt(1 + weight / 4) - t / 2
        self.t, self.weight = t, weight

    @jit
    def _restart(self) -> None:
        z, square = self.x, 0.0
        _combine(self.g, self.weight, self.u, z, z)
        for i in range(z.size):
            square += (z[i] - self.origin[i]) ** 2 / self.steps[i]
            self.origin[i], self.u[i] = z[i], 0.0
        move = math.sqrt(square)
        if move > _CONTRACTION * self.last_move:
            # A longer period moves further, so its first move is not held against it.
            self.period, move = min(2 * self.period, _NEVER // 2), np.inf
        self.t, self.last_move = 1 / z.size, move
        self.next_restart += self.period

    def point(self) -> Array:
        _combine(self.g, self.weight, self.u, self.x, out := np.empty_like(self.x))
        with np.errstate(over="ignore"):
            return out.astype(np.float32) if self.single else out

    def epochs(self) -> float:
        return self.iterations / self.x.size

    def iterations_within(self, epochs: float) -> int:
        return math.floor(epochs * self.x.size + 1e-6)
