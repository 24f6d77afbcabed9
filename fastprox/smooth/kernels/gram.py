"""The kernel's values among a set of training samples, whether computed or given."""

from __future__ import annotations

import functools
import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from fastprox.data_matrix import DataMatrix
from fastprox.lines import transposed
from fastprox.native import Array, at, jit, parallel
from fastprox.smooth.kernels import layout, postings
from fastprox.smooth.kernels.function import KernelFunction
from fastprox.smooth.kernels.layout import Points
from fastprox.smooth.kernels.points import SparsePoints
from fastprox.smooth.kernels.table import LOOKUP_COST, Table
from fastprox.smooth.kernels.tiles import Tiles, entry_cost

_EPS32 = float(np.finfo(np.float32).eps)
_FLOAT32_RANGE = 1e15
# Precomputed values have often been through float32.
_GIVEN_SLACK = 1e-5
_TILE = 64
_LEAST_SIZE_TO_INDEX = 1000
# Multiplications between two looks at Ctrl-C: about a tenth of a second.
WORK_PER_SLICE = 2e9


class Gram(ABC):
    """The matrix K of one set of samples. Its values are read through `values`."""

    size: int
    diagonal: Array
    #: Roughly the multiplications in one value.
    cost: float
    #: Why K is not positive semidefinite, where that is known.
    indefinite: str | None = None

    @abstractmethod
    def values(self) -> Any:
        """Compiled access in float64, as `tiles.py` describes it, with scratch space of its own."""

    @abstractmethod
    def take(self, chosen: Array) -> Gram:
        """That of some of the samples."""

    def rough_values(self) -> tuple[Any, float] | None:
        """The same in float32 with the typical error of a value, if that is safe and faster."""
        return None

    def sum_work(self, sources: int, targets: int) -> float:
        """Roughly the multiplications in `add_sums`."""
        return self.cost * sources * targets

    @property
    def by_whole_rows(self) -> bool:
        """Whether part of a row costs nearly as much as all of it."""
        return False

    @property
    def cost_in_sums(self) -> float:
        """The multiplications for each value in a long sum, which is what a cached value saves."""
        return self.sum_work(self.size, self.size) / self.size**2

    def slices(self, sources: int, targets: int) -> list[slice]:
        """Parts of a long list of sources, each quick enough that Ctrl-C can wait for it."""
        parts = math.ceil(self.sum_work(sources, targets) / WORK_PER_SLICE)
        step = max(-(-sources // max(parts, 1)), 32)
        return [slice(first, first + step) for first in range(0, sources, step)]


def gram_of(data: DataMatrix, function: KernelFunction) -> Gram:
    """From float64 samples, or precomputed values. It may share their memory."""
    if function.name == "precomputed":
        return GivenGram.checked(data)
    return ComputedGram(function, layout.arranged(data, function)[1])


class ComputedGram(Gram):
    """K from samples and a kernel function."""

    def __init__(self, function: KernelFunction, points: Points) -> None:
        self.function, self.points = function, points
        self.size, self.cost = points.count, entry_cost(points)
        if function.radial and not points.squares.size:
            largest, self.diagonal = 1.0, np.ones(self.size)
        else:
            squares = layout.square_norms(points)
            with np.errstate(all="ignore"):
                scaled = function.gamma * squares
                degree = 0 if function.radial else function.degree
                self.diagonal = (scaled + function.coef0) ** degree
                largest = (scaled.max() + abs(function.coef0)) ** degree + squares.max()
        if not largest < 1e300:
            raise ValueError("X is too large: its kernel values overflow float64. Scale X.")
        if function.name == "poly" and function.coef0 < 0 and function.degree > 0:
            self.indefinite = "a polynomial kernel needs a coef0 that is not negative"

    @functools.cached_property
    def _index(self) -> tuple[Any, float] | None:
        """The samples by column and the work in a row, where that beats tiles by far."""
        points = self.points
        if not isinstance(points, SparsePoints) or self.size < _LEAST_SIZE_TO_INDEX:
            return None
        work = postings.row_work(points)
        return (transposed(points), work) if 4 * work < self.size * self.cost else None

    @property
    def by_whole_rows(self) -> bool:
        return self._index is not None

    def values(self) -> Any:
        tiles = Tiles.create(self.function, self.points, self.points)
        return postings.Postings.create(tiles, *self._index) if self._index else tiles

    def take(self, chosen: Array) -> ComputedGram:
        return ComputedGram(self.function, layout.subset(self.points, chosen))

    def sum_work(self, sources: int, targets: int) -> float:
        if self.function.name == "linear":
            return self.cost * (sources + targets)
        return self.cost * sources * targets

    @np.errstate(all="ignore")
    def rough_values(self) -> tuple[Tiles, float] | None:
        function = self.function
        if function.name == "linear" or not 1 / _FLOAT32_RANGE < function.gamma < _FLOAT32_RANGE:
            return None
        points = layout.in_float32(self.points, function)
        spread = function.gamma * layout.square_norms(points).astype(np.float64)
        if not function.radial:
            sizes = (spread + abs(function.coef0)) ** function.degree
            errors = (1 + function.degree) * sizes
        elif points.squares.size:
            errors = 1 + 2 * spread
        else:
            errors = 1 + np.sqrt(spread)
        if not 1 / _FLOAT32_RANGE < errors.max() + spread.max() < _FLOAT32_RANGE:
            return None
        return Tiles.create(function, points, points), _EPS32 * math.sqrt(np.mean(errors**2))


class GivenGram(Gram):
    """K among some of the samples of a precomputed matrix, which is not copied."""

    cost = LOOKUP_COST

    def __init__(self, entries: Array, members: Array, indefinite: str | None) -> None:
        self._entries, self._members, self.indefinite = entries, members, indefinite
        self.size, self.diagonal = members.size, entries.diagonal()[members]

    @classmethod
    def checked(cls, data: DataMatrix) -> GivenGram:
        """After checks that take O(n^2)."""
        if data.sparse:
            raise TypeError("X must be dense for a precomputed kernel, got a sparse matrix")
        if data.shape[0] != data.shape[1]:
            raise ValueError(f"X must be square for a precomputed kernel, got shape {data.shape}")
        entries = data.stored.values  # by rows or by columns: it is symmetric
        diagonal, everyone = entries.diagonal(), np.arange(len(entries))
        floor = _GIVEN_SLACK**2 * abs(diagonal).max()
        faults = np.full((-(-len(entries) // _TILE), 2), -1)
        table = Table(values=entries, rows=everyone, columns=everyone)
        _find_faults(table, np.sqrt(abs(diagonal) + floor), faults)
        asymmetric, too_large = (divmod(int(place), len(entries)) for place in faults.max(axis=0))
        if asymmetric[0] >= 0:
            raise ValueError(
                f"X is asymmetric, and a precomputed kernel must be symmetric: entry {asymmetric} "
                "differs from its mirror image"
            )
        indefinite = None
        if diagonal.min() < -floor:
            indefinite = f"diagonal entry {diagonal.argmin()} of the kernel is negative"
        elif too_large[0] >= 0:
            indefinite = f"entry {too_large} of the kernel is too large for its diagonal entries"
        return cls(entries, everyone, indefinite)

    @functools.cached_property
    def _table(self) -> Table:
        return Table(values=self._entries, rows=self._members, columns=self._members)

    def values(self) -> Table:
        return self._table  # it has no scratch space, so runs can share it

    def take(self, chosen: Array) -> GivenGram:
        return GivenGram(self._entries, self._members[chosen], self.indefinite)


@jit
def _fault_task(task: int, table: Table, roots: Array, faults: Array) -> None:
    """In one band of rows, note an asymmetric entry, and one above its diagonal entries' bound."""
    entries, n = table.values, roots.size
    band = len(faults) - 1 - task  # the longest first
    for left in range(0, (band + 1) * _TILE, _TILE):
        for i in range(band * _TILE, min((band + 1) * _TILE, n)):
            for j in range(left, min(left + _TILE, i)):
                value, bound = at(entries, i * n + j), roots[i] * at(roots, j)
                if abs(value - at(entries, j * n + i)) > _GIVEN_SLACK * max(bound, abs(value)):
                    faults[band, 0] = i * n + j
                if abs(value) > (1 + _GIVEN_SLACK) * bound:
                    faults[band, 1] = i * n + j


@jit
def _find_faults(table: Table, roots: Array, faults: Array) -> None:
    parallel(_fault_task, len(faults), (table, roots, faults))
