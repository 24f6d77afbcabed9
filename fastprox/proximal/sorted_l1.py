"""The sorted L1 norm of SLOPE (Bogdan and others, 2015): sort, then pool adjacent violators."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastprox import checks
from fastprox.native import Array, Struct, inline, jit, jit_with
from fastprox.proximal.norms import Norm, NormKernel, ratio, scale

_MOST_BUCKETS = 2048
_INSERTION_SIZE = 24


@inline
def _key(magnitude: float) -> int:
    """Floats that are not negative sort as their bits do."""
    return np.float64(magnitude).view(np.int64)  # type: ignore[return-value]


class Sorter(Struct):
    """Sorts magnitudes, largest first, in linear time and without allocating."""

    values: Array
    order: Array
    spare_values: Array
    spare_order: Array
    counts: Array
    #: The stretches that are still to be split.
    waiting: Array

    @classmethod
    def create(cls, size: int) -> Sorter:
        return cls(
            values=np.empty(size),
            order=np.empty(size, np.int64),
            spare_values=np.empty(size),
            spare_order=np.empty(size, np.int64),
            counts=np.empty(_MOST_BUCKETS + 1, np.int64),
            waiting=np.empty((size // _INSERTION_SIZE + 1, 2), np.int64),
        )

    @jit
    def _split(self, first: int, end: int, waiting: int) -> int:
        """Deal a stretch into buckets of equal ranges of keys, and queue the long ones."""
        values, order, counts = self.values[first:end], self.order[first:end], self.counts
        spare_values, spare_order = self.spare_values, self.spare_order
        top = bottom = _key(values[0])
        for k in range(values.size):
            spare_values[k], spare_order[k] = values[k], order[k]
            top, bottom = max(top, _key(values[k])), min(bottom, _key(values[k]))
        if top == bottom:
            return waiting
        shift = 0
        while (top - bottom) >> shift >= min(2 * values.size, _MOST_BUCKETS):
            shift += 1
        buckets = ((top - bottom) >> shift) + 1
        for bucket in range(buckets):
            counts[bucket] = 0
        for k in range(values.size):
            counts[np.uint64((top - _key(values[k])) >> shift)] += 1
        start = 0
        for bucket in range(buckets):
            count, counts[bucket] = counts[bucket], start
            if count > _INSERTION_SIZE:
                self.waiting[waiting, 0] = first + start
                self.waiting[waiting, 1] = first + start + count
                waiting += 1
            start += count
        for k in range(values.size):
            home = np.uint64((top - _key(spare_values[k])) >> shift)
            place = np.uint64(counts[home])
            counts[home] += 1
            values[place], order[place] = spare_values[k], spare_order[k]
        return waiting

    @jit
    def sort(self, v: Array, floor: float) -> int:
        """Sort the magnitudes above `floor` into `values` and `order`, and count them."""
        values, order, count = self.values, self.order, 0
        for i in range(v.size):
            values[np.uint64(count)], order[np.uint64(count)] = abs(v[i]), i
            count += abs(v[i]) > floor
        self.waiting[0, 0], self.waiting[0, 1] = 0, count
        waiting = int(count > _INSERTION_SIZE)
        while waiting:
            waiting -= 1
            waiting = self._split(self.waiting[waiting, 0], self.waiting[waiting, 1], waiting)
        one = np.uint64(1)
        for k in range(1, count):  # each is now within a short bucket of its place
            value, index, place = values[k], order[k], np.uint64(k)
            while place and values[place - one] < value:
                values[place], order[place] = values[place - one], order[place - one]
                place -= one
            values[place], order[place] = value, index
        return count


class SortedL1Kernel(NormKernel):
    weights: Array
    sorter: Sorter

    @jit_with(exact=True)
    def _pool(self, v: Array, step: float, projects: bool, out: Array) -> None:
        # An entry below the least threshold ends at zero, and changes no other.
        count = self.sorter.sort(v, step * self.weights[-1])
        values, order = self.sorter.values, self.sorter.order
        sums, starts, pools = self.sorter.spare_values, self.sorter.spare_order, 0
        for k in range(count):
            total, start = values[k] - step * self.weights[k], k
            while pools and sums[pools - 1] * (k + 1 - start) <= total * (
                start - starts[pools - 1]
            ):
                pools -= 1
                total, start = total + sums[pools], starts[pools]
            sums[pools], starts[pools] = total, start
            pools += 1
        for i in range(v.size):
            out[i] = v[i] if projects else 0 * v[i]
        for pool in range(pools):
            start, end = starts[pool], starts[pool + 1] if pool + 1 < pools else count
            level = sums[pool] / (end - start)
            if level <= 0:
                break
            for k in range(start, end):
                rest = self.weights[k] if end - start == 1 else values[k] - level
                out[order[k]] = math.copysign(rest if projects else level, v[order[k]])

    @inline
    def prox(self, v: Array, step: float, out: Array) -> None:
        self._pool(v, step, False, out)

    @jit
    def conjugate_prox(self, v: Array, step: float, out: Array) -> None:
        self._pool(v, 1.0, True, out)
        scale(out, 1 / max(self.dual_norm(out), 1.0), out)  # undoes a pool's rounding

    @jit
    def value(self, x: Array, slack: float) -> float:
        total = 0.0
        for k in range(self.sorter.sort(x, 0.0)):
            total += self.weights[k] * self.sorter.values[k]
        return total

    @jit
    def dual_norm(self, y: Array) -> float:
        peak = total = allowed = 0.0
        for k in range(self.sorter.sort(y, 0.0)):
            total, allowed = total + self.sorter.values[k], allowed + self.weights[k]
            peak = max(peak, ratio(total, allowed))
        return peak


class SortedL1(Norm):
    """The sum of weights[k] * (the k-th largest |x_i|), for weights that never increase."""

    def __init__(self, weights: ArrayLike) -> None:
        self.weights = checks.vector(weights, "weights", None, np.float64).copy()
        self.size = self.weights.size
        checks.non_negative(self.weights.min(), "weights")
        if (rises := np.flatnonzero(np.diff(self.weights) > 0)).size:
            raise ValueError(f"weights must never increase, and they do after entry {rises[0]}")
        self._least_weight = float(self.weights[0])  # the first alone makes it a norm

    def compile(self, size: int, dtype: np.dtype[Any]) -> Struct:
        return SortedL1Kernel(weights=self.weights, sorter=Sorter.create(size))
