"""Oracles whose steps correct each sample's gradient by an anchor a_i, an older one:

    w = prox(w - step (the batch's mean of (grad f_i(w) - a_i) + the mean of all a_i))

Such an oracle has the `w`, `descend` and `point` of `Samples`, and:

- `anchor(first, end)`: a_i = grad f_i(w) for these samples. Calls cover all samples, in order;
- `resum()`, if its anchors follow the steps: clear the rounding drift of their mean;
- `gradients_per_sample`, the work of one sample in a step.

The two here work on any `Samples`.
"""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from fastprox import checks
from fastprox.native import Array, Struct, aligned_zeros, inline, jit, like

# Sums of this many gradients are formed in the iterate's precision, and added up in float64.
_BLOCK = 64


class _Anchors(Struct):
    samples: Any
    w: Array
    count: int
    mean: Array
    total: Array
    #: Scratch, all zero between steps.
    gradient: Array
    block: Array

    gradients_per_sample: ClassVar[int] = 1

    @classmethod
    def create(cls, samples: Any, count: int, **own: Array) -> Any:
        size, dtype = samples.w.size, samples.w.dtype
        return cls(
            samples=samples,
            w=samples.w,
            count=count,
            mean=aligned_zeros(size, dtype),
            total=np.zeros(size),
            gradient=aligned_zeros(size, dtype),
            block=np.zeros(_BLOCK, np.int64),
            **own,
        )

    @inline
    def _take_mean(self) -> None:
        for j in range(self.w.size):
            self.mean[j], self.total[j] = self.total[j] / self.count, 0.0

    def point(self) -> Array:
        return self.samples.point()


class Table(_Anchors):
    """Stores every anchor, and replaces a sample's by its new gradient at each visit."""

    table: Array
    forward: Array

    @classmethod
    def over(cls, samples: Any, count: int) -> Table:
        w = samples.w
        checks.fits_in_memory(
            count * w.nbytes, f"A table of {count} gradients", "Use SVRG, which needs none."
        )
        table, forward = aligned_zeros((count, w.size), w.dtype), aligned_zeros(w.size, w.dtype)
        return cls.create(samples, count, table=table, forward=forward)

    @jit
    def anchor(self, first: int, end: int) -> None:
        for i in range(first, end):
            self.block[0] = i
            self.samples.add_gradient(self.w, self.block[:1], 1.0, self.gradient)
            row = self.table[i]
            for j in range(row.size):
                row[j], self.gradient[j] = self.gradient[j], 0
        if end == self.count:
            self.resum()

    @jit
    def resum(self) -> None:
        for i in range(self.count):
            row = self.table[i]
            for j in range(row.size):
                self.total[j] += row[j]
        self._take_mean()

    @jit
    def descend(self, indices: Array, batch_size: int, steps: Array) -> None:
        w, mean, gradient, forward = self.w, self.mean, self.gradient, self.forward
        share = like(w, 1 / self.count)
        for k in range(steps.size):
            batch = indices[k * batch_size : (k + 1) * batch_size]
            step, each = like(w, steps[k]), like(w, 1 / batch.size)
            # Old anchors are read first, since a batch may hold one sample twice.
            for b in range(batch.size):
                row = self.table[batch[b]]
                for j in range(w.size):
                    forward[j] = (forward[j] if b else mean[j]) - each * row[j]
            for b in range(batch.size):
                self.samples.add_gradient(w, batch[b : b + 1], 1.0, gradient)
                row = self.table[batch[b]]
                for j in range(w.size):
                    forward[j] += each * gradient[j]
                    mean[j] += share * (gradient[j] - row[j])
                for j in range(w.size):
                    row[j], gradient[j] = gradient[j], 0
            for j in range(w.size):
                w[j] -= step * forward[j]
            self.samples.prox(steps[k])


class Snapshot(_Anchors):
    """Stores the one point where all anchors were taken, and computes them again when needed."""

    snapshot: Array

    gradients_per_sample: ClassVar[int] = 2

    @classmethod
    def over(cls, samples: Any, count: int) -> Snapshot:
        return cls.create(samples, count, snapshot=aligned_zeros(samples.w.size, samples.w.dtype))

    @jit
    def anchor(self, first: int, end: int) -> None:
        w, gradient = self.w, self.gradient
        for start in range(first, end, _BLOCK):
            batch = self.block[: min(_BLOCK, end - start)]
            for b in range(batch.size):
                batch[b] = start + b
            self.samples.add_gradient(w, batch, 1.0, gradient)
            for j in range(w.size):
                self.total[j] += gradient[j]
                gradient[j], self.snapshot[j] = 0, w[j]
        if end == self.count:
            self._take_mean()

    @inline
    def resum(self) -> None:
        """Its mean never drifts."""

    @jit
    def descend(self, indices: Array, batch_size: int, steps: Array) -> None:
        w, mean, gradient = self.w, self.mean, self.gradient
        for k in range(steps.size):
            batch = indices[k * batch_size : (k + 1) * batch_size]
            self.samples.add_gradient(w, batch, 1 / batch.size, gradient)
            self.samples.add_gradient(self.snapshot, batch, -1 / batch.size, gradient)
            step = like(w, steps[k])
            for j in range(w.size):
                w[j] -= step * (gradient[j] + mean[j])
                gradient[j] = 0
            self.samples.prox(steps[k])
