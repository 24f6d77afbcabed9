"""Timing a method to a given accuracy under pytest-benchmark."""

from __future__ import annotations

from typing import Any

from fastprox import checks
from fastprox.comparison.black_box import BlackBox, checked_answer
from fastprox.comparison.curve import Curve
from fastprox.comparison.entrants import Entrant, labelled
from fastprox.comparison.protocol import Protocol
from fastprox.comparison.race import judge_for
from fastprox.comparison.runner import Runner
from fastprox.comparison.storage import plain
from fastprox.problem import Problem
from fastprox.run import Run, check_problem


def time_to_accuracy(
    benchmark: Any,
    problem: Problem,
    method: Entrant,
    *,
    tol: float | None = None,
    metric: Any = None,
    reference: Any = None,
    x0: Any = None,
    seed: int = 0,
    rounds: int | None = None,
    **limits: Any,
) -> Curve:
    """Time, under the `benchmark` fixture, exactly the work that takes `method` to `tol`.

    A recorded run warms it up and finds that work; its curve goes into `extra_info`. The test fails
    if `tol` is not reached. `rounds` fixes the number of timings. The other arguments, with the
    `limits` `max_time`, `max_epochs`, `max_iterations` and `record`, are those of `compare`.
    """
    __tracebackhide__ = True
    check_problem(problem)
    ((label, method),) = labelled([method]).items()
    seed = checks.whole(seed, "seed")
    protocol = Protocol.checked(problem.start(x0).dtype, tol, **limits)
    tol = checks.positive(protocol.tol, "tol")
    judge = judge_for(problem, {label: protocol}, metric=metric, reference=reference, x0=x0)
    curve = Runner(judge).record(label, method, protocol, seed)
    if (point := curve.crossing(tol)) is None:
        detail = curve.message or f"Its least error was {curve.error.min():.2g}."
        raise AssertionError(f"{label} did not reach {tol:g}: {curve.outcome}. {detail}")
    if point == 0:
        raise ValueError(f"the start is within tol={tol:g} already, so there is nothing to time")
    budget = curve.cost("budget" if isinstance(method, BlackBox) else "iterations")[point]

    def work() -> Any:
        if isinstance(method, BlackBox):
            return method.call(judge, budget, seed)[0]
        return Run(problem, method, x0=judge.start, seed=seed).advance(int(budget)).x

    answer = benchmark(work) if rounds is None else benchmark.pedantic(work, rounds=rounds)
    x = checked_answer(answer, judge)
    error = float("inf") if x is None else judge.score(x)
    if not error <= tol:
        raise AssertionError(
            f"{label} reached {tol:g} once, but the timed run ended at {error:.2g}. Fix its seed."
        )
    reached = {name: values[point] for name, values in curve.costs.items() if name != "seconds"}
    facts = {"method": label, "metric": judge.metric, "tol": tol, "error": error}
    seconds = {"setup_seconds": curve.setup_seconds, "compile_seconds": curve.compile_seconds}
    points = {"curve": curve.costs | {"error": curve.error}}
    benchmark.extra_info.update(plain(facts | reached | seconds | points))
    return curve
