"""Telling, from the checks of a run, that going on is useless."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from fastprox.native import Array
from fastprox.problem import Certificate
from fastprox.result import Status
from fastprox.run import Run

# Progress is judged over the later half of a run, once that half is long enough to tell.
_LEAST_EPOCHS = 200
_LEAST_CHECKS = 4
_FRUITLESS_SETTLINGS = 3
_ROUNDING_ERRORS = 64
_EPOCHS_PER_PROBE = 100
_FAR = 1e30


class _Check(NamedTuple):
    epochs: float
    objective: float
    error: float


class Watch:
    """Follows one run for signs that it is unbounded, diverging or stalled."""

    def __init__(self, run: Run, x0: Array, tol: float) -> None:
        self._run, self._x0, self._tol, self._may_stall = run, x0, tol, tol > 0
        self._eps = float(np.finfo(x0.dtype).eps)
        self._landmark, self._landmark_epochs = x0, 0.0
        self._fruitless = 0

    @functools.cached_property
    def at_start(self) -> Certificate:
        """Made when first needed, which for a run that ends at its first check may be never."""
        return self._run.problem.certify(self._x0, self._x0, self._tol)

    @functools.cached_property
    def _checks(self) -> list[_Check]:
        return [_Check(0.0, self.at_start.objective, self.at_start.error)]

    def verdict(self, x: Array, certificate: Certificate) -> Status:
        """The status after a check that did not meet the tolerance."""
        run, last = self._run, self._checks[-1]
        now = _Check(run.epochs, certificate.objective, certificate.error)
        self._checks.append(now)
        if now.objective == -math.inf or now.objective < -_FAR * abs(self._checks[1].objective) < 0:
            return Status.UNBOUNDED
        if math.isnan(now.objective):
            return Status.DIVERGED
        if now.epochs >= 2 * self._landmark_epochs:
            # On the way down a ray the error levels off. The probe costs several gradients.
            suspect = now.objective < last.objective and not now.error < last.error / 2
            if suspect and self._falls_for_ever(x, x - self._landmark):
                return Status.UNBOUNDED
            self._landmark, self._landmark_epochs = x, now.epochs
        if run.state.settled and self._may_stall:
            improved = now.error < min(check.error for check in self._checks[:-1]) / 2
            self._fruitless = 0 if improved or not self._flat([last, now]) else self._fruitless + 1
            if self._fruitless >= _FRUITLESS_SETTLINGS:
                return Status.STALLED
        return self._verdict_on_later_half()

    def oscillates(self) -> bool:
        """Whether a step that theory rules out has made the objective rise."""
        objectives = [check.objective for check in self._checks]
        rose = objectives[-1] > min(objectives) and not self._flat(self._checks)
        return rose and self._run.method.step_is_too_long(self._run.problem)

    def _verdict_on_later_half(self) -> Status:
        method, epochs = self._run.method, self._checks[-1].epochs
        if method.noisy or epochs < _LEAST_EPOCHS:
            return Status.RUNNING
        later = [check for check in self._checks if check.epochs >= epochs / 2]
        earlier = self._checks[: -len(later)]
        if len(later) < _LEAST_CHECKS:
            return Status.RUNNING
        error = min(check.error for check in later)
        if error < 0.9 * min(check.error for check in earlier):
            return Status.RUNNING
        if error > math.sqrt(self._eps) and method.step_is_too_long(self._run.problem):
            return Status.DIVERGED
        return Status.STALLED if self._may_stall and self._flat(later) else Status.RUNNING

    def _flat(self, checks: list[_Check]) -> bool:
        """Whether these objectives differ by no more than rounding."""
        objectives = [check.objective for check in checks]
        first = self._checks[0].objective
        # Where the optimum is zero, rounding is relative to where the run began.
        scale = max(abs(objectives[-1]), 1e4 * self._eps * abs(first) if first < math.inf else 0)
        return max(objectives) - min(objectives) <= _ROUNDING_ERRORS * self._eps * scale

    @np.errstate(all="ignore")
    def _falls_for_ever(self, x: Array, move: Array) -> bool:
        """Whether f is linear along the run's latest move, and f + g falls on it without end."""
        problem = self._run.problem
        length = float(abs(move).max())
        if problem.g.conjugate_is_finite or not 0 < length < math.inf:
            return False
        x, direction = x.astype(np.float64), move.astype(np.float64) / length
        g, far = problem.g.compile(x.size, x.dtype), _FAR * max(length, float(abs(x).max()))
        # Coordinates that g holds back, or that have all but stopped, are no part of the ray.
        g.prox(far * direction, 1.0, reached := np.empty_like(x))
        direction[abs(reached) < far * math.sqrt(self._eps) / 16] = 0
        effort = 1 + int(self._run.epochs / _EPOCHS_PER_PROBE)
        flat = problem.f.flat_direction(direction, effort) if direction.any() else None
        if flat is None:
            return False
        direction = flat
        g_slope = g.value(x + far * direction, 0.0) / far
        gradient = problem.f.evaluate(np.zeros_like(x))[1]
        noise = math.sqrt(self._eps) * float(abs(gradient) @ abs(direction))
        return float(gradient @ direction) + g_slope < -noise
