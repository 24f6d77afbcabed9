"""The nuclear norm: the sum of a matrix's singular values, which its prox shrinks."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastprox import checks
from fastprox.native import Array, Struct, inline, jit, jit_with
from fastprox.proximal.base import all_finite
from fastprox.proximal.norms import Norm, NormKernel, largest_entry, ratio

# The Gram matrix's eigenvectors cost under half an SVD, and multiply rounding errors by the largest
# singular value over the threshold. They serve while that stays below this.
_GRAM_RANGE = 1e3


@jit_with(allocates=True)
def _singular_values(wide: Array, out: Array) -> None:
    values = np.linalg.svd(wide, False)[1]
    for k in range(out.size):
        out[k] = values[k]


@jit_with(allocates=True)
def _cut_by_svd(wide: Array, threshold: float, projects: int, out: Array) -> None:
    """Keep what lies above the threshold of each singular value, or if `projects` below it.

    The flag is an integer because each boolean constant would compile a copy of its own.
    """
    left, values, right = np.linalg.svd(wide, False)
    for k in range(values.size):
        kept = min(values[k], threshold) if projects else max(values[k] - threshold, 0.0)
        for i in range(values.size):
            left[i, k] *= kept
    np.dot(left, right, out)


@jit_with(allocates=True)
def _shrink_by_gram(wide: Array, threshold: float, out: Array) -> bool:
    """The prox, unless it would lose too many digits."""
    squares, vectors = np.linalg.eigh(np.dot(wide, wide.T))
    if not squares[-1] <= (_GRAM_RANGE * threshold) ** 2:
        return False
    first = squares.size - 1
    while first > 0 and squares[first - 1] > threshold**2:
        first -= 1
    kept = np.empty((squares.size - first, squares.size))
    for k in range(first, squares.size):
        root = np.sqrt(1 - threshold / np.sqrt(squares[k])) if squares[k] > threshold**2 else 0.0
        for i in range(squares.size):
            kept[k - first, i] = root * vectors[i, k]
    np.dot(kept.T, np.dot(kept, wide), out)
    return True


class NuclearKernel(NormKernel):
    """Works on a float64 copy with no more rows than columns, in units of its largest entry."""

    weight: float
    transposes: bool
    wide: Array
    result: Array
    values: Array

    @inline
    def _place(self, i: int, j: int) -> int:
        rows, columns = self.wide.shape
        return j * rows + i if self.transposes else i * columns + j

    @jit
    def _load(self, v: Array) -> float:
        """Fill `wide` and give its unit. LAPACK refuses NaN, so that goes in the unit instead."""
        unit = (largest_entry(v, -1.0) or 1.0) if all_finite(v) else np.nan
        for i in range(self.wide.shape[0]):
            for j in range(self.wide.shape[1]):
                self.wide[i, j] = v[self._place(i, j)] / unit if unit == unit else 0.0
        return unit

    @jit
    def _store(self, unit: float, out: Array) -> None:
        for i in range(self.wide.shape[0]):
            for j in range(self.wide.shape[1]):
                out[self._place(i, j)] = unit * self.result[i, j]

    @jit
    def prox(self, v: Array, step: float, out: Array) -> None:
        unit = self._load(v)
        threshold = step * self.weight / unit
        hopeless = _GRAM_RANGE * threshold < 1  # no singular value is below the largest entry
        if hopeless or not _shrink_by_gram(self.wide, threshold, self.result):
            _cut_by_svd(self.wide, threshold, 0, self.result)
        self._store(unit, out)

    @jit
    def conjugate_prox(self, v: Array, step: float, out: Array) -> None:
        unit = self._load(v)
        _cut_by_svd(self.wide, self.weight / unit, 1, self.result)
        self._store(unit, out)

    @jit
    def value(self, x: Array, slack: float) -> float:
        unit, total = self._load(x), 0.0
        _singular_values(self.wide, self.values)
        for k in range(self.values.size):
            total += self.values[k]
        return self.weight * unit * total

    @jit
    def dual_norm(self, y: Array) -> float:
        unit = self._load(y)
        _singular_values(self.wide, self.values)
        return ratio(unit * self.values[0], self.weight)


class NuclearNorm(Norm):
    """weight * the sum of the singular values of x.reshape(shape)."""

    def __init__(self, shape: tuple[int, int], weight: float = 1.0) -> None:
        if not np.iterable(shape) or len(shape) != 2:
            raise ValueError(f"shape must be a pair (rows, columns), got {shape!r}")
        self.shape = tuple(checks.whole(extent, "shape", 1) for extent in shape)
        self.weight = self._least_weight = checks.non_negative(weight, "weight")
        self.size = self.shape[0] * self.shape[1]

    def compile(self, size: int, dtype: np.dtype[Any]) -> Struct:
        short, long = sorted(self.shape)
        return NuclearKernel(
            weight=self.weight,
            transposes=self.shape[0] > self.shape[1],
            wide=np.empty((short, long)),
            result=np.empty((short, long)),
            values=np.empty(short),
        )
