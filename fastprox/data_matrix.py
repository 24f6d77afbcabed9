"""A user's data matrix: its one check, and compiled access to its rows and columns."""

from __future__ import annotations

import functools
import sys
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastprox import checks
from fastprox.lines import DenseLines, Lines, SparseLines, dense_lines, taken, transposed
from fastprox.native import Array, jit, like

__all__ = ["DataMatrix", "DenseLines", "Lines", "SparseLines", "checked_weights", "is_sparse"]

#: Indices are held in 32 bits. The count of nonzeros has no such limit.
LARGEST_SIDE = 2**31 - 1
_SMALL = 50_000


class DataMatrix:
    """A checked matrix, one sample a row. It may share the caller's memory, and never writes to it.

    `stored` is the direction in which the data lie: rows if `by_rows`, else columns. Asking for the
    other direction makes a transposed copy, once. A sparse matrix stays sparse. `given` is `stored`
    for those who do not need sorted indices, and so need not wait for a sorted copy.
    """

    def __init__(self, given: Lines, by_rows: bool, is_sorted: bool = True) -> None:
        self.given, self.by_rows, self._is_sorted = given, by_rows, is_sorted
        self.sparse = isinstance(given, SparseLines)
        self.dtype: np.dtype[Any] = given.values.dtype
        #: The count of stored entries.
        self.entries: int = given.values.size
        sides = (given.count, given.length)
        self.shape: tuple[int, int] = sides if by_rows else sides[::-1]

    @classmethod
    def checked(cls, X: Any, name: str = "X", dtype: DTypeLike | None = None) -> DataMatrix:
        """From an array, list, data frame or any SciPy sparse format.

        With no `dtype`, float32 stays and all else becomes float64.
        """
        if isinstance(X, DataMatrix):
            if dtype is None or X.dtype == dtype:
                return X
            X = X.unwrapped()
        if is_sparse(X):
            lines, is_sorted = _checked_sparse(X, name, dtype)
            return cls(lines, X.format != "csc", is_sorted)
        if hasattr(X, "iloc"):
            X = np.asarray(X)
        if isinstance(X, np.ndarray) and X.ndim == 2 and X.flags.fnc:
            try:
                return cls(dense_lines(checks.real_array(X.T, name, dtype=dtype)), by_rows=False)
            except ValueError:
                pass  # the check below names the faulty entry by its own row and column
        return cls(dense_lines(checks.real_array(X, name, ndim=2, dtype=dtype)), by_rows=True)

    @functools.cached_property
    def stored(self) -> Lines:
        if self._is_sorted:
            return self.given
        # Transposing sorts. For a small matrix, twice that is less than SciPy's fixed cost.
        return transposed(self._transposed) if self.entries < _SMALL else _canonical(self.given)

    @functools.cached_property
    def _transposed(self) -> Lines:
        return transposed(self.given)

    @property
    def unsorted_rows(self) -> Lines:
        """The rows, with no promise that their indices rise. None is repeated."""
        return self.given if self.by_rows else self._transposed

    @property
    def rows(self) -> Lines:
        return self.stored if self.by_rows else self._transposed

    @property
    def columns(self) -> Lines:
        return self._transposed if self.by_rows else self.stored

    def take_columns(self, chosen: Array) -> DataMatrix:
        """A copy of the columns with these int64 numbers."""
        if self.by_rows and not self.sparse:
            return DataMatrix(dense_lines(self.stored.values.take(chosen, axis=1)), by_rows=True)
        return self._taken(chosen, by_rows=False)

    def take_rows(self, chosen: Array) -> DataMatrix:
        """A copy of the rows with these int64 numbers."""
        if not (self.by_rows or self.sparse):
            return DataMatrix(dense_lines(self.stored.values.take(chosen, axis=1)), by_rows=False)
        return self._taken(chosen, by_rows=True)

    def _taken(self, chosen: Array, by_rows: bool) -> DataMatrix:
        if by_rows == self.by_rows:
            return DataMatrix(taken(self.given, chosen), by_rows, self._is_sorted)
        return DataMatrix(taken(self._transposed, chosen), by_rows)

    def with_columns(self, operation: np.ufunc, operands: Array) -> DataMatrix:
        """A copy in which each stored entry of column j is operation(entry, operands[j])."""
        lines = self.given
        if not self.sparse:
            values = operation(lines.values, operands if self.by_rows else operands[:, None])
            return DataMatrix(dense_lines(values), self.by_rows)
        each = operands[lines.indices] if self.by_rows else operands.repeat(np.diff(lines.starts))
        values = operation(lines.values, each)
        pattern = {name: getattr(lines, name) for name in ("count", "length", "starts", "indices")}
        return DataMatrix(SparseLines(values=values, **pattern), self.by_rows, self._is_sorted)

    def unwrapped(self) -> Any:
        """A NumPy array, or a canonical CSR or CSC array, on the same memory: do not write."""
        lines = self.stored
        if not self.sparse:
            return lines.values if self.by_rows else lines.values.T
        from scipy.sparse import csc_array, csr_array

        starts = lines.starts.astype(np.int32) if self.entries <= LARGEST_SIDE else lines.starts
        parts = (lines.values, lines.indices.view(np.int32), starts)
        return (csr_array if self.by_rows else csc_array)(parts, shape=self.shape)


