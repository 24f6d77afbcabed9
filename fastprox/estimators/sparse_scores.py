"""X W' + b for a user's CSR matrix, in one pass that checks each index before it is used.

The full check of a `DataMatrix` would take several times as long as this product.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from fastprox.native import Array, at, jit, parallel
from fastprox.smooth.linear.design import share, task_count

_INDEX_TYPES = (np.dtype(np.int32), np.dtype(np.int64))
_VALUE_TYPES = (np.dtype(np.float64), np.dtype(np.float32))


@jit
def _scores_task(task: int, tasks: int, csr: tuple[Array, ...], W: Array, out: Array) -> None:
    """A row that is malformed gets a score of NaN."""
    starts, indices, values = csr
    first, last = share(task, tasks, len(out))
    for i in range(first, last):
        start, end = np.int64(at(starts, i)), np.int64(at(starts, i + 1))
        sound = 0 <= start <= end <= indices.size
        for k in range(len(W)):
            total, w = 0.0 if sound else np.nan, W[k]
            for p in range(start, end if sound else start):
                j = np.uint64(np.int64(at(indices, p)))
                total += np.float64(at(values, p)) * w[j] if j < np.uint64(w.size) else np.nan
            out[i, k] = total


@jit
def _finite_scores(tasks: int, csr: tuple[Array, ...], W: Array, b: Array, out: Array) -> bool:
    parallel(_scores_task, tasks, (tasks, csr, W, out))
    faults = 0
    for i in range(len(out)):
        for k in range(len(W)):
            faults += not np.isfinite(out[i, k])
            out[i, k] += b[k if b.size > 1 else 0]
    return faults == 0


def _is_vector(array: Any, dtypes: tuple[np.dtype, ...]) -> bool:
    plain = type(array) is np.ndarray and array.ndim == 1 and array.flags.carray
    return plain and array.dtype in dtypes


def sparse_scores(X: Any, W: Array, intercepts: Any) -> Array | None:
    """A column for each row of W. None if anything is unusual, so that the full check must tell."""
    csr = starts, indices, values = X.indptr, X.indices, X.data
    (rows, columns), b = X.shape, np.array(intercepts, np.float64, ndmin=1)
    if not (
        _is_vector(starts, _INDEX_TYPES)
        and _is_vector(indices, _INDEX_TYPES)
        and _is_vector(values, _VALUE_TYPES)
        and starts.size == rows + 1 > 1
        and starts[0] == 0
        and indices.size == values.size
        and W.dtype in _VALUE_TYPES
        and W.shape[1:] == (columns,)
        and b.shape in ((1,), (len(W),))
    ):
        return None
    out = np.empty((rows, len(W)), np.promote_types(values.dtype, W.dtype))
    tasks = task_count(values.size * len(W) / 4)
    return out if _finite_scores(tasks, csr, np.ascontiguousarray(W), b, out) else None
