"""The mean loss of a linear model."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastprox import checks, losses
from fastprox.data_matrix import DataMatrix
from fastprox.native import Array
from fastprox.proximal import Proximable, Zero
from fastprox.smooth import spectrum
from fastprox.smooth.base import Gap
from fastprox.smooth.constants import constant
from fastprox.smooth.dense_matrix import DenseMatrix
from fastprox.smooth.finite_sum import FiniteSum, Samples, relative_weights
from fastprox.smooth.linear.design import Design
from fastprox.smooth.linear.gap import Objective, general_gap
from fastprox.smooth.linear.gram import add_gram
from fastprox.smooth.linear.lazy import row_steps
from fastprox.smooth.linear.loss_kernel import LossKernel, check_loss
from fastprox.smooth.linear.model import Model
from fastprox.smooth.linear.oracles import Coordinates, gradient_oracle
from fastprox.smooth.linear.penalty import Penalty, WithIntercept, is_piecewise, parts_of
from fastprox.smooth.linear.samples import LinearSamples, largest_weighted_square
from fastprox.smooth.quadratic import Quadratic

_LARGEST_GRAM = 512


class LinearFit(FiniteSum):
    """The mean of loss(X[i] @ w + b, y[i]), weighted by `sample_weight`, in the precision of X.

    x is w, followed by b if there is an `intercept`, which g then leaves alone unless its own
    length covers it. With `SoftmaxCrossEntropy`, x is one w for each class and then one b for each.
    X is dense or sparse. It is not copied, so do not change it while this term is in use.
    """

    size: int
    dtype: np.dtype[Any]

    def __init__(
        self,
        X: Any,
        y: ArrayLike,
        loss: losses.Loss,
        *,
        intercept: bool = False,
        sample_weight: ArrayLike | None = None,
    ) -> None:
        if not isinstance(intercept, bool | np.bool_):
            raise TypeError(f"intercept must be True or False, got {intercept!r}")
        self.data, self.loss = DataMatrix.checked(X), check_loss(loss)
        self.intercept, self.dtype = bool(intercept), self.data.dtype
        self.sample_count = n = self.data.shape[0]
        targets = checks.real_array(y, "y", dtype=np.float64)
        if targets.shape[:1] != (n,):
            raise ValueError(f"y must have one entry for each of X's {n} rows, got {targets.shape}")
        #: How many scores a sample has: one, or one for each class.
        self.outputs = 1
        if isinstance(loss, losses.SoftmaxCrossEntropy):
            self.outputs = targets.shape[1] if targets.size > n else max(int(targets.max()) + 1, 2)
            cells = self.outputs * max(self.data.shape)
            checks.fits_in_memory(32.0 * cells, f"A model of y's {self.outputs} classes")
        targets = self.loss.targets(targets, (self.outputs,) if self.outputs > 1 else ())
        weights = relative_weights(sample_weight, n)
        self.design = Design(self.data, self.intercept, self.outputs)
        self.model = Model(
            self.design, LossKernel.create(self.loss, targets, weights, self.outputs)
        )
        self.size = self.design.size
        self._bound: tuple[Any, ...] = (None,)

    def split(self, x: ArrayLike) -> tuple[Array, Any]:
        """Copies of w and b. With classes they have a row and an entry for each. No b is zero."""
        coefficients, intercepts = self.unstacked(checks.vector(x, "x", self.size)[None].copy())
        return coefficients[0], intercepts[0]

    def unstacked(self, points: Array) -> tuple[Array, Array]:
        """`split` for each row of `points`, with no check or copy."""
        count, shape = (
            self.design.coefficients,
            (len(points), self.outputs)[: 1 + (self.outputs > 1)],
        )
        intercepts = points[:, count:] if self.intercept else np.zeros(shape, points.dtype)
        return points[:, :count].reshape(*shape, -1), intercepts.reshape(shape)

    def penalty(self, g: Proximable) -> Proximable:
        coefficients = self.design.coefficients
        if not self.intercept or isinstance(g, Zero) or g.size not in (None, coefficients):
            return g
        return WithIntercept(g, coefficients, self.size)

    def evaluate(self, x: Array) -> tuple[float, Array]:
        wide = x.astype(np.float64, copy=False)
        point = self.model.with_scores(wide, self.design.forward(wide))
        return point.value, point.gradient.astype(x.dtype, copy=False)

    @constant
    def _quadratic(self) -> Quadratic:
        """The squared loss, but for its constant term."""
        design, loss = self.design, self.model.loss
        matrix = np.zeros((design.size, design.size))
        add_gram(design, loss.curvature * loss.weights, 0, design.samples, matrix)
        linear = -loss.curvature * design.backward(loss.targets * loss.weights)
        return Quadratic(DenseMatrix(matrix), linear)

    @property
    def _has_small_gram(self) -> bool:
        """Whether a row of the Gram matrix is much shorter than a column of X."""
        small = self.size <= _LARGEST_GRAM and 4 * self.size**2 <= self.data.entries
        return small and self.model.loss.quadratic and self.dtype == np.float64

    def gradients(self, x: Array) -> Any:
        if self._has_small_gram:
            return self._quadratic.gradients(x)
        return gradient_oracle(self.model, x)

    def coordinates(self, x: Array) -> Any:
        if self._has_small_gram:
            return self._quadratic.coordinates(x)
        return Coordinates.create(self.model, x)

    def samples(self, x: Array, g: Proximable, batch_size: int = 1) -> Samples:
        return LinearSamples.create(self.model, x, g, batch_size, anchored=False, follows=False)

    def descent(self, x: Array, g: Proximable, batch_size: int = 1) -> Any:
        return row_steps(self.model, x, g, batch_size, anchored=False, follows=False)

    def anchored(self, x: Array, g: Proximable, batch_size: int, follows: bool) -> Any:
        return row_steps(self.model, x, g, batch_size, anchored=True, follows=follows)

    @constant
    def sample_lipschitz(self) -> float:  # type: ignore[override]
        """L_max: the loss's greatest curvature times the largest weighted square of a row."""
        loss = self.model.loss
        square = largest_weighted_square(self.data.rows, loss.weights, self.intercept)
        return loss.curvature * self.sample_count * square

    @constant
    def lipschitz(self) -> float:  # type: ignore[override]
        """L: the loss's greatest curvature times the largest eigenvalue of the mean of x x'."""
        if self._has_small_gram:
            return self._quadratic.lipschitz
        design, loss = Design(self.data, self.intercept), self.model.loss

        def multiply(vector: Array) -> Array:
            return design.backward(design.forward(vector) * loss.weights)

        return loss.curvature * spectrum.largest_eigenvalue(multiply, design.size)

    @constant
    def strong_convexity(self) -> float | None:  # type: ignore[override]
        """mu. Only the squared loss has one above zero, and it is found for few features only."""
        if not self.model.loss.quadratic or self.size > self.sample_count:
            return 0.0
        return self._quadratic.strong_convexity if self.size <= 8 * _LARGEST_GRAM else None

    @constant
    def coordinate_lipschitz(self) -> Array:  # type: ignore[override]
        """The loss's greatest curvature times each column's mean square."""
        return self.model.coordinate_lipschitz

    @property
    def epoch_work(self) -> float:
        return 2.0 * self.outputs * (self.data.entries + sum(self.data.shape))

    @functools.cached_property
    def _centred(self) -> Model:
        design, offsets = self.design.centred()
        return self.model if offsets is None else Model(design, self.model.loss, offsets)

    def objective(self, g: Proximable) -> Objective:
        """f + g, for a piecewise g, as the gap and the methods for linear models take it."""
        bound = self._bound
        if bound[0] is not g:
            penalty = Penalty(g, self.design.coefficients, self.size)
            model = self._centred if penalty.free_intercept else self.model
            bound = self._bound = (g, Objective(model, penalty))
        return bound[1]

    def duality_gap(self, g: Proximable, x: Array, slack: float, tol: float) -> Gap | None:
        if is_piecewise(g):
            objective = self.objective(g)
            return objective.gap(x, slack, tol) if objective.has_gap else None
        main, on_intercept = parts_of(g)
        if not (main.convex and main.coercive and isinstance(on_intercept, Zero | None)):
            return None
        model = self.model if on_intercept is None else self._centred
        return general_gap(model, main, model.inner(x), slack)

    def __repr__(self) -> str:
        kind = "sparse" if self.data.sparse else "dense"
        rows, columns = self.data.shape
        return (
            f"LinearFit({kind} {rows} x {columns} {self.dtype}, {self.loss!r}, "
            f"intercept={self.intercept})"
        )
