"""Least squares along a path with too many features for one Gram matrix.

A `GramPath` follows the features that are in use or nearly so. If the full gradient then shows that
every other feature belongs at zero, those add nothing to the gap, which so holds for them all.
"""

from __future__ import annotations

import numpy as np

from fastprox.methods.linear.gram_path import GramPath
from fastprox.native import Array
from fastprox.proximal import Proximable
from fastprox.proximal.piecewise import pieces_of
from fastprox.smooth.linear import LinearFit
from fastprox.smooth.linear.gap import Objective
from fastprox.smooth.linear.model import Model
from fastprox.smooth.linear.penalty import Penalty, WithIntercept

# With more features in use than this, sweeps on the columns of X beat those on a Gram matrix.
_MOST_USED = 300
_LEAST_SPARE = 48
_MOST_ROUNDS = 4


class ScreenedPath:
    """Like `GramPath`, for one L1 or elastic-net weight on all features."""

    @staticmethod
    def suits(f: LinearFit, g: Proximable) -> bool:
        pieces = pieces_of(g)
        if not (f.model.loss.quadratic and f.dtype == np.float64 and pieces and g.size is None):
            return False
        kinked = pieces.kink == 0 and pieces.left < 0 < pieces.right
        return kinked and pieces.lower <= 0 <= pieces.upper and f.size > 4 * _LEAST_SPARE

    def __init__(self, f: LinearFit, g: Proximable) -> None:
        self._model, self._g = f.objective(f.penalty(g)).model, g
        self._features = self._coordinates = np.arange(0)
        self._gram: GramPath | None = None

    def solve(
        self, strength: float, x0: Array | None, tol: float, dtype: np.dtype
    ) -> tuple[Array, float, float, int] | None:
        """See `GramPath.solve`."""
        model, design = self._model, self._model.design
        null = np.concatenate([np.zeros(design.features), model.null[0]])
        x, sweeps = null if x0 is None else model.inner(x0), 0
        if self._gram is None or np.count_nonzero(x) > np.count_nonzero(x[self._coordinates]):
            self._choose(x)
        for _ in range(_MOST_ROUNDS):
            if not (
                found := self._gram and self._gram.solve(strength, x[self._coordinates], tol, dtype)
            ):
                break
            x, sweeps = null.copy(), sweeps + found[3]
            x[self._coordinates] = found[0]
            pressure = self._pressure(x)
            pressure[self._features] = 0
            if pressure.max() <= strength:
                return model.outer(x, dtype), found[1], found[2], sweeps
            self._choose(x)
        return None

    def _pressure(self, x: Array) -> Array:
        """For each feature, the strength that it takes to hold it at zero."""
        pieces = pieces_of(self._g)
        assert pieces is not None
        gradient = self._model.at(x).gradient[: self._model.design.features]
        rising = gradient * (-float(pieces.upper > 0) / pieces.right)
        return np.maximum(rising, gradient * (-float(pieces.lower < 0) / pieces.left), out=rising)

    def _choose(self, x: Array) -> None:
        """Take the features in use, and some of those nearest to it."""
        design = self._model.design
        used = np.flatnonzero(x[: design.features])
        self._gram = None
        if used.size <= _MOST_USED:
            pressure = self._pressure(x)
            pressure[used] = np.inf
            count = min(used.size + max(used.size // 2, _LEAST_SPARE), design.features)
            self._features = np.sort(pressure.argpartition(-count)[-count:])
            self._coordinates, part = (
                design.coordinates(self._features),
                design.restricted(self._features),
            )
            g = WithIntercept(self._g, count, part.size) if design.intercept else self._g
            self._gram = GramPath(
                Objective(Model(part, self._model.loss), Penalty(g, count, part.size))
            )
