"""What every proximable term g offers: a checked Python interface over a compiled one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastprox import checks
from fastprox.native import Array, Struct, jit, like


def rounding_slack(dtype: DTypeLike) -> float:
    """How far, relatively, a point of this precision may lie outside a set and count as inside."""
    return 4 * float(np.finfo(dtype).eps)  # type: ignore[arg-type]


class Proximable(ABC):
    """A function g whose proximal operator is cheap.

    `compile` gives a Struct with these methods, for vectors of one size and precision:

    - `prox(v, step, out)`, where `out` is not `v`;
    - `value(x, slack)` and `conjugate_value(y, slack)`, which take a point within the relative
      distance `slack` of their domain as inside it;
    - if g is separable, `prox_at(i, v, step)` and the others of `SeparableKernel`.
    """

    #: The length of x that the parameters fix, if they do.
    size: int | None = None
    convex: bool = True
    #: Whether g is a sum of functions of one coordinate each.
    separable: bool = False
    #: Whether the conjugate's value is known, and whether it is finite everywhere.
    has_conjugate: bool = True
    conjugate_is_finite: bool = False

    @abstractmethod
    def compile(self, size: int, dtype: np.dtype[Any]) -> Struct:
        """The compiled form, with scratch space of its own."""

    def closed_conjugate(self) -> Proximable | None:
        """The conjugate as a term of its own, where that is better than the Moreau identity."""
        return None

    def value(self, x: ArrayLike) -> float:
        """g(x), which is infinite outside a constraint by more than rounding."""
        x = checks.vector(x, "x", self.size)
        return float(self.compile(x.size, x.dtype).value(x, rounding_slack(x.dtype)))

    def prox(self, v: ArrayLike, step: float) -> Array:
        """The x that minimises g(x) + |x - v|^2 / (2 step)."""
        v = checks.vector(v, "v", self.size)
        out = np.empty_like(v)
        self.compile(v.size, v.dtype).prox(v, checks.positive(step, "step"), out)
        return out

    def __repr__(self) -> str:
        shown = {name: v for name, v in vars(self).items() if name[0] != "_" and name != "size"}
        with np.printoptions(threshold=6, edgeitems=2):
            return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in shown.items())})"


def common_size(**parameters: float | Array) -> int | None:
    """The length that the parameters which are vectors share; None if all are numbers."""
    sizes = {name: p.size for name, p in parameters.items() if isinstance(p, np.ndarray)}
    if len(set(sizes.values())) > 1:
        raise ValueError(f"parameters must have the same shape, got lengths {sizes}")
    return next(iter(sizes.values()), None)


def in_precision(parameter: float | Array, dtype: np.dtype[Any]) -> Any:
    """A number or vector for a kernel. What float32 cannot hold becomes infinite."""
    if dtype == np.float64:
        return parameter
    with np.errstate(over="ignore"):
        return np.asarray(parameter, dtype)[()]


class SeparableKernel(Struct):
    """The vector methods, from `prox_at`, `value_at` and `conjugate_at` of one coordinate."""

    @jit
    def prox(self, v: Array, step: float, out: Array) -> None:
        own_step = like(v, step)
        for i in range(v.size):
            out[i] = self.prox_at(i, v[i], own_step)

    @jit
    def value(self, x: Array, slack: float) -> float:
        total = 0.0
        for i in range(x.size):
            total += self.value_at(i, x[i], slack)
        return total

    @jit
    def conjugate_value(self, y: Array, slack: float) -> float:
        total = 0.0
        for i in range(y.size):
            total += self.conjugate_at(i, y[i], slack)
        return total
