"""Recording a method's curve from one run, which is scored while its clock stands still."""

from __future__ import annotations

import bisect
import math

import numpy as np

from fastprox.comparison.curve import Curve, Outcome
from fastprox.comparison.protocol import MOST_POINTS, Protocol, Sheet, TooManyPointsError
from fastprox.native import Array
from fastprox.native.stopwatch import timed_calls
from fastprox.result import Status
from fastprox.run import Run

# A curve may come back up, so a run goes on until it has stayed under tol for this share of its
# length and these many points, or has fallen far below.
_CONFIRMING_SHARE = 0.25
_CONFIRMING_POINTS = 3
_FAR_BELOW = 1e-3
_STALL_EPOCHS = 200
# Points lie at least this many multiplications apart, but never need to lie over an epoch apart.
_WORK_PER_POINT = 2.5e5
_LEAST_EPOCHS_PER_POINT = 0.1
# A pause to score costs the next stretch a few microseconds, which shows if stretches are shorter
# than this. Ctrl-C waits for a whole run without pauses, so only a brief one is made so.
_SHORT_STRETCH, _BRIEF_RUN = 2e-4, 0.25


def follow(run: Run, protocol: Protocol, sheet: Sheet) -> Outcome:
    """Advance `run` from point to point until the protocol ends it."""
    state, tol = run.state, protocol.tol
    max_iterations = protocol.max_iterations or math.inf
    max_epochs = protocol.max_epochs or (
        math.inf if protocol.max_iterations else run.method.default_epochs
    )
    _refuse_long_trace(run, protocol)
    spacing = min(1.0, max(_LEAST_EPOCHS_PER_POINT, _WORK_PER_POINT / run.problem.f.epoch_work))
    below_since, points_below = 0, 0
    last_error, changed_at = math.nan, 0.0
    while True:
        x, epochs, iterations = state.point(), state.epochs(), state.iterations
        finite = run.status == Status.RUNNING and math.isfinite(np.vdot(x, x))
        costs = {"iterations": iterations, "epochs": epochs, "seconds": run.seconds}
        error = sheet.add(x if finite else None, costs | state.statistics())
        if not finite or math.isnan(error):
            return Outcome.DIVERGED
        if tol and error <= tol:
            below_since = below_since if points_below else iterations
            points_below += 1
            long_enough = iterations >= (1 + _CONFIRMING_SHARE) * below_since
            if long_enough and points_below > _CONFIRMING_POINTS:
                return Outcome.REACHED
            if max(error, last_error) <= _FAR_BELOW * tol and points_below > 1:
                return Outcome.REACHED
        else:
            points_below = 0
        if error != last_error or error == math.inf:
            last_error, changed_at = error, epochs
        elif tol and not points_below and epochs > 2 * changed_at + _STALL_EPOCHS:
            return _unless_step_too_long(run, Outcome.STALLED)
        spent = iterations >= max_iterations or not _fits(run, max_epochs)
        if spent or run.seconds >= protocol.max_time:
            if points_below:
                return Outcome.REACHED
            if spent and not tol:
                return Outcome.FINISHED
            outcome = Outcome.OUT_OF_BUDGET if spent else Outcome.OUT_OF_TIME
            falling = error < 0.9 * min(sheet.error[: len(sheet.error) // 2], default=math.inf)
            return outcome if falling else _unless_step_too_long(run, outcome)
        if len(sheet.error) > MOST_POINTS:
            raise TooManyPointsError(MOST_POINTS + 1)
        goal = min(_next_point(run, protocol, spacing), max_epochs)
        _advance_to(run, goal, max_iterations, protocol.max_time)


def pauses_matter(curve: Curve) -> bool:
    """Whether the curve's points lie so close in time that it should be timed without pauses."""
    return 0 < curve.seconds[-1] < min(_BRIEF_RUN, _SHORT_STRETCH * (len(curve.seconds) - 1))


def retime(run: Run, earlier: Curve) -> Array | None:
    """The seconds that `run` takes to the points of an earlier run with the same iterates.

    None if it ends elsewhere after all, as it may if a user's function is not repeatable.
    """
    counts = np.diff(earlier.iterations).astype(np.int64)
    seconds = timed_calls(run.state, "advance", counts) if pauses_matter(earlier) else None
    if seconds is None:
        seconds = np.empty(counts.size)
        for k, count in enumerate(counts.tolist()):
            run.advance_within(count)
            seconds[k] = run.seconds
    same = run.iterations == earlier.iterations[-1] and np.array_equal(run.x, earlier.x)  # type: ignore[arg-type]
    return np.append(0.0, seconds) if same else None


def _fits(run: Run, epochs: float) -> bool:
    """Whether another iteration fits before the run has done this much work."""
    return epochs == math.inf or run.state.iterations_within(epochs - run.epochs) >= 1


def _unless_step_too_long(run: Run, outcome: Outcome) -> Outcome:
    """Within bounds a diverging run stays finite, and only theory can tell it from a slow one."""
    return Outcome.DIVERGED if run.method.step_is_too_long(run.problem) else outcome


def _next_point(run: Run, protocol: Protocol, spacing: float) -> float:
    """The epochs at which to score next. They depend on no clock, so curves repeat."""
    record, epochs = protocol.record, run.epochs
    if isinstance(record, float):
        return epochs + max(spacing, record * epochs)
    if record == "iteration":
        return epochs
    if isinstance(record, str):
        return math.floor(epochs) + (1 if _fits(run, math.floor(epochs) + 1) else 2)
    place = bisect.bisect_right(record, epochs)
    while place < len(record) - 1 and not _fits(run, record[place]):
        place += 1
    return record[place]


def _advance_to(run: Run, epochs: float, max_iterations: float, max_time: float) -> None:
    """Make one iteration at least, and as many as fit in `epochs`."""
    state = run.state
    count = max(1, state.iterations_within(epochs - state.epochs()))
    while count > 0 and run.seconds < max_time and run.status == Status.RUNNING:
        count = int(min(count, max_iterations - state.iterations))
        run.advance_within(count, max_time - run.seconds, until_settled=True)
        if state.settled or state.iterations >= max_iterations:
            return
        count = state.iterations_within(epochs - state.epochs())


def _refuse_long_trace(run: Run, protocol: Protocol) -> None:
    """Refuse at once a run with no tolerance whose budget is sure to overfill the sheet."""
    if protocol.tol or not isinstance(protocol.record, str):
        return
    each_epoch = max(1, run.state.iterations_within(1.0))
    iterations = min(
        protocol.max_iterations or math.inf, each_epoch * (protocol.max_epochs or math.inf)
    )
    points = iterations / each_epoch if protocol.record == "epoch" else iterations
    if MOST_POINTS < points < math.inf:
        raise TooManyPointsError(points)
