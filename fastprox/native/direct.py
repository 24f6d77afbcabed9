"""Calling a kernel from Python without Numba's choice among its compiled versions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numba


def direct(kernel: Any, *examples: Any) -> Callable[..., Any]:
    """The kernel for arguments like these. It checks nothing: other types would corrupt memory."""
    return kernel.entry.compile(tuple(map(numba.typeof, examples)))
