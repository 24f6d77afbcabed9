"""The linear map from x = (W, b) to the scores X W' + b, and its transpose, on all cores.

Vectors over samples are float64 arrays of shape (outputs, `padded`), whatever the data's precision.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from fastprox.data_matrix import DataMatrix
from fastprox.lines import Lines
from fastprox.native import Array, Struct, at, inline, jit, parallel
from fastprox.native.arrays import sum_of
from fastprox.native.parameters import as_matrix
from fastprox.native.simd import lane_count

_ENTRIES_PER_TASK = 12_000
_MOST_TASKS = 16
# With several outputs, a block of this many entries serves them all while it is in the cache.
_ENTRIES_PER_BLOCK = 8_000
# A dense row is read entry by entry, not whole, if under one coefficient in this many is nonzero.
_SPARSITY = 24
_VECTOR = lane_count(np.float32)


def padded(count: int) -> int:
    """The length of a vector over `count` samples: whole SIMD vectors, in either precision."""
    return count + -count % _VECTOR


def task_count(work: float, most: float = _MOST_TASKS) -> int:
    """One, or an even number of tasks, for about this many multiplications."""
    tasks = int(min(work // _ENTRIES_PER_TASK, most, _MOST_TASKS))
    return max(tasks - tasks % 2, 1)


@inline
def share(task: int, tasks: int, count: int) -> tuple[int, int]:
    """A task's stretch of `count` items. It begins on a whole vector."""
    size = (count + _VECTOR * tasks - 1) // (_VECTOR * tasks) * _VECTOR
    return min(task * size, count), min((task + 1) * size, count)


@jit
def _dots_task(task: int, design: Products, vectors: Array, out: Array) -> None:
    first, end = share(task, design.tasks, design.lines.count)
    for start in range(first, end, design.block):
        for k in range(len(out)):
            design.lines.dots(start, min(start + design.block, end), vectors[k], out[k])


@jit
def _combine_task(task: int, design: Products, weights: Array, out: Array, sums: Array) -> None:
    """Task 0 sums straight into `out`."""
    first, end = share(task, design.summing_tasks, design.lines.count)
    own = as_matrix(sums[task - 1], out.shape) if task else out
    for k in range(len(own)):
        row = own[k]
        for j in range(row.size):
            row[j] = 0.0
    for start in range(first, end, design.block):
        for k in range(len(own)):
            design.lines.combine(start, min(start + design.block, end), weights[k], own[k])


@jit
def _squares_task(task: int, design: Products, weights: Array, out: Array, sums: Array) -> None:
    lines = design.lines
    first, end = share(task, design.summing_tasks, lines.count)
    own = sums[task - 1] if task and design.by_rows else out
    if design.by_rows:
        for j in range(lines.length):
            own[j] = 0.0
    for k in range(first, end):
        start, stop = lines.span(k)
        if design.by_rows:
            weight = at(weights, k)
            for p in range(start, stop):
                own[lines.index(p, start)] += weight * np.float64(lines.value(p)) ** 2
        else:
            total = 0.0
            for p in range(start, stop):
                total += weights[lines.index(p, start)] * np.float64(lines.value(p)) ** 2
            own[k] = total


@jit
def _add_sums(sums: Array, count: int, out: Array) -> None:
    for task in range(len(sums)):
        part = sums[task]
        for j in range(count):
            out[j] += part[j]


class Products(Struct):
    """The compiled side of a `Design`. It holds no scratch space, so threads can share it."""

    lines: Lines
    by_rows: bool
    dense: bool
    intercept: bool
    samples: int
    features: int
    tasks: int
    summing_tasks: int
    block: int

    @jit
    def _product(self, along: bool, vectors: Array, out: Array, sums: Array) -> None:
        """Each vector times every line, if they lie `along` the lines; else their combination."""
        if along:
            parallel(_dots_task, self.tasks, (self, vectors, out))
        else:
            parallel(_combine_task, self.summing_tasks, (self, vectors, out, sums))
            _add_sums(sums, out.size, as_matrix(out, (1, out.size))[0])

    @jit
    def forward(self, x: Array, scores: Array, sums: Array) -> None:
        outputs, n, p = len(scores), self.samples, self.features
        coefficients, nonzeros = as_matrix(x, (outputs, p)), 0
        for j in range(outputs * p):
            nonzeros += x[j] != 0
        few = nonzeros == 0 or (self.dense and self.by_rows and nonzeros * _SPARSITY < outputs * p)
        if not few:
            self._product(self.by_rows, coefficients, scores, sums)
        for k in range(outputs):
            own = scores[k]
            for i in range(0 if few else n, own.size):
                own[np.uint64(i)] = 0.0
            for j in range(p if few and nonzeros else 0):
                weight = coefficients[k, j]
                if weight != 0:
                    for i in range(n):
                        own[i] += weight * self.lines.value(i * p + j)
            if self.intercept:
                bias = x[outputs * p + k]
                for i in range(n):
                    own[i] += bias

    @jit
    def backward(self, slopes: Array, out: Array, sums: Array) -> None:
        outputs, p = len(slopes), self.features
        self._product(not self.by_rows, slopes, as_matrix(out, (outputs, p)), sums)
        for k in range(outputs if self.intercept else 0):
            out[outputs * p + k] = sum_of(slopes[k], self.samples)

    @jit
    def squares(self, weights: Array, out: Array, sums: Array) -> None:
        parallel(_squares_task, self.summing_tasks, (self, weights, out, sums))
        if self.by_rows:
            _add_sums(sums, self.features, out)


