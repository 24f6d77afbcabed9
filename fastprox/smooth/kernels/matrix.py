"""The matrix of a dual SVM, with rows that are computed when a method asks for them."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastprox.native import Array, inline, jit
from fastprox.native.parameters import as_matrix
from fastprox.smooth.dense_matrix import DenseMatrix
from fastprox.smooth.kernels.gram import Gram
from fastprox.smooth.kernels.table import RowCache
from fastprox.smooth.matrix import Rows, SymmetricMatrix

_ENTRIES_PER_BAND = 2**19
_COST_WORTH_CACHING = 32


class KernelRows(Rows):
    """`Rows` of a `KernelMatrix`. Rows that are asked for a few at a time are cached."""

    values: Any
    cache: RowCache
    #: The most rows for which the cache is faster than a sum that stores nothing.
    most_cached: int
    signs: Array
    scale: float
    everyone: Array
    #: Scratch space: one index; the signed weights; the unsigned sums, as one row.
    single: Array
    signed: Array
    sums: Array

    @jit
    def _fetch(self, wanted: Array) -> None:
        cache = self.cache
        count = cache.reserve(wanted)
        if count:
            missing, places = cache.missing[:count], cache.places[:count]
            self.values.fill(missing, places, 1.0, self.everyone, cache.table.values)

    @inline
    def add_row(self, i: int, weight: float, out: Array) -> None:
        self.single[0] = i
        self._fetch(self.single)
        table, signs = self.cache.table, self.signs
        row, factor = table.values[table.rows[i]], self.scale * signs[i] * weight
        for j in range(out.size):
            out[j] += factor * signs[j] * row[j]
        self.read += 1

    @jit
    def add_rows(self, count: int, out: Array) -> None:
        sources, signs, sums = self.indices[:count], self.signs, self.sums
        weights = as_matrix(self.signed, (1, count))
        for s in range(count):
            weights[0, s] = signs[sources[s]] * self.weights[s]
        for j in range(out.size):
            sums[0, j] = 0.0
        if count <= self.most_cached:
            self._fetch(sources)
            self.cache.table.add_sums(sources, weights, self.scale, self.everyone, sums)
        else:
            self.values.add_sums(sources, weights, self.scale, self.everyone, sums)
        for j in range(out.size):
            out[j] += signs[j] * sums[0, j]
        self.read += count

    @jit
    def gather(self, indices: Array, out: Array) -> None:
        self.values.fill(indices, self.everyone[: indices.size], self.scale, indices, out)
        for a in range(indices.size):
            for b in range(indices.size):
                out[a, b] *= self.signs[indices[a]] * self.signs[indices[b]]


class StoredKernelMatrix(DenseMatrix):
    """All the entries of a `KernelMatrix`, which still tell the labels' `signs`."""

    def __init__(self, matrix: KernelMatrix) -> None:
        super().__init__(matrix.toarray())
        self.signs = matrix.signs


class KernelMatrix(SymmetricMatrix):
    """Q_ij = scale signs_i K_ij signs_j, in float64. A run keeps up to `budget` bytes of rows."""

    def __init__(
        self, gram: Gram, signs: Array, scale: float, budget: float, dtype: np.dtype[Any]
    ) -> None:
        self.gram, self.signs, self.scale, self.budget = gram, signs, scale, budget
        self.size, self.dtype, self.diagonal = gram.size, dtype, scale * gram.diagonal
        self._last_product: tuple[Array, Array] | None = None

    @property
    def work(self) -> float:
        return self.gram.sum_work(self.size, self.size)

    def rows(self, dtype: np.dtype[Any]) -> Rows:
        n = self.size
        cache = RowCache.create(n, self.budget)
        return KernelRows(
            indices=np.empty(n, np.int64),
            weights=np.empty(n, dtype),
            values=self.gram.values(),
            cache=cache,
            most_cached=cache.owners.size if self.gram.cost_in_sums > _COST_WORTH_CACHING else 0,
            signs=self.signs,
            scale=self.scale,
            everyone=np.arange(n),
            single=np.empty(1, np.int64),
            signed=np.empty(n),
            sums=np.empty((1, n)),
        )

    def __matmul__(self, x: Array) -> Array:
        """Qx in float64, in slices between which Ctrl-C is answered."""
        last = self._last_product
        if last is not None and np.array_equal(last[0], x):
            return last[1].astype(x.dtype)
        sources, sums = np.flatnonzero(x), np.zeros((1, self.size))
        if sources.size:
            values, everyone = self.gram.values(), np.arange(self.size)
            weights = (self.signs * x)[None, sources]
            for part in self.gram.slices(sources.size, self.size):
                values.add_sums(sources[part], weights[:, part], self.scale, everyone, sums)
        self.remember(x.copy(), product := self.signs * sums[0])
        return product.astype(x.dtype)

    def remember(self, x: Array, product: Array) -> None:
        """Keep a Qx that was summed afresh, in float64, from x and the true kernel alone.

        It can cost as much as the rest of a solve, and the certificate, the intercept and the gap
        all ask for the one at the last point.
        """
        self._last_product = x, product

    def toarray(self) -> Array:
        n, values, everyone = self.size, self.gram.values(), np.arange(self.size)
        entries = DenseMatrix.allocate(n, self.dtype, "Leave Q unstored, with store=False.")
        band = np.empty((min(max(_ENTRIES_PER_BAND // n, 32), n), n))
        for first in range(0, n, len(band)):
            some = everyone[first : first + len(band)]
            values.fill(some, everyone[: some.size], self.scale, everyone, band)
            band[: some.size] *= self.signs[some, None]
            np.multiply(band[: some.size], self.signs, out=entries[first : first + some.size])
        return entries
