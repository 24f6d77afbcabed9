"""Parameters in nested dicts, lists and tuples of arrays."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np


def map_arrays(change: Callable[[Any, str], Any], tree: Any, name: str) -> Any:
    """The same nesting, with `change(array, its name)` for each array, in order.

    Lists of plain numbers are arrays; lists that hold arrays or dicts are part of the nesting.
    """
    if isinstance(tree, Mapping):
        return {key: map_arrays(change, item, f"{name}[{key!r}]") for key, item in tree.items()}
    if not isinstance(tree, list | tuple) or not (hasattr(tree, "_fields") or _nests(tree)):
        return change(tree, name)
    items = [map_arrays(change, item, f"{name}[{i}]") for i, item in enumerate(tree)]
    return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)


def _nests(item: Any) -> bool:
    if isinstance(item, list | tuple):
        return any(map(_nests, item))
    return isinstance(item, Mapping | np.ndarray)
