"""The stand-in for an array, which hands NumPy's functions and Python's operators to the trace."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from fastprox.autodiff import functions
from fastprox.autodiff.trace import TraceError, View

_WAYS_ROUND = {
    "einsum": "Use @, * and np.sum.",
    "tensordot": "Use @ with reshape and transpose.",
    "cumsum": "Multiply by a triangular matrix of ones.",
    "argmax": "Use np.max, or a comparison with it.",
    "argmin": "Use np.min, or a comparison with it.",
    "prod": "Multiply in a loop.",
    "any": "Use np.max of the comparison.",
    "all": "Use np.min of the comparison.",
}
_GENERAL_WAY_ROUND = (
    "Apply it to the data beforehand, or write it with arithmetic, @, comparisons and these: "
)
_signature = functools.cache(inspect.signature)


def _unsupported(name: str) -> NoReturn:
    known = ", ".join(sorted({*functions.ELEMENTWISE, *functions.ON_ARRAYS}))
    advice = _WAYS_ROUND.get(name.rpartition(".")[2], f"{_GENERAL_WAY_ROUND}{known}.")
    raise TraceError(f"{name} is not supported in a model or loss. {advice}")


def _refusal(message: str) -> Callable[..., NoReturn]:
    def refuse(*arguments: Any, **keywords: Any) -> NoReturn:
        raise TraceError(message)

    return refuse


def _call(name: str, handler: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
    if handler is None:
        _unsupported(name)
    if keywords.pop("out", None) is not None:
        raise TraceError(
            f"{name} cannot write a traced result into an existing array, as out= or += on a plain "
            "array asks. Write a = a + b."
        )
    if keywords or handler in functions.ON_ARRAYS.values():
        try:
            _signature(handler).bind(*arguments, **keywords)
        except TypeError as error:
            raise TraceError(f"{name} in a model or loss {error}. Leave it out.") from None
    return handler(*arguments, **keywords)


def _method(function: Any) -> Callable[..., Any]:
    return lambda self, *arguments, **keywords: function(self, *arguments, **keywords)


def _operators(function: Any) -> tuple[Any, Any, Any]:
    """An operator, its reflection, and its form that updates in place."""

    def update(self: Traced, other: Any) -> Traced:
        result = function(self, other)
        if not self.shape:  # NumPy's scalars are never changed
            return result
        if self.buffer.role != "temporary":
            raise TraceError(
                "a model must not update its parameters or data in place (as by +=). "
                "Write a = a + b."
            )
        if result.shape != self.shape:
            raise ValueError(f"cannot update shape {self.shape} in place with {result.shape}")
        self.trace.replaced.add(self.buffer)
        vars(self).update(vars(result))
        return self

    return _method(function), lambda self, other: function(other, self), update


class Traced(View):
    """An array whose shape is known and whose values are not."""

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **keywords: Any) -> Any:
        name = ufunc.__name__ + ("" if method == "__call__" else f".{method}")
        handler = functions.ELEMENTWISE.get(name) or functions.ON_ARRAYS.get(name)
        return _call(name, handler, inputs, keywords)

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
        return _call(f"np.{name}", functions.ON_ARRAYS.get(name), arguments, dict(keywords))

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _operators(np.matmul)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor)
    __neg__, __pos__ = _method(np.negative), _method(np.positive)
    __abs__, __invert__ = _method(np.absolute), _method(np.invert)
    __lt__, __le__ = _method(np.less), _method(np.less_equal)
    __gt__, __ge__ = _method(np.greater), _method(np.greater_equal)
    __eq__, __ne__ = _method(np.equal), _method(np.not_equal)
    sum, mean, var, std = map(_method, (np.sum, np.mean, np.var, np.std))
    max, min, clip, dot = map(_method, (np.max, np.min, np.clip, np.dot))
    ravel, squeeze, swapaxes = map(_method, (np.ravel, np.squeeze, np.swapaxes))
    copy, repeat, take = map(_method, (np.copy, np.repeat, np.take))

    __bool__ = _refusal(
        "a Python `if`, `while`, `and`, `or`, max() or min() cannot depend on a traced value, as "
        "only one branch would be recorded. Use np.where(condition, a, b), & and |, np.maximum "
        "or np.minimum."
    )
    __float__ = __complex__ = _refusal(
        "a traced value cannot become a Python float, as float(), the math module and assignment "
        "into a plain array require. Use NumPy's functions (np.exp, not math.exp), and build "
        "arrays with np.stack or np.concatenate."
    )
    __int__ = __index__ = __round__ = _refusal(
        "a traced value cannot become an integer or an index. To pick row i of a table, write "
        "(np.arange(len(table)) == i) @ table."
    )
    __array__ = _refusal(
        "np.array, np.asarray and indexing cannot take traced values. Use np.stack([a, b]) to "
        "build an array, and np.where to select."
    )
    __setitem__ = _refusal(
        "assignment to entries of a traced array is not supported. Build a new array with "
        "np.where, np.stack or np.concatenate."
    )
    __hash__ = _refusal("a traced value cannot be a key or a set's member. Use np.where to choose.")

    @property
    def ndim(self) -> int:
        return self.index.ndim

    @property
    def size(self) -> int:
        return self.index.size

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(bool) if self.boolean else self.trace.dtype

    @property
    def T(self) -> Any:
        return np.transpose(self)

    def __len__(self) -> int:
        return len(self.index)

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        if any(isinstance(part, View) for part in (key if isinstance(key, tuple) else (key,))):
            raise TraceError(
                "an index must be constant, not a traced value. Use np.where for a mask; to pick "
                "row i of a table, write (np.arange(len(table)) == i) @ table."
            )
        return self.trace.rearrange(self, lambda index: index[key])

    def reshape(self, *shape: Any, **keywords: Any) -> Any:
        return self.trace.rearrange(self, lambda index: index.reshape(*shape, **keywords))

    def transpose(self, *axes: Any) -> Any:
        return self.trace.rearrange(self, lambda index: index.transpose(*axes))

    def flatten(self, order: Any = "C") -> Any:
        return self.ravel(order).copy()

    def astype(self, dtype: Any) -> Any:
        if np.dtype(dtype).kind == "b":
            return self != 0
        if np.dtype(dtype).kind != "f" and not self.boolean:
            _unsupported(f"astype({np.dtype(dtype)})")
        return self.trace.apply("positive", self)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"a traced array has no attribute {name!r}")
        _unsupported(f"ndarray.{name}")

    def __repr__(self) -> str:
        return f"<traced array of shape {self.shape}>"
