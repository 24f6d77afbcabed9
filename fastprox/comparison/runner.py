"""Running one entrant from one seed. Whatever goes wrong in it becomes the curve's outcome."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import platform
import time

import numpy as np

from fastprox.checks import NotApplicableError
from fastprox.comparison.black_box import BlackBox, Overdue, probe
from fastprox.comparison.curve import Curve, Outcome
from fastprox.comparison.entrants import Entrant, describe
from fastprox.comparison.environment import LoadMeter, thread_counts
from fastprox.comparison.judge import Judge
from fastprox.comparison.protocol import Protocol, Sheet, TooManyPointsError
from fastprox.comparison.recording import follow, pauses_matter, retime
from fastprox.native import compile_seconds
from fastprox.run import Run

_WARM_UP_ITERATIONS = 32
_WARM_UP_SECONDS = 0.002
_SECONDS_TO_COMPILE = 60


class Runner:
    """Records curves on one problem, each entrant warmed up before its first."""

    def __init__(self, judge: Judge) -> None:
        self._judge, self._load = judge, LoadMeter()
        self._warm: set[str] = set()
        self._threads = thread_counts()
        #: A whole curve of each method that is not random. Its repeats need no scoring.
        self._scored: dict[str, Curve] = {}

    def record(self, label: str, entrant: Entrant, protocol: Protocol, seed: int) -> Curve:
        """One run's curve. A label must always come with the same entrant and protocol."""
        curve = self._repeat(self._scored.get(label), entrant, seed)
        if curve is None:
            curve = self._score(label, entrant, protocol, seed)
            whole = curve.outcome in (Outcome.REACHED, Outcome.FINISHED)
            if whole and not entrant.random:
                self._scored[label] = curve
            if whole and pauses_matter(curve) and (again := self._repeat(curve, entrant, seed)):
                curve.costs = again.costs
        curve.host, curve.worker = platform.node(), os.getpid()
        curve.threads, curve.shared = self._threads, self._load.busy()
        return curve

    def _repeat(self, earlier: Curve | None, entrant: Entrant, seed: int) -> Curve | None:
        """An earlier curve with the times of a new run, which needs no scoring."""
        if isinstance(entrant, BlackBox) or earlier is None:
            return None
        with contextlib.suppress(Exception):  # it will fail again, on the record
            run = Run(self._judge.problem, entrant, x0=self._judge.start, seed=seed)
            if (seconds := retime(run, earlier)) is not None:
                times = {"setup_seconds": run.setup_seconds, "compile_seconds": 0.0}
                costs = earlier.costs | {"seconds": seconds}
                return dataclasses.replace(earlier, seed=seed, costs=costs, **times)  # type: ignore[arg-type]
        return None

    def _score(self, label: str, entrant: Entrant, protocol: Protocol, seed: int) -> Curve:
        curve, sheet = Curve(label, describe(entrant), seed), Sheet(self._judge)
        try:
            with np.errstate(all="ignore"):  # a diverging run is an outcome, and needs no warning
                if label not in self._warm:
                    curve.compile_seconds = self._warm_up(entrant, protocol, seed)
                    self._warm.add(label)
                    self._threads = thread_counts()  # it may have loaded a library
                if isinstance(entrant, BlackBox):
                    curve.outcome = probe(entrant, self._judge, protocol, seed, sheet)
                else:
                    run = Run(self._judge.problem, entrant, x0=self._judge.start, seed=seed)
                    curve.setup_seconds = run.setup_seconds
                    curve.outcome = follow(run, protocol, sheet)
                    curve.compile_seconds += run.compile_seconds
        except NotApplicableError as error:
            curve.outcome, curve.message = Outcome.NOT_APPLICABLE, str(error)
        except Overdue as error:
            reached = protocol.tol and sheet.error and sheet.error[-1] <= protocol.tol
            curve.outcome = Outcome.REACHED if reached else Outcome.OUT_OF_TIME
            curve.message = str(error)
        except TooManyPointsError as error:
            if not sheet.error:
                raise
            curve.outcome, curve.message = Outcome.OUT_OF_BUDGET, str(error)
        except (Exception, SystemExit) as error:
            curve.outcome, curve.message = Outcome.FAILED, f"{type(error).__name__}: {error}"
        sheet.copy_to(curve)
        return curve

    def _warm_up(self, entrant: Entrant, protocol: Protocol, seed: int) -> float:
        """Pay what only a first call costs, and give the seconds that went on compiling."""
        if not isinstance(entrant, BlackBox):
            compiled = compile_seconds()
            run = Run(self._judge.problem, entrant, x0=self._judge.start, seed=seed)
            run.advance_within(_WARM_UP_ITERATIONS, _WARM_UP_SECONDS, until_settled=True)
            return compile_seconds() - compiled
        began = time.perf_counter()
        # If it fails it will fail again, on the record.
        with contextlib.suppress(Exception):
            cheapest = next(entrant.schedule(protocol))
            entrant.call(self._judge, cheapest, seed, protocol.max_time + _SECONDS_TO_COMPILE)
        return time.perf_counter() - began
