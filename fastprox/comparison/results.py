"""The outcome of a race: its curves, and the ways to read, draw and keep them."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from fastprox import checks
from fastprox.comparison import statistics, summary
from fastprox.comparison.curve import RULES, Curve
from fastprox.comparison.reference import Reference
from fastprox.comparison.statistics import SpeedUp, Spread
from fastprox.comparison.storage import PathLike, interpreting, plain, read_json, write_json
from fastprox.comparison.table import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

FORMAT_VERSION = 1
_USUAL_LEVELS = (1e-3, 1e-6)


@dataclass(eq=False, repr=False)
class Comparison:
    """Curves of several methods on one problem. `comparison[label]` lists one method's.

    In its methods, `level` is by default `tol`. `cost` is "iterations", "epochs", "seconds",
    "total_seconds" (with set-up) or a statistic such as "rows_read". Under the `rule` "stays", a
    level is reached at the point after which a curve stays below it; "first" takes the first dip.
    """

    curves: list[Curve]
    metric: str
    tol: float
    reference: Reference | None
    resolution: str
    problem: dict[str, Any]
    environment: dict[str, Any]
    title: str = ""
    notes: list[str] = field(default_factory=list)

    def by_label(self) -> dict[str, list[Curve]]:
        """Each method's curves."""
        groups: dict[str, list[Curve]] = {}
        for curve in self.curves:
            groups.setdefault(curve.label, []).append(curve)
        return groups

    @property
    def labels(self) -> list[str]:
        return list(self.by_label())

    def __getitem__(self, label: str) -> list[Curve]:
        if curves := [curve for curve in self.curves if curve.label == label]:
            return curves
        raise KeyError(f"no method is labelled {label!r}; there are {self.labels}")

    @property
    def levels(self) -> list[float]:
        """The accuracies that tables show unless told otherwise."""
        coarser = [level for level in _USUAL_LEVELS if level > 30 * self.tol]
        return [*coarser, self.tol] if self.tol else coarser

    def checked_level(self, level: float | None) -> float:
        """`level`, or the finest of `levels`."""
        return self.levels[-1] if level is None else checks.number(level, "level")

    def checked_cost(self, cost: str) -> str:
        """`cost`, if it names one."""
        known = dict.fromkeys(["iterations", "epochs", "seconds", "total_seconds"])
        return checks.choice(cost, "cost", known | {k: None for c in self.curves for k in c.costs})

    def cost(
        self, label: str, level: float | None = None, cost: str = "seconds", rule: str = "stays"
    ) -> Spread:
        """The median, low and high of what `level` cost a method: infinite if not reached."""
        return statistics.spread(
            self[label], self.checked_level(level), self.checked_cost(cost), rule
        )

    def speed_up(
        self,
        label: str,
        baseline: str,
        level: float | None = None,
        cost: str = "total_seconds",
        rule: str = "stays",
    ) -> SpeedUp:
        """How many times cheaper `label` is than `baseline`, with a 95% interval."""
        level, cost = self.checked_level(level), self.checked_cost(cost)
        return statistics.speed_up(self[label], self[baseline], level, cost, rule)

    def ranking(
        self, level: float | None = None, cost: str = "total_seconds", rule: str = "stays"
    ) -> list[str]:
        """The methods that reached `level`, by their median cost."""
        medians = {label: self.cost(label, level, cost, rule).median for label in self.labels}
        return sorted((k for k in medians if math.isfinite(medians[k])), key=medians.__getitem__)

    def winner(
        self, level: float | None = None, cost: str = "total_seconds", rule: str = "stays"
    ) -> str | None:
        """The method that beats every other beyond the noise, if one does."""
        for best in self.ranking(level, cost, rule)[:1]:
            others = (label for label in self.labels if label != best)
            if all(self.speed_up(best, other, level, cost, rule).low > 1 for other in others):
                return best
        return None

    def table(self, levels: float | Iterable[float] | None = None, rule: str = "stays") -> Table:
        """Iterations, epochs and seconds to each level."""
        chosen = np.atleast_1d(self.levels if levels is None else levels)  # type: ignore[arg-type]
        checked = checks.vector(chosen, "levels", None, float).tolist()
        return summary.cost_table(self, checked, checks.choice(rule, "rule", RULES))

    def speed_ups(
        self,
        baseline: str | None = None,
        level: float | None = None,
        cost: str = "total_seconds",
        rule: str = "stays",
    ) -> Table:
        """Each method's speed-up over `baseline`: by default the first that reached `level`."""
        if baseline is None:
            reached = self.ranking(level, cost, rule) or self.labels
            baseline = min(reached, key=self.labels.index)
        return summary.speed_up_table(self, baseline, self.checked_level(level), cost, rule)

    def __repr__(self) -> str:
        return repr(self.table()) if self.curves else "Comparison with no curves"

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()

    def plot(
        self,
        x: str | None = None,
        y: str | None = None,
        *,
        ax: Axes | None = None,
        methods: Iterable[str] | None = None,
        theory: bool = False,
        log_x: bool | None = None,
        legend: bool = True,
    ) -> Figure:
        """Draw the metric `y` against the cost `x`, on `ax` if given, and give the figure.

        With neither `x` nor `ax` it has three panels: iterations, epochs and seconds. `theory` adds
        worst-case bounds. The cost axis is logarithmic by default where the methods lie far apart.
        """
        from fastprox.comparison import figures  # matplotlib is slow to import

        options = {"methods": methods, "theory": theory, "log_x": log_x, "legend": legend}
        return figures.plot_comparison(self, x, y, ax, **options)

    def plot_sensitivity(
        self,
        setting: str = "step",
        level: float | None = None,
        cost: str = "epochs",
        rule: str = "stays",
        *,
        ax: Axes | None = None,
    ) -> Figure:
        """Draw the cost against a setting, with a line for the methods that differ in that alone.

        The `cost` "error" draws the last error instead, which suits runs with a fixed budget.
        """
        from fastprox.comparison import overviews

        cost = cost if cost == "error" else self.checked_cost(cost)
        return overviews.plot_sensitivity(self, setting, self.checked_level(level), cost, rule, ax)

    def to_pdf(self, path: PathLike) -> None:
        """Typeset the tables, the figures and the conditions of the race."""
        from fastprox.comparison import report

        report.comparison_pdf(self, path)

    def to_dict(self) -> dict[str, Any]:
        """All of it, in JSON's own types."""
        reference = None if self.reference is None else vars(self.reference)
        curves = [curve.to_dict() for curve in self.curves]
        return plain(vars(self) | {"reference": reference, "curves": curves})

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Comparison:
        reference = fields["reference"]
        return cls(
            curves=[Curve.from_dict(curve) for curve in fields["curves"]],
            metric=str(fields["metric"]),
            tol=float(fields["tol"]),
            reference=None if reference is None else Reference.from_dict(reference),
            resolution=str(fields["resolution"]),
            problem=dict(fields["problem"]),
            environment=dict(fields["environment"]),
            title=str(fields["title"]),
            notes=list(map(str, fields["notes"])),
        )

    def save(self, path: PathLike) -> None:
        """Write it as JSON. If that fails, a file that was there stays whole."""
        write_json(path, self.to_dict(), kind="comparison", version=FORMAT_VERSION)

    @classmethod
    def load(cls, path: PathLike) -> Comparison:
        """Read what `save` wrote. The file holds only data, so loading runs no code."""
        document = read_json(path, kind="comparison", version=FORMAT_VERSION)
        with interpreting(path):
            return cls.from_dict(document)