def checked_weights(value: Any, name: str, count: int) -> Array:
    """`count` weights in float64, none negative and not all zero. They may be the caller's own."""
    weights = checks.vector(value, name, count, np.float64)
    if weights.min() < 0:
        raise ValueError(f"{name} must not be negative, got {weights.min():g}")
    if not weights.any():
        raise ValueError(f"{name} must have a weight above zero, but all are zero")
    return weights


def is_sparse(X: Any) -> bool:
    """Whether X is one of SciPy's sparse matrices. It does not pay for importing SciPy."""
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(X)


def _malformed(name: str, cause: str) -> ValueError:
    return ValueError(f"{name} is a malformed sparse matrix: {cause}")


def _check_indices(indices: Any, bound: int, name: str) -> None:
    if not isinstance(indices, np.ndarray) or indices.ndim != 1 or indices.dtype.kind not in "iu":
        raise _malformed(name, "its indices are not a vector of integers")
    if indices.size and not 0 <= indices.min() <= indices.max() < bound:
        wrong = indices.min() if indices.min() < 0 else indices.max()
        raise _malformed(name, f"it has the index {wrong}, outside the range 0 to {bound - 1}")


def _check_compressed(X: Any, count: int, length: int, name: str) -> int:
    """Check the structure of a CSR, CSC or BSR matrix, and give the count of its entries."""
    starts = X.indptr
    if starts.shape != (count + 1,) or starts.dtype.kind not in "iu":
        raise _malformed(name, f"indptr must hold {count + 1} integers, got shape {starts.shape}")
    if starts[0] != 0 or (starts[1:] < starts[:-1]).any():
        raise _malformed(name, "indptr must begin at 0 and never fall")
    if len(X.indices) != len(X.data) or starts[-1] > len(X.data):
        sizes = f"{starts[-1]}, {len(X.indices)} and {len(X.data)}"
        raise _malformed(name, f"indptr, indices and data disagree on the entries: {sizes}")
    _check_indices(X.indices[: starts[-1]], length, name)
    return int(starts[-1])


