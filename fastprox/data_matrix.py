"""A user's data matrix: its one check, and compiled access to its rows and columns."""

from __future__ import annotations

import functools
import sys
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastprox import checks
from fastprox.native import Array, Struct, at, inline, jit, like
from fastprox.native.simd import lanes, load, load_like, splat, store, total

#: Indices are held in 32 bits. The count of nonzeros has no such limit.
LARGEST_SIDE = 2**31 - 1
_TILE = 32


class Lines(Struct):
    """The rows, or the columns, of a matrix: `count` lines of `length` entries. A subclass gives:

    - `dot(k, vector)`: line k times a vector, in the vector's precision;
    - `add(k, weight, out)`: out += weight * line k;
    - `span(k)`: the `start` and `end` of the positions p of line k's stored entries. Entry p is
      `value(p)`, and it lies at `index(p, start)` along the line. These indices rise strictly.
    """

    count: int
    length: int
    values: Array

    @inline
    def value(self, p: int) -> float:
        return at(self.values, p)

    @inline
    def square(self, k: int) -> float:
        """The squared norm of line k, in float64."""
        start, end = self.span(k)
        result = 0.0
        for p in range(start, end):
            result += np.float64(self.value(p)) ** 2
        return result


class DenseLines(Lines):
    """`values` has the shape (count, length)."""

    @inline
    def span(self, k: int) -> tuple[int, int]:
        return k * self.length, (k + 1) * self.length

    @inline
    def index(self, p: int, start: int) -> Any:
        return np.uint64(p - start)

    @inline
    def dot(self, k: int, vector: Array) -> float:
        values, length, width = self.values, self.length, lanes(vector)
        start, j = k * length, 0
        a = b = splat(vector, 0)
        while j + 2 * width <= length:
            a += load_like(values, start + j, vector) * load(vector, j)
            b += load_like(values, start + j + width, vector) * load(vector, j + width)
            j += 2 * width
        if j + width <= length:
            a += load_like(values, start + j, vector) * load(vector, j)
            j += width
        result = total(a + b)
        while j < length:
            result += like(vector, at(values, start + j)) * at(vector, j)
            j += 1
        return result

    @inline
    def add(self, k: int, weight: float, out: Array) -> None:
        values, length, width = self.values, self.length, lanes(out)
        start, j, factor = k * length, 0, splat(out, weight)
        while j + width <= length:
            store(out, j, load(out, j) + factor * load_like(values, start + j, out))
            j += width
        while j < length:
            out[np.uint64(j)] += like(out, weight) * like(out, at(values, start + j))
            j += 1


class SparseLines(Lines):
    """Compressed lines, with int64 `starts` and uint32 `indices`, whatever the user had."""

    starts: Array
    indices: Array

    @inline
    def span(self, k: int) -> tuple[int, int]:
        return at(self.starts, k), at(self.starts, k + 1)

    @inline
    def index(self, p: int, start: int) -> Any:
        return at(self.indices, p)

    @inline
    def dot(self, k: int, vector: Array) -> float:
        values, indices = self.values, self.indices
        p, end = self.span(k)
        a = b = like(vector, 0)
        while p + 1 < end:
            a += like(vector, at(values, p)) * vector[at(indices, p)]
            b += like(vector, at(values, p + 1)) * vector[at(indices, p + 1)]
            p += 2
        if p < end:
            a += like(vector, at(values, p)) * vector[at(indices, p)]
        return a + b

    @inline
    def add(self, k: int, weight: float, out: Array) -> None:
        values, indices, factor = self.values, self.indices, like(out, weight)
        start, end = self.span(k)
        for p in range(start, end):
            out[at(indices, p)] += factor * like(out, at(values, p))


