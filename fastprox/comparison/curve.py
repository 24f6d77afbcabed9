"""One recorded run: what it cost and how good it was, point by point."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import numpy as np

from fastprox import checks
from fastprox.native import Array

RULES = ("stays", "first")
#: The last iterate is saved up to this length. Longer ones would swamp the file.
LONGEST_SAVED_X = 10_000


class Outcome(StrEnum):
    """How a recorded run ended."""

    REACHED = "reached"
    FINISHED = "finished"  # it had no tolerance, and used its budget
    OUT_OF_TIME = "out of time"
    OUT_OF_BUDGET = "out of budget"
    STALLED = "stalled"
    DIVERGED = "diverged"
    FAILED = "failed"
    NOT_APPLICABLE = "not applicable"


@dataclass(eq=False)
class Curve:
    """A method's run from one seed. The first point is the start.

    `costs` holds "iterations", "epochs", "seconds" and the run's statistics, such as "rows_read";
    what a black box does not tell is NaN. `errors` holds each metric, the deciding one first.
    """

    label: str
    #: The method's `name`, `type` and `settings`, and whether it is `random`.
    method: dict[str, Any]
    seed: int
    outcome: Outcome = Outcome.FAILED
    message: str = ""
    costs: dict[str, Array] = field(default_factory=dict, repr=False)
    errors: dict[str, Array] = field(default_factory=dict, repr=False)
    setup_seconds: float = 0.0
    compile_seconds: float = 0.0
    host: str = ""
    #: The process on that host.
    worker: int = 0
    threads: dict[str, int] = field(default_factory=dict)
    #: Whether it was timed beside other work.
    shared: bool = False
    x: Array | None = field(default=None, repr=False)

    def cost(self, name: str) -> Array:
        """One of `costs`, or "total_seconds", which includes set-up. NaN where it is unknown."""
        if name == "total_seconds":
            return self.cost("seconds") + self.setup_seconds
        return self.costs[name] if name in self.costs else np.full(self.error.size, np.nan)

    @property
    def iterations(self) -> Array:
        return self.cost("iterations")

    @property
    def epochs(self) -> Array:
        return self.cost("epochs")

    @property
    def seconds(self) -> Array:
        return self.cost("seconds")

    @property
    def error(self) -> Array:
        """The deciding metric at each point."""
        return next(iter(self.errors.values()), np.empty(0))

    def crossing(self, level: float, rule: str = "stays") -> int | None:
        """The point from which the error stays at or below `level`, or where it "first" is."""
        below = self.error <= level
        if checks.choice(rule, "rule", RULES) == "first":
            return int(below.argmax()) if below.any() else None
        if not below.size or not below[-1]:
            return None
        return 0 if below.all() else below.size - int(below[::-1].argmin())

    def cost_to(self, level: float, cost: str = "seconds", rule: str = "stays") -> float:
        """What reaching `level` cost: infinite if it was not reached."""
        point = self.crossing(level, rule)
        return math.inf if point is None else float(self.cost(cost)[point])

    def least_cost_to(self, level: float, cost: str = "seconds", rule: str = "stays") -> float:
        """The least that `cost_to` could have been, had every iteration been recorded."""
        point = self.crossing(level, rule)
        if point and self.iterations[point] - self.iterations[point - 1] > 1:
            return float(np.min(self.cost(cost)[point - 1 : point + 1]))
        return self.cost_to(level, cost, rule)

    def to_dict(self) -> dict[str, Any]:
        """Its fields, ready for `write_json`."""
        too_long = self.x is not None and self.x.size > LONGEST_SAVED_X
        return vars(self) | {"x": None if too_long else self.x}

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Curve:
        costs, errors = (
            {name: np.array(values, float) for name, values in fields[group].items()}
            for group in ("costs", "errors")
        )
        shapes = {values.shape for values in (*costs.values(), *errors.values())}
        if len(shapes) > 1 or any(len(shape) != 1 for shape in shapes):
            raise ValueError(f"the points of {fields['label']!r} differ in number")
        method = fields["method"]
        return cls(
            label=str(fields["label"]),
            method={key: method[key] for key in ("name", "type", "settings", "random")},
            seed=int(fields["seed"]),
            outcome=Outcome(fields["outcome"]),
            message=str(fields["message"]),
            costs=costs,
            errors=errors,
            setup_seconds=float(fields["setup_seconds"]),
            compile_seconds=float(fields["compile_seconds"]),
            host=str(fields["host"]),
            worker=int(fields["worker"]),
            threads=dict(fields["threads"]),
            shared=bool(fields["shared"]),
            x=None if fields["x"] is None else np.array(fields["x"], float),
        )
