"""Checks of users' arguments. Each error names the argument and the cause."""

from __future__ import annotations

import math
import numbers
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastprox.native import Array
from fastprox.native.sums import dot


class NotApplicableError(ValueError):
    """The method cannot work on this problem."""


def real_array(
    value: ArrayLike,
    name: str,
    *,
    ndim: int | None = None,
    dtype: DTypeLike | None = None,
    infinite: bool = False,
) -> Array:
    """`value` as a C-contiguous array with no NaN, and no infinity unless `infinite`.

    With no `dtype`, float32 stays and all else becomes float64. The result may be the caller's own
    memory: copy it before writing to it or keeping it.
    """
    if hasattr(value, "toarray") and hasattr(value, "nnz"):
        raise TypeError(f"{name} must be a dense array, got a sparse matrix")
    if isinstance(value, np.ma.MaskedArray) and value.mask.any():
        raise ValueError(f"{name} has masked entries")
    try:
        array = np.asarray(value)
        if array.dtype.kind not in "fiubO" or value is None:
            raise TypeError(f"got {'None' if value is None else array.dtype.name}")
        if dtype is None:
            dtype = np.float32 if array.dtype.type is np.float32 else np.float64
        if array.dtype != dtype or not (array.flags.c_contiguous and array.flags.aligned):
            with np.errstate(over="ignore"):
                array = np.array(array, dtype=dtype, order="C")
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold real numbers in a regular shape: {error}") from None
    if ndim is not None and array.ndim != ndim:
        raise ValueError(f"{name} must have {ndim} dimension(s), got shape {array.shape}")
    if array.size == 0:
        raise ValueError(f"{name} is empty: it has shape {array.shape}")
    # One pass with no temporary array: only NaN, infinity or overflow spoil this sum.
    if not math.isfinite(dot(array, array)):
        bad = np.isnan(array) if infinite else ~np.isfinite(array)
        if bad.any():
            place = tuple(map(int, np.unravel_index(bad.argmax(), array.shape)))
            cause = "NaN" if np.isnan(array[place]) else f"infinity (as {array.dtype})"
            raise ValueError(f"{name} contains {cause}" + (f" at {list(place)}" if place else ""))
    return array


def vector(value: ArrayLike, name: str, size: int | None, dtype: DTypeLike | None = None) -> Array:
    """Like `real_array`, for a vector with `size` entries, if that is given."""
    array = real_array(value, name, ndim=1, dtype=dtype)
    if size is not None and array.size != size:
        raise ValueError(f"{name} must have shape ({size},), got shape {array.shape}")
    return array


def parameter(
    value: ArrayLike, name: str, *, infinite: bool = False, signed: bool = True
) -> float | Array:
    """A number, or a private float64 vector, for a parameter that may be either."""
    array = real_array(value, name, dtype=np.float64, infinite=infinite)
    if array.ndim > 1:
        raise ValueError(f"{name} must be a number or a vector, got shape {array.shape}")
    if not signed and array.min() < 0:
        raise ValueError(f"{name} must not be negative, got {array.min():g}")
    return array.copy() if array.ndim else float(array)


def number(value: Any, name: str) -> float:
    """A finite real number."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, not NaN or infinity; got {value}")
    return float(value)


def positive(value: Any, name: str) -> float:
    """A finite number above zero."""
    if (checked := number(value, name)) <= 0:
        raise ValueError(f"{name} must be positive, got {value}")
    return checked


def non_negative(value: Any, name: str) -> float:
    """A finite number, zero or more."""
    if (checked := number(value, name)) < 0:
        raise ValueError(f"{name} must not be negative, got {value}")
    return checked


def whole(value: Any, name: str, least: int = 0) -> int:
    """An integer, `least` or more. A float such as 1e6 will do."""
    if number(value, name) != math.floor(float(value)):
        raise ValueError(f"{name} must be a whole number, got {value}")
    if value < least:
        bound = f"be at least {least}" if least else "not be negative"
        raise ValueError(f"{name} must {bound}, got {value}")
    return int(value)


def choice(value: Any, name: str, options: Collection[str]) -> str:
    """One of the strings in `options`."""
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}; got {value!r}")
    return value


def memory_limit() -> float:
    """The bytes that this process may hold: the machine's, its container's or its own limit."""
    import psutil  # only large inputs come here

    limits = [psutil.virtual_memory().total]
    if hasattr(psutil, "RLIMIT_AS"):
        limits.append(psutil.Process(os.getpid()).rlimit(psutil.RLIMIT_AS)[0])
    container = Path("/sys/fs/cgroup/memory.max")
    if container.is_file() and (text := container.read_text().strip()).isdecimal():
        limits.append(int(text))
    return min(limit for limit in limits if limit > 0)


def fits_in_memory(size_in_bytes: float, what: str, advice: str = "") -> None:
    """Refuse one array that would take more than half of `memory_limit`."""
    if size_in_bytes > 2**26 and size_in_bytes > (allowed := memory_limit() / 2):
        raise ValueError(
            f"{what} would not fit in memory: it needs {size_in_bytes / 1e9:.3g} GB, and the limit "
            f"is {allowed / 1e9:.3g} GB, half of what this process may use. {advice}".strip()
        )
