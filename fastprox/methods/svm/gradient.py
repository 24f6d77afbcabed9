"""The gradient Hu + linear, kept up to date only where, and only as precisely as, it matters.

Updates reach the *active* coordinates alone, in float32 while that is harmless. Coordinates that
were set aside catch up later, and a refresh sums everything again in float64. Long products wait in
a queue, and are done a slice at a time so that Ctrl-C is answered.
"""

from __future__ import annotations

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from fastprox.methods.svm.products import RowProducts
from fastprox.native import Array
from fastprox.native.sums import dot


class _Product(NamedTuple):
    sources: Array
    weights: Array
    targets: Array
    rough: bool


class _SetAside(NamedTuple):
    """Coordinates whose gradient is that of the moment when `others`, still active, were at `u`."""

    dropped: Array
    others: Array
    u: Array
    noise: float


class Gradient:
    """Follows the array `u`, which the caller changes and reports through `moved`."""

    def __init__(self, products: RowProducts, linear: Array, u: Array) -> None:
        self._products, self._linear, self._u = products, linear, u
        self.values = np.empty(u.size)
        self.active = self._everyone = np.arange(u.size)
        self._set_aside: list[_SetAside] = []
        self._queue: deque[_Product] = deque()
        #: An estimate of the error that float32 has brought into the active `values`.
        self.noise = 0.0
        #: Whether `values`, once the queue is empty, were summed afresh at the present u.
        self.fresh = False
        self.refresh()

    @property
    def pending(self) -> bool:
        """Whether `values` wait for calls of `work`."""
        return bool(self._queue)

    @property
    def shrunk(self) -> bool:
        """Whether some coordinates are set aside."""
        return bool(self._set_aside)

    def work(self) -> None:
        """Do the next slice in the queue."""
        sources, weights, targets, rough = self._queue.popleft()
        self._products.add(sources, weights, targets, self.values, rough)
        if self.fresh and not self._queue:
            self._products.remember(self._u, self.values)
            self.values += self._linear

    def moved(self, sources: Array, changes: Array, harmless: float) -> None:
        """Note a change of u. An error of `harmless` in this update does not matter."""
        self.fresh = False
        noise = self._noise_of(changes)
        self._enqueue(sources, changes, self.active, rough=noise < harmless)
        if noise < harmless:
            self.noise = math.hypot(self.noise, noise)

    def shrink(self, keep: Array) -> None:
        """Set aside the active coordinates that the mask leaves out."""
        dropped, self.active = self.active[~keep], self.active[keep]
        self._set_aside.append(_SetAside(dropped, self.active, self._u[self.active], self.noise))

    def restore(self, harmless: float) -> None:
        """Make all coordinates active again. Those that return may be off by `harmless`."""
        changes = [self._u[group.others] - group.u for group in self._set_aside]
        noise = max(group.noise for group in self._set_aside) + max(map(self._noise_of, changes))
        if not noise < harmless:  # in float64 a refresh costs little more, and may be the last
            self.refresh()
            return
        for group, change in zip(self._set_aside, changes, strict=True):
            moved = np.flatnonzero(change)
            self._enqueue(group.others[moved], change[moved], group.dropped, rough=True)
        self.active, self._set_aside = self._everyone, []

    def refresh(self) -> None:
        """Make all coordinates active, and sum their gradient again from u."""
        self.active, self._set_aside, self.fresh = self._everyone, [], True
        self.sharpen()
        if self.pending:  # the certificate wants the product alone, so `work` adds the rest
            self.values[:] = 0.0

    def sharpen(self) -> None:
        """Sum the gradient of the active coordinates again, in float64."""
        sources, self.noise = np.flatnonzero(self._u), 0.0
        self.values[self.active] = self._linear[self.active]
        self._enqueue(sources, self._u[sources], self.active, rough=False)

    def _noise_of(self, changes: Array) -> float:
        roughness = self._products.roughness
        return math.inf if roughness is None else roughness * math.sqrt(dot(changes, changes))

    def _enqueue(self, sources: Array, weights: Array, targets: Array, rough: bool) -> None:
        if sources.size:
            for part in self._products.slices(sources.size, targets.size):
                self._queue.append(_Product(sources[part], weights[part], targets, rough))
