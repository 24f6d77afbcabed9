"""Convergence curves: the median of each method's runs, in a band."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from fastprox import checks
from fastprox.comparison.curve import Curve, Outcome
from fastprox.comparison.judge import METRICS
from fastprox.comparison.statistics import band, band_name
from fastprox.comparison.styles import add_legend, as_text, method_styles, paper_style
from fastprox.comparison.summary import COST_NAMES
from fastprox.comparison.theory import guarantee
from fastprox.native import Array

if TYPE_CHECKING:
    from fastprox.comparison.results import Comparison

PANELS = ("iterations", "epochs", "seconds")
PANELS_SIZE = (9.6, 3.7)
_FLOOR = 1e-17  # where an error of zero is drawn
_MOST_DRAWN = 4000
_FAR_APART = 30
Legend = dict[str, Any]


def pyplot_figure(size: tuple[float, float] = (5.2, 3.4)) -> Figure:
    """A figure that a notebook or `plt.show()` will show."""
    from matplotlib import pyplot

    with paper_style():
        return pyplot.figure(figsize=size)


def axes_on(figure: Figure) -> Axes:
    """One panel that fills `figure`."""
    with paper_style():
        return figure.add_subplot()


def root_figure(ax: Axes) -> Figure:
    figure: Any = ax.figure
    return figure.figure  # a subfigure's is the whole figure, and so is a figure's own


def band_key(count: int) -> Legend:
    """The legend's entry for the band around the median of this many runs."""
    patch = Patch(color="grey", alpha=0.3, linewidth=0)
    return {f"{band_name(count)} of {count} runs, around the median": patch}


def plot_comparison(
    comparison: Comparison, x: str | None, y: str | None, ax: Axes | None, **options: Any
) -> Figure:
    """What `Comparison.plot` does."""
    recorded = {comparison.metric: None} | {k: None for c in comparison.curves for k in c.errors}
    y = checks.choice(
        y or comparison.metric, "y (compare records further ones with also=)", recorded
    )
    if x is None and ax is None:
        return draw_panels(comparison, pyplot_figure(PANELS_SIZE), y, **options)
    x, legend = comparison.checked_cost(x or "seconds"), options.pop("legend", True)
    ax = ax or axes_on(pyplot_figure())
    with paper_style():
        entries = _draw(comparison, ax, x, y, **options)
        if legend:
            add_legend(ax, list(entries.values()), list(entries))
        if comparison.title:
            as_text(ax.set_title("title"), comparison.title)
    return root_figure(ax)


