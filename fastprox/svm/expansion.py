"""Weighted sums of kernel values at new samples: all that prediction needs."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastprox.data_matrix import DataMatrix
from fastprox.native import Array
from fastprox.smooth.kernels import KernelFunction
from fastprox.smooth.kernels.gram import WORK_PER_SLICE
from fastprox.smooth.kernels.layout import Layout, Points, arranged
from fastprox.smooth.kernels.tiles import Tiles, entry_cost

_FEW_ROWS = 32


class Expansion:
    """Functions of the form sum over i of weight_i K(vector_i, x).

    The vectors lie in consecutive groups. Each group has a matrix of weights, with a column for
    each of its vectors and a row for each function; all have the same count of rows.
    """

    def __init__(self, function: KernelFunction, vectors: Any, weights: Sequence[Array]) -> None:
        self._function, self._outputs = function, len(weights[0])
        self._weights = [np.ascontiguousarray(group) for group in weights]
        ends = np.cumsum([group.shape[1] for group in weights])
        self._groups = np.split(np.arange(ends[-1]), ends[:-1])
        self._vectors = vectors
        self._spare_tiles: dict[None, Tiles] = {}

    @functools.cached_property
    def _arranged(self) -> tuple[Layout, Points]:
        return arranged(DataMatrix.checked(self._vectors, dtype=np.float64), self._function)

    def __call__(self, data: DataMatrix) -> Array:
        """The values at float64 samples, indexed by group, function and sample."""
        n = data.shape[0]
        out = np.zeros((len(self._groups), self._outputs, n))
        if not self._vectors.shape[0]:
            return out
        layout, points = self._arranged
        tiles = self._tiles(points, layout.points(data))
        work = points.count * (entry_cost(points) + self._outputs)
        step = 512 * (1 + int(WORK_PER_SLICE / work / 512))
        for first in range(0, n, step):  # in slices, between which Ctrl-C is answered
            targets = np.arange(first, min(first + step, n))
            for sources, weights, sums in zip(self._groups, self._weights, out, strict=True):
                tiles.add_sums(sources, weights, 1.0, targets, sums)
        if n <= _FEW_ROWS:
            self._spare_tiles[None] = tiles
        if not np.isfinite(out).all():
            raise ValueError("X is too large: its kernel values overflow float64")
        return out

    def _tiles(self, vectors: Points, targets: Points) -> Tiles:
        """For a few rows, scratch space is reused. It is taken out meanwhile, for threads' sake."""
        spare = self._spare_tiles.pop(None, None) if targets.count <= _FEW_ROWS else None
        if spare is None or not spare.has_room_for(targets):
            return Tiles.create(self._function, vectors, targets, self._outputs)
        spare.targets = targets
        return spare

    def __getstate__(self) -> dict[str, Any]:
        """Without what is cached, which holds the last rows that were predicted."""
        fields = {name: value for name, value in vars(self).items() if name != "_arranged"}
        return fields | {"_spare_tiles": {}}
