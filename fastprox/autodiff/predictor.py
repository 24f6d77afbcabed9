"""The predictions of a traced model."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fastprox.autodiff.runner import Runner, TracedFunction
from fastprox.native import Array, aligned_zeros

_WORK_PER_CALL = 1e9  # multiplications, and
_ENTRIES_PER_CALL = 2**20  # entries of X, in one compiled call
_FEW_ROWS = 64
_IN_ORDER = np.arange(0)


class _Room(NamedTuple):
    """A runner with its own copy of some rows, the padded parameters, and the outputs."""

    runner: Runner
    w: Array
    out: Array


class Predictor:
    """For samples of one shape, in one precision."""

    def __init__(self, traced: TracedFunction, dtype: np.dtype) -> None:
        self._traced, self._dtype = traced, dtype
        self._arrangement, self._width = traced.arrangement(dtype), math.prod(traced.output_shape)
        # Making room would be most of the time for a few rows, so that room is reused. It is taken
        # out meanwhile, for threads' sake.
        self._spare: list[_Room] = []

    def _room(self, X: Array) -> _Room:
        traced = self._traced
        data = traced.data(X, None, None, traced.tile())
        return _Room(
            traced.runner("predict", data, self._dtype, data.length),
            aligned_zeros(self._arrangement.length, self._dtype),
            np.empty((data.length + data.tile) * self._width, self._dtype),
        )

    def _run(self, room: _Room, x: Array, count: int) -> Array:
        room.w[self._arrangement.places] = x
        room.runner.run(room.w, _IN_ORDER, count, 1.0, room.out)
        return room.out[: count * self._width].reshape(count, *self._traced.output_shape)

    def __call__(self, X: Array, x: Array) -> Array:
        """The output for each row of a checked X, at the flat parameters x."""
        if len(X) <= _FEW_ROWS:
            try:
                room = self._spare.pop()
            except IndexError:
                room = self._room(np.broadcast_to(X[0], (_FEW_ROWS, *X.shape[1:])))
            room.runner.x[: X.size] = X.ravel()
            predictions = self._run(room, x, len(X)).copy()
            self._spare.append(room)
            return predictions
        predictions = np.empty((len(X), *self._traced.output_shape), self._dtype)
        affordable = min(_WORK_PER_CALL / self._traced.work, _ENTRIES_PER_CALL / X[0].size)
        rows = max(_FEW_ROWS, int(affordable))
        for start in range(0, len(X), rows):
            some = X[start : start + rows]
            predictions[start : start + rows] = self._run(self._room(some), x, len(some))
        return predictions
