"""Limited-memory BFGS (Liu and Nocedal, 1989), for a smooth f with no g.

    x_{k+1} = x_k - t_k H_k grad f(x_k)

H_k is a multiple of the identity, updated by BFGS with the latest moves and changes of gradient.
t_k meets the weak Wolfe conditions, in a form that survives rounding in f (Hager and Zhang, 2005).
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fastprox import checks
from fastprox.methods.base import Method, State
from fastprox.native import Array, Mutable, aligned_zeros, jit, like
from fastprox.native.arrays import copy
from fastprox.problem import Problem
from fastprox.proximal import Zero

_DECREASE, _CURVATURE = 1e-4, 0.9
_MOST_TRIALS = 40


@dataclass(frozen=True)
class LBFGS(Method):
    """L-BFGS, which remembers `memory` moves. Each trial of its line search is an epoch."""

    memory: int = 20
    default_epochs: ClassVar[float] = 15_000

    def __post_init__(self) -> None:
        self._set("memory", checks.whole(self.memory, "memory", 1))

    def start(self, problem: Problem, x: Array, seed: int) -> State:
        if not isinstance(problem.g, Zero):
            raise checks.NotApplicableError(
                "LBFGS has no prox step, so it takes no g. Use AcceleratedProximalGradient."
            )
        checks.fits_in_memory(2 * self.memory * x.nbytes, f"LBFGS with memory={self.memory}")
        f, gradient = problem.f.gradients(x), aligned_zeros(x.size, x.dtype)
        value = f.evaluate(x, gradient)
        if not (math.isfinite(value) and np.isfinite(gradient).all()):
            raise ValueError("f or its gradient is NaN or infinite at the start x0")
        return QuasiNewtonState(
            x=x,
            f=f,
            value=value,
            gradient=gradient,
            moves=aligned_zeros((self.memory, x.size), x.dtype),
            changes=aligned_zeros((self.memory, x.size), x.dtype),
            products=np.zeros(self.memory),
            shares=np.zeros(self.memory),
            direction=aligned_zeros(x.size, x.dtype),
            trial=aligned_zeros(x.size, x.dtype),
            trial_gradient=aligned_zeros(x.size, x.dtype),
            resolution=float(np.finfo(x.dtype).eps) ** 0.75,
        )


@jit
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(a.size):
        total += np.float64(a[i]) * b[i]
    return total


@jit
def _add(a: Array, factor: float, b: Array, out: Array) -> None:
    """out = a + factor b."""
    own_factor = like(a, factor)
    for i in range(a.size):
        out[i] = a[i] + own_factor * b[i]


@jit
def _accumulate(factor: float, b: Array, out: Array) -> None:
    """out += factor b."""
    own_factor = like(out, factor)
    for i in range(out.size):
        out[i] += own_factor * b[i]


@jit
def _two_loops(rings: tuple[Array, ...], pairs: int, scale: float, direction: Array) -> None:
    """direction <- H direction. It is no method, so that it is compiled even for a Python f."""
    moves, changes, products, shares = rings
    oldest = max(pairs - products.size, 0)
    for pair in range(pairs - 1, oldest - 1, -1):
        k = pair % products.size
        shares[k] = _dot(moves[k], direction) / products[k]
        _accumulate(-shares[k], changes[k], direction)
    for i in range(direction.size):
        direction[i] *= scale
    for pair in range(oldest, pairs):
        k = pair % products.size
        _accumulate(shares[k] - _dot(changes[k], direction) / products[k], moves[k], direction)


class QuasiNewtonState(State):
    f: Any
    value: Mutable[float]
    gradient: Array
    #: Rings of the latest moves s and changes of gradient y, with each s'y.
    moves: Array
    changes: Array
    products: Array
    shares: Array
    pairs: Mutable[int] = 0
    #: The multiple of the identity that H starts from.
    scale: Mutable[float] = 0.0
    #: H times the gradient.
    direction: Array
    trial: Array
    trial_gradient: Array
    #: Values of f that differ by less than this fraction are lost in rounding.
    resolution: float
    evaluations: Mutable[int] = 0
    #: Whether not even the gradient's own direction leads downhill any more.
    stuck: Mutable[bool] = False

    @jit
    def advance(self, count: int) -> None:
        for _ in range(count):
            self.iterations += 1
            if self.stuck:
                self.evaluations += 1  # so that a budget of epochs still runs out
                self.settled = True
                continue
            self._aim()
            if not self._search():
                self.stuck = self.settled = self.pairs == 0
                self.pairs = 0
            if self.settled:
                break

    @jit
    def _aim(self) -> None:
        direction = self.direction
        copy(self.gradient, direction)
        if self.scale == 0:  # the first step aims to take a tenth off f
            square = _dot(direction, direction)
            self.scale = 0.1 * (abs(self.value) if self.value else 1.0) / square if square else 0.0
        rings = (self.moves, self.changes, self.products, self.shares)
        _two_loops(rings, self.pairs, self.scale, direction)

    @jit
    def _search(self) -> bool:
        """Move along the direction, if some step meets the conditions."""
        fall = _dot(self.gradient, self.direction)
        step, low, high = 1.0, 0.0, np.inf
        for _ in range(_MOST_TRIALS):
            self.evaluations += 1
            _add(self.x, -step, self.direction, self.trial)
            value = self.f.evaluate(self.trial, self.trial_gradient)
            trial_fall, gain = _dot(self.trial_gradient, self.direction), self.value - value
            if not fall > 0:
                break
            if abs(gain) <= self.resolution * abs(self.value):
                gain = step * (fall + trial_fall) / 2  # exact for a quadratic
            if not (gain >= _DECREASE * step * fall and abs(trial_fall) + gain < np.inf):
                # The minimum of the parabola through both values, kept well inside the bracket.
                best = step * fall / (2 * (step * fall - gain)) if gain < step * fall else 0.0
                high, share = step, 0.5 if low else min(max(best, 0.1), 0.5)
                step = low + share * (high - low)
            elif trial_fall > _CURVATURE * fall:
                low = step
                step = 4 * step if high == np.inf else (low + high) / 2
            else:
                self._accept(value)
                return True
        if low == 0 or high < np.inf:
            return False
        # f fell steeply at every trial. Take the longest, and have `solve` see if f is unbounded.
        self.scale *= low
        self.settled = True
        self._accept(value)
        return True

    @jit
    def _accept(self, value: float) -> None:
        k = self.pairs % self.products.size
        _add(self.trial, -1.0, self.x, self.moves[k])
        _add(self.trial_gradient, -1.0, self.gradient, self.changes[k])
        copy(self.trial, self.x)
        copy(self.trial_gradient, self.gradient)
        self.value = value
        product = self.products[k] = _dot(self.moves[k], self.changes[k])
        square = _dot(self.changes[k], self.changes[k])
        if product > 0 and square > 0:
            self.scale = product / square
            self.pairs += 1
        else:  # the pair shows no curvature, and has replaced the oldest
            self.pairs = 0

    def epochs(self) -> float:
        return float(self.evaluations)

    def iterations_within(self, epochs: float) -> int:
        return max(1, math.floor(epochs / 2)) if epochs >= 1 else 0
