"""NumPy's functions on traced arrays, by name. Each is a rule, or is built from other functions."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from fastprox.autodiff.rules import RULES
from fastprox.autodiff.trace import Trace, TraceError, View, shape_of

_LARGEST_MULTIPLIED_POWER = 128
_COMPARISONS = ("greater", "greater_equal", "less", "less_equal", "equal", "not_equal")


def _trace_of(values: Sequence[Any]) -> Trace:
    return next(value.trace for value in values if isinstance(value, View))


def as_array(value: Any) -> Any:
    """A traced array or a NumPy one, from either or from a list that may hold both."""
    if isinstance(value, list | tuple):
        return np.stack([as_array(item) for item in value]) if value else np.zeros(0)
    return value if isinstance(value, View) else np.asarray(value)


def _is_boolean(value: Any) -> bool:
    return value.boolean if isinstance(value, View) else np.asarray(value).dtype.kind == "b"


def _apply(op: str, *arguments: Any) -> Any:
    arguments = tuple(map(as_array, arguments))
    values = arguments[1:] if op == "where" else arguments
    boolean = all(map(_is_boolean, values))
    if boolean and op == "add":
        op = "maximum"  # as in NumPy, True + True is True
    result = _trace_of(arguments).apply(op, *arguments)
    keeps_truth = op in ("maximum", "minimum", "multiply", "where", "absolute")
    result.boolean = op in _COMPARISONS or (boolean and keeps_truth)
    return result


def _logical(op: str, *arguments: Any) -> Any:
    return _apply(op, *(a if _is_boolean(a) else as_array(a) != 0 for a in arguments))


def _bitwise(op: str, *arguments: Any) -> Any:
    if not all(map(_is_boolean, arguments)):
        raise TraceError("&, |, ^ and ~ need comparisons. Write (a > 0) & (b > 0), in brackets.")
    return _apply(op, *arguments)


def _power(base: Any, exponent: Any) -> Any:
    """Small whole powers become products, which are faster and allow any base."""
    base, exponent = as_array(base), as_array(exponent)
    if isinstance(exponent, View) or exponent.dtype.kind not in "fiu":
        return _apply("power", base, exponent)
    if exponent.ndim == 0 and exponent == 0.5:
        return np.sqrt(base)
    multiplied = (exponent == np.round(exponent)) & (abs(exponent) <= _LARGEST_MULTIPLIED_POWER)
    outer = exponent.ndim == 1 and base.shape[-1:] in ((), (1,))
    if not (multiplied.all() and (exponent.ndim == 0 or outer)):
        return _apply("power", base, exponent)

    @functools.cache
    def raised(n: int) -> Any:
        if n < 0:
            return 1.0 / raised(-n)
        if n < 2:
            return np.positive(base) if n else np.ones(base.shape)
        return raised(n - 1) * base if n % 2 else np.square(raised(n // 2))

    powers = [raised(int(n)) for n in exponent.flat]
    if exponent.ndim == 0:
        return powers[0]
    return np.concatenate([power.reshape(*base.shape[:-1], 1) for power in powers], axis=-1)


def _reduction(combine: str, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    axes = normalize_axis_tuple(range(a.ndim) if axis is None else axis, a.ndim)
    result = a.trace.apply("positive", a, over=axes, combine=combine)
    result.boolean = a.boolean and combine == "maximum"
    return result if keepdims else np.squeeze(result, axes)


_sum, _max = (functools.partial(_reduction, combine) for combine in ("add", "maximum"))


def _min(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    flip: Any = np.invert if a.boolean else np.negative
    return flip(_max(flip(a), axis, keepdims=keepdims))


def _mean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    total = _sum(a, axis, keepdims=keepdims)
    return total * (total.size / a.size)


def _var(a: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    total = _sum(np.square(a - _mean(a, axis, keepdims=True)), axis, keepdims=keepdims)
    return total / (a.size // total.size - ddof)


def _std(a: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    return np.sqrt(_var(a, axis, ddof=ddof, keepdims=keepdims))


def _norm(x: Any, *, axis: Any = None, keepdims: bool = False) -> Any:
    return np.sqrt(_sum(np.square(x), axis, keepdims=keepdims))


def _logsumexp(a: Any, axis: Any = 0, *, keepdims: bool = False) -> Any:
    shift = a.trace.apply("stop_gradient", _max(a, axis, keepdims=True))
    result = np.log(_sum(np.exp(a - shift), axis, keepdims=True)) + shift
    return result if keepdims else np.squeeze(result, axis)


def _contract(a: Any, b: Any, axis: int) -> Any:
    """The sum of a * b along an axis counted from the end, on which they must not broadcast."""
    if a.shape[axis] != b.shape[axis]:
        raise ValueError(
            f"a matrix product (@ or dot) needs inner extents that match, got {a.shape[axis]} and "
            f"{b.shape[axis]}"
        )
    result = _trace_of((a, b)).apply("multiply", a, b, over=(max(a.ndim, b.ndim) + axis,))
    result = np.squeeze(result, axis)
    return result != 0 if _is_boolean(a) and _is_boolean(b) else result


def _matmul(a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    if a.ndim == 0 or b.ndim == 0:
        raise ValueError(
            "@ needs vectors or matrices, but got a single number. Use *, or give X the shape "
            "(samples, 1) so that a sample is a vector."
        )
    if b.ndim == 1:
        return _contract(a, b, -1)
    return _contract(a[..., None], b if a.ndim == 1 else b[..., None, :, :], -2)


def _dot(a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    if b.ndim <= 2:
        return _matmul(a, b)
    return _contract(a.reshape(*a.shape[:-1], *[1] * (b.ndim - 2), -1, 1), b, -2)


def _where(condition: Any, x: Any, y: Any) -> Any:
    return _apply("where", condition, x, y)


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    a = np.copy(a) if low is None else np.maximum(a, low)
    return a if high is None else np.minimum(a, high)


def _concatenate(arrays: Any, axis: int | None = 0) -> Any:
    pieces = [np.ravel(as_array(a)) if axis is None else as_array(a) for a in arrays]
    # NumPy checks the shapes, on arrays that take no memory.
    np.concatenate([np.empty(piece.shape, []) for piece in pieces], axis)
    axis = normalize_axis_index(axis or 0, pieces[0].ndim)
    result = _trace_of(pieces).join([piece for piece in pieces if piece.size], axis)
    result.boolean = all(map(_is_boolean, pieces))
    return result


def _stack(arrays: Any, axis: int = 0) -> Any:
    return _concatenate([np.expand_dims(as_array(a), axis) for a in arrays], axis)


def _hstack(tup: Any) -> Any:
    pieces = [np.atleast_1d(as_array(a)) for a in tup]
    return _concatenate(pieces, 0 if pieces[0].ndim == 1 else 1)


def _copy(a: Any) -> Any:
    result = a.trace.apply("positive", a)
    result.boolean = a.boolean
    return result


def _rearranging(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that only picks and arranges the entries of its first argument."""

    def rearrange(a: Any, *arguments: Any, **keywords: Any) -> Any:
        if any(isinstance(value, View) for value in (*arguments, *keywords.values())):
            raise TraceError(f"only the first argument of np.{function.__name__} may be traced")
        return a.trace.rearrange(a, lambda index: function(index, *arguments, **keywords))

    return rearrange


