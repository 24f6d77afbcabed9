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
    def multiply_by_rows(self, x: Array, out: Array) -> None:
        """out = Qx, from the rows where x is not zero."""
        indices, weights = self.indices, self.weights
        count = np.uint64(0)
        for i in range(x.size):
            out[i] = 0
            indices[count], weights[count] = i, x[i]
            count += np.uint64(x[i] != 0)
        self.add_rows(np.int64(count), out)

    #: The same where most of x is not zero, which a subclass may do faster.
    multiply_full = multiply_by_rows

    @jit
    def multiply(self, x: Array, out: Array) -> None:
        """out = Qx, in whichever way reads less."""
        count = 0
        for i in range(x.size):
            count += x[i] != 0
        if 2 * count > x.size:
            self.multiply_full(x, out)
        else:
            self.multiply_by_rows(x, out)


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
        return product(self.rows(x.dtype), x)


def product(rows: Rows, x: Array) -> Array:
    """Qx. It chooses as `Rows.multiply` does, but here only the chosen way gets compiled."""
    multiply = rows.multiply_full if 2 * np.count_nonzero(x) > x.size else rows.multiply_by_rows
    multiply(x, out := np.empty_like(x))
    return out


def indefinite(evidence: str) -> ValueError:
    """The error for a Q that turns out not to be positive semidefinite."""
    return ValueError(f"Q is indefinite, and must be positive semidefinite: {evidence}")


class EntryCheck:
    """What single entries can show: a matrix that is not square, symmetric or semidefinite."""

    def __init__(self, matrix: Any, name: str) -> None:
        if matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"{name} must be square, got shape {matrix.shape}")
        diagonal, rounding = matrix.diagonal(), 64 * float(np.finfo(matrix.dtype).eps)
        self._name, self._slack = name, max(1e-6, rounding)
        self._floor = rounding * abs(diagonal).max()
        if diagonal.min() < -self._floor:
            raise indefinite(f"diagonal entry {diagonal.argmin()} is {diagonal.min():g}")
        self.diagonal = diagonal.clip(0)
        self._roots = np.sqrt(self.diagonal)

    def entries(self, values: Array, mirrored: Array, rows: Array, columns: Array) -> None:
        """Check the entries at (rows, columns), which broadcast, and their mirror images."""
        bound = self._roots[rows] * self._roots[columns]
        allowed = self._slack * bound + self._floor
        asymmetric = abs(values - mirrored) > allowed
        faulty = asymmetric if asymmetric.any() else abs(values) > bound + allowed
        if faulty.any():
            k = faulty.argmax()
            place = tuple(int(side.flat[k]) for side in np.broadcast_arrays(rows, columns))
            if faulty is not asymmetric:
                raise indefinite(f"entry {place} is too large for its two diagonal entries")
            raise ValueError(
                f"{self._name} is asymmetric, and must be symmetric: entry {place} is "
                f"{values.flat[k]:g} but its mirror image is {mirrored.flat[k]:g}"
            )


def curvature_slack(matrix: SymmetricMatrix) -> float:
    """How far below zero rounding of the entries can push an eigenvalue.

    The floor allows for entries that were computed in float32 and then widened.
    """
    return max(4 * float(np.finfo(matrix.dtype).eps), 1e-8) * float(matrix.diagonal.sum())
