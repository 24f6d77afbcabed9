"""The losses of linear models, compiled: values, derivatives and conjugates.

One Struct serves them all, and chooses its formula outside the loops, so that nothing compiles once
for each loss. With r = score - y and t the nearest point to r in an interval, the squared, Huber
and squared hinge losses are all curvature * t * (r - t / 2).
"""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from fastprox import losses
from fastprox.native import Array, Struct, at, inline, jit, parallel
from fastprox.native.arrays import sum_of
from fastprox.native.elementary import exp, log, log1p
from fastprox.native.simd import (
    lanes,
    largest,
    load,
    load_like,
    maximum,
    minimum,
    select,
    splat,
    store,
    total,
)
from fastprox.native.sums import dot
from fastprox.smooth.linear.design import padded, share, task_count

CLIPPED, LOGISTIC, SOFTMAX = 0, 1, 2
# Rounding may carry a dual variable this far past an end of its interval, but never past zero.
_WIDENED = 1 + 1e-14


@inline
def _entropy(q: Any) -> Any:
    return select(q > 0, q * log(q), 0.0)


@jit
def _evaluate_task(
    task: int, loss: LossKernel, scores: Array, slopes: Array, curvatures: Array, sums: Array
) -> None:
    first, end = share(task, sums.size, loss.weights.size)
    if loss.kind == CLIPPED:
        sums[task] = loss._clipped(first, end, scores, slopes, curvatures)
    elif loss.kind == LOGISTIC:
        sums[task] = loss._logistic(first, end, scores, slopes, curvatures)
    else:
        sums[task] = loss._softmax(first, end, scores, slopes, curvatures)


@jit
def _slopes_task(task: int, loss: LossKernel, scores: Array, slopes: Array) -> None:
    first, end = share(task, loss.slope_tasks, loss.weights.size)
    loss.fill_slopes(first, end, scores, slopes)


@jit
def _dual_task(
    task: int, loss: LossKernel, scores: Array, slopes: Array, scale: float, sums: Array
) -> None:
    first, end = share(task, sums.size, loss.weights.size)
    result = outside = splat(scores, 0)
    for k in range(len(scores)):
        for i in range(first, end, lanes(scores)):
            place = k * loss.weights.size + i
            weight, y, z = load(loss.weights, i), load(loss.targets, place), load(scores, place)
            u = select(weight > 0, scale * load(slopes, place) / weight, 0.0)
            if loss.kind == CLIPPED:
                t = u / loss.curvature
                low, high = loss.interval(y)
                outside = maximum(outside, maximum(_WIDENED * low - t, t - _WIDENED * high))
                result += weight * u * (0.5 * t - (z - y))
            else:
                q = -y * u if loss.kind == LOGISTIC else y + u
                least = 0.0 * y if loss.kind == LOGISTIC else (1 - _WIDENED) * y
                outside = maximum(outside, maximum(least - q, q - _WIDENED))
                term = _entropy(q) - u * z
                if loss.kind == LOGISTIC:
                    term += select(q < 1.0, (1.0 - q) * log1p(-q), 0.0)
                result += weight * term
    sums[task] = total(result) if largest(outside) <= 0 else np.inf


