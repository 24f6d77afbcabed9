"""A sparse symmetric matrix, whose rows cost their nonzeros."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastprox import checks
from fastprox.data_matrix import DataMatrix, Lines
from fastprox.native import Array, inline, jit, parallel
from fastprox.smooth.matrix import EntryCheck, Rows, SymmetricMatrix

_ENTRIES_PER_TASK = 10_000
_MOST_TASKS = 32


@jit
def _dot_task(task: int, lines: Lines, tasks: int, x: Array, out: Array) -> None:
    lines.dots(task * x.size // tasks, (task + 1) * x.size // tasks, x, out)


class SparseRows(Rows):
    """`Rows` of a matrix in compressed form."""

    lines: Lines
    #: Scratch for `gather`: each coordinate's place in the block, plus one. Zero between calls.
    places: Array

    @inline
    def add_row(self, i: int, weight: float, out: Array) -> None:
        self.lines.add(i, weight, out)
        self.read += 1

    @jit
    def add_rows(self, count: int, out: Array) -> None:
        for k in range(count):
            self.lines.add(self.indices[k], self.weights[k], out)
        self.read += count

    @jit
    def multiply_full(self, x: Array, out: Array) -> None:
        tasks = min(self.lines.values.size // _ENTRIES_PER_TASK + 1, _MOST_TASKS)
        parallel(_dot_task, tasks, (self.lines, tasks, x, out))
        self.read += x.size

    @jit
    def gather(self, indices: Array, out: Array) -> None:
        lines, places = self.lines, self.places
        for a in range(indices.size):
            places[indices[a]] = a + 1
        for a in range(indices.size):
            for b in range(indices.size):
                out[a, b] = 0
            start, end = lines.span(indices[a])
            for p in range(start, end):
                place = np.int64(places[lines.index(p, start)])
                if place > 0:
                    out[a, place - 1] = lines.value(p)
        for a in range(indices.size):
            places[indices[a]] = 0


class SparseMatrix(SymmetricMatrix):
    """A private copy of a user's SciPy matrix, after checks that take O(nonzeros)."""

    def __init__(self, value: Any, name: str) -> None:
        given = DataMatrix.checked(value, name).unwrapped()
        check = EntryCheck(given, name)
        rows, columns = (abs(given) + abs(given.T)).tocoo().coords
        if rows.size:
            check.entries(given[rows, columns], given[columns, rows], rows, columns)
        self._data = DataMatrix.checked((given / 2 + given.T / 2).tocsr(), name)
        self.size, self.dtype = given.shape[0], given.dtype
        self.diagonal = check.diagonal.astype(np.float64)

    def rows(self, dtype: np.dtype[Any]) -> Rows:
        return SparseRows(
            lines=self._data.rows,
            indices=np.empty(self.size, np.int64),
            weights=np.empty(self.size, dtype),
            places=np.zeros(self.size, np.int32),
        )

    def toarray(self) -> Array:
        checks.fits_in_memory(self.dtype.itemsize * float(self.size) ** 2, "Q as a dense array")
        return self._data.unwrapped().toarray()

    @property
    def work(self) -> float:
        return 4.0 * (self._data.entries + self.size)  # scattered entries cost several dense ones
