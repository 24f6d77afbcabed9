"""The Euclidean norm, its sum over groups, and its ball."""

from __future__ import annotations

import math
import numbers
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastprox import checks
from fastprox.native import Array, Struct, at, inline, jit, jit_with, parallel
from fastprox.proximal.base import ENTRIES_PER_TASK, stretch
from fastprox.proximal.conjugate import Conjugate
from fastprox.proximal.norms import Norm, NormKernel, ratio, scale


@inline
def _square(v: Array, first: Any, end: Any) -> float:
    square = 0.0
    for i in range(np.uint64(first), np.uint64(end)):
        square += np.float64(v[i]) * v[i]
    return square


@inline
def _root(square: float, v: Array, first: int, end: int) -> float:
    """The norm of v[first:end], from a square that may have overflowed or underflowed."""
    if 1e-280 < square < 1e280:
        return math.sqrt(square)
    return _length_in_units(v[first:end], 2.0**600 if square < 1 else 2.0**-600)


@inline
def _length(v: Array, first: int, end: int) -> float:
    return _root(_square(v, first, end), v, first, end)


@inline
def _share_inside(length: float, radius: float) -> float:
    return 1.0 if length <= radius else radius / length


@jit_with(exact=True)
def _length_in_units(v: Array, unit: float) -> float:
    square = 0.0
    for i in range(v.size):
        square += (unit * v[i]) * (unit * v[i])
    return math.sqrt(square) / unit


@jit
def _square_task(task: int, v: Array, squares: Array) -> None:
    first, end = stretch(task, v.size)
    squares[task] = _square(v, first, end)


@jit
def _scale_task(task: int, v: Array, factor: float, out: Array) -> None:
    first, end = stretch(task, v.size)
    scale(v[first:end], factor, out[first:end])


class LongVectorKernel(NormKernel):
    """The Euclidean norm of a vector long enough to share among cores."""

    weight: float
    squares: Array

    @jit
    def _length(self, v: Array) -> float:
        parallel(_square_task, self.squares.size, (v, self.squares))
        square = 0.0
        for task in range(self.squares.size):
            square += self.squares[task]
        return _root(square, v, 0, v.size)

    @jit
    def prox(self, v: Array, step: float, out: Array) -> None:
        factor = 1 - _share_inside(self._length(v), step * self.weight)
        parallel(_scale_task, self.squares.size, (v, factor, out))

    @jit
    def conjugate_prox(self, v: Array, step: float, out: Array) -> None:
        factor = _share_inside(self._length(v), self.weight)
        parallel(_scale_task, self.squares.size, (v, factor, out))

    @inline
    def value(self, x: Array, slack: float) -> float:
        return self.weight * self._length(x)

    @inline
    def dual_norm(self, y: Array) -> float:
        return ratio(self._length(y), self.weight)


class GroupKernel(NormKernel):
    """Group k is entries `starts[k]` to `starts[k + 1]` of x, or of x[order] if there is one."""

    starts: Array
    weights: Array
    order: Array
    ordered: Array

    @jit
    def _gather(self, v: Array) -> None:
        for k in range(self.order.size):
            self.ordered[k] = at(v, self.order[k])

    @jit
    def _rescale(self, v: Array, step: float, projects: bool, out: Array) -> None:
        self._gather(v)
        source, starts = self.ordered if self.order.size else v, self.starts
        target = self.ordered if self.order.size else out
        for k in range(self.weights.size):
            length = _length(source, starts[k], starts[k + 1])
            inside = _share_inside(length, step * self.weights[k])
            factor = inside if projects else 1 - inside
            for i in range(np.uint64(starts[k]), np.uint64(starts[k + 1])):
                target[i] = factor * source[i]
        for k in range(self.order.size):
            out[self.order[k]] = target[k]

    @inline
    def prox(self, v: Array, step: float, out: Array) -> None:
        self._rescale(v, step, False, out)

    @inline
    def conjugate_prox(self, v: Array, step: float, out: Array) -> None:
        self._rescale(v, 1.0, True, out)

    @jit
    def _measure(self, x: Array) -> tuple[float, float]:
        """The norm and the dual norm."""
        self._gather(x)
        source, total, peak = self.ordered if self.order.size else x, 0.0, 0.0
        for k in range(self.weights.size):
            length = _length(source, self.starts[k], self.starts[k + 1])
            total += self.weights[k] * length
            peak = max(peak, ratio(length, self.weights[k]))
        return total, peak

    @inline
    def value(self, x: Array, slack: float) -> float:
        return self._measure(x)[0]

    @inline
    def dual_norm(self, y: Array) -> float:
        return self._measure(y)[1]


