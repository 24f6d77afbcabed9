"""The study's data and problems.

The tasks are those of Assignment 3 in Lund University's course FRTN50, Optimization for Learning.
The two files in data/ were drawn from the course's random seeds.
"""

from __future__ import annotations

import functools
from importlib import resources

import numpy as np
from numpy.typing import DTypeLike

from fastprox import losses, models
from fastprox.autodiff import Model
from fastprox.native import Array
from fastprox.problem import Problem
from fastprox.smooth.model_fit import ModelFit
from fastprox.svm import DualSVM

SIGMA, LAMBDA = 0.5, 0.001
NETWORK_WIDTHS = (1, 30, 30, 30, 30, 30, 1)
#: Where fitted curves are drawn.
PLOT_GRID = np.linspace(-2, 2, 161)
#: The curve's polynomial, constant first.
QUINTIC = (
    0.7695630341382449,
    -1.134763980636943,
    1.3340106877012325,
    -0.18236044658748826,
    -0.7841876364848721,
    -0.2938775422514978,
)


def _table(name: str) -> Array:
    with (resources.files("fastprox.study") / "data" / name).open() as file:
        return np.loadtxt(file, delimiter=",", skiprows=1)


def svm_data(size: int | None = None, seed: int = 0) -> tuple[Array, Array]:
    """The study's 500 labelled points, or `size` new ones by the same recipe.

    Points are uniform in [-1, 1]^4. A label is the sign of a sum of 40 Gaussian bumps of width 0.3.
    """
    if size is None:
        table = _table("svm.csv")
        return table[:, :-1], table[:, -1]
    rng = np.random.default_rng(seed)
    centres, X = rng.uniform(-1, 1, (40, 4)), rng.uniform(-1, 1, (size, 4))
    bumps = np.exp(-((X[:, None] - centres) ** 2).sum(axis=2) / (2 * 0.3**2))
    return X, np.where(bumps @ np.resize([1.0, -1.0], 40) > 0, 1.0, -1.0)


def svm_problem(size: int | None = None, seed: int = 0) -> DualSVM:
    """The dual SVM of Tasks 1 and 2."""
    return DualSVM(*svm_data(size, seed), LAMBDA, "rbf", gamma=1 / (2 * SIGMA**2))


def curve_data() -> tuple[Array, Array]:
    """The 2000 points on `QUINTIC` that Tasks 3 to 6 fit."""
    table = _table("curve.csv")
    return table[:, 0].copy(), table[:, 1].copy()


class CurveFit:
    """A fit of the curve: by a polynomial of this order or, with None, by the network."""

    def __init__(self, order: int | None, dtype: DTypeLike = np.float64) -> None:
        self.order, self._dtype = order, dtype
        self._x, self._y = curve_data()
        self._model = self._new_model(seed=0)
        x, y = self._x.astype(dtype), self._y.astype(dtype)
        self.problem = Problem(ModelFit(self._model, x, y, losses.Squared()))

    def _new_model(self, seed: int) -> Model:
        if self.order:
            return models.polynomial(self.order, seed=seed, dtype=self._dtype)
        return models.mlp(NETWORK_WIDTHS, "leaky_relu", seed=seed, dtype=self._dtype)

    def start(self, seed: int) -> Array:
        """Glorot-uniform weights and zero biases."""
        return self._new_model(seed).start

    def predict(self, parameters: Array, x: Array) -> Array:
        return self._model.predict(x.astype(self._dtype), parameters)

    def distance(self, parameters: Array) -> float:
        """To a polynomial's solution. The network has no one solution, and gives NaN."""
        return float(np.linalg.norm(parameters - self.solution)) if self.order else np.nan

    # A polynomial fit is linear least squares, which gives the rest without any run.

    @functools.cached_property
    def _features(self) -> Array:
        return self._x[:, None] ** np.r_[1 : (self.order or 0) + 1, 0]

    @functools.cached_property
    def solution(self) -> Array:
        return np.linalg.lstsq(self._features, self._y)[0]

    @property
    def _curvatures(self) -> Array:
        return np.linalg.eigvalsh(2 * self._features.T @ self._features / len(self._x))

    @property
    def lipschitz(self) -> float:
        return float(self._curvatures[-1])

    @property
    def mu(self) -> float:
        return float(self._curvatures[0])

    @property
    def gradient_noise(self) -> float:
        """The root mean square of the samples' gradients at the solution."""
        gradients = 2 * (self._features @ self.solution - self._y)[:, None] * self._features
        return float(np.linalg.norm(gradients) / np.sqrt(len(gradients)))
