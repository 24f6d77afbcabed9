"""The f and g that a user's own step sees. They check their arguments and count the work."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastprox.native import Array, Mutable, Sampler, Struct, inline, jit, jit_with, like
from fastprox.native.arrays import copy

allocating = jit_with(allocates=True)


@inline
def _check_index(i: int, size: int) -> None:
    if not 0 <= i < size:
        raise IndexError("step passed f or g an index that is out of range")


@inline
def _check_length(vector: Array, x: Array) -> None:
    if vector.size != x.size:
        raise ValueError("step used a vector that does not have the length of x")


@inline
def _check_output(out: Array, source: Array, x: Array) -> None:
    _check_length(source, x)
    _check_length(out, x)
    if out.itemsize != x.itemsize or source.itemsize != x.itemsize:
        raise ValueError("step used a vector that does not have the precision of x")
    if out.ctypes.data == source.ctypes.data:
        raise ValueError("step passed one vector as both the input and the output")


class Oracle(Struct):
    """Counts `calls`, of which `per_epoch` make an epoch."""

    inner: Any
    x: Array
    per_epoch: int
    calls: Mutable[int] = 0

    @jit
    def adopt(self, point: Array) -> None:
        """Make what the step returned the next x."""
        _check_length(point, self.x)
        copy(point, self.x)

    @inline
    def finish_iteration(self) -> None:
        pass

    def point(self) -> Array:
        return self.x.copy()


class Gradients(Oracle):
    @jit
    def gradient_into(self, point: Array, out: Array) -> None:
        _check_output(out, point, self.x)
        self.inner.gradient(point, out)
        self.calls += 1

    @allocating
    def gradient(self, point: Array) -> Array:
        out = np.empty_like(self.x)
        self.gradient_into(np.ascontiguousarray(np.asarray(point, self.x.dtype)), out)
        return out

    @allocating
    def value_and_gradient(self, point: Array) -> tuple[float, Array]:
        _check_length(point, self.x)
        out = np.empty_like(self.x)
        self.calls += 1
        return self.inner.evaluate(np.ascontiguousarray(np.asarray(point, out.dtype)), out), out

    @allocating
    def value(self, point: Array) -> float:
        return self.value_and_gradient(point)[0]


class ProximalSteps(Oracle):
    """The step that PG and APG make, with every shortcut that they have. `inner` is their rule."""

    @jit
    def descend_into(self, point: Array, out: Array) -> None:
        _check_output(out, point, self.x)
        self.inner.apply(point, out)
        self.calls = self.inner.gradients

    @allocating
    def descend(self, point: Array) -> Array:
        out = np.empty_like(self.x)
        self.descend_into(np.ascontiguousarray(np.asarray(point, self.x.dtype)), out)
        return out


class Drawing(Oracle):
    """Hands out indices one by one, from blocks."""

    sampler: Sampler
    drawn: Array
    left: Mutable[int] = 0

    @inline
    def draw(self) -> int:
        if self.left == 0:
            self.sampler.fill(self.drawn)
            self.left = self.drawn.size
        self.left -= 1
        return self.drawn[np.uint64(self.drawn.size - 1 - self.left)]


class Coordinates(Drawing):
    #: Rounding drift is cleared after this many partial derivatives.
    period: int
    refreshed_at: Mutable[int] = 0

    @inline
    def partial(self, i: int) -> float:
        _check_index(i, self.x.size)
        self.calls += 1
        return self.inner.partial(i)

    @inline
    def assign(self, i: int, value: float) -> None:
        _check_index(i, self.x.size)
        old, new = self.x[np.uint64(i)], like(self.x, value)
        if new != old:
            self.x[np.uint64(i)] = new
            self.inner.move(i, new - old)

    @jit
    def adopt(self, point: Array) -> None:
        if point.ctypes.data != self.x.ctypes.data:
            raise ValueError("a coordinate step changes x only through f.assign(i, value)")

    @inline
    def finish_iteration(self) -> None:
        if self.calls - self.refreshed_at >= self.period:
            self.inner.refresh(self.x)
            self.refreshed_at = self.calls


class SampleGradients(Drawing):
    batch: Array

    @jit
    def add_gradient(self, point: Array, i: int, scale: float, out: Array) -> None:
        _check_index(i, self.per_epoch)
        _check_output(out, point, self.x)
        self.batch[0] = i
        self.inner.add_gradient(point, self.batch, np.float64(scale), out)
        self.calls += 1

    @allocating
    def gradient(self, point: Array, i: int) -> Array:
        out = np.zeros_like(self.x)
        self.add_gradient(np.ascontiguousarray(np.asarray(point, out.dtype)), i, 1.0, out)
        return out

    def point(self) -> Array:
        return self.inner.point()


class Prox(Struct):
    inner: Any
    x: Array

    @jit
    def prox_into(self, v: Array, step: float, out: Array) -> None:
        _check_output(out, v, self.x)
        self.inner.prox(v, np.float64(step), out)

    @allocating
    def prox(self, v: Array, step: float) -> Array:
        out = np.empty_like(self.x)
        self.prox_into(np.ascontiguousarray(np.asarray(v, self.x.dtype)), step, out)
        return out

    @inline
    def prox_at(self, i: int, v: float, step: float) -> float:
        _check_index(i, self.x.size)
        return self.inner.prox_at(i, like(self.x, v), like(self.x, step))


class LaidOutProx(Struct):
    """The prox for vectors in a sample oracle's layout. That oracle applies it to its own `w`."""

    samples: Any
    kept: Array

    @jit
    def prox(self, v: Array, step: float, out: Array) -> None:
        w = self.samples.w
        elsewhere = out.ctypes.data != w.ctypes.data
        if elsewhere:
            copy(w, self.kept)
        copy(v, w)
        self.samples.prox(step)
        if elsewhere:
            copy(w, out)
            copy(self.kept, w)