def _kernel(starts: Array, weight: Any, order: Array | None, dtype: np.dtype[Any]) -> Struct:
    order = np.empty(0, np.int64) if order is None else order
    return GroupKernel(
        starts=starts,
        weights=np.full(starts.size - 1, weight),
        order=order,
        ordered=np.empty(order.size, dtype),
    )


class EuclideanNorm(Norm):
    """weight * |x|, which is not squared."""

    def __init__(self, weight: float = 1.0) -> None:
        self.weight = self._least_weight = checks.non_negative(weight, "weight")

    def compile(self, size: int, dtype: np.dtype[Any]) -> Struct:
        if size > ENTRIES_PER_TASK:
            squares = np.empty(math.ceil(size / ENTRIES_PER_TASK))
            return LongVectorKernel(weight=self.weight, squares=squares)
        return _kernel(np.array([0, size]), self.weight, None, dtype)


class L2Ball(Conjugate):
    """Zero where |x| <= radius, and infinite elsewhere."""

    def __init__(self, radius: float = 1.0) -> None:
        self.radius = checks.non_negative(radius, "radius")
        super().__init__(EuclideanNorm(self.radius))


class GroupNorm(Norm):
    """The sum over groups of weight * |x_group|, with one weight for all or one for each group.

    `groups` is the length that consecutive groups share, or a label for each coordinate (weights
    then follow the sorted labels), or a list of lists that hold each index of x once.
    """

    def __init__(self, groups: Any, weight: ArrayLike = 1.0) -> None:
        self.weight = checks.parameter(weight, "weight", signed=False)
        self._least_weight = float(np.min(self.weight))
        self._starts = self._order = None
        if isinstance(groups, numbers.Number):
            self.groups: Any = checks.whole(groups, "groups", 1)
            if isinstance(self.weight, np.ndarray):
                self.size = self.groups * self.weight.size
            return
        self.groups = labels = _labels(groups)
        self.size = labels.size
        self._starts = np.concatenate(([0], np.bincount(labels).cumsum()))
        if (np.diff(labels) < 0).any():
            self._order = np.argsort(labels, kind="stable")
        if np.ndim(self.weight) and np.size(self.weight) != (count := self._starts.size - 1):
            raise ValueError(
                f"weight must be a number or have one entry for each of the {count} groups, got "
                f"{np.size(self.weight)}"
            )

    def compile(self, size: int, dtype: np.dtype[Any]) -> Struct:
        if self._starts is not None:
            return _kernel(self._starts, self.weight, self._order, dtype)
        if size % self.groups:
            raise ValueError(f"groups of length {self.groups} do not divide x, of length {size}")
        return _kernel(np.arange(0, size + 1, self.groups), self.weight, None, dtype)


def _labels(groups: Any) -> Array:
    """The number of each coordinate's group, from labels or from lists of indices."""
    if isinstance(groups, str | dict | set) or not np.iterable(groups):
        raise TypeError(f"groups must be a length, labels or lists of indices, got {groups!r}")
    if not isinstance(groups, np.ndarray) or groups.dtype == object:
        groups = list(groups)
    if len(groups) == 0:
        raise ValueError("groups is empty")
    if np.ndim(next(iter(groups))) == 0:
        try:
            names, labels = np.unique(groups, return_inverse=True)
        except (TypeError, ValueError):
            raise TypeError("groups must hold labels of one kind, or lists of indices") from None
        if (names != names).any():
            raise ValueError("groups contains NaN")
        return labels
    lists = [np.asarray(group) for group in groups]
    if any(group.ndim != 1 or group.dtype.kind not in "iu" for group in lists):
        raise TypeError("groups must hold labels, or lists of integer indices that are not empty")
    members = np.concatenate(lists)
    order = np.argsort(members)
    if not np.array_equal(members[order], np.arange(members.size)):
        raise ValueError(
            "groups must hold each index of x once, with no overlap and none left out. Put "
            "unpenalised coordinates in a group of weight 0."
        )
    return np.repeat(np.arange(len(lists)), [group.size for group in lists])[order]