class DataMatrix:
    """A checked matrix, one sample a row. It may share the caller's memory, and never writes to it.

    `stored` is the direction in which the data lie: rows if `by_rows`, else columns. Asking for the
    other direction makes a transposed copy, once. A sparse matrix stays sparse.
    """

    def __init__(self, stored: Lines, by_rows: bool) -> None:
        self.stored, self.by_rows = stored, by_rows
        self.sparse = isinstance(stored, SparseLines)
        self.dtype: np.dtype[Any] = stored.values.dtype
        #: The count of stored entries.
        self.entries: int = stored.values.size
        sides = (stored.count, stored.length)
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
            return cls(_checked_sparse(X, name, dtype), by_rows=X.format != "csc")
        if hasattr(X, "iloc"):
            X = np.asarray(X)
        if isinstance(X, np.ndarray) and X.ndim == 2 and X.flags.fnc:
            try:
                return cls(dense_lines(checks.real_array(X.T, name, dtype=dtype)), by_rows=False)
            except ValueError:
                pass  # the check below names the faulty entry by its own row and column
        return cls(dense_lines(checks.real_array(X, name, ndim=2, dtype=dtype)), by_rows=True)

    @functools.cached_property
    def _transposed(self) -> Lines:
        return transposed(self.stored)

    @property
    def rows(self) -> Lines:
        return self.stored if self.by_rows else self._transposed

    @property
    def columns(self) -> Lines:
        return self._transposed if self.by_rows else self.stored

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


def dense_lines(values: Array) -> DenseLines:
    """The rows of a C-contiguous array."""
    return DenseLines(count=values.shape[0], length=values.shape[1], values=values)


def transposed(lines: Lines) -> Lines:
    """A copy of the same matrix, with its lines in the other direction."""
    values = lines.values
    if isinstance(lines, DenseLines):
        result: Lines = dense_lines(np.empty(values.shape[::-1], values.dtype))
        _transpose_dense(lines, result)
        return result
    result = SparseLines(
        count=lines.length,
        length=lines.count,
        values=np.empty_like(values),
        indices=np.empty_like(lines.indices),
        starts=np.zeros(lines.length + 1, np.int64),
    )
    _transpose_sparse(lines, result)
    return result


@jit
def _transpose_dense(source: DenseLines, out: DenseLines) -> None:
    for first in range(0, source.count, _TILE):
        for j in range(source.length):
            line = out.values[j]
            for k in range(first, min(first + _TILE, source.count)):
                line[np.uint64(k)] = source.value(k * source.length + j)


@jit
def _transpose_sparse(source: SparseLines, out: SparseLines) -> None:
    # Line j's cursor is starts[j + 1], which ends where line j + 1 begins.
    cursors, indices, values = out.starts[1:], out.indices, out.values
    for p in range(source.indices.size):
        cursors[source.index(p, 0)] += 1
    filled = 0
    for j in range(out.count):
        cursors[j], filled = filled, filled + cursors[j]
    for k in range(source.count):
        start, end = source.span(k)
        for p in range(start, end):
            j = source.index(p, start)
            place = np.uint64(cursors[j])
            indices[place], values[place] = k, source.value(p)
            cursors[j] += 1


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


def _checked_sparse(X: Any, name: str, dtype: DTypeLike | None) -> SparseLines:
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
        values = np.require(X.data[:entries], dtype, "CA")
    lines = SparseLines(
        count=count,
        length=length,
        values=values,
        starts=np.require(X.indptr, np.int64, "CA"),
        indices=np.require(X.indices[:entries], np.int32, "CA").view(np.uint32),
    )
    if not _is_canonical(lines):
        lines = _canonical(lines)
    if (p := _first_not_finite(lines)) >= 0:
        place = [int(np.searchsorted(lines.starts, p, "right")) - 1, int(lines.indices[p])]
        cause = "NaN" if np.isnan(lines.values[p]) else f"infinity (as {values.dtype})"
        raise ValueError(f"{name} contains {cause} at {place[:: 1 if X.format == 'csr' else -1]}")
    return lines


@jit
def _is_canonical(lines: SparseLines) -> bool:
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
def _first_not_finite(lines: Lines) -> int:
    zero = like(lines.values, 0)
    for p in range(lines.values.size):
        zero += lines.value(p) - lines.value(p)
    if zero != 0:
        for p in range(lines.values.size):
            if not np.isfinite(lines.value(p)):
                return p
    return -1


def _canonical(lines: SparseLines) -> SparseLines:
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
