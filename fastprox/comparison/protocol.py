"""The rules that every entrant of a race runs under, and the sheet that its points go on."""

from __future__ import annotations

import math
from array import array
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastprox import checks
from fastprox.comparison.curve import Curve
from fastprox.comparison.judge import Judge
from fastprox.native import Array

#: The most points that one curve may hold.
MOST_POINTS = 1_000_000
DEFAULT_MAX_TIME = 10.0
DEFAULT_RESOLUTION = 0.03
DEFAULT_TOL = {np.dtype(np.float64): 1e-6, np.dtype(np.float32): 1e-3}


class TooManyPointsError(ValueError):
    """A curve would be longer than `MOST_POINTS`."""

    def __init__(self, count: float) -> None:
        super().__init__(
            f"record asks for {count:.0f} points, and a curve holds at most {MOST_POINTS}. "
            "Record less often, or lower the budget."
        )


@dataclass(frozen=True)
class Protocol:
    """When a run is scored and when it ends. The fields are `compare`'s arguments, checked."""

    tol: float
    max_time: float
    max_epochs: float | None
    max_iterations: int | None
    record: float | str | tuple[float, ...]

    @classmethod
    def checked(
        cls,
        dtype: np.dtype[Any],
        tol: float | None = None,
        max_time: float = DEFAULT_MAX_TIME,
        max_epochs: float | None = None,
        max_iterations: int | None = None,
        record: Any = DEFAULT_RESOLUTION,
    ) -> Protocol:
        if max_epochs is not None:
            max_epochs = checks.positive(max_epochs, "max_epochs")
        if max_iterations is not None:
            max_iterations = checks.whole(max_iterations, "max_iterations", 1)
        record = _checked_record(record)
        if isinstance(record, tuple):
            max_epochs = min(record[-1], max_epochs or math.inf)
        return cls(
            DEFAULT_TOL[dtype] if tol is None else checks.non_negative(tol, "tol"),
            math.inf if max_time == math.inf else checks.positive(max_time, "max_time"),
            max_epochs,
            max_iterations,
            record,
        )

    @property
    def resolution(self) -> str:
        """How finely curves are recorded, in words."""
        if isinstance(self.record, tuple):
            return f"at {len(self.record)} given points"
        if isinstance(self.record, str):
            return f"at every {self.record}"
        return f"every {100 * self.record:g}% of a run, or every epoch if that is longer"


def _checked_record(record: Any) -> float | str | tuple[float, ...]:
    if isinstance(record, str):
        return checks.choice(record, "record", ("iteration", "epoch"))
    if not hasattr(record, "__len__"):
        if checks.positive(record, "record") > 1:
            raise ValueError(f"record, as a number, is a share of the run up to 1; got {record}")
        return float(record)
    if len(record) > MOST_POINTS:
        raise TooManyPointsError(len(record))
    epochs = np.unique(checks.vector(record, "record", None, float))
    if epochs[0] < 0 or epochs[-1] == 0:
        raise ValueError("record must list epochs above zero")
    return tuple(epochs[epochs > 0].tolist())


class Sheet:
    """Scores the points of one run, and collects them."""

    def __init__(self, judge: Judge) -> None:
        self._judge = judge
        self._costs: dict[str, array[float]] = defaultdict(lambda: array("d"))
        self._errors = {metric: array("d") for metric in judge.metrics}
        self.error = self._errors[judge.metric]
        self.x: Array | None = None

    def add(self, x: Array | None, costs: Mapping[str, float]) -> float:
        """Enter a point and give its error. None stands for one that is not finite."""
        scores = [math.inf if x is None else self._judge.score(x, name) for name in self._errors]
        for column, score in zip(self._errors.values(), scores, strict=True):
            column.append(score)
        for name, cost in costs.items():
            self._costs[name].append(cost)
        self.x = self.x if x is None else x
        return scores[0]

    def copy_to(self, curve: Curve) -> None:
        """Put the points on `curve`, in the order of their budgets if they have such."""
        count = len(self.error)
        costs = {name: np.array(v) for name, v in self._costs.items() if len(v) == count}
        order = np.argsort(costs.pop("effort", np.arange(count)), kind="stable")
        curve.costs = {name: values[order] for name, values in costs.items()}
        curve.errors = {name: np.array(values)[order] for name, values in self._errors.items()}
        curve.x = self.x
