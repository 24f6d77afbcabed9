"""What every smooth term f offers to users, to methods and to the certificate."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastprox import checks
from fastprox.native import Array
from fastprox.proximal import Proximable


class Gap(NamedTuple):
    """The objective, a bound on its distance above the optimum, and the size to compare that to."""

    objective: float
    gap: float
    scale: float


class Smooth(ABC):
    """A differentiable function f.

    Methods reach it through oracles: Structs with scratch space of their own, one for each run.
    """

    #: The length and precision of x. None leaves them to the start.
    size: int | None = None
    dtype: np.dtype[Any] | None = None
    convex: bool = True

    @abstractmethod
    def evaluate(self, x: Array) -> tuple[float, Array]:
        """f and its gradient at a checked x, afresh, in float64 if x is and the term can."""

    @abstractmethod
    def gradients(self, x: Array) -> Any:
        """An oracle for a run from x, with two methods that write the gradient at a point to `out`.

        They are `gradient(point, out)` and `evaluate(point, out)`, which also returns f.
        """

    def gradients_for_prox(self, x: Array, g: Proximable, step: float) -> Any:
        """Like `gradients`, but `gradient` need only give the right prox(point - step out)."""
        return self.gradients(x)

    def coordinates(self, x: Array) -> Any:
        """An oracle that follows x as its coordinates change.

        It has `partial(i)`, `move(i, change)`, and `refresh(x)`, which clears rounding drift.
        """
        raise checks.NotApplicableError(
            f"{type(self).__name__} has no cheap partial derivatives, so coordinate methods do not "
            "apply. Use ProximalGradient or AcceleratedProximalGradient."
        )

    def penalty(self, g: Proximable) -> Proximable:
        """g as it acts on all of x, where f has coordinates that go unpenalised."""
        return g

    def default_start(self, size: int, dtype: np.dtype[Any]) -> Array:
        """Where a run begins if no x0 is given."""
        return np.zeros(size, dtype)

    @property
    def lipschitz(self) -> float | None:
        """L, a Lipschitz constant of the gradient, if one is known."""
        return None

    @property
    def strong_convexity(self) -> float | None:
        """mu, the constant of strong convexity, if it is known."""
        return None

    @property
    def coordinate_lipschitz(self) -> Array | None:
        """A Lipschitz constant for each partial derivative along its own coordinate, if known."""
        return None

    def curvatures_near(self, x: Array, value: float, gradient: Array) -> Array | None:
        """The curvature along each coordinate near x, which makes residuals free of its units."""
        return self.coordinate_lipschitz

    @property
    def epoch_work(self) -> float:
        """Roughly the multiplications in one gradient. It spaces the checks for convergence."""
        return 1e6

    def duality_gap(self, g: Proximable, x: Array, slack: float, tol: float) -> Gap | None:
        """The gap of f + g at a float64 x, afresh, or None where this pair has none.

        A relative gap within `tol` need not be sharpened.
        """
        return None

    def flat_direction(self, guess: Array, effort: int) -> Array | None:
        """A direction near `guess` along which f is linear, if `effort` gradients can find one."""
        return None

    def value(self, x: ArrayLike) -> float:
        """f(x)."""
        return self.evaluate(self._checked(x))[0]

    def gradient(self, x: ArrayLike) -> Array:
        """The gradient at x."""
        return self.evaluate(self._checked(x))[1]

    def _checked(self, x: ArrayLike) -> Array:
        x = checks.vector(x, "x", self.size)
        return x.astype(np.float64, copy=False) if self.dtype == np.float64 else x