class Design:
    """A data matrix as a map from x, which holds W row by row and then the intercepts, if any."""

    def __init__(self, data: DataMatrix, intercept: bool, outputs: int = 1) -> None:
        self.data, self.intercept, self.outputs = data, intercept, outputs
        self.samples, self.features = data.shape
        self.coefficients = outputs * self.features
        self.size = self.coefficients + outputs * intercept
        self.shape = (outputs, padded(self.samples))
        lines = data.given
        #: The time of one product, in sparse multiplications: the unit of all work here.
        self.work = outputs * (data.entries * (1 if data.sparse else 0.25) + sum(data.shape))
        # Each task that sums lines needs a vector of its own, which must be worth its while.
        summing = task_count(self.work, min(data.entries / lines.length / 1.5, lines.count / 8))
        if summing > 2 and data.entries < 16 * summing * lines.length:
            summing = 2
        self._sums_shape = (summing - 1, outputs * padded(lines.length) + 8)
        block = _ENTRIES_PER_BLOCK * lines.count // max(data.entries, 1)
        self.products = Products(
            lines=lines,
            by_rows=data.by_rows,
            dense=not data.sparse,
            intercept=intercept,
            samples=self.samples,
            features=self.features,
            tasks=task_count(self.work),
            summing_tasks=summing,
            block=padded(block or 1) if outputs > 1 else lines.count,
        )

    def scratch(self) -> Array:
        """The `sums` that the methods of `products` take."""
        return np.empty(self._sums_shape)

    def forward(self, x: Array) -> Array:
        """The scores at a float64 x."""
        self.products.forward(x, scores := np.empty(self.shape), self.scratch())
        return scores

    def backward(self, slopes: Array) -> Array:
        """The transposed map, from a vector over samples to one like x."""
        self.products.backward(slopes, out := np.empty(self.size), self.scratch())
        return out

    def squares(self, weights: Array) -> Array:
        """For each coordinate, the sum of its column's squares, weighted for its output."""
        out = np.empty(self.size)
        for row, own in zip(weights, self.split(out)[0], strict=True):
            self.products.squares(row, own, self.scratch())
        if self.intercept:
            out[self.coefficients :] = weights.sum(axis=1)
        return out

    def split(self, x: Array) -> tuple[Array, Array]:
        """Views of W, of shape (outputs, features), and of the intercepts, which may be none."""
        return x[: self.coefficients].reshape(self.outputs, -1), x[self.coefficients :]

    def coordinates(self, features: Array) -> Array:
        """Where in x these features lie, for each output in turn, and then the intercepts."""
        if self.outputs > 1:
            features = (features + self.features * np.arange(self.outputs)[:, None]).ravel()
        if self.intercept:
            return np.concatenate([features, np.arange(self.coefficients, self.size)])
        return features

    def restricted(self, features: Array) -> Design:
        """The map from `coordinates(features)` alone. The features must rise."""
        if features.size == self.features:
            return self
        return Design(self.data.take_columns(features), self.intercept, self.outputs)

    def centred(self) -> tuple[Design, Array | None]:
        """The same with large offsets taken out of the columns, and those offsets, if any.

        A column that lies within a few per cent of its first entry would cancel against the
        intercept. Subtracting that entry is exact, keeps sparsity, and zeroes a constant column.
        """
        data, lines = self.data, self.data.given
        offsets = np.zeros(self.features, data.dtype)
        if data.by_rows:
            found = _find_row_offsets(lines, offsets, np.zeros(self.features, np.int32))
        else:
            found = _find_column_offsets(lines, offsets)
        if not found:
            return self, None
        design = Design(data.with_columns(np.subtract, offsets), self.intercept, self.outputs)
        return design, offsets.astype(np.float64)


@inline
def _is_near(value: Any, offset: Any) -> bool:
    return 16 * abs(value - offset) < abs(offset)


@jit
def _find_column_offsets(columns: Lines, offsets: Array) -> int:
    found = 0
    for j in range(columns.count):
        p, end = columns.span(j)
        if end - p == columns.length:
            offset = columns.value(p)
            while p < end and _is_near(columns.value(p), offset):
                p += 1
            if p == end:
                offsets[j], found = offset, found + 1
    return found


@jit
def _find_row_offsets(rows: Lines, offsets: Array, upheld_by: Array) -> int:
    """Each entry of the first row stands until a row refutes it, which is usually at once."""
    first, last = rows.span(0)
    standing = 0
    for p in range(first, last):
        offsets[rows.index(p, first)] = rows.value(p)
        standing += rows.value(p) != 0
    for i in range(1, rows.count):
        if standing == 0:
            break
        start, end = rows.span(i)
        for p in range(start, end):
            j = rows.index(p, start)
            upheld_by[j] = i if _is_near(rows.value(p), offsets[j]) else 0
        for p in range(first, last):
            j = rows.index(p, first)
            if offsets[j] != 0 and upheld_by[j] != i:
                offsets[j], standing = 0, standing - 1
    return standing
