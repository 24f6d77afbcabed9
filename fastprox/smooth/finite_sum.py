"""A mean over samples, f = (f_1 + ... + f_N) / N, and the oracles that stochastic methods use.

Sample weights are part of f_i, scaled to a mean of one. A method decides which samples to visit
and how far to step; an oracle holds the iterate and g, and decides how a step is computed.
"""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastprox import checks
from fastprox.native import Array, Struct, jit, like
from fastprox.proximal import Proximable
from fastprox.smooth.anchors import Snapshot, Table
from fastprox.smooth.base import Smooth


class Samples(Struct):
    """Gradients of batches of samples, and the iterate `w`, for one run.

    `w` is in the oracle's own layout, which may hold padding. Gradients, and the vectors that a
    method keeps, share that layout, so entry-by-entry updates need not know it. A subclass gives:

    - `add_gradient(point, batch, scale, out)`: out += scale * the sum of grad f_i(point) over the
      int64 indices `batch`. `out` is not `point`, and its padding stays zero;
    - `prox(step)`: w = prox_{step g}(w), at no cost where there is no g.

    It overrides `flat` if its layout is not that of x, and `descend` if it has a faster way.
    """

    w: Array
    #: Scratch for `descend`, all zero between steps.
    gradient: Array

    @jit
    def descend(self, indices: Array, batch_size: int, steps: Array) -> None:
        """For each k: w = prox(w - steps[k] * the mean gradient of batch k).

        Batch k is `indices[k * batch_size : (k + 1) * batch_size]`, so the last may be short.
        `steps` is float64. The bits must not depend on how the steps are cut into calls.
        """
        w, gradient = self.w, self.gradient
        for k in range(steps.size):
            batch = indices[k * batch_size : (k + 1) * batch_size]
            self.add_gradient(w, batch, 1 / batch.size, gradient)
            step = like(w, steps[k])
            for j in range(w.size):
                w[j] -= step * gradient[j]
                gradient[j] = 0
            self.prox(steps[k])

    def flat(self, vector: Array) -> Array:
        """A copy of a vector of this layout, as the problem's x."""
        return vector.copy()

    def point(self) -> Array:
        """A copy of the iterate. Reading it never changes the run."""
        return self.flat(self.w)


class FiniteSum(Smooth):
    """A smooth term that is the mean of `sample_count` terms."""

    sample_count: int

    @abstractmethod
    def samples(self, x: Array, g: Proximable, batch_size: int = 1) -> Samples:
        """An oracle for a run from x, which it may keep. Its `w` is up to date after each step.

        It takes batches of any size, and may be tuned for `batch_size`.
        """

    def descent(self, x: Array, g: Proximable, batch_size: int = 1) -> Any:
        """An oracle for plain SG: a Struct with just the `descend` and `point` of `Samples`.

        It may put off updates, so that a step costs only a sample's nonzeros. `point` then applies
        them to a copy, and the array `w` serves only to show, by NaN or infinity, a blow-up.
        """
        return self.samples(x, g, batch_size)

    def anchored(self, x: Array, g: Proximable, batch_size: int, follows: bool) -> Any:
        """An oracle for SAGA, whose anchors follow the steps, or for SVRG. See `anchors`."""
        kind = Table if follows else Snapshot
        return kind.over(self.samples(x, g, batch_size), self.sample_count)

    @property
    def sample_lipschitz(self) -> float | None:
        """A Lipschitz constant of every grad f_i, if one is known."""
        return None


def relative_weights(sample_weight: ArrayLike | None, count: int) -> Array | None:
    """Checked float64 sample weights with a mean of one, or None if none are given."""
    if sample_weight is None:
        return None
    weights = checks.vector(sample_weight, "sample_weight", count, np.float64)
    if weights.min() < 0:
        raise ValueError(f"sample_weight must not be negative, got {weights.min():g}")
    if not weights.any():
        raise ValueError("sample_weight is zero for every sample")
    weights = weights / weights.max()
    return weights / weights.mean()
