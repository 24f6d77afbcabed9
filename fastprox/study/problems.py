"""The study's data and problems.

The tasks are those of Assignment 3 in Lund University's course FRTN50, Optimization for Learning.
The two files in data/ were drawn from the course's random seeds.
"""

from __future__ import annotations

from importlib import resources

import numpy as np

from fastprox.native import Array
from fastprox.svm import DualSVM

SIGMA, LAMBDA = 0.5, 0.001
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