def _as_csr(X: Any, name: str) -> Any:
    """SciPy's converters trust the structure, so it is checked before they see it."""
    if X.format == "coo":
        for indices, bound in zip(X.coords, X.shape, strict=True):
            _check_indices(indices, bound, name)
            if indices.shape != X.data.shape:
                raise _malformed(name, "its indices and data differ in length")
    elif X.format == "bsr":
        _check_compressed(X, X.shape[0] // X.blocksize[0], X.shape[1] // X.blocksize[1], name)
    elif X.format == "lil":
        if len(X.rows) != X.shape[0] or list(map(len, X.rows)) != list(map(len, X.data)):
            raise _malformed(name, "its rows and data differ in length")
    elif X.format == "dia" and (X.data.ndim != 2 or X.offsets.shape != X.data.shape[:1]):
        raise _malformed(name, "its offsets and data differ in length")
    return X.tocsr()


def _checked_sparse(X: Any, name: str, dtype: DTypeLike | None) -> tuple[Lines, bool]:
    """Lines with no repeated index, and whether their indices are sorted."""
    if X.ndim != 2:
        raise ValueError(f"{name} must have 2 dimension(s), got shape {X.shape}")
    if 0 in X.shape:
        raise ValueError(f"{name} is empty: it has shape {X.shape}")
    if max(X.shape) > LARGEST_SIDE:
        raise ValueError(f"{name} may have {LARGEST_SIDE} rows and columns at most, got {X.shape}")
    if X.dtype.kind not in "fiub":
        raise TypeError(f"{name} must hold real numbers, got {X.dtype.name}")
    checks.fits_in_memory(8.0 * max(X.shape), f"A vector for {name}, of shape {X.shape},")
    if X.format not in ("csr", "csc"):
        X = _as_csr(X, name)
    count, length = X.shape if X.format == "csr" else X.shape[::-1]
    entries = _check_compressed(X, count, length, name)
    if X.data.ndim != 1:
        raise _malformed(name, f"its data must be a vector, got shape {X.data.shape}")
    if dtype is None:
        dtype = np.float32 if X.dtype.type is np.float32 else np.float64
    with np.errstate(over="ignore"):
        values = np.require(X.data[:entries], dtype, ["C", "A"])
    lines: Lines = SparseLines(
        count=count,
        length=length,
        values=values,
        starts=np.require(X.indptr, np.int64, ["C", "A"]),
        indices=np.require(X.indices[:entries], np.int32, ["C", "A"]).view(np.uint32),
    )
    is_sorted = _is_canonical(lines)
    if not is_sorted and _has_repeats(lines, np.full(length, -1, np.int32)):
        lines, is_sorted = _canonical(lines), True
    if (p := _first_not_finite(lines)) >= 0:
        place = [int(np.searchsorted(lines.starts, p, "right")) - 1, int(lines.indices[p])]
        cause = "NaN" if np.isnan(lines.values[p]) else f"infinity (as {values.dtype})"
        raise ValueError(f"{name} contains {cause} at {place[:: 1 if X.format == 'csr' else -1]}")
    return lines, is_sorted


@jit
def _is_canonical(lines: Lines) -> bool:
    """Whether indices fail to rise only where a line begins."""
    falls = 0
    for p in range(1, lines.indices.size):
        falls += lines.index(p, 0) <= lines.index(p - 1, 0)
    for k in range(lines.count):
        start, end = lines.span(k)
        if 0 < start < end:
            falls -= lines.index(start, 0) <= lines.index(start - 1, 0)
    return falls == 0


@jit
def _has_repeats(lines: Lines, last_seen_in: Array) -> bool:
    repeats = 0
    for k in range(lines.count):
        start, end = lines.span(k)
        for p in range(start, end):
            repeats += last_seen_in[lines.index(p, start)] == k
            last_seen_in[lines.index(p, start)] = k
    return repeats > 0


@jit
def _first_not_finite(lines: Lines) -> int:
    zero = like(lines.values, 0)
    for p in range(lines.values.size):
        zero += lines.value(p) - lines.value(p)
    if zero != 0:
        for p in range(lines.values.size):
            if not np.isfinite(lines.value(p)):
                return p
    return -1


def _canonical(lines: Lines) -> Lines:
    """A copy with sorted indices, and repeated entries summed."""
    own = DataMatrix(lines, by_rows=True).unwrapped().copy()
    own.sum_duplicates()
    return SparseLines(
        count=lines.count,
        length=lines.length,
        values=own.data,
        starts=own.indptr.astype(np.int64),
        indices=own.indices.astype(np.int32, copy=False).view(np.uint32),
    )
