"""A smooth term from plain Python callables."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from fastprox import checks
from fastprox.native import Array
from fastprox.smooth.base import Smooth


class SmoothFunction(Smooth):
    """f from `value(x)` and `gradient(x)`, which run as Python. PG and APG work on it.

    Without `lipschitz` they backtrack. Without `size`, the start x0 sets the length and precision.
    """

    convex = False  # nothing says that it is, so convergence means a stationary point

    def __init__(
        self,
        value: Callable[[Array], float],
        gradient: Callable[[Array], ArrayLike],
        *,
        size: int | None = None,
        lipschitz: float | None = None,
    ) -> None:
        for name, function in (("value", value), ("gradient", gradient)):
            if not callable(function):
                raise TypeError(f"{name} must be callable, got {type(function).__name__}")
        self._oracle = _PythonOracle(value, gradient)
        self.size = None if size is None else checks.whole(size, "size", 1)
        self._lipschitz = None if lipschitz is None else checks.positive(lipschitz, "lipschitz")

    @property
    def lipschitz(self) -> float | None:
        return self._lipschitz

    def evaluate(self, x: Array) -> tuple[float, Array]:
        gradient = np.empty_like(x)
        return self._oracle.evaluate(x, gradient), gradient

    def gradients(self, x: Array) -> _PythonOracle:
        return self._oracle


class _PythonOracle:
    """Hands the user's functions copies, which they may keep or change."""

    def __init__(self, value: Callable[[Array], float], gradient: Callable[[Array], ArrayLike]):
        self._value, self._gradient = value, gradient

    def gradient(self, x: Array, out: Array) -> None:
        gradient = np.asarray(self._gradient(x.copy()))
        if gradient.shape != x.shape or gradient.dtype.kind not in "fiu":
            raise ValueError(
                f"gradient must return real numbers in the shape {x.shape} of x, got "
                f"{gradient.dtype} in the shape {gradient.shape}"
            )
        out[:] = gradient

    @np.errstate(all="ignore")  # line searches try points outside f's domain on purpose
    def evaluate(self, x: Array, out: Array) -> float:
        self.gradient(x, out)
        value = np.asarray(self._value(x.copy()))
        if value.size != 1 or value.dtype.kind not in "fiu":
            raise ValueError(f"value must return one real number, got {value!r}")
        return float(value.item())
