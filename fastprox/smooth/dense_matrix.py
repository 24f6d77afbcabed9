"""A symmetric matrix held in memory, and the kernels that read it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastprox import checks
from fastprox.native import Array, Mutable, aligned_zeros, at, inline, jit, like, parallel
from fastprox.native.simd import lanes, load, load_like, splat, store, total
from fastprox.smooth.matrix import EntryCheck, Rows, SymmetricMatrix, product

# Fewer entries than this take less time than handing half of them to another core.
_ENTRIES_PER_TASK = 16_000
_MOST_TASKS = 16
# Tasks begin on multiples of this, so that they share no vector and no cache line.
_TASK_ALIGNMENT = 16
_TILE = 256
_FITS_FIRST_CACHE = 72


@inline
def add_multiple(
    source: Array, start: int, weight: float, out: Array, first: int, end: int
) -> None:
    """out[j] += weight * source.flat[start + j], for j from `first` to `end`."""
    width, factor = lanes(out), splat(out, weight)
    j = first
    while j + width <= end:
        store(out, j, load(out, j) + factor * load_like(source, start + j, out))
        j += width
    while j < end:
        out[j] += like(out, weight) * source.flat[start + j]
        j += 1


@jit
def _add_rows_task(task: int, rows: DenseRows, tasks: int, count: int, out: Array) -> None:
    """One task's columns. Four rows a pass quarter the loads and stores of `out`."""
    entries, indices, weights = rows.entries, rows.indices, rows.weights
    n, width = out.size, lanes(out)
    share = -(-n // (tasks * _TASK_ALIGNMENT)) * _TASK_ALIGNMENT
    first, end = task * share, min((task + 1) * share, n)
    for k in range(0, count - 3, 4):
        a, b, c, d = indices[k] * n, indices[k + 1] * n, indices[k + 2] * n, indices[k + 3] * n
        wa, wb, wc, wd = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
        j = first
        while j + width <= end:
            part = load(out, j) + wa * load_like(entries, a + j, out)
            part += wb * load_like(entries, b + j, out)
            part += wc * load_like(entries, c + j, out)
            store(out, j, part + wd * load_like(entries, d + j, out))
            j += width
        while j < end:
            flat = entries.flat
            out[j] += wa * flat[a + j] + wb * flat[b + j] + wc * flat[c + j] + wd * flat[d + j]
            j += 1
    for k in range(count - count % 4, count):
        add_multiple(entries, indices[k] * n, weights[k], out, first, end)


@jit
def _triangle_task(task: int, rows: DenseRows, x: Array) -> None:
    """One task's band of the lower triangle. Each entry serves its row and its column."""
    half = len(rows.partial) // 2
    if rows.backwards:
        task = half - 1 - task if task < half else 3 * half - 1 - task
    entries, out = rows.entries, rows.partial[task]
    n, width = x.size, lanes(x)
    for j in range(n):
        out[j] = 0
    for i in range(rows.bands[task], rows.bands[task + 1], 4):
        # Rows past the last repeat it, and their sums fall in the padding of `out`.
        a, b, c, d = i * n, min(i + 1, n - 1) * n, min(i + 2, n - 1) * n, min(i + 3, n - 1) * n
        xa = x[i]
        xb = x[i + 1] if i + 1 < n else like(x, 0)
        xc = x[i + 2] if i + 2 < n else like(x, 0)
        xd = x[i + 3] if i + 3 < n else like(x, 0)
        sa = sb = sc = sd = splat(x, 0)
        block = i - i % width
        for j in range(0, block, width):
            qa, qb = load_like(entries, a + j, x), load_like(entries, b + j, x)
            qc, qd = load_like(entries, c + j, x), load_like(entries, d + j, x)
            xj = load(x, j)
            sa, sb, sc, sd = sa + qa * xj, sb + qb * xj, sc + qc * xj, sd + qd * xj
            store(out, j, load(out, j) + qa * xa + qb * xb + qc * xc + qd * xd)
        if block + width <= n:  # the block on the diagonal is read whole, for its rows only
            xj = load(x, block)
            sa += load_like(entries, a + block, x) * xj
            sb += load_like(entries, b + block, x) * xj
            sc += load_like(entries, c + block, x) * xj
            sd += load_like(entries, d + block, x) * xj
        ta, tb, tc, td = total(sa), total(sb), total(sc), total(sd)
        j = block if block + width > n else n
        while j < n:
            flat = entries.flat
            ta, tb = ta + flat[a + j] * x[j], tb + flat[b + j] * x[j]
            tc, td = tc + flat[c + j] * x[j], td + flat[d + j] * x[j]
            j += 1
        out[i], out[i + 1], out[i + 2], out[i + 3] = ta, tb, tc, td


@jit
def _multiply_small(entries: Array, x: Array, out: Array) -> None:
    """Blocks of columns are summed in registers. The few left over are rows, by symmetry."""
    n, width = x.size, lanes(x)
    whole = n - n % (4 * width)
    for first in range(0, whole, 4 * width):
        a = b = c = d = splat(x, 0)
        for i in range(n):
            weight, start = at(x, i), i * n + first
            a += weight * load_like(entries, start, x)
            b += weight * load_like(entries, start + width, x)
            c += weight * load_like(entries, start + 2 * width, x)
            d += weight * load_like(entries, start + 3 * width, x)
        store(out, first, a)
        store(out, first + width, b)
        store(out, first + 2 * width, c)
        store(out, first + 3 * width, d)
    for i in range(whole, n):
        sums, rest = splat(x, 0), like(x, 0)
        for j in range(0, n - width + 1, width):
            sums += load_like(entries, i * n + j, x) * load(x, j)
        j = n - n % width
        while j < n:
            rest += at(entries, i * n + j) * at(x, j)
            j += 1
        out[i] = total(sums) + rest


class DenseRows(Rows):
    """`Rows` of a stored matrix."""

    entries: Array
    #: The rows where each task of a full product begins, and each task's sums.
    bands: Array
    partial: Array
    #: Every other product reverses each core's half of the bands, to begin with what is cached.
    backwards: Mutable[bool] = False

    @inline
    def add_row(self, i: int, weight: float, out: Array) -> None:
        add_multiple(self.entries, i * out.size, weight, out, 0, out.size)
        self.read += 1

    @jit
    def add_rows(self, count: int, out: Array) -> None:
        # Columns are summed in the same order however they are split.
        tasks = min(count * out.size // _ENTRIES_PER_TASK, out.size // 1024 + 2, _MOST_TASKS)
        tasks = max(tasks - tasks % 2, 1)
        parallel(_add_rows_task, tasks, (self, tasks, count, out))
        self.read += count

    @jit
    def multiply_full(self, x: Array, out: Array) -> None:
        partial = self.partial
        if x.size <= _FITS_FIRST_CACHE:
            _multiply_small(self.entries, x, out)
            self.read += x.size
            return
        parallel(_triangle_task, len(partial), (self, x))
        self.backwards = len(partial) > 2 and not self.backwards
        for j in range(x.size):
            out[j] = 0
        for task in range(len(partial)):
            add_multiple(partial, task * partial.shape[1], 1.0, out, 0, out.size)
        self.read += x.size / 2

    @jit
    def gather(self, indices: Array, out: Array) -> None:
        for a in range(indices.size):
            row = self.entries[indices[a]]
            for b in range(indices.size):
                out[a, b] = row[indices[b]]


class DenseMatrix(SymmetricMatrix):
    """Takes over `entries`, which must be symmetric and is best made by `allocate`."""

    def __init__(self, entries: Array) -> None:
        self._entries = entries
        entries.flags.writeable = False
        self.size, self.dtype = len(entries), entries.dtype
        self.diagonal = entries.diagonal().astype(np.float64)
        n = self.size
        tasks = 1 if n * n < 4 * _ENTRIES_PER_TASK else min(2 * max(n // 300, 1), _MOST_TASKS)
        # Bands of equal area.
        starts = [int(n * math.sqrt(task / tasks)) for task in range(tasks)]
        self._spare_rows: dict[np.dtype[Any], Rows] = {}
        self._bands = np.array([start - start % _TASK_ALIGNMENT for start in starts] + [n])

    @staticmethod
    def allocate(size: int, dtype: np.dtype[Any], advice: str = "") -> Array:
        """Room for the entries, or an error if they would not fit."""
        checks.fits_in_memory(size * size * dtype.itemsize, f"Q, at {size} x {size},", advice)
        return aligned_zeros((size, size), dtype)

    @classmethod
    def checked(cls, value: ArrayLike, name: str) -> DenseMatrix:
        """A private copy of a user's matrix, after checks that take O(n^2)."""
        shape: Any = getattr(value, "shape", ())
        if len(shape) == 2:  # before a view, such as a broadcast, is made whole
            checks.fits_in_memory(4.0 * shape[0] * shape[1], f"{name}, at {shape[0]} x {shape[1]},")
        given = checks.real_array(value, name, ndim=2)
        check, n = EntryCheck(given, name), len(given)
        entries, index = cls.allocate(n, given.dtype), np.arange(n)
        for i in range(0, n, _TILE):
            for j in range(0, i + 1, _TILE):
                down, across = slice(i, i + _TILE), slice(j, j + _TILE)
                tile, mirror = given[down, across], given[across, down].T.copy()
                check.entries(tile, mirror, index[down, None], index[across])
                entries[down, across] = mean = tile / 2 + mirror / 2
                entries[across, down] = mean.T
        np.fill_diagonal(entries, check.diagonal)
        return cls(entries)

    def rows(self, dtype: np.dtype[Any]) -> Rows:
        n = self.size
        padded = n + 2 * _TASK_ALIGNMENT - n % _TASK_ALIGNMENT
        return DenseRows(
            entries=self._entries,
            indices=np.empty(n, np.int64),
            weights=np.empty(n, dtype),
            bands=self._bands,
            partial=aligned_zeros((len(self._bands) - 1, padded), dtype),
        )

    def toarray(self) -> Array:
        return self._entries

    def __matmul__(self, x: Array) -> Array:
        # Scratch space is reused, but taken out meanwhile, so that threads never share it.
        rows = self._spare_rows.pop(x.dtype, None) or self.rows(x.dtype)
        out = product(rows, x)
        self._spare_rows[x.dtype] = rows
        return out
