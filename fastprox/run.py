"""The one driver. It calls a method's compiled code in short chunks, and keeps the clock."""

from __future__ import annotations

import _signal  # `signal` wraps it in enum look-ups that cost as much as a short solve's kernels
import math
import signal
import threading
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastprox import checks
from fastprox.methods import Method, State
from fastprox.native import Array, Kernel, compile_seconds, work_clock
from fastprox.native.background import LONG_WORK, Job
from fastprox.native.direct import direct
from fastprox.problem import Problem
from fastprox.result import ConvergenceWarning, Status, explain
from fastprox.smooth.constants import billed

_CHUNK_SECONDS = 0.02
_CHUNK_GROWTH = 8


class _HeldInterrupt:
    """Holds Ctrl-C back until the block ends, so that no state is left half updated.

    A second Ctrl-C gets through at once, in case a user's function never returns.
    """

    def __enter__(self) -> _HeldInterrupt:
        self.pending: tuple[Any, ...] = ()
        self._handler: Any = None
        in_main_thread = threading.current_thread() is threading.main_thread()
        if in_main_thread and callable(handler := _signal.getsignal(signal.SIGINT)):
            self._handler = handler
            _signal.signal(signal.SIGINT, self._hold)
        return self

    def _hold(self, *arguments: Any) -> None:
        if self.pending:
            self.pending = ()
            self._handler(*arguments)
        self.pending = arguments

    def deliver(self) -> None:
        """Pass on a held signal. Call it where the state is whole."""
        if arguments := self.pending:
            self.pending = ()
            self._handler(*arguments)

    def __exit__(self, *_: object) -> None:
        if self._handler is not None:
            _signal.signal(signal.SIGINT, self._handler)
        self.deliver()


class Run:
    """A method at work on a problem. It can be advanced in pieces, interrupted and pickled.

    `seconds` is the time spent iterating. `setup_seconds` is that of starting, with the constants
    that the method needs, such as L, charged in full even if they were cached. Neither includes
    `compile_seconds`.
    """

    def __init__(
        self, problem: Problem, method: Method, *, x0: ArrayLike | None = None, seed: int = 0
    ) -> None:
        check_problem(problem)
        if not isinstance(method, Method):
            raise TypeError(f"method must be one such as ProximalGradient(), got {method!r}")
        self.problem, self.method = problem, method
        x, seed = problem.start(x0), checks.whole(seed, "seed")
        compiled = compile_seconds()
        with billed() as bill:
            self._state = method.start(problem, x, seed)
        self.setup_seconds, self.seconds = bill.seconds, 0.0
        self.compile_seconds = compile_seconds() - compiled
        self.status = Status.RUNNING
        self._chunk = 1
        #: A long chunk, which Ctrl-C may leave to finish by itself.
        self._job: Job | None = None

    @property
    def state(self) -> State:
        """The method's own state, once it is whole."""
        if job := self._job:
            job.wait()
            self._job = None
            job.result()
        return self._state

    @property
    def x(self) -> Array:
        """A copy of the iterate."""
        return self.state.point()

    @property
    def iterations(self) -> int:
        return self.state.iterations

    @property
    def epochs(self) -> float:
        """The work so far, in full gradients."""
        return self.state.epochs()

    @property
    def statistics(self) -> dict[str, float]:
        """Further counts of work, such as `rows_read` of a quadratic."""
        return self.state.statistics()

    def advance(self, iterations: int) -> Run:
        """Make this many more iterations. A run that blows up stops there, with a warning."""
        self.advance_within(checks.whole(iterations, "iterations"))
        if self.status == Status.DIVERGED:
            message = explain(self.status, self.method, self.iterations)
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def advance_within(
        self,
        iterations: int,
        seconds: float = math.inf,
        *,
        until_settled: bool = False,
        after_chunk: Callable[[], None] | None = None,
    ) -> None:
        """Like `advance`, with no warning, for about `seconds` at most.

        With `until_settled` it also stops when the method believes that it is done.
        """
        state = self.state
        goal, deadline = state.iterations + iterations, self.seconds + seconds
        in_background = self.problem.f.epoch_work > LONG_WORK and self._compile_here()
        with _HeldInterrupt() as interrupt:
            while self.state.iterations < goal and self.status == Status.RUNNING:
                if in_background:
                    self._job = Job(self._advance_chunk, goal, deadline)
                    self._job.wait(interrupt.deliver)
                else:
                    self._advance_chunk(goal, deadline)
                interrupt.deliver()
                if after_chunk:
                    after_chunk()
                if self.seconds >= deadline or (until_settled and self.state.settled):
                    break

    def _compile_here(self) -> bool:
        """Compile on this thread, whose clock allows for it. False if the state runs as Python."""
        state, kernel = self._state, type(self._state).advance
        if state.interpreted or not isinstance(kernel, Kernel):
            return False
        compiled = compile_seconds()
        direct(kernel, state, 0)
        self.compile_seconds += compile_seconds() - compiled
        return True

    def _advance_chunk(self, goal: int, deadline: float) -> None:
        state, compiled = self._state, compile_seconds()
        before, advance, state.settled = state.iterations, state.advance, False
        began = work_clock()
        advance(min(self._chunk, goal - before))
        elapsed = work_clock() - began
        self.seconds += elapsed
        self.compile_seconds += compile_seconds() - compiled
        made = state.iterations - before
        wanted = made / max(elapsed, 1e-9) * min(_CHUNK_SECONDS, deadline - self.seconds)
        self._chunk = max(1, int(min(wanted, max(self._chunk, _CHUNK_GROWTH * made))))
        if np.count_nonzero(np.isfinite(state.x)) < state.x.size:
            self.status = Status.DIVERGED

    def __getstate__(self) -> dict[str, Any]:
        self.state  # noqa: B018  (waits for it)
        return vars(self)

    def __setstate__(self, fields: dict[str, Any]) -> None:
        vars(self).update(fields, _chunk=1)  # this machine may be slower


def check_problem(problem: object) -> None:
    """Refuse anything but a `Problem`."""
    if not isinstance(problem, Problem):
        raise TypeError(f"problem must be a Problem(f, g), got {type(problem).__name__}")
