"""Running a method until its answer is certified, or until it is clear that it will not be."""

from __future__ import annotations

import contextlib
import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fastprox import checks
from fastprox.methods import Method
from fastprox.native import Array, compile_seconds, work_clock
from fastprox.problem import Certificate, Problem
from fastprox.result import ConvergenceWarning, Result, Status
from fastprox.routes import fastest_method
from fastprox.run import Run, check_problem
from fastprox.stopping import Watch

DEFAULT_TOL = {np.dtype(np.float64): 1e-8, np.dtype(np.float32): 1e-4}

# A check costs about a gradient, plus Python's overhead. These keep that a small share of the work,
# and depend on no clock, so that one seed always gives one answer.
_EPOCHS_PER_CHECK = 8
_WORK_PER_CHECK = 2e7
_OVERHEAD_PER_EPOCH = 1e4
_SHARE_OF_RUN_PER_CHECK = 1 / 8
#: Draws the progress: to a certificate or, without one, to the method's own estimate.
_Show = Callable[..., None]


def solve(
    problem: Problem,
    method: Method | None = None,
    *,
    x0: ArrayLike | None = None,
    tol: float | None = None,
    max_epochs: float | None = None,
    max_iterations: int | None = None,
    max_time: float | None = None,
    seed: int = 0,
    progress: bool = False,
    warn: bool = True,
) -> Result:
    """Minimise f + g with `method`, or with the fastest that suits the problem.

    It stops when the relative duality gap, or where there is none the relative optimality residual,
    is at most `tol`: by default 1e-8 in float64 and 1e-4 in float32. Any other ending has its own
    `status` and, if `warn`, a `ConvergenceWarning`. `tol=0` runs to the end of the budget.
    """
    check_problem(problem)
    began, compiled = work_clock(), compile_seconds()
    x = problem.start(x0)
    tol = DEFAULT_TOL[x.dtype] if tol is None else checks.non_negative(tol, "tol")
    if method is None:
        method = fastest_method(problem, tol)
    run = Run(problem, method, x0=x, seed=seed)
    budget = _Budget(math.inf, math.inf, math.inf)
    if max_iterations is not None:
        budget.iterations = checks.whole(max_iterations, "max_iterations")
    if max_epochs is not None:
        budget.epochs = checks.non_negative(max_epochs, "max_epochs")
    elif max_iterations is None:
        budget.epochs = method.default_epochs
    if max_time is not None:
        budget.deadline = began + checks.positive(max_time, "max_time")
    with _progress_bar(run, tol) if progress else contextlib.nullcontext() as show:
        x, certificate, status = _drive(run, tol, budget, show, warm=x0 is not None)
    result = Result(
        x=x,
        status=status,
        objective=certificate.objective,
        gap=certificate.gap,
        error=certificate.error,
        tol=tol,
        iterations=run.iterations,
        epochs=run.epochs,
        seconds=run.seconds,
        compile_seconds=compile_seconds() - compiled,
        method=method,
    )
    if warn and not result.converged:
        warnings.warn(result.message, ConvergenceWarning, stacklevel=2)
    return result


@dataclass
class _Budget:
    epochs: float
    iterations: float
    deadline: float

    def status(self, run: Run) -> Status:
        if run.iterations >= self.iterations:
            return Status.MAX_ITERATIONS
        if self.epochs < math.inf and run.state.iterations_within(self.epochs - run.epochs) < 1:
            return Status.MAX_EPOCHS
        return Status.MAX_TIME if work_clock() >= self.deadline else Status.RUNNING

    def advance(self, run: Run, epochs: float, show: _Show | None) -> None:
        """Advance by about `epochs`, or less if the budget ends or the method settles."""
        goal = run.epochs + epochs
        while True:
            count = run.state.iterations_within(min(goal, self.epochs) - run.epochs)
            count = int(min(max(count, 1), self.iterations - run.iterations))
            run.advance_within(
                count, self.deadline - work_clock(), until_settled=True, after_chunk=show
            )
            stopped = run.status != Status.RUNNING or self.status(run) != Status.RUNNING
            if stopped or run.state.settled or run.epochs >= goal - epochs / 2:
                return


def _epochs_until_check(run: Run, tol: float) -> float:
    affordable = _WORK_PER_CHECK / (run.problem.f.epoch_work + _OVERHEAD_PER_EPOCH)
    if tol > run.method.settles_below:  # an easy problem should not run far past its solution
        affordable = min(affordable, run.epochs)
    return max(_EPOCHS_PER_CHECK, affordable, _SHARE_OF_RUN_PER_CHECK * run.epochs)


def _drive(
    run: Run, tol: float, budget: _Budget, show: _Show | None, warm: bool
) -> tuple[Array, Certificate, Status]:
    x0 = x = run.x
    problem, watch, certificate = run.problem, Watch(run, x0, tol), None
    # A method that knows when it is done would say so at once, if a cold start were the solution.
    sets_out = not warm and run.method.settles_below >= 0 and budget.status(run) == Status.RUNNING
    if not sets_out and watch.at_start.error <= tol:
        return x, watch.at_start, Status.CONVERGED
    while (status := budget.status(run)) == Status.RUNNING:
        budget.advance(run, _epochs_until_check(run, tol), show)
        if run.status == Status.DIVERGED or not np.isfinite(latest := run.x).all():
            return x, certificate or watch.at_start, Status.DIVERGED  # the last finite point
        x, certificate = latest, problem.certify(latest, x0, tol)
        if show:
            show(certificate)
        status = Status.CONVERGED if certificate.error <= tol else watch.verdict(x, certificate)
        if status != Status.RUNNING:
            return x, certificate, status
    return x, certificate or watch.at_start, Status.DIVERGED if watch.oscillates() else status


@contextlib.contextmanager
def _progress_bar(run: Run, tol: float) -> Iterator[_Show]:
    """A bar that fills as the error's digits approach those of `tol`."""
    from tqdm.auto import tqdm  # slow to import

    digits = -math.log10(min(max(tol, 1e-16), 0.1))
    layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}{postfix}"
    with tqdm(total=digits, miniters=0, desc=type(run.method).__name__, bar_format=layout) as bar:

        def show(certificate: Certificate | None = None) -> None:
            error = certificate.error if certificate else run.state.estimated_error()
            if error is not None:
                bar.n = min(max(0.0, -math.log10(max(error, 1e-300))), digits)
                bar.set_postfix_str(f"epochs={run.epochs:.0f}, error={error:.1e}", refresh=False)
            bar.update(0)  # redraws, if that is due

        yield show
