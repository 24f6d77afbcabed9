"""The one judge of every answer, ours or a peer's."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastprox import checks
from fastprox.comparison.reference import Reference, find_reference
from fastprox.native import Array
from fastprox.problem import Problem
from fastprox.proximal.piecewise import pieces_of
from fastprox.run import check_problem

Metric = str | Callable[[Array], float]

METRICS = {
    "distance": "relative distance to the solution",
    "objective": "relative objective gap",
    "residual": "relative optimality residual",
    "value": "objective",
}
# Finding mu takes a factorisation, which beyond this size would outlast the race.
_LARGEST_FOR_MU = 4096
# An optimum this small beside the start's objective is zero, and no scale for a gap.
_NEGLIGIBLE = 1e-9


def known_mu(problem: Problem) -> float:
    """The strong convexity of f where that is cheap to know, else zero."""
    cheap = problem.convex and (problem.size or 0) <= _LARGEST_FOR_MU
    return (problem.f.strong_convexity or 0.0) if cheap else 0.0


def _has_unique_solution(problem: Problem) -> bool:
    pieces = pieces_of(problem.g)
    return bool(pieces is not None and np.all(pieces.curvature > 0)) or known_mu(problem) > 0


def _default_metric(problem: Problem, reference: Any) -> str:
    value_only = isinstance(reference, numbers.Real) or getattr(reference, "x", 0) is None
    if reference is None and not problem.convex:
        return "residual"
    unique = problem.convex and not value_only and _has_unique_solution(problem)
    return "distance" if unique else "objective"


def _metric_name(metric: Metric) -> str:
    if not callable(metric):
        return checks.choice(metric, "metric", METRICS)
    name = getattr(metric, "__name__", "").strip("<>")
    return "error" if name in ("", "lambda") else f"own {name}" if name in METRICS else name


class Judge:
    """Scores points of one problem. `metric` decides races, and those in `also` are only kept."""

    def __init__(
        self,
        problem: Problem,
        metric: Metric | None = None,
        *,
        also: Metric | Iterable[Metric] = (),
        reference: Reference | ArrayLike | None = None,
        x0: ArrayLike | None = None,
        max_time: float = 60.0,
    ) -> None:
        check_problem(problem)
        self.problem, self.start = problem, problem.start(x0)
        metric = _default_metric(problem, reference) if metric is None else metric
        others = [also] if isinstance(also, str) or callable(also) else list(also)
        self.metric = _metric_name(metric)
        self._metrics: dict[str, Metric] = {}
        for each in (metric, *others):
            if self._metrics.setdefault(name := _metric_name(each), each) != each:
                raise ValueError(f"two metrics are named {name!r}: define them with def")
        self.reference = self._resolve(reference, max_time)
        #: What "distance" and "objective" are relative to.
        self.scales: dict[str, float] = {}
        if self.reference is not None:
            self._set_scales(self.reference)

    def _resolve(self, given: Any, max_time: float) -> Reference | None:
        if given is None:
            needed = self._metrics.keys() & {"distance", "objective"}
            return (
                find_reference(self.problem, x0=self.start, max_time=max_time) if needed else None
            )
        if isinstance(given, Reference):  # it may stem from another problem, so it is judged anew
            given = given.objective if given.x is None else given.x
        if np.ndim(given):
            return Reference.at(self.problem, checks.vector(given, "reference", self.start.size))
        if "distance" in self._metrics:
            raise ValueError('metric "distance" needs a reference point, not only an optimal value')
        return Reference(checks.number(given, "reference"))

    def _set_scales(self, reference: Reference) -> None:
        """The solution's own size or, where that is zero, how far the start is from it."""
        if reference.x is not None:
            self._solution = reference.x.astype(np.float64)
            away = float(np.linalg.norm(self.start - self._solution))
            self.scales["distance"] = float(np.linalg.norm(self._solution)) or away or 1.0
        size, above = abs(reference.objective), self.problem.objective(self.start)
        above = abs(above - reference.objective) if math.isfinite(above) else 0.0
        self.scales["objective"] = (size if size > _NEGLIGIBLE * above else above) or 1.0

    @property
    def metrics(self) -> list[str]:
        """The names of all that is scored, the deciding one first."""
        return list(self._metrics)

    def score(self, x: Array, metric: str | None = None) -> float:
        """The error of a finite x. An objective under the reference's gives a negative gap."""
        chosen = self._metrics[metric or self.metric]
        if callable(chosen):
            return float(chosen(x.copy()))
        if chosen == "distance":
            away = x - self._solution
            return math.sqrt(away.dot(away)) / self.scales["distance"]
        if chosen == "residual":
            return self.problem.residual(x)
        if chosen == "value":
            return self.problem.objective(x)
        assert self.reference is not None
        return (self.problem.objective(x) - self.reference.objective) / self.scales["objective"]

    def doubt(self, tol: float) -> str | None:
        """Why the reference may be too rough to judge an accuracy of `tol`, if it may."""
        reference = self.reference
        if reference is None or reference.residual is None or self.metric not in self.scales:
            return None
        evidence = reference.residual
        if self.metric == "objective" and reference.gap is not None:
            evidence = min(evidence, reference.gap / self.scales["objective"])
        if evidence <= max(tol / 10, 1e-12):
            return None
        return (
            f"The reference is certified only to {evidence:.1e}, so errors near or below that are "
            "not reliable. Loosen tol, scale the data, use float64 or give a better reference."
        )