def _split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    parts = np.split(ary.index, indices_or_sections, axis)
    return [ary.trace.rearrange(ary, lambda _, part=part: part) for part in parts]


_UNNAMED_RULES = ("stop_gradient", "where")
ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **{op: functools.partial(_apply, op) for op in RULES if op not in _UNNAMED_RULES},
    "power": _power,
    "float_power": _power,
    "fabs": np.absolute,
    "reciprocal": lambda a: 1.0 / a,
    "exp2": lambda a: np.exp(a * math.log(2)),
    "log2": lambda a: np.log(a) / math.log(2),
    "log10": lambda a: np.log(a) / math.log(10),
    "tan": lambda a: np.sin(a) / np.cos(a),
    "sinh": lambda a: (np.expm1(a) - np.expm1(-a)) * 0.5,
    "cosh": lambda a: (np.exp(a) + np.exp(-a)) * 0.5,
    "logical_and": functools.partial(_logical, "minimum"),
    "logical_or": functools.partial(_logical, "maximum"),
    "logical_xor": functools.partial(_logical, "not_equal"),
    "logical_not": lambda a: a == 0,
    "bitwise_and": functools.partial(_bitwise, "minimum"),
    "bitwise_or": functools.partial(_bitwise, "maximum"),
    "bitwise_xor": functools.partial(_bitwise, "not_equal"),
    "invert": lambda a: _bitwise("equal", a, False),
    "matmul": _matmul,
}

_REARRANGING = (
    *("reshape", "ravel", "squeeze", "expand_dims", "atleast_1d", "atleast_2d", "broadcast_to"),
    *("transpose", "swapaxes", "moveaxis", "flip", "roll", "take", "tile", "repeat"),
)
ON_ARRAYS: dict[str, Callable[..., Any]] = {
    **{name: _rearranging(getattr(np, name)) for name in _REARRANGING},
    "sum": _sum,
    "max": _max,
    "amax": _max,
    "min": _min,
    "amin": _min,
    "mean": _mean,
    "var": _var,
    "std": _std,
    "linalg.norm": _norm,
    "logaddexp.reduce": _logsumexp,
    "dot": _dot,
    "outer": lambda a, b: np.ravel(as_array(a))[:, None] * np.ravel(as_array(b)),
    "where": _where,
    "clip": _clip,
    "concatenate": _concatenate,
    "stack": _stack,
    "hstack": _hstack,
    "vstack": lambda tup: _concatenate([np.atleast_2d(as_array(a)) for a in tup]),
    "split": _split,
    "copy": _copy,
    "zeros_like": lambda a: np.zeros(a.shape),
    "ones_like": lambda a: np.ones(a.shape),
    "shape": shape_of,
    "ndim": lambda a: a.ndim,
    "size": lambda a, axis=None: np.size(a.index, axis),
}
