"""Blocks of H, and its products with a few coordinates, as cheaply as the matrix allows."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastprox.native import Array
from fastprox.smooth.kernels import KernelMatrix
from fastprox.smooth.kernels.table import LOOKUP_COST, RowCache
from fastprox.smooth.matrix import SymmetricMatrix

# Below this many multiplications in a full product, a float32 copy of the data does not pay.
_LEAST_WORK_FOR_FLOAT32 = 3e7
# A row is used a few times only, and touching new memory costs a good hundred multiplications.
_COST_WORTH_CACHING = 120


class RowProducts:
    """Through the whole rows of any matrix. `work` counts multiplications."""

    #: Whether a product costs less for fewer targets.
    partial = False
    #: The error of a value in a rough product, or None if there are no rough products.
    roughness: float | None = None

    def __init__(self, matrix: SymmetricMatrix, signs: Array) -> None:
        self._matrix, self._signs, self.work = matrix, signs, 0.0
        self._rows = matrix.rows(np.dtype(np.float64))

    def block(self, members: Array, out: Array) -> None:
        """Write H among `members` to the top left of `out`."""
        m, signs = members.size, self._signs[members]
        self._rows.gather(members, out)
        out[:m, :m] *= np.outer(signs, signs)
        self.work += m * m * self._matrix.work / self._matrix.size**2

    def slices(self, sources: int, targets: int) -> list[slice]:
        """Parts of a long list of sources, each quick enough that Ctrl-C can wait for it."""
        return [slice(0, sources)]

    def add(self, sources: Array, weights: Array, targets: Array, out: Array, rough: bool) -> None:
        """out[targets] += H[targets, sources] @ weights."""
        rows, count, sums = self._rows, sources.size, np.zeros(out.size)
        rows.indices[:count], rows.weights[:count] = sources, self._signs[sources] * weights
        rows.add_rows(count, sums)
        out[targets] += (self._signs * sums)[targets]
        self.work += count * self._matrix.work / out.size

    def remember(self, u: Array, product: Array) -> None:
        """Offer the certificate an Hu that was summed afresh, with no rough part."""


class KernelProducts(RowProducts):
    """Straight from the kernel, for the targets alone.

    Where values are dear, the rows that move first stay in the cache. Evicting them would only
    trade float32 values at a few targets for float64 values at all of them.
    """

    _matrix: KernelMatrix

    def __init__(self, matrix: KernelMatrix) -> None:
        self._matrix, self._signs, self.work = matrix, matrix.signs, 0.0
        self._gram, self._everyone = matrix.gram, np.arange(matrix.size)
        self._values, self._rough_values = self._gram.values(), None
        self._cache, self._room = None, 0
        self.partial = True
        if self._gram.cost_in_sums > _COST_WORTH_CACHING:
            self._cache = RowCache.create(matrix.size, matrix.budget)
            self._room = self._cache.owners.size
        worthwhile = matrix.work > _LEAST_WORK_FOR_FLOAT32 and self._room < matrix.size
        if worthwhile and (rough := self._gram.rough_values()):
            self._rough_values, self.roughness = rough[0], matrix.scale * rough[1]

    def block(self, members: Array, out: Array) -> None:
        scale, places = self._matrix.scale, self._everyone[: members.size]
        if self._cache is not None:
            cached = self._admit(self._cache, members, self._gram.by_whole_rows)
            self._cache.table.fill(members[cached], places[cached], scale, members, out)
            places = places[~cached]
        self._values.fill(members[places], places, scale, members, out)
        self.work += members.size * (places.size * self._gram.cost + members.size)

    def slices(self, sources: int, targets: int) -> list[slice]:
        return self._gram.slices(sources, self._matrix.size if self._room else targets)

    def add(self, sources: Array, weights: Array, targets: Array, out: Array, rough: bool) -> None:
        scale, sums = self._matrix.scale, out[None]
        if self._cache is not None:
            cached = self._admit(self._cache, sources, True)
            self._cache.table.add_sums(sources[cached], weights[None, cached], scale, targets, sums)
            self.work += np.count_nonzero(cached) * targets.size * LOOKUP_COST
            sources, weights = sources[~cached], weights[~cached]
            if not sources.size:
                return
        values: Any = self._values
        if rough:
            unit = float(abs(weights).max())  # brings them within the range of float32
            values, scale = self._rough_values, scale * unit
            weights = (weights / unit).astype(np.float32)
        values.add_sums(sources, weights[None], scale, targets, sums)
        self.work += self._gram.sum_work(sources.size, targets.size) / (2 if rough else 1)

    def _admit(self, cache: RowCache, sources: Array, wanted: bool) -> Array:
        """Tell which of these rows are cached, after adding those that fit, if that is `wanted`."""
        absent = sources[cache.table.rows[sources] < 0]
        if wanted and (count := cache.reserve(absent[: self._room])):
            missing, places = cache.missing[:count], cache.places[:count]
            self._values.fill(missing, places, 1.0, self._everyone, cache.table.values)
            self._room -= count
            self.work += self._gram.sum_work(count, self._matrix.size)
        return cache.table.rows[sources] >= 0

    def remember(self, u: Array, product: Array) -> None:
        self._matrix.remember(self._signs * u, self._signs * product)


def products_for(matrix: SymmetricMatrix, signs: Array) -> RowProducts:
    """Access to H = diag(signs) Q diag(signs)."""
    if isinstance(matrix, KernelMatrix) and np.array_equal(matrix.signs, signs):
        return KernelProducts(matrix)
    return RowProducts(matrix, signs)
