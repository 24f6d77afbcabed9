"""Solvers that can only be called whole. Each point of their curve is a call of its own."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import math
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from fastprox import checks
from fastprox.comparison.curve import Outcome
from fastprox.comparison.judge import Judge
from fastprox.comparison.protocol import Protocol, Sheet
from fastprox.native import Array, work_clock

_GROWTH = 1.5
_MOST_STEPS = 10**9
_TOLERANCES = tuple(10 ** (-half / 2) for half in range(2, 33))
# Halvings of the last interval, so that a peer is not charged for our coarse search.
_REFINEMENTS = 3
_CALLS_TO_STALL = 6


class Overdue(BaseException):
    """Breaks into a call that is far past its time. A solver's `except Exception` lets it by."""


@contextlib.contextmanager
def _broken_off_after(seconds: float) -> Iterator[None]:
    """Raise `Overdue` in the block, where the system has an alarm and nobody else is using it."""
    usable = hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread()
    if not (usable and seconds < 1e8 and signal.getsignal(signal.SIGALRM) == signal.SIG_DFL):
        yield
        return

    def ring(*_: object) -> None:
        raise Overdue(f"A call was broken off after {seconds:.3g} s.")

    signal.signal(signal.SIGALRM, ring)
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds)
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)


@dataclass(frozen=True)
class BlackBox:
    """Any solver, as `function(budget) -> x`, which starts afresh at each call.

    `budget` says what its argument is: a count of "iterations" or of "epochs", or its own "tol".
    `values` fixes the arguments to try, from cheapest to dearest. The function also gets `problem`,
    `x0` and `seed`, if it has parameters of those names.
    """

    function: Callable[..., ArrayLike]
    budget: Literal["iterations", "epochs", "tol"] = "iterations"
    values: Sequence[float] | None = None

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise TypeError(f"function must be callable, got {type(self.function).__name__}")
        checks.choice(self.budget, "budget", ("iterations", "epochs", "tol"))
        if self.values is not None:
            given = checks.vector(self.values, "values", None, float).tolist()
            if self.budget == "tol":
                values = sorted({checks.positive(v, "values") for v in given}, reverse=True)
            else:
                values = sorted({checks.whole(v, "values", 1) for v in given})
            object.__setattr__(self, "values", tuple(values))

    @functools.cached_property
    def _parameters(self) -> list[str]:
        return list(inspect.signature(self.function).parameters)[1:]

    @property
    def random(self) -> bool:
        """Whether the seed changes its answers."""
        return "seed" in self._parameters

    def call(
        self, judge: Judge, value: float, seed: int, patience: float = math.inf
    ) -> tuple[Any, float]:
        """The answer and the seconds of one call. It may overwrite the start that it gets."""
        offered = {"problem": judge.problem, "x0": judge.start.copy(), "seed": seed}
        wanted = {name: offered[name] for name in self._parameters if name in offered}
        budget = float(value) if self.budget == "tol" else int(value)
        with _broken_off_after(patience):
            began = work_clock()
            answer = self.function(budget, **wanted)
            if hasattr(answer, "__array__"):  # a lazy array is computed only when it is read
                answer = np.asarray(answer)
            return answer, work_clock() - began

    def schedule(self, protocol: Protocol) -> Iterator[float]:
        """The arguments to try, from cheapest to dearest."""
        if self.budget == "tol":
            return iter(self.values or _TOLERANCES)
        limit = protocol.max_epochs if self.budget == "epochs" else protocol.max_iterations
        most = max(1, int(limit or _MOST_STEPS))
        if self.values:
            return iter([value for value in self.values if value <= most] or self.values[:1])
        growing = itertools.accumulate(itertools.count(1), lambda n, _: math.ceil(_GROWTH * n))
        return itertools.chain(itertools.takewhile(lambda n: n < most, growing), [most])


def checked_answer(answer: Any, judge: Judge) -> Array | None:
    """A black box's answer as a vector of our own, or None if it is not finite."""
    if isinstance(answer, tuple) and not all(map(np.isscalar, answer)):
        raise ValueError("the function must return x alone, got a tuple")
    x = np.array(answer)
    if x.dtype.kind not in "fiu" or x.size != judge.start.size:
        raise ValueError(
            f"the function must return x, {judge.start.size} real numbers; got "
            f"{type(answer).__name__} of shape {x.shape}"
        )
    x = x.ravel() if x.dtype == np.float32 else x.ravel().astype(np.float64)
    return x if np.isfinite(x).all() else None


def probe(box: BlackBox, judge: Judge, protocol: Protocol, seed: int, sheet: Sheet) -> Outcome:
    """Call `box` with ever larger budgets until the protocol ends it."""
    tol, counted = protocol.tol, box.budget != "tol"

    def enter(x: Array | None, value: float, effort: float, seconds: float) -> float:
        costs = {"seconds": seconds, "budget": value, "effort": effort}
        return sheet.add(x, costs | ({box.budget: value} if counted else {}))

    def call(value: float) -> tuple[float, float]:
        answer, seconds = box.call(judge, value, seed, 2 * protocol.max_time + 1)
        x = checked_answer(answer, judge)
        error = enter(x, value, value if counted else 1 / value, seconds)
        return math.nan if x is None else error, seconds

    enter(judge.start, 0.0 if counted else math.inf, 0.0, 0.0)
    outcome = Outcome.OUT_OF_BUDGET if tol else Outcome.FINISHED
    missed: float | None = None
    met: list[float] = []
    for value in box.schedule(protocol):
        error, seconds = call(value)
        if math.isnan(error):
            return Outcome.DIVERGED
        if tol and error <= tol:
            met.append(value)
        else:
            missed, met = value, []
        if len(met) > 1:
            break
        if seconds >= protocol.max_time:
            outcome = Outcome.OUT_OF_TIME
            break
        # Small budgets may all fall within a solver's first pass, and give one answer.
        unchanged = set(sheet.error[-_CALLS_TO_STALL:]) == {error} and not met
        if counted and not box.values and unchanged and value > 100 * judge.start.size:
            return Outcome.STALLED
    if not met:
        return outcome
    best, enough = sheet.x, met[0]
    for _ in range(0 if box.values else _REFINEMENTS):
        if missed is None or (counted and enough - missed < 2):
            break
        middle = (missed + enough) // 2 if counted else math.sqrt(missed * enough)
        missed, enough = (missed, middle) if call(middle)[0] <= tol else (middle, enough)
    sheet.x = best
    return Outcome.REACHED
