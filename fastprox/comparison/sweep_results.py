"""Reading a sweep. It holds only an index, and loads one problem's runs at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from fastprox import checks
from fastprox.comparison import summary
from fastprox.comparison.curve import RULES
from fastprox.comparison.results import Comparison
from fastprox.comparison.storage import PathLike
from fastprox.comparison.sweep_store import Entry, Shelf, read_index
from fastprox.comparison.table import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Sweep(Mapping[str, Comparison]):
    """A `Comparison` for each problem's label. `level`, `cost` and `rule` are as they are there."""

    def __init__(self, folder: Path, entries: dict[str, Entry], new_runs: int = 0) -> None:
        self.folder, self._entries = folder, entries
        #: How many runs the call that gave this had to make.
        self.new_runs = new_runs

    @classmethod
    def load(cls, folder: PathLike) -> Sweep:
        """The latest sweep in `folder`."""
        return cls(Path(folder).absolute(), read_index(Path(folder)))

    def __getitem__(self, label: str) -> Comparison:
        if label not in self._entries:
            raise KeyError(f"no problem is labelled {label!r}; there are {list(self)}")
        entry = self._entries[label]
        return Shelf(self.folder, entry.key).comparison(label, entry)

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def table(self, level: float | None = None, rule: str = "stays") -> Table:
        """Each method's cost on each problem."""
        return summary.sweep_table(self, level, checks.choice(rule, "rule", RULES))

    def __repr__(self) -> str:
        return f"Sweep of {len(self)} problems in {self.folder}"

    def __str__(self) -> str:
        return str(self.table())

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()

    def profile(
        self, level: float | None = None, cost: str = "total_seconds", rule: str = "stays"
    ) -> dict[str, list[float]]:
        """For each method and problem, its median cost over the best method's.

        The ratio is infinite where the method did not reach `level` or did not take part.
        """
        ratios: dict[str, list[float]] = {
            label: [] for entry in self._entries.values() for label in entry.methods
        }
        for comparison in self.values():
            reached = comparison.ranking(level, cost, rule)
            medians = {label: comparison.cost(label, level, cost, rule).median for label in reached}
            best = min(medians.values(), default=0.0)
            for label, own in ratios.items():
                median = medians.get(label, math.inf)
                own.append(1.0 if median == best else median / best if best else math.inf)
        return ratios

    def plot(
        self,
        level: float | None = None,
        cost: str = "total_seconds",
        rule: str = "stays",
        *,
        ax: Axes | None = None,
    ) -> Figure:
        """The performance profile: the share of problems that each method solves within a factor
        of the best."""
        from fastprox.comparison import overviews  # matplotlib is slow to import

        return overviews.plot_profile(self, level, cost, rule, ax)

    def to_pdf(self, path: PathLike) -> None:
        """Typeset the table and the performance profile."""
        from fastprox.comparison import report

        report.sweep_pdf(self, path)
