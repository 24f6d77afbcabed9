"""A separable term from a user's own scalar functions."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numpy.typing import ArrayLike

from fastprox import checks
from fastprox.native import Kernel, Struct, UserKernel, each_at, inline
from fastprox.proximal.base import Proximable, SeparableKernel, common_size

_EPS = float(np.finfo(np.float64).eps)


@inline
def _within_slack(function: Any, x: float, slack: float, parameters: tuple[float, ...]) -> float:
    """function(x), or where that is infinite, its least value a rounding error away."""
    result = np.float64(function(x, *parameters))
    if result == np.inf:
        result = min(function(x * (1 - slack), *parameters), function(x * (1 + slack), *parameters))
    return result


class ScalarKernel(SeparableKernel):
    """Scalar functions of (x, *parameters), called in float64 so that they compile once."""

    prox_function: Kernel
    value_function: Kernel
    parameters: tuple[Any, ...]

    @inline
    def prox_at(self, i: int, v: float, step: float) -> float:
        result = self.prox_function(np.float64(v), np.float64(step), *each_at(self.parameters, i))
        return np.float64(result)

    @inline
    def value_at(self, i: int, x: float, slack: float) -> float:
        return _within_slack(self.value_function, np.float64(x), slack, each_at(self.parameters, i))

    @inline
    def conjugate_at(self, i: int, y: float, slack: float) -> float:
        if i >= 0:  # always, but the compiler needs a path that gives a number
            raise ValueError(
                "the conjugate's value is unknown: give Separable a conjugate function"
            )
        return np.nan


class ScalarKernelWithConjugate(ScalarKernel):
    conjugate_function: Kernel

    @inline
    def conjugate_at(self, i: int, y: float, slack: float) -> float:
        parameters = each_at(self.parameters, i)
        return _within_slack(self.conjugate_function, np.float64(y), slack, parameters)

    @inline
    def conjugate_prox_at(self, i: int, v: float, step: float) -> float:
        """The Moreau identity, moved back into the domain if its rounding error has left that."""
        y = np.float64(v) - step * self.prox_at(i, np.float64(v) / step, 1 / np.float64(step))
        parameters, error = each_at(self.parameters, i), _EPS * abs(np.float64(v))
        for nudge in (0.0, -1.0, 1.0, -4.0, 4.0):
            if self.conjugate_function(y + nudge * error, *parameters) < np.inf:
                return y + nudge * error
        return 0.0 if abs(y) <= 4 * error else y


def _compile_scalar(function: Any, name: str, leading: list[str], keys: list[str]) -> Kernel:
    """Compile a function of numbers now, so that a fault in it is named before any run."""
    kernel = UserKernel(function, name)
    arguments = list(inspect.signature(kernel.py_func).parameters)
    if len(arguments) < len(leading) or arguments[len(leading) :] != keys:
        expected = ", ".join(leading + keys)
        raise TypeError(
            f"{name} must take the arguments ({expected}), got ({', '.join(arguments)})"
        )
    result = kernel.check(*[numba.float64] * len(arguments))
    if not isinstance(result, numba.types.Float | numba.types.Integer):
        raise TypeError(f"{name} must return a number on every path, but it returns {result}")
    return kernel


class Separable(Proximable):
    """The sum over coordinates of a function written in plain Python, compiled into every method.

    `prox(v, step, ...)`, `value(x, ...)` and the optional `conjugate(y, ...)` take and give
    numbers. Their further arguments are the `parameters`, each a number or one for each coordinate.
    """

    separable = True

    def __init__(
        self,
        prox: Callable[..., float],
        value: Callable[..., float],
        conjugate: Callable[..., float] | None = None,
        *,
        convex: bool = True,
        **parameters: ArrayLike,
    ) -> None:
        plain = getattr(prox, "py_func", prox)
        declared = list(inspect.signature(plain).parameters) if inspect.isfunction(plain) else []
        keys = sorted(parameters, key=lambda key: declared.index(key) if key in declared else -1)
        self._parameters = {k: checks.parameter(parameters[k], k, infinite=True) for k in keys}
        self.size = common_size(**self._parameters)
        self.convex = bool(convex)
        self.has_conjugate = self.convex and conjugate is not None
        fields: dict[str, Any] = {
            "prox_function": _compile_scalar(prox, "prox", ["v", "step"], keys),
            "value_function": _compile_scalar(value, "value", ["x"], keys),
            "parameters": tuple(self._parameters.values()),
        }
        if conjugate is None:
            self._kernel = ScalarKernel(**fields)
        else:
            fields["conjugate_function"] = _compile_scalar(conjugate, "conjugate", ["y"], keys)
            self._kernel = ScalarKernelWithConjugate(**fields)

    def compile(self, size: int, dtype: np.dtype[Any]) -> Struct:
        return self._kernel

    def __repr__(self) -> str:
        with np.printoptions(threshold=6, edgeitems=2):
            shown = "".join(f", {key}={value!r}" for key, value in self._parameters.items())
        return f"Separable({self._kernel.prox_function.__name__}{shown})"
