"""Holding samples densely or sparsely, whichever is faster, whatever form they came in."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastprox.data_matrix import DataMatrix
from fastprox.lines import Lines, SparseLines, dense_lines, taken
from fastprox.native import Array, jit
from fastprox.smooth.kernels.function import KernelFunction
from fastprox.smooth.kernels.points import DensePoints, SparsePoints

Points = DensePoints | SparsePoints

_SPARSE_DENSITY = 0.3
# Smaller dense data are done before a sparse copy could pay.
_LEAST_ROWS_TO_COMPRESS = 1000
_LEAST_COLUMNS_TO_COMPRESS = 16
_SAMPLED_ROWS = 63
# Distances from norms save time only with this many features, and this much work in all.
_LEAST_COLUMNS_TO_CENTRE = 6
_LEAST_WORK_TO_CENTRE = 4e6
# With distances from norms, the exponent is off by eps times gamma |x|^2.
_LARGEST_SPREAD = 1e3
_LARGEST_DENSE_COPY = 2**25


@dataclass(frozen=True, eq=False)
class Layout:
    """How samples become `Points`. Sets that meet in a kernel must share one."""

    sparse: bool
    #: Subtracted from each sample. Distances do not change, norms become small enough to give
    #: them, and the most common values vanish.
    centre: Array | None = None
    #: Where most columns are empty, the others: the only ones that are kept.
    columns: Array | None = None

    def points(self, data: DataMatrix) -> Points:
        """From float64 data, whose memory it may share."""
        rows = data.rows
        if not self.sparse:
            values = data.unwrapped().toarray(order="C") if data.sparse else rows.values
            if self.centre is None:
                return _dense_points(values)
            values = values - self.centre
            return _dense_points(values, np.einsum("ij,ij->i", values, values))
        if not data.sparse:
            rows = _compressed(rows.values, self.centre)
        elif self.centre is not None:
            rows = _shifted(data, self.centre)
        squares = np.empty(rows.count)
        _square_norms(rows, squares)
        values, indices, starts, length = rows.values, rows.indices, rows.starts, rows.length
        if self.columns is not None:
            length = self.columns.size
            places = np.searchsorted(self.columns, indices).clip(max=length - 1)
            kept = np.flatnonzero(self.columns[places] == indices)
            values, indices = values[kept], places[kept].astype(np.uint32)
            starts = np.searchsorted(kept, starts)
        return _sparse_points(values, indices, starts, squares, length)


def arranged(data: DataMatrix, function: KernelFunction) -> tuple[Layout, Points]:
    """The layout that suits these samples and this kernel, and the samples in it."""
    (n, d), plain = data.shape, Layout(sparse=False)
    layout = _fastest_layout(data, function.radial)
    points = layout.points(data)
    if function.radial and not function.gamma * points.squares.max(initial=0) <= _LARGEST_SPREAD:
        if data.sparse and layout.sparse and n * d > _LARGEST_DENSE_COPY:
            layout = Layout(True, _centre_of_full_columns(data), layout.columns)
        else:
            layout = plain
        points = layout.points(data)
    return layout, points


def _fastest_layout(data: DataMatrix, radial: bool) -> Layout:
    n, d = data.shape
    if data.sparse and data.entries <= _SPARSE_DENSITY * n * d:
        mostly_empty = 0 < 4 * data.entries < d
        return Layout(True, columns=np.unique(data.rows.indices) if mostly_empty else None)
    if d < _LEAST_COLUMNS_TO_CENTRE or n * n * d < _LEAST_WORK_TO_CENTRE:
        return Layout(False)
    sample = _sample(data.unwrapped()).toarray() if data.sparse else _sample(data.rows.values)
    centre = middle(sample) if radial else None
    density = np.mean(sample != (0 if centre is None else centre))
    large = n >= _LEAST_ROWS_TO_COMPRESS and d >= _LEAST_COLUMNS_TO_COMPRESS
    return Layout(bool(large and density <= _SPARSE_DENSITY and not data.sparse), centre)


def _dense_points(values: Array, squares: Array | None = None) -> DensePoints:
    squares = np.empty(0, values.dtype) if squares is None else squares
    return DensePoints(count=len(values), length=values.shape[1], values=values, squares=squares)


def middle(values: Array) -> Array:
    """About the median of each column: one of its own values, and the usual one if there is one."""
    sample = np.sort(_sample(values).T)
    return sample[:, sample.shape[1] // 2].copy()


def subset(points: Points, chosen: Array) -> Points:
    """A copy of some of the points."""
    rows = taken(points, chosen)
    squares = points.squares[chosen] if points.squares.size else points.squares
    if isinstance(points, DensePoints):
        return _dense_points(rows.values, squares)
    return _sparse_points(rows.values, rows.indices, rows.starts, squares, points.length)


def in_float32(points: Points, function: KernelFunction) -> Points:
    """A rounded copy, centred first where the kernel allows."""
    values, squares = np.empty(points.values.shape, np.float32), points.squares.astype(np.float32)
    centre = middle(points.values) if function.radial and not squares.size else 0
    np.subtract(points.values, centre, out=values)
    if isinstance(points, SparsePoints):
        return _sparse_points(values, points.indices, points.starts, squares, points.length)
    return _dense_points(values, squares)


def square_norms(points: Points) -> Array:
    """The squared length of each point."""
    if points.squares.size:
        return points.squares
    return np.einsum("ij,ij->i", points.values, points.values)


def _sample(values: Any) -> Any:
    return values[:: -(-values.shape[0] // _SAMPLED_ROWS)]


def _sparse_points(
    values: Array, indices: Array, starts: Array, squares: Array, length: int
) -> SparsePoints:
    fields: dict[str, Any] = dict(values=values, indices=indices, starts=starts, squares=squares)
    return SparsePoints(count=squares.size, length=length, **fields)


@jit
def _square_norms(rows: Lines, out: Array) -> None:
    for i in range(out.size):
        out[i] = rows.square(i)


def _compressed(values: Array, centre: Array | None) -> SparseLines:
    n, d = values.shape
    centre = np.zeros(d) if centre is None else centre
    room = np.count_nonzero(values != centre) + 1
    rows = SparseLines(
        count=n,
        length=d,
        values=np.empty(room),
        indices=np.empty(room, np.uint32),
        starts=np.zeros(n + 1, np.int64),
    )
    _compress(dense_lines(values), centre, rows)
    return rows


@jit
def _compress(dense: Lines, centre: Array, out: SparseLines) -> None:
    """Each entry is written, and kept only if it is not zero. So `out` needs one spare place."""
    filled = np.uint64(0)
    for i in range(dense.count):
        for k in range(dense.length):
            value = dense.value(i * dense.length + k) - centre[k]
            out.values[filled], out.indices[filled] = value, k
            filled += np.uint64(value != 0)
        out.starts[i + 1] = filled


def _centre_of_full_columns(data: DataMatrix) -> Array:
    """The mean of the entries of each column that is over half full: moving it adds few more."""
    rows = data.rows
    counts = np.bincount(rows.indices, minlength=rows.length)
    sums = np.bincount(rows.indices, rows.values, rows.length)
    return np.where(2 * counts > rows.count, sums / counts.clip(1), 0.0)


def _shifted(data: DataMatrix, centre: Array) -> Lines:
    from scipy.sparse import csr_array

    n, moved = data.shape[0], np.flatnonzero(centre)
    parts = np.tile(centre[moved], n), np.tile(moved, n), np.arange(n + 1) * moved.size
    return DataMatrix.checked(data.unwrapped() - csr_array(parts, shape=data.shape)).rows