class LossKernel(Struct):
    """The mean loss as a function of the scores. Arrays are laid out as in `Design`.

    `weights` sum to one and are zero in the padding. Slopes and curvatures include them.
    """

    kind: int
    targets: Array
    weights: Array
    #: The bound on the second derivative.
    curvature: float
    #: The interval of t is +-`delta`, or if `one_sided`, the half of that which opposes y.
    delta: float
    one_sided: bool
    tasks: int
    slope_tasks: int

    @classmethod
    def create(cls, loss: losses.Loss, y: Array, weights: Array | None, outputs: int) -> LossKernel:
        """From checked targets, and weights with a mean of one."""
        kind = _KINDS[type(loss)]
        n = len(y)
        targets, shares = np.zeros((outputs, padded(n))), np.zeros(padded(n))
        if kind == SOFTMAX and y.ndim == 1:
            targets[y.astype(np.intp), np.arange(n)] = 1
        else:
            targets[:, :n] = y.T
        if y.ndim == 2:  # probabilities, whose sums were only checked roughly
            targets[:, :n] /= targets[:, :n].sum(axis=0)
        shares[:n] = 1 / n if weights is None else weights / n
        return cls(
            kind=kind,
            targets=targets,
            weights=shares,
            curvature=loss.curvature or math.inf,
            delta=getattr(loss, "delta", math.inf),
            one_sided=isinstance(loss, losses.SquaredHinge),
            tasks=task_count(targets.size * (1 if kind == CLIPPED else 8), 8),
            slope_tasks=task_count(targets.size * (0.25 if kind == CLIPPED else 1.5), 8),
        )

    @property
    def quadratic(self) -> bool:
        return self.kind == CLIPPED and self.delta == math.inf and not self.one_sided

    @inline
    def interval(self, y: Any) -> tuple[Any, Any]:
        """The ends of t, for one target or a vector of them."""
        side = y * np.float64(self.one_sided)
        return select(side < 0, 0.0, -self.delta), select(side > 0, 0.0, self.delta)

    @inline
    def derivative(self, i: int, score: float) -> float:
        """The slope of sample i's loss, without its weight. Not for softmax."""
        y = at(self.targets, i)
        if self.kind == LOGISTIC:
            return -y / (1 + math.exp(y * score))
        low, high = self.interval(y)
        return self.curvature * minimum(maximum(score - y, low), high)

    @jit
    def update_softmax(self, i: int, scores: Array, slopes: Array) -> None:
        """Bring the slopes of sample i up to date with its scores."""
        peak, mass = -np.inf, 0.0
        for k in range(len(scores)):
            peak = max(peak, scores[k, i])
        for k in range(len(scores)):
            slopes[k, i] = math.exp(scores[k, i] - peak)
            mass += slopes[k, i]
        for k in range(len(scores)):
            slopes[k, i] = self.weights[i] * (slopes[k, i] / mass - self.targets[k, i])

    @jit
    def fill_slopes(self, first: int, end: int, scores: Array, slopes: Array) -> None:
        """The slopes alone, in any precision and perhaps in place. `first` begins a vector."""
        weights, targets = self.weights, self.targets
        if self.kind == SOFTMAX:
            self._softmax_slopes(first, end, scores, slopes)
        elif self.kind == LOGISTIC:
            for i in range(first, end, lanes(scores)):
                y, weight = load_like(targets, i, scores), load_like(weights, i, scores)
                store(slopes, i, -y * weight / (1.0 + exp(y * load(scores, i))))
        else:
            for i in range(first, end, lanes(scores)):
                y, weight = load_like(targets, i, scores), load_like(weights, i, scores)
                low, high = self.interval(y)
                t = minimum(maximum(load(scores, i) - y, low), high)
                store(slopes, i, self.curvature * weight * t)

    @inline
    def _softmax_slopes(self, first: int, end: int, scores: Array, slopes: Array) -> None:
        stride = self.weights.size
        for i in range(first, end, lanes(scores)):
            peak, mass = load(scores, i), splat(scores, 0)
            for place in range(i, scores.size, stride):
                peak = maximum(load(scores, place), peak)
            for place in range(i, scores.size, stride):
                odds = exp(load(scores, place) - peak)
                store(slopes, place, odds)
                mass += odds
            weight, unit = load_like(self.weights, i, scores), 1.0 / mass
            for place in range(i, scores.size, stride):
                y = load_like(self.targets, place, scores)
                store(slopes, place, weight * (load(slopes, place) * unit - y))

    @inline
    def all_slopes(self, scores: Array, slopes: Array) -> None:
        if self.slope_tasks == 1:
            self.fill_slopes(0, self.weights.size, scores, slopes)
        else:
            parallel(_slopes_task, self.slope_tasks, (self, scores, slopes))

    @jit
    def _clipped(self, first: int, end: int, scores: Array, slopes: Array, bends: Array) -> float:
        result = splat(scores, 0)
        for i in range(first, end, lanes(scores)):
            y, weight = load(self.targets, i), self.curvature * load(self.weights, i)
            low, high = self.interval(y)
            residual = load(scores, i) - y
            t = minimum(maximum(residual, low), high)
            store(slopes, i, weight * t)
            store(bends, i, select(t == residual, weight, 0.0))
            result += weight * t * (residual - 0.5 * t)
        return total(result)

    @jit
    def _logistic(self, first: int, end: int, scores: Array, slopes: Array, bends: Array) -> float:
        # Two short loops overlap their iterations better than one long one.
        for i in range(first, end, lanes(scores)):
            store(bends, i, exp(-abs(load(scores, i))))
        result = splat(scores, 0)
        for i in range(first, end, lanes(scores)):
            y, weight, odds = load(self.targets, i), load(self.weights, i), load(bends, i)
            margin, likelier = y * load(scores, i), 1.0 / (1.0 + odds)
            store(slopes, i, -y * weight * select(margin < 0, likelier, odds * likelier))
            store(bends, i, weight * odds * likelier * likelier)
            result += weight * (log1p(odds) - minimum(margin, 0.0))
        return total(result)

    @jit
    def _softmax(self, first: int, end: int, scores: Array, slopes: Array, bends: Array) -> float:
        """`bends` gets the weighted probabilities c, and the Hessian is diag(c) - cc' / sum(c)."""
        result, stride = splat(scores, 0), self.weights.size
        for i in range(first, end, lanes(scores)):
            peak = load(scores, i)
            for place in range(i, scores.size, stride):
                peak = maximum(load(scores, place), peak)
            # The mass is 1 + rest, kept apart so that a small loss keeps its digits.
            rest = ties = shortfall = splat(scores, 0)
            for place in range(i, scores.size, stride):
                below = load(scores, place) - peak
                odds = exp(below)
                store(bends, place, odds)
                rest += select(below < 0, odds, 0.0)
                ties += select(below < 0, 0.0, 1.0)
                shortfall -= load(self.targets, place) * below
            rest += ties - 1.0
            weight = load(self.weights, i)
            unit = weight / (1.0 + rest)
            for place in range(i, scores.size, stride):
                odds, y = load(bends, place), load(self.targets, place)
                store(slopes, place, unit * ((odds - y) - y * rest))
                store(bends, place, unit * odds)
            result += weight * (log1p(rest) + shortfall)
        return total(result)

    @jit
    def evaluate(self, scores: Array, slopes: Array, curvatures: Array, sums: Array) -> float:
        """The mean loss, and its derivatives in the scores. `sums` has room for `tasks`."""
        parallel(_evaluate_task, sums.size, (self, scores, slopes, curvatures, sums))
        return sum_of(sums, sums.size)

    @jit
    def dual_terms(self, scores: Array, slopes: Array, scale: float, sums: Array) -> float:
        """F*(u) - u'scores at u = scale * slopes, where F is the mean loss. It may be infinite."""
        parallel(_dual_task, sums.size, (self, scores, slopes, scale, sums))
        return sum_of(sums, sums.size)

    @functools.cached_property
    def size_of_targets(self) -> float:
        """The loss that a quadratic with this curvature has at zero scores."""
        return self.curvature / 2 * dot(self.targets[0] * self.weights, self.targets[0])

    def room(self, slopes: Array, curvatures: Array) -> Array:
        """Like the curvatures, but fading to zero as a slope nears the end of its interval."""
        if self.kind != CLIPPED or self.quadratic:
            return curvatures
        room = abs(slopes) if self.one_sided else self.delta * self.weights - abs(slopes)
        room = room.clip(0)
        return room * (curvatures.sum() / (room.sum() or 1.0))

    def damped(self, scores: Array, slopes: Array, curvatures: Array, share: float) -> Array:
        """Curvatures raised to about this share of their bound, and more so near a kink."""
        bound = self.curvature * self.weights
        if self.kind != CLIPPED:
            return curvatures + share / len(scores) * bound
        squares = ((scores - self.targets) * bound - slopes) ** 2 / np.where(bound > 0, bound, 1.0)
        typical = squares.sum() / (bound * (curvatures == 0)).sum()
        raised = bound**2 / (bound + squares / (share * typical))
        return np.where((curvatures == 0) & (raised > 0), raised, curvatures)

    def best_constants(self) -> Array:
        """Intercepts that fit the targets well, or best, with no features."""
        if self.kind == CLIPPED:  # from one of the targets, so that a constant one is met exactly
            seen = self.targets[0, self.weights.argmax()]
            return np.array([seen + dot(self.targets[0] - seen, self.weights)])
        means = np.array([dot(row, self.weights) for row in self.targets])
        if self.kind == LOGISTIC:
            return 2 * np.arctanh(means.clip(-1 + 1e-12, 1 - 1e-12))
        logs = np.log(means.clip(1e-12))
        return logs - logs.mean()


_KINDS: dict[type, int] = {
    losses.Squared: CLIPPED,
    losses.Huber: CLIPPED,
    losses.SquaredHinge: CLIPPED,
    losses.Logistic: LOGISTIC,
    losses.SoftmaxCrossEntropy: SOFTMAX,
}


def check_loss(loss: Any) -> losses.Loss:
    """Refuse a loss that has no compiled form here."""
    if type(loss := losses.as_loss(loss)) not in _KINDS:
        names = ", ".join(kind.__name__ for kind in _KINDS)
        raise TypeError(f"loss must be one of {names}; got {loss!r}. ModelFit takes any loss.")
    return loss
