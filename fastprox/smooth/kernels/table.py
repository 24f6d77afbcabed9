"""Kernel values that are already in memory: a user's precomputed ones, and cached rows."""

from __future__ import annotations

import numpy as np

from fastprox.native import Array, Mutable, Struct, at, inline, jit, parallel
from fastprox.smooth.kernels.tiles import WORK_PER_TASK, task_range

#: What reading one value from memory costs, in multiplications.
LOOKUP_COST = 8
_MOST_TASKS = 16
_TARGETS_PER_TASK = 512


@jit
def _sum_task(
    task: int,
    table: Table,
    tasks: int,
    sources: Array,
    weights: Array,
    scale: float,
    targets: Array,
    out: Array,
) -> None:
    values, last = table.values, sources.size - 1
    start, end = task_range(task, tasks, targets.size, 8)
    for o in range(len(weights)):
        sums = out[o]
        for s in range(0, sources.size, 4):  # rows past the last repeat it, with no weight
            a, b = table.start(sources[s]), table.start(sources[min(s + 1, last)])
            c, d = table.start(sources[min(s + 2, last)]), table.start(sources[min(s + 3, last)])
            wa, wb = weights[o, s], weights[o, s + 1] if s + 1 <= last else 0.0
            wc = weights[o, s + 2] if s + 2 <= last else 0.0
            wd = weights[o, s + 3] if s + 3 <= last else 0.0
            for j in range(start, end):
                t = at(targets, j)
                k = at(table.columns, t)
                part = wa * at(values, a + k) + wb * at(values, b + k) + wc * at(values, c + k)
                sums[np.uint64(t)] += scale * (part + wd * at(values, d + k))


@jit
def _fill_task(
    task: int,
    table: Table,
    tasks: int,
    sources: Array,
    places: Array,
    scale: float,
    targets: Array,
    out: Array,
) -> None:
    start, end = task_range(task, tasks, sources.size, 1)
    for s in range(start, end):
        first, row = table.start(sources[s]), out[places[s]]
        for j in range(targets.size):
            row[j] = scale * at(table.values, first + at(table.columns, targets[j]))


class Table(Struct):
    """K(i, j) = values[rows[i], columns[j]], with the methods of `Tiles`."""

    values: Array
    rows: Array
    columns: Array

    @inline
    def start(self, i: int) -> int:
        return self.rows[i] * self.values.shape[1]

    @inline
    def _task_count(self, sources: Array, targets: Array) -> int:
        return min(sources.size * targets.size * LOOKUP_COST // WORK_PER_TASK + 1, _MOST_TASKS)

    @jit
    def add_sums(
        self, sources: Array, weights: Array, scale: float, targets: Array, out: Array
    ) -> None:
        tasks = min(self._task_count(sources, targets), 2 + targets.size // _TARGETS_PER_TASK)
        parallel(_sum_task, tasks, (self, tasks, sources, weights, scale, targets, out))

    @jit
    def fill(self, sources: Array, places: Array, scale: float, targets: Array, out: Array) -> None:
        tasks = self._task_count(sources, targets)
        parallel(_fill_task, tasks, (self, tasks, sources, places, scale, targets, out))


class RowCache(Struct):
    """Whole rows of K. `table.rows` is -1 for those that are absent; the oldest make way first."""

    table: Table
    #: The row in each place, or -1.
    owners: Array
    #: The call of `reserve` that last asked for each place.
    stamps: Array
    #: What `reserve` found absent, and where the caller must write it.
    missing: Array
    places: Array
    calls: Mutable[int] = 0
    cursor: Mutable[int] = 0

    @classmethod
    def create(cls, size: int, budget: float) -> RowCache:
        """For rows of `size` values in `budget` bytes, but one row at least.

        Memory is claimed only as rows are written.
        """
        capacity = int(min(max(budget // (8 * size), 1), size))
        values = np.empty((capacity, size))
        return cls(
            table=Table(values=values, rows=np.full(size, -1), columns=np.arange(size)),
            owners=np.full(capacity, -1),
            stamps=np.zeros(capacity, np.int64),
            missing=np.zeros(capacity, np.int64),
            places=np.zeros(capacity, np.int64),
        )

    @jit
    def reserve(self, wanted: Array) -> int:
        """Give a place to each of these distinct rows, which must fit. Counts the absent ones."""
        rows, count = self.table.rows, 0
        self.calls += 1
        for i in wanted:
            if rows[i] >= 0:
                self.stamps[rows[i]] = self.calls
        for i in wanted:
            while rows[i] < 0:
                place = self.cursor
                self.cursor = (place + 1) % self.owners.size
                if self.stamps[place] != self.calls:
                    if self.owners[place] >= 0:
                        rows[self.owners[place]] = -1
                    rows[i], self.owners[place], self.stamps[place] = place, i, self.calls
                    self.missing[count], self.places[count] = i, place
                    count += 1
        return count
