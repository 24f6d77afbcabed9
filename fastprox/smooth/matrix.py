"""What `Quadratic` needs of its matrix, however that is stored or computed."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from fastprox.native import Array, Mutable, Struct, jit


class Rows(Struct):
    """Compiled access to a symmetric matrix, for vectors of one precision. A subclass gives:

    - `add_row(i, weight, out)`: out += weight Q[i];
    - `add_rows(count, out)`: the same for the first `count` of `indices` and `weights`;
    - `gather(indices, out)`: the block on `indices`, in the top left of a float64 `out`.
    """

    indices: Array
    weights: Array
    #: How many rows' worth of entries `add_row`, `add_rows` and `multiply` have read.
    read: Mutable[float] = 0.0

    @jit
    def add_full_product(self, x: Array, count: int, out: Array) -> None:
        """out += Qx, where over half of x is not zero. `indices` and `weights` list that part."""
        self.add_rows(count, out)

    @jit
    def multiply(self, x: Array, out: Array) -> None:
        """out = Qx, reading only the rows that it needs."""
        indices, weights = self.indices, self.weights
        count = 0
        for i in range(x.size):
            out[i] = 0
            indices[count], weights[count] = i, x[i]
            count += x[i] != 0
        if 2 * count > x.size:
            self.add_full_product(x, count, out)
        else:
            self.add_rows(count, out)


class SymmetricMatrix(ABC):
    """A positive semidefinite matrix."""

    size: int
    dtype: np.dtype[Any]
    #: In float64.
    diagonal: Array

    @abstractmethod
    def rows(self, dtype: np.dtype[Any]) -> Rows:
        """Compiled access for vectors of this precision, with scratch space of its own."""

    @abstractmethod
    def toarray(self) -> Array:
        """All the entries, not to be written to."""

    @property
    def work(self) -> float:
        """Roughly the multiplications in a product with a full vector."""
        return float(self.size) ** 2

    def __matmul__(self, x: Array) -> Array:
        out = np.empty_like(x)
        self.rows(x.dtype).multiply(x, out)
        return out


def indefinite(evidence: str) -> ValueError:
    """The error for a Q that turns out not to be positive semidefinite."""
    return ValueError(f"Q is indefinite, and must be positive semidefinite: {evidence}")


def curvature_slack(matrix: SymmetricMatrix) -> float:
    """How far below zero rounding of the entries can push an eigenvalue.

    The floor allows for entries that were computed in float32 and then widened.
    """
    return max(4 * float(np.finfo(matrix.dtype).eps), 1e-8) * float(matrix.diagonal.sum())
