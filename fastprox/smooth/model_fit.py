"""The mean loss of a traced model over samples."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastprox import checks
from fastprox.autodiff import Model
from fastprox.autodiff.runner import Runner
from fastprox.losses import Squared, as_loss
from fastprox.native import Array, Struct, aligned_zeros, inline, jit, like
from fastprox.native.simd import select
from fastprox.proximal import Proximable, Zero
from fastprox.smooth.finite_sum import FiniteSum, Samples, relative_weights

__all__ = ["ModelFit"]

_CURVATURE_SAMPLES = 128


class ModelFit(FiniteSum):
    """The mean of loss(model(params, X[i]), y[i]), weighted by `sample_weight` if that is given.

    The model and the loss are traced now, and the data are copied, in the model's precision.
    """

    convex = False  # nothing says that it is, so convergence means a stationary point

    def __init__(
        self,
        model: Model,
        X: ArrayLike,
        y: ArrayLike,
        loss: Any = Squared(),  # noqa: B008  (it is immutable)
        *,
        sample_weight: ArrayLike | None = None,
    ) -> None:
        if not isinstance(model, Model):
            raise TypeError(f"model must be a Model(function, params), got {type(model).__name__}")
        self.model, self.loss = model, as_loss(loss)
        self.size: int = model.size
        self.dtype: np.dtype[Any] = model.dtype
        inputs, targets = model.samples(X), checks.real_array(y, "y", dtype=model.dtype)
        self.sample_count = len(inputs)
        if targets.shape[:1] != inputs.shape[:1]:
            raise ValueError(
                f"y must have one row for each of the {len(inputs)} samples in X, got shape "
                f"{targets.shape}"
            )
        weights = relative_weights(sample_weight, self.sample_count)

        def cost(prediction: Any) -> Any:
            nonlocal targets
            targets = self.loss.targets(targets, prediction.shape)
            target = prediction.trace.new("y", targets.shape[1:], per_sample=True)
            return self.loss(prediction, target)

        self._traced = model.trace(inputs.shape[1:], cost)
        self._data = self._traced.data(inputs, targets, weights, self._traced.tile(len(inputs)))
        # Oracles kept between calls from Python. A call takes its own out, as threads may overlap.
        self._idle: dict[Any, Any] = {}

    def default_start(self, size: int, dtype: np.dtype[Any]) -> Array:
        return self.model.start.astype(dtype, copy=False)

    @property
    def epoch_work(self) -> float:
        return 3.0 * self.sample_count * self._traced.work

    def evaluate(self, x: Array) -> tuple[float, Array]:
        gradient = np.empty_like(x)
        oracle = self._idle.pop(x.dtype, None) or self.gradients(x)
        value = oracle.evaluate(np.array(x), gradient)
        self._idle[x.dtype] = oracle
        return value, gradient

    def curvatures_near(self, x: Array, value: float, gradient: Array) -> Array:
        """Estimates in each parameter's own units: the larger of those at x and at the start."""
        return np.maximum(self._curvatures_at(x, value, gradient), self._start_curvatures)

    @functools.cached_property
    def _start_curvatures(self) -> Array:
        start = self.model.start.astype(np.float64)
        return self._curvatures_at(start, *self.evaluate(start))

    @np.errstate(all="ignore")
    def _curvatures_at(self, x: Array, value: float, gradient: Array) -> Array:
        """The samples' mean squared gradient over 2 |f|: for least squares, Gauss-Newton's."""
        samples = self._idle.pop("curvatures", None) or self.samples(x, Zero())
        samples.w[samples.places] = x
        squares, count = np.zeros_like(samples.w), min(self.sample_count, _CURVATURE_SAMPLES)
        samples.add_squares(np.arange(count) * self.sample_count // count, squares)
        self._idle["curvatures"] = samples
        # The samples may all miss a rare feature, but a mean square is at least the squared mean.
        estimates = np.maximum(samples.flat(squares) / count, gradient**2) / (2 * abs(value))
        return np.where(np.isfinite(estimates), estimates, 0.0)

    def gradients(self, x: Array) -> FullGradients:
        arrangement = self._traced.arrangement(x.dtype)
        return FullGradients(
            runner=self._traced.runner("sweep", self._data, x.dtype, self.sample_count),
            count=self.sample_count,
            places=arrangement.places,
            w=aligned_zeros(arrangement.length, x.dtype),
            total=aligned_zeros(arrangement.length, x.dtype),
        )

    def samples(self, x: Array, g: Proximable, batch_size: int = 1) -> ModelSamples:
        runner = self._traced.runner("batch", self._data, x.dtype, batch_size)
        return ModelSamples(runner=runner, **self._iterate(x, g))

    def descent(self, x: Array, g: Proximable, batch_size: int = 1) -> Any:
        if batch_size > 1:
            return self.samples(x, g, batch_size)
        runner = self._traced.runner("step", self._data, x.dtype, 1)
        return SingleSteps(runner=runner, **self._iterate(x, g))

    def _iterate(self, x: Array, g: Proximable) -> dict[str, Any]:
        """The fields of a `PaddedIterate` at x."""
        _, places, length = self._traced.arrangement(x.dtype)
        w = aligned_zeros(length, x.dtype)
        w[places] = x
        operator: Struct = NoProx()
        if g.separable and g.size is None and not isinstance(g, Zero):
            used = aligned_zeros(length, x.dtype)
            used[places] = 1
            operator = UniformProx(g=g.compile(x.size, x.dtype), used=used)
        elif not isinstance(g, Zero):
            kernel = g.compile(x.size, x.dtype)
            operator = FlatProx(g=kernel, places=places, before=x.copy(), after=x.copy())
        gradient = aligned_zeros(length, x.dtype)
        return {"w": w, "gradient": gradient, "places": places, "operator": operator}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_idle": {}}

    def __repr__(self) -> str:
        return f"ModelFit({self.model!r}, {self.sample_count} samples, {self.loss!r})"


@inline
def _gather(padded: Array, places: Array, out: Array) -> None:
    for i in range(places.size):
        out[i] = padded[np.uint64(places[i])]


@inline
def _scatter(x: Array, places: Array, padded: Array) -> None:
    for i in range(places.size):
        padded[np.uint64(places[i])] = x[i]


class FullGradients(Struct):
    runner: Runner
    count: int
    #: Where each coordinate of x lies in the padded `w` and `total`.
    places: Array
    w: Array
    total: Array

    @jit
    def evaluate(self, point: Array, out: Array) -> float:
        total, share = self.total, like(out, 1 / self.count)
        _scatter(point, self.places, self.w)
        losses = self.runner.run(self.w, self.places[:0], self.count, 1.0, total)
        _gather(total, self.places, out)
        for j in range(total.size):
            total[j] = 0
        for i in range(out.size):
            out[i] *= share
        return losses / self.count

    @inline
    def gradient(self, point: Array, out: Array) -> None:
        self.evaluate(point, out)


class NoProx(Struct):
    acts: bool = False

    @inline
    def apply(self, w: Array, step: float) -> None:
        pass


class UniformProx(Struct):
    """A g that treats all coordinates alike can work on the padded iterate where it lies."""

    g: Any
    #: One at the coordinates, and zero in the padding.
    used: Array
    acts: bool = True

    @jit
    def apply(self, w: Array, step: float) -> None:
        own_step, zero, used = like(w, step), like(w, 0), self.used
        for j in range(w.size):
            w[j] = select(used[j] != 0, like(w, self.g.prox_at(0, w[j], own_step)), zero)


class FlatProx(Struct):
    """Any other g works on a copy without the padding."""

    g: Any
    places: Array
    before: Array
    after: Array
    acts: bool = True

    @jit
    def apply(self, w: Array, step: float) -> None:
        _gather(w, self.places, self.before)
        self.g.prox(self.before, step, self.after)
        _scatter(self.after, self.places, w)


class PaddedIterate(Samples):
    runner: Runner
    places: Array
    operator: Any

    @inline
    def prox(self, step: float) -> None:
        self.operator.apply(self.w, step)

    def flat(self, vector: Array) -> Array:
        return vector[self.places]


class ModelSamples(PaddedIterate):
    @inline
    def add_gradient(self, point: Array, batch: Array, scale: float, out: Array) -> None:
        self.runner.run(point, batch, batch.size, scale, out)

    @jit
    def add_squares(self, indices: Array, out: Array) -> None:
        """out += the square of each of these samples' gradients at w."""
        gradient = self.gradient
        for k in range(indices.size):
            self.runner.call(0, self.w, gradient, indices, self.runner.scales, k, 1)
            for j in range(out.size):
                out[j] += gradient[j] * gradient[j]
                gradient[j] = 0


class SingleSteps(PaddedIterate):
    """SG on one sample at a time. The backward pass moves each weight as soon as it has read it."""

    @jit
    def descend(self, indices: Array, batch_size: int, steps: Array) -> None:
        stride = 1 if self.operator.acts else steps.size
        for k in range(0, steps.size, stride):
            self.runner.call(0, self.w, self.gradient, indices, steps[k:], k, stride)
            self.prox(steps[k])
