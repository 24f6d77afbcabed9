"""The machines for all pairs of classes, held together in LIBSVM's layout, and their vote."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastprox.data_matrix import DataMatrix
from fastprox.native import Array
from fastprox.smooth.kernels import KernelFunction
from fastprox.svm.expansion import Expansion
from fastprox.svm.one_against_one import Machine, class_pairs

_VALUES_PER_BATCH = 2**21


class Ensemble:
    """Machines share their support vectors, so each kernel value is computed once for them all.

    `support` lists the vectors class by class, with `counts` of each. A vector's column of
    `coefficients` has a row for each of the other classes.
    """

    def __init__(
        self,
        function: KernelFunction,
        data: DataMatrix,
        groups: list[Array],
        machines: list[Machine],
    ) -> None:
        self.function = function
        self._firsts, self._seconds = np.array(class_pairs(len(groups))).T
        tables = [np.zeros((len(groups) - 1, group.size)) for group in groups]
        for first, second, machine in zip(self._firsts, self._seconds, machines, strict=True):
            tables[first][second - 1] = machine.coefficients[: groups[first].size]
            tables[second][first] = machine.coefficients[groups[first].size :]
        used = [table.any(axis=0) for table in tables]
        self._tables = [table[:, mask] for table, mask in zip(tables, used, strict=True)]
        self.support = np.concatenate(groups)[np.concatenate(used)]
        self.counts = np.array([table.shape[1] for table in self._tables])
        self.intercepts = np.array([machine.intercept for machine in machines])
        given = function.name == "precomputed"
        self.vectors: Any = np.empty((0, 0)) if given else data.unwrapped()[self.support]
        self._expansion = None if given else Expansion(function, self.vectors, self._tables)

    @property
    def coefficients(self) -> Array:
        return np.hstack(self._tables)

    def linear_weights(self) -> Any:
        """The w of each pair, in rows that are sparse if the vectors are."""
        from scipy.sparse import csr_array

        owners = np.repeat(np.arange(self.counts.size), self.counts)
        pairs = np.empty((self.counts.size, self.counts.size - 1), np.int64)
        pairs[self._firsts, self._seconds - 1] = pairs[self._seconds, self._firsts] = np.arange(
            self._firsts.size
        )
        vectors = np.repeat(np.arange(owners.size), pairs.shape[1])
        entries = self.coefficients.T.ravel(), (pairs[owners].ravel(), vectors)
        return csr_array(entries, shape=(self._firsts.size, owners.size)) @ self.vectors

    def pair_values(self, data: DataMatrix) -> Iterator[Array]:
        """For each batch of samples, a row of values for each pair, positive for its first class.

        Without batches, memory would grow with the samples times the square of the classes.
        """
        n, step = data.shape[0], max(_VALUES_PER_BATCH // self.counts.size**2, 64)
        for first in range(0, n, step):
            end = min(first + step, n)
            yield self._batch(data if n <= step else data.take_rows(np.arange(first, end)))

    def _batch(self, data: DataMatrix) -> Array:
        if self._expansion is not None:
            sums = self._expansion(data)
        elif data.sparse:
            raise TypeError("X must be dense for a precomputed kernel, got a sparse matrix")
        else:
            groups, values = np.split(self.support, self.counts.cumsum()[:-1]), data.unwrapped()
            sums = np.array([t @ values[:, g].T for t, g in zip(self._tables, groups, strict=True)])
        result = sums[self._firsts, self._seconds - 1]
        result += sums[self._seconds, self._firsts]
        result += self.intercepts[:, None]
        return result

    def votes(self, values: Array) -> Array:
        """How many pairs each class wins, in a row for each class."""
        n = values.shape[1]
        winners = np.where(values > 0, self._firsts[:, None], self._seconds[:, None])
        places = (winners * n + np.arange(n)).ravel()
        return np.bincount(places, minlength=self.counts.size * n).reshape(-1, n)

    def scores(self, values: Array) -> Array:
        """The votes, with ties broken by each class's summed values, as scikit-learn does it."""
        sums = np.zeros((self.counts.size, values.shape[1]))
        for first, second, row in zip(self._firsts, self._seconds, values, strict=True):
            sums[first] += row
            sums[second] -= row
        return self.votes(values) + sums / (3 * (abs(sums) + 1))
