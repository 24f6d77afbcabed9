"""A method is a small immutable value that starts a `State`. The driver advances the state."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from fastprox.native import Array, Mutable, Struct
from fastprox.problem import Problem


class State(Struct):
    """All that a run changes. A subclass adds `advance(count)`, which is usually compiled.

    `advance` makes `count` iterations and adds them to `iterations`. It may stop sooner, to set
    `settled` or to break up a long pass. What it computes must not depend on how a run is cut into
    calls, and one iteration should take well under a second, since Ctrl-C waits for it.
    """

    x: Array
    iterations: Mutable[int] = 0
    #: Asks `solve` to judge x now, because the method believes that it is done.
    settled: Mutable[bool] = False

    if TYPE_CHECKING:

        def advance(self, count: int) -> None: ...

    def point(self) -> Array:
        """A copy of the iterate. Reading it never changes the run."""
        return self.x.copy()

    def epochs(self) -> float:
        """The work so far, in full gradients."""
        return float(self.iterations)

    def iterations_within(self, epochs: float) -> int:
        """How many more iterations fit in this much work. If costs vary, err on the low side."""
        return math.floor(epochs)

    def estimated_error(self) -> float | None:
        """The method's own idea of what `tol` bounds, if it has one. It moves the progress bar."""
        return None

    def statistics(self) -> dict[str, float]:
        """Counts of work beyond iterations and epochs."""
        rows = getattr(getattr(self, "f", None), "rows", None)
        return {"rows_read": rows.read} if hasattr(rows, "read") else {}  # type: ignore[union-attr]


@dataclass(frozen=True)
class Method(ABC):
    """Base of all methods. A subclass is a frozen dataclass of settings, checked when made."""

    #: The budget of `solve` when none is given.
    default_epochs: ClassVar[float] = 100_000
    #: Whether noise may keep it from a solution for ever, so that lack of progress is no stall.
    noisy: ClassVar[bool] = False
    #: For a tol up to this, its state sets `settled` in time, so `solve` need not check as often.
    settles_below: ClassVar[float] = -math.inf

    @abstractmethod
    def start(self, problem: Problem, x: Array, seed: int) -> State:
        """The state at x, which it may keep. Raises `NotApplicableError` if it cannot run."""

    @property
    def random(self) -> bool:
        """Whether the seed changes its iterates."""
        return getattr(self, "sampling", "cyclic") != "cyclic"

    def step_is_too_long(self, problem: Problem) -> bool:
        """Whether theory gives no convergence at this step. Asked only when a run goes badly."""
        return False

    def _set(self, name: str, value: Any) -> None:
        """Store the checked form of a setting, from `__post_init__`."""
        object.__setattr__(self, name, value)


def inverse_curvature(curvature: Any, dtype: np.dtype[Any]) -> Any:
    """The step 1 / curvature. Where f is linear it is finite, but long enough to cross any box."""
    floor = (float(np.max(curvature)) or 1.0) * float(np.finfo(dtype).eps) ** 2
    return 1 / np.where(curvature > 0, curvature, floor)[()]
