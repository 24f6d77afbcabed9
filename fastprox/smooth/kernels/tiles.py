"""Kernel values computed from samples, used at once and never kept.

`Tiles`, `LinearTiles` and `Table` share two methods. `sources` and `targets` are arrays of indices.

- `add_sums(sources, weights, scale, targets, out)` adds, for each row o of `weights`,
  scale * sum over s of weights[o, s] K(sources[s], t) to out[o, t], for each t in `targets`.
- `fill(sources, places, scale, targets, out)` sets out[places[s], j] to
  scale * K(sources[s], targets[j]).

Threads share out the targets, so results do not depend on how many there are.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fastprox.native import Array, Struct, aligned_zeros, at, inline, jit, parallel, thread_count
from fastprox.native.decay import decay
from fastprox.native.simd import lane_count, lanes, load, load_like, splat, store
from fastprox.smooth.kernels.function import KernelFunction
from fastprox.smooth.kernels.layout import Points
from fastprox.smooth.kernels.points import PANEL_VECTORS, SparsePoints

# A tile of this many sources stays in the first-level cache, beside its panel.
_SOURCES = 16
_TASKS_PER_THREAD = 8
_SCRATCH_BYTES = 2**24
#: Fewer multiplications than this take less time than handing some to another core.
WORK_PER_TASK = 40_000
#: What the kernel function itself costs, in multiplications.
FUNCTION_COST = 20
_FEW_COLUMNS = 512


def entry_cost(points: Points) -> float:
    """Roughly the multiplications in one kernel value."""
    each = 1
    if isinstance(points, SparsePoints):  # with many columns, a panel outgrows the fastest cache
        each = 2 if points.length <= _FEW_COLUMNS else 5
    return each * points.values.size / points.count + FUNCTION_COST


@inline
def task_range(task: int, tasks: int, size: int, unit: int) -> tuple[int, int]:
    """One task's share of `size` items, in whole units."""
    units = -(-size // unit)
    return units * task // tasks * unit, min(units * (task + 1) // tasks * unit, size)


@jit
def _sum_task(
    task: int,
    tiles: Tiles,
    tasks: int,
    sources: Array,
    weights: Array,
    scale: float,
    targets: Array,
    out: Array,
) -> None:
    tile, sums = tiles.tiles[task], tiles.sums[task]
    step = lanes(tile)
    width = PANEL_VECTORS * step
    spare = _SOURCES * width  # a tile has one row more, to pass sums through
    start, end = task_range(task, tasks, targets.size, width)
    for first in range(start, end, width):
        panel = targets[first : min(first + width, end)]
        tiles.targets.pack(panel, tiles.panels[task], tiles.slots[task])
        for place in range(0, len(weights) * width, lanes(sums)):
            store(sums, place, splat(sums, 0))
        for offset in range(0, sources.size, _SOURCES):
            some = sources[offset : offset + _SOURCES]
            tiles.evaluate(task, some, panel.size)
            for o in range(len(weights)):
                for lane in range(0, panel.size, 4 * step):
                    a = b = c = d = splat(tile, 0)
                    for s in range(some.size):
                        w, place = at(weights, o * sources.size + offset + s), s * width + lane
                        a, b = a + w * load(tile, place), b + w * load(tile, place + step)
                        c += w * load(tile, place + 2 * step)
                        d += w * load(tile, place + 3 * step)
                    place = spare
                    for part in (a, b, c, d):
                        store(tile, place, part)
                        place += step
                    # Long sums are kept in float64, whatever the tile's precision.
                    for j in range(0, 4 * step, lanes(sums)):
                        place = o * width + lane + j
                        store(sums, place, load(sums, place) + load_like(tile, spare + j, sums))
        for o in range(len(weights)):
            for lane in range(panel.size):
                out[o, np.uint64(panel[lane])] += scale * at(sums, o * width + lane)
        tiles.targets.release(panel, tiles.slots[task])


@jit
def _fill_task(
    task: int,
    tiles: Tiles,
    tasks: int,
    sources: Array,
    places: Array,
    scale: float,
    targets: Array,
    out: Array,
) -> None:
    tile = tiles.tiles[task]
    step = lanes(tile)
    width = PANEL_VECTORS * step
    start, end = task_range(task, tasks, targets.size, width)
    for first in range(start, end, width):
        panel = targets[first : min(first + width, end)]
        whole = panel.size - panel.size % step
        tiles.targets.pack(panel, tiles.panels[task], tiles.slots[task])
        for offset in range(0, sources.size, _SOURCES):
            some = sources[offset : offset + _SOURCES]
            tiles.evaluate(task, some, panel.size)
            for s in range(some.size):
                row = at(places, offset + s)
                for lane in range(0, whole, step):
                    value = scale * load(tile, s * width + lane)
                    store(out, row * out.shape[1] + first + lane, value)
                for lane in range(whole, panel.size):
                    out[row, first + lane] = scale * at(tile, s * width + lane)
        tiles.targets.release(panel, tiles.slots[task])


class Tiles(Struct):
    """Values between two sets of points, in their precision. `weights` must have it too."""

    sources: Any
    targets: Any
    radial: bool
    gamma: float
    degree: int
    coef0: float
    cost: float
    #: Scratch space, a row for each task. `sums` is padded, so that tasks share no cache line.
    panels: Array
    slots: Array
    tiles: Array
    sums: Array

    @staticmethod
    def create(
        function: KernelFunction, sources: Points, targets: Points, outputs: int = 1
    ) -> Tiles:
        """For up to `outputs` rows of weights."""
        dtype = sources.values.dtype
        width = PANEL_VECTORS * lane_count(dtype)
        rows, slots = targets.scratch(width)
        affordable = max(_SCRATCH_BYTES // (rows * width * dtype.itemsize + 4 * slots), 1)
        tasks = thread_count() * min(_TASKS_PER_THREAD, -(-affordable // thread_count()))
        tasks = min(tasks, -(-targets.count // width))
        fields: dict[str, Any] = dict(
            sources=sources,
            targets=targets,
            radial=function.radial,
            gamma=function.gamma,
            degree=function.degree,
            coef0=function.coef0,
            cost=entry_cost(sources),
            panels=aligned_zeros((tasks, rows * width), dtype),
            slots=np.zeros((tasks, slots), np.uint32),
            tiles=aligned_zeros((tasks, (_SOURCES + 1) * width), dtype),
            sums=np.empty((tasks, (outputs + 1) * width)),
        )
        if function.name == "linear":
            return LinearTiles(combined=np.empty(sources.length), **fields)
        return Tiles(**fields)

    def has_room_for(self, targets: Points) -> bool:
        """Whether these may take the place of `targets`, which have the same layout."""
        width = PANEL_VECTORS * lane_count(self.panels.dtype)
        return targets.scratch(width)[0] * width <= self.panels.shape[1]

    @jit
    def evaluate(self, task: int, sources: Array, used: int) -> None:
        """Fill the task's tile, from its packed panel of `used` targets."""
        tile = self.tiles[task]
        self.sources.measure(sources, self.panels[task], self.slots[task], used, self.radial, tile)
        width = PANEL_VECTORS * lanes(tile)
        for s in range(0, sources.size, 4):
            self.finish(tile, s * width, width, used)

    @jit
    def finish(self, tile: Array, start: int, stride: int, length: int) -> None:
        """Turn measures into kernel values, in four runs of whole vectors, `stride` apart."""
        rate = splat(tile, 2 * self.gamma / math.log(2))
        for place in range(start, start + length, lanes(tile)):
            a, b = load(tile, place), load(tile, place + stride)
            c, d = load(tile, place + 2 * stride), load(tile, place + 3 * stride)
            if self.radial:
                a, b, c, d = decay((rate * a, rate * b, rate * c, rate * d))
            else:
                gamma, coef0, degree = self.gamma, self.coef0, self.degree
                p, q = gamma * a + coef0, gamma * b + coef0
                r, t = gamma * c + coef0, gamma * d + coef0
                a = b = c = d = splat(tile, 1)
                while degree:
                    if degree & 1:
                        a, b, c, d = a * p, b * q, c * r, d * t
                    p, q, r, t, degree = p * p, q * q, r * r, t * t, degree >> 1
            store(tile, place, a)
            store(tile, place + stride, b)
            store(tile, place + 2 * stride, c)
            store(tile, place + 3 * stride, d)

    @inline
    def _task_count(self, sources: Array, targets: Array) -> int:
        work = (sources.size + 8) * targets.size * self.cost
        return min(int(work / WORK_PER_TASK) + 1, len(self.tiles))

    @jit
    def add_sums(
        self, sources: Array, weights: Array, scale: float, targets: Array, out: Array
    ) -> None:
        tasks = self._task_count(sources, targets)
        parallel(_sum_task, tasks, (self, tasks, sources, weights, scale, targets, out))

    @jit
    def fill(self, sources: Array, places: Array, scale: float, targets: Array, out: Array) -> None:
        tasks = self._task_count(sources, targets)
        parallel(_fill_task, tasks, (self, tasks, sources, places, scale, targets, out))


@jit
def _project_task(task: int, tiles: LinearTiles, tasks: int, targets: Array, out: Array) -> None:
    start, end = task_range(task, tasks, targets.size, 8)
    for j in range(start, end):
        t = at(targets, j)
        out[np.uint64(t)] += tiles.targets.dot(t, tiles.combined)


class LinearTiles(Tiles):
    """A sum of linear kernel values is one inner product with a sum of samples."""

    combined: Array

    @jit
    def add_sums(
        self, sources: Array, weights: Array, scale: float, targets: Array, out: Array
    ) -> None:
        combined = self.combined
        tasks = min(int(4 * targets.size * self.cost / WORK_PER_TASK) + 1, len(self.tiles))
        for o in range(len(weights)):
            for k in range(combined.size):
                combined[k] = 0.0
            for s in range(sources.size):
                self.sources.add(sources[s], scale * weights[o, s], combined)
            parallel(_project_task, tasks, (self, tasks, targets, out[o]))
