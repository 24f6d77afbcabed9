"""Kernel rows of samples that share few features, as texts do, through an inverted index.

A row then costs one multiplication for each feature that two samples share, where a tile costs one
for each feature of the source.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from fastprox.lines import SparseLines
from fastprox.native import Array, Struct, aligned_zeros, at, inline, jit, parallel, thread_count
from fastprox.native.simd import lanes, minimum
from fastprox.smooth.kernels.points import SparsePoints
from fastprox.smooth.kernels.tiles import WORK_PER_TASK, Tiles, task_range

# What adding one shared feature costs, in the multiplications of a tile.
_SHARED_COST = 16
_PADDING = 64


def row_work(points: SparsePoints) -> float:
    """Roughly the multiplications in one row's inner products with all the samples."""
    counts = np.bincount(points.indices.view(np.int32)).astype(np.float64)
    return _SHARED_COST * float(np.square(counts).sum()) / points.count + 4 * points.count


@jit
def _fill_task(
    task: int,
    postings: Postings,
    tasks: int,
    sources: Array,
    places: Array,
    scale: float,
    targets: Array,
    out: Array,
) -> None:
    tiles, products, row = postings.tiles, postings.products[task], postings.rows[task]
    points, quarter = tiles.sources, -(-targets.size // (4 * lanes(row))) * lanes(row)
    first, last = task_range(task, tasks, sources.size, 1)
    for s in range(first, last):
        for j in range(products.size):
            products[j] = 0.0
        start, end = points.span(sources[s])
        for p in range(start, end):
            postings.columns.add(int(points.index(p, start)), points.value(p), products)
        square = points.squares[sources[s]]
        for j in range(targets.size):
            t = at(targets, j)
            distance = minimum(at(products, t) - 0.5 * (square + at(points.squares, t)), 0.0)
            row[j] = distance if tiles.radial else at(products, t)
        tiles.finish(row, 0, quarter, quarter)
        stored = out[places[s]]
        for j in range(targets.size):
            stored[j] = scale * row[j]


class Postings(Struct):
    """`Tiles` among one set of samples, whose `fill` takes the index where that is faster."""

    tiles: Any
    columns: SparseLines
    row_work: float
    #: Scratch space, a row for each task.
    products: Array
    rows: Array

    @classmethod
    def create(cls, tiles: Tiles, columns: SparseLines, row_work: float) -> Postings:
        tasks, n = 2 * thread_count(), columns.length
        rows = aligned_zeros((tasks, n + _PADDING - n % 8), np.float64)
        products = np.empty((tasks, n))
        return cls(tiles=tiles, columns=columns, row_work=row_work, products=products, rows=rows)

    @inline
    def add_sums(
        self, sources: Array, weights: Array, scale: float, targets: Array, out: Array
    ) -> None:
        self.tiles.add_sums(sources, weights, scale, targets, out)

    @jit
    def fill(self, sources: Array, places: Array, scale: float, targets: Array, out: Array) -> None:
        if self.row_work > targets.size * self.tiles.cost:
            self.tiles.fill(sources, places, scale, targets, out)
            return
        tasks = min(int(sources.size * self.row_work / WORK_PER_TASK) + 1, len(self.rows))
        parallel(_fill_task, tasks, (self, tasks, sources, places, scale, targets, out))
