"""`compare`: every method on one problem, from one start, under one judge."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterable, Mapping
from types import SimpleNamespace
from typing import Any

from numpy.typing import ArrayLike

from fastprox.comparison.curve import Curve, Outcome
from fastprox.comparison.entrants import Entrant, Entrants, labelled, seed_list
from fastprox.comparison.environment import environment
from fastprox.comparison.judge import Judge, Metric
from fastprox.comparison.protocol import DEFAULT_MAX_TIME, DEFAULT_RESOLUTION, Protocol
from fastprox.comparison.reference import Reference
from fastprox.comparison.results import Comparison
from fastprox.comparison.runner import Runner
from fastprox.comparison.theory import problem_facts
from fastprox.problem import Problem
from fastprox.result import ConvergenceWarning
from fastprox.run import check_problem

_LEAST_REFERENCE_TIME = 30.0


def compare(
    problem: Problem,
    methods: Entrants,
    *,
    seeds: int | Iterable[int] = 5,
    tol: float | None = None,
    metric: Metric | None = None,
    also: Metric | Iterable[Metric] = (),
    reference: Reference | ArrayLike | None = None,
    x0: ArrayLike | None = None,
    max_time: float | Mapping[str, float] = DEFAULT_MAX_TIME,
    max_epochs: float | None = None,
    max_iterations: int | None = None,
    record: float | str | ArrayLike = DEFAULT_RESOLUTION,
    repeat: bool = True,
    title: str = "",
    progress: bool = False,
) -> Comparison:
    """Race `methods`, a list or a dict by label, until each stays within `tol` of the solution.

    - `tol`: by default 1e-6 in float64 and 1e-3 in float32. 0 runs to the end of the budget.
    - `metric`: "distance", "objective", "residual", "value", or a function of x. By default it is
      the distance if the solution is known to be unique, else the objective gap, and the residual
      if the problem is not convex. `also` names further metrics to record.
    - `reference`: the solution or the optimal value. By default it is computed and certified.
    - `max_time`: the seconds that one run may iterate, for all methods or by label.
    - `record`: the spacing of points as a share of the run so far; "iteration" or "epoch" for
      every one; or a list of epochs.
    - `repeat`: whether a method that is not random also runs once a seed, for its timings' spread.
    """
    check_problem(problem)
    entrants, chosen_seeds = labelled(methods), seed_list(seeds)
    options = {"tol": tol, "max_epochs": max_epochs, "max_iterations": max_iterations}
    protocols = protocols_for(entrants, problem.start(x0), max_time, record=record, **options)
    judge = judge_for(problem, protocols, metric=metric, also=also, reference=reference, x0=x0)
    comparison = empty_comparison(judge, entrants, protocols, title)
    for note in comparison.notes:
        warnings.warn(note, ConvergenceWarning, stacklevel=2)
    runner = Runner(judge)
    curves: dict[str, list[Curve]] = {label: [] for label in entrants}
    with progress_bar(len(entrants) * len(chosen_seeds), progress) as bar:
        for turn, seed in enumerate(chosen_seeds):
            for label in running_order(entrants, turn):
                if not curves[label] or _worth_another_run(curves[label][-1], repeat):
                    curve = runner.record(label, entrants[label], protocols[label], seed)
                    curves[label].append(curve)
                bar.update(1)
    comparison.curves = [curve for group in curves.values() for curve in group]
    comparison.environment = environment()
    return comparison


def _worth_another_run(last: Curve, repeat: bool) -> bool:
    if last.method["random"]:
        return last.outcome != Outcome.NOT_APPLICABLE
    return repeat and last.outcome in (Outcome.REACHED, Outcome.FINISHED)


def running_order(labels: Iterable[str], turn: int) -> list[str]:
    """Forwards and backwards in turn, so that a drift in the machine's speed favours no method."""
    return list(labels)[:: -1 if turn % 2 else 1]


def protocols_for(
    labels: Iterable[str], start: Any, max_time: float | Mapping[str, float], **options: Any
) -> dict[str, Protocol]:
    """Each label's protocol. They differ in the time cap alone."""
    if not isinstance(max_time, Mapping):
        return dict.fromkeys(labels, Protocol.checked(start.dtype, max_time=max_time, **options))
    if unknown := max_time.keys() - set(labels):
        raise ValueError(f"max_time names {sorted(unknown)}, which methods does not")
    caps = {label: max_time.get(label, DEFAULT_MAX_TIME) for label in labels}
    return {k: Protocol.checked(start.dtype, max_time=cap, **options) for k, cap in caps.items()}


def judge_for(problem: Problem, protocols: Mapping[str, Protocol], **options: Any) -> Judge:
    """The judge, whose search for a reference may take longer than any run."""
    longest = max(protocol.max_time for protocol in protocols.values())
    return Judge(problem, max_time=min(max(_LEAST_REFERENCE_TIME, 3 * longest), 1e9), **options)


def empty_comparison(
    judge: Judge, entrants: Mapping[str, Entrant], protocols: Mapping[str, Protocol], title: str
) -> Comparison:
    """All of a comparison that is known before its first run."""
    protocol = next(iter(protocols.values()))
    doubt = judge.doubt(protocol.tol) if protocol.tol else None
    return Comparison(
        curves=[],
        metric=judge.metric,
        tol=protocol.tol,
        reference=judge.reference,
        resolution=protocol.resolution,
        problem=problem_facts(judge, entrants.values()),
        environment={},
        title=str(title),
        notes=[doubt] if doubt else [],
    )


def progress_bar(total: int, shown: bool) -> Any:
    """A bar that counts runs, or a stand-in that spares the slow import."""
    if not shown:
        return contextlib.nullcontext(SimpleNamespace(n=0, total=total, update=lambda count: None))
    from tqdm.auto import tqdm

    return tqdm(total=total, unit="run", leave=False)
