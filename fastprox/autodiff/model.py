"""A function of parameters and one sample, in plain NumPy."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastprox import checks
from fastprox.autodiff.functions import as_array
from fastprox.autodiff.predictor import Predictor
from fastprox.autodiff.runner import TracedFunction
from fastprox.autodiff.trace import Trace, TraceError
from fastprox.autodiff.traced import Traced
from fastprox.autodiff.tree import map_arrays
from fastprox.native import Array
from fastprox.native.digest import function_digest


class Model:
    """`function(params, x)` gives the prediction for one sample x. `params` is where fits start.

    It is an array, or a dict of them, which may nest. The problem's variable is its entries in
    order, each array in C order. If all its arrays are float32, so is all arithmetic.
    """

    def __init__(self, function: Callable[[Any, Any], Any], params: Any) -> None:
        if not callable(function):
            raise TypeError(f"function must be callable, got {type(function).__name__}")
        self.function = function
        arrays, typed = [], []

        def check(value: Any, name: str) -> Array:
            arrays.append(checks.real_array(value, name))
            if type(value) not in (int, float):  # as in NumPy, those adapt to their company
                typed.append(arrays[-1].dtype)
            return arrays[-1].copy()

        self._template = map_arrays(check, params, "params")
        if not arrays:
            raise ValueError("params is empty, so there is nothing to fit")
        self.dtype: np.dtype[Any] = np.result_type(*set(typed) or [np.float64])
        self._start = checks.real_array(np.concatenate(arrays, None), "params", dtype=self.dtype)
        self.size: int = self._start.size
        self._last_predictor: tuple[Any, Predictor] | None = None

    @property
    def start(self) -> Array:
        """The starting parameters as a flat vector."""
        return self._start.copy()

    @property
    def params(self) -> Any:
        """The starting parameters in their own shapes."""
        return self.unflatten(self._start)

    def unflatten(self, x: ArrayLike) -> Any:
        """A copy of a flat vector, such as `result.x`, in the nesting and shapes of `params`."""
        x, end = checks.vector(x, "x", self.size).copy(), 0

        def take(like: Array, _: str) -> Array:
            nonlocal end
            end += like.size
            return x[end - like.size : end].reshape(like.shape)

        return map_arrays(take, self._template, "params")

    def flatten(self, params: Any) -> Array:
        """The flat vector for parameters that are nested and shaped like the model's own."""
        given: dict[str, Any] = {}
        wanted: dict[str, Any] = {}
        map_arrays(lambda value, name: given.setdefault(name, value), params, "params")
        map_arrays(lambda value, name: wanted.setdefault(name, value), self._template, "params")
        if given.keys() != wanted.keys():
            raise ValueError(f"params must hold {', '.join(wanted)}; got {', '.join(given)}")
        arrays = [checks.real_array(given[name], name, dtype=self.dtype) for name in wanted]
        for array, (name, like) in zip(arrays, wanted.items(), strict=True):
            if array.shape != like.shape:
                raise ValueError(f"{name} must have shape {like.shape}, got shape {array.shape}")
        return np.concatenate(arrays, axis=None)

    def predict(self, X: ArrayLike, params: Any = None) -> Array:
        """The prediction for each row of X, at flat or nested `params`; by default at the start."""
        X = self.samples(X)
        if params is None:
            x = self._start
        elif isinstance(params, np.ndarray) and params.ndim == 1:
            x = checks.vector(params, "params", self.size, self.dtype)
        else:
            x = self.flatten(params)
        return self._predictor(X.shape[1:])(X, x)

    def _predictor(self, sample_shape: tuple[int, ...]) -> Predictor:
        """The last trace for predictions, unless the function or a value it reads has changed."""
        parts: Any = self.function
        if isinstance(parts, functools.partial):
            parts = (parts.func, parts.args, list(parts.keywords.items()))
        key, last = (sample_shape, function_digest(parts)), self._last_predictor
        if last is None or last[0] != key:
            last = self._last_predictor = key, Predictor(self.trace(sample_shape), self.dtype)
        return last[1]

    def samples(self, X: ArrayLike) -> Array:
        """X, checked and in the model's precision. It may be the caller's own memory."""
        X = checks.real_array(X, "X", dtype=self.dtype)
        if X.ndim == 0:
            raise ValueError("X must have one row for each sample, got a single number")
        return X

    def trace(
        self, sample_shape: tuple[int, ...], cost: Callable[[Any], Any] | None = None
    ) -> TracedFunction:
        """The function as it is now. Its output is the prediction, or the `cost` of that."""
        trace, parameters = Trace(Traced, self.dtype), []

        def stand_in(like: Array, _: str) -> Any:
            view = trace.new("parameter", like.shape, per_sample=False)
            parameters.append(view.buffer)
            return view

        params = map_arrays(stand_in, self._template, "params")
        x = trace.new("x", sample_shape, per_sample=True)
        try:
            prediction = _result(trace, self.function(params, x), "the model")
            if cost is None:
                trace.apply("positive", prediction, role="output")
            else:
                loss = _result(trace, cost(prediction), "the loss")
                seed = trace.new("seed", (), per_sample=True)
                trace.apply("multiply", seed, loss.sum() if loss.size > 1 else loss, role="output")
        except (ValueError, IndexError) as error:
            if isinstance(error.__cause__, TraceError):  # NumPy wraps those from assignments
                raise error.__cause__ from None
            error.add_note(f"The model is called with one row of X, here of shape {sample_shape}.")
            raise
        return TracedFunction(trace, parameters)

    def __getstate__(self) -> dict[str, Any]:
        import cloudpickle  # slow to import, and only pickling needs it

        return vars(self) | {"function": cloudpickle.dumps(self.function), "_last_predictor": None}

    def __setstate__(self, fields: dict[str, Any]) -> None:
        import cloudpickle

        vars(self).update(fields, function=cloudpickle.loads(fields["function"]))

    def __repr__(self) -> str:
        function = getattr(self.function, "func", self.function)
        name = getattr(function, "__name__", type(function).__name__).lstrip("_")
        return f"Model({name}, {self.size} {self.dtype} parameters)"


def _result(trace: Trace, value: Any, source: str) -> Any:
    array = as_array(value)
    if array.dtype.kind not in "fiub":
        raise TraceError(f"{source} must return a number or an array, got {type(value).__name__}")
    return trace.view(array)
