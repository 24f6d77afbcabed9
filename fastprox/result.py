"""How a solve ended, and what to try if it ended badly."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum

from fastprox.methods import Method
from fastprox.native import Array


class ConvergenceWarning(UserWarning):
    """A run ended without reaching its tolerance."""


class Status(StrEnum):
    """Why a run stopped. Each member equals its own name in lower case."""

    RUNNING = "running"
    CONVERGED = "converged"
    MAX_EPOCHS = "max_epochs"
    MAX_ITERATIONS = "max_iterations"
    MAX_TIME = "max_time"
    STALLED = "stalled"
    DIVERGED = "diverged"
    UNBOUNDED = "unbounded"


_OUT_OF_BUDGET = "used up {status}. Raise {status}, loosen tol or scale the data."
_ADVICE = {
    Status.CONVERGED: "converged.",
    Status.MAX_EPOCHS: _OUT_OF_BUDGET,
    Status.MAX_ITERATIONS: _OUT_OF_BUDGET,
    Status.MAX_TIME: _OUT_OF_BUDGET,
    Status.STALLED: "stalled at rounding level. Loosen tol, scale the data or use float64.",
    Status.DIVERGED: "diverged{step}. Try a shorter step, or scale the data.",
    Status.UNBOUNDED: "found the objective unbounded below. Add a bound or a penalty.",
}


def explain(status: Status, method: Method, iterations: int) -> str:
    """What happened, and what to try."""
    step = getattr(method, "step", None)
    named = f" with step {step:g}" if isinstance(step, float) else ""
    outcome = _ADVICE[status].format(status=status, step=named)
    return f"After {iterations} iterations, {type(method).__name__} {outcome}"


@dataclass(frozen=True, eq=False)
class Result:
    """The answer of `solve`. `objective`, `gap` and `error` are the `Certificate` of `x`.

    `seconds` is the time spent iterating: set-up, checks and compiling are not in it.
    """

    x: Array = field(repr=False)
    status: Status
    objective: float
    gap: float | None
    error: float
    tol: float
    iterations: int
    epochs: float
    seconds: float
    compile_seconds: float
    method: Method

    @property
    def converged(self) -> bool:
        """Whether the certificate shows that `x` meets the tolerance."""
        return self.status == Status.CONVERGED

    @property
    def message(self) -> str:
        """What happened, and what to try."""
        measure = "optimality residual" if self.gap is None else "duality gap"
        return (
            f"{explain(self.status, self.method, self.iterations)} "
            f"The relative {measure} is {self.error:.2g}, and tol is {self.tol:.2g}."
        )