def draw_panels(
    comparison: Comparison, figure: Figure, y: str, legend: bool = True, **options: Any
) -> Figure:
    """The metric against iterations, epochs and seconds, over one legend."""
    entries: Legend = {}
    if options.get("methods") is not None and not isinstance(options["methods"], str):
        options["methods"] = list(options["methods"])
    with paper_style():
        for x, ax in zip(PANELS, figure.subplots(1, len(PANELS), sharey=True), strict=True):
            entries |= _draw(comparison, ax, x, y, **options)
            ax.label_outer()
        if legend:
            ordered = sorted(entries, key=lambda text: not entries[text].get_gid())
            columns = max(1, min(len(entries), 5, 130 // (8 + max(map(len, entries), default=0))))
            handles = [entries[text] for text in ordered]
            add_legend(figure, handles, ordered, loc="outside lower center", ncols=columns)
        if comparison.title:
            as_text(figure.suptitle("title"), comparison.title)
    return figure


def median_curve(curves: Sequence[Curve], x: str, y: str) -> tuple[Array, Array, Array, Array]:
    """Costs, and the median, low and high of the runs' errors there.

    Between its points a run is interpolated. The median ends where half of the runs have.
    """
    lines = []
    for curve in curves:
        error = np.nan_to_num(curve.errors[y], nan=np.inf, posinf=np.inf)
        # Calls of a black box are timed apart, so a larger budget may happen to take less time.
        lines.append((np.maximum.accumulate(curve.cost(x)), error))
    if all(np.array_equal(error, lines[0][1]) for _, error in lines):
        cost, error = band([cost for cost, _ in lines])[0], lines[0][1]
        if len(lines) == 1 or all(np.array_equal(cost, other) for other, _ in lines):
            return cost, error, error, error
    end = band([cost[-1] for cost, _ in lines])[0]
    grid = np.unique(np.concatenate([cost for cost, _ in lines]))
    grid = grid[grid <= end]
    grid = np.append(grid[: -1 : len(grid) // _MOST_DRAWN + 1], grid[-1])
    if min(error.min() for _, error in lines) < 0 and y != "objective":
        return grid, *band([np.interp(grid, cost, error) for cost, error in lines])
    logs = [np.interp(grid, cost, np.log(np.clip(error, _FLOOR, 1e300))) for cost, error in lines]
    median, low, high = (np.where(log < 690, np.exp(log), np.inf) for log in band(logs))
    return grid, median, low, high


def _draw(
    comparison: Comparison,
    ax: Axes,
    x: str,
    y: str,
    methods: Iterable[str] | None = None,
    theory: bool = False,
    log_x: bool | None = None,
) -> Legend:
    """Draw one panel, and give its legend's entries."""
    groups = comparison.by_label()
    styles = method_styles({label: curves[0].method["name"] for label, curves in groups.items()})
    chosen = groups if methods is None else [methods] if isinstance(methods, str) else methods
    signed = y != "objective" and any(
        (c.errors.get(y, c.error) < 0).any() for c in comparison.curves
    )
    entries: Legend = {}
    keys: Legend = {}
    ends, starts, lows = [], [], []
    for label in chosen:
        curves = [c for c in comparison[label] if c.error.size > 1 and not np.isnan(c.cost(x)[-1])]
        if not curves:
            continue
        cost, *errors = median_curve(curves, x, y)
        median, low, high = errors if signed else np.maximum(errors, _FLOOR)
        style, diverged = styles[label], all(c.outcome == Outcome.DIVERGED for c in curves)
        (line,) = ax.plot(cost, median, label=label.replace("$", r"\$"), gid="method", **style)
        entries[f"{label} (diverged)" if diverged else label] = line
        if (low < high).any():
            ax.fill_between(cost, low, high, color=style["color"], alpha=0.2, linewidth=0)
            keys |= band_key(len(curves))
        bound = guarantee(curves[0], comparison.problem, y) if theory else None
        if bound is not None:
            ax.plot(curves[0].cost(x), bound, ":", color=style["color"], linewidth=1.1)
            keys["worst-case bound"] = Line2D([], [], color="grey", linestyle=":")
        ends.append(cost[-1])
        starts += [value for value in median[:2] if np.isfinite(value)][:1]
        lows.append(low.min())
    if not signed:
        ax.set_yscale("log")
        _limit_errors(ax, starts, lows, comparison.tol if y == comparison.metric else 0, theory)
    if log_x or (log_x is None and ends and max(ends) > _FAR_APART * min(ends) > 0):
        ax.set_xscale("log", nonpositive="mask")
    else:
        ax.set_xlim(left=0)
        ax.locator_params(axis="x", nbins=5)
        ax.ticklabel_format(axis="x", scilimits=(-3, 6))  # long numbers would run together
    ax.set_xlabel(COST_NAMES.get(x, x))
    as_text(ax.set_ylabel("metric"), METRICS.get(y, y))
    return entries | keys


def _limit_errors(
    ax: Axes, starts: list[float], lows: list[float], tol: float, theory: bool
) -> None:
    """Keep a diverging run, or one that jumps to the solution, from squashing the others."""
    if not starts or not np.isfinite(min(lows)):
        return
    top = min(ax.dataLim.y1 * 3, max(starts) * (1e5 if theory else 1e3))
    bottom = max(min(lows) / 3, tol / 100)
    if 0 < bottom < top < np.inf:
        ax.set_ylim(bottom, top)
    if tol:
        ax.axhline(tol, color="grey", linewidth=0.6, zorder=1)
