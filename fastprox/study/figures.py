"""The study's figures, drawn from its saved results."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from fastprox.comparison import Comparison
from fastprox.comparison.figures import draw_panels
from fastprox.comparison.statistics import band, band_name
from fastprox.comparison.styles import COLOURS, method_styles, new_figure, paper_style
from fastprox.study.problems import PLOT_GRID, QUINTIC
from fastprox.study.readings import Runs

_WIDTH = 8.2
_MEASURES = {"distance": "distance to the solution", "loss": "mean loss"}
_LINES = ("-", (0, (5, 1.5)), (0, (1, 1)), (0, (5, 1.5, 1, 1.5)))
_LEAST_DRAWN = 1e-32


def figures_of(name: str, results: dict[str, Any]) -> dict[str, Figure]:
    """A part's figures, by the stems of their files."""
    with paper_style():
        if "comparison" in results:
            comparison = Comparison.from_dict(results["comparison"])
            figures = {name: draw_panels(comparison, new_figure(_WIDTH, 3.5), comparison.metric)}
            if name == "task2-svm":
                figures[f"{name}-rows"] = _rows_read(comparison)
            return figures
        if "methods" in results:
            return {name: _conditions(results)}
        return {name: _progress(name, {k: Runs(runs) for k, runs in results["runs"].items()})}


def _rows_read(comparison: Comparison) -> Figure:
    figure = new_figure(_WIDTH, 3.1)
    left, right = figure.subplots(1, 2)
    comparison.plot("rows_read", ax=left, legend=False)
    left.set_title("")
    for label, style in method_styles(comparison.labels).items():
        curve = comparison[label][0]
        per_epoch = np.diff(curve.cost("rows_read")) / np.diff(curve.epochs)
        smoothed = np.convolve(np.pad(per_epoch, 4, "edge"), np.full(9, 1 / 9), "valid")
        right.plot(curve.epochs[1:], smoothed, label=label, **style)
    right.set(xscale="log", xlabel="epochs", ylabel="rows of Q read in an epoch", ylim=0)
    figure.legend(*right.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def _conditions(results: dict[str, Any]) -> Figure:
    figure = new_figure(6.4, 2.5)
    ax = figure.add_subplot(xscale="log", xlabel="seconds for the same iterations")
    for label, style in method_styles(list(results["methods"])).items():
        seconds = results["methods"][label]["seconds"]
        marks = {"color": style["color"], "marker": style["marker"], "markersize": 6}
        ax.plot(list(seconds.values()), list(seconds), linestyle="", label=label, **marks)
    ax.margins(y=0.1)
    ax.invert_yaxis()
    figure.legend(loc="outside right center")
    return figure


def _styles(labels: list[str]) -> dict[str, dict[str, Any]]:
    """Each method keeps its colour, and its variants differ in their lines."""
    methods = [label.partition(",")[0] for label in labels]
    if not {"SG", "GD"} & set(methods):  # all are SG, with settings for labels
        return {
            k: {"color": c, "linestyle": s}
            for k, c, s in zip(labels, COLOURS, _LINES, strict=False)
        }
    styles = method_styles(dict.fromkeys(methods).keys())
    return {
        label: styles[method] | {"linestyle": _LINES[methods[:k].count(method)]}
        for k, (label, method) in enumerate(zip(labels, methods, strict=True))
    }


def _progress(name: str, runs: dict[str, Runs]) -> Figure:
    """Measures against epochs, as a median in a band, and for some tasks the fitted curves."""
    on_network = name in ("task6-network", "remark-adam")
    panels = ["loss"] if on_network else ["distance"]
    panels += {
        "start-gradient-descent": ["loss", "fit"],
        "task5-exact-model": ["loss", "fit"],
        "task6-network": ["fit", "error"],
        "remark-adam": ["seconds"],
    }.get(name, [])
    figure, styles = new_figure(_WIDTH if len(panels) > 1 else 5.6, 3.0), _styles(list(runs))
    axes = figure.subplots(1, len(panels), squeeze=False)[0]
    for panel, ax in zip(panels, axes, strict=True):
        if panel in ("fit", "error"):
            _fitted_curves(ax, runs, styles, error=panel == "error")
        else:
            _bands(ax, runs, styles, "loss" if panel == "seconds" else panel, panel == "seconds")
    seeds = next(iter(runs.values())).seeds
    key = Patch(color="0.85", label=f"{band_name(seeds)} of {seeds} seeds")
    handles = [*axes[0].get_legend_handles_labels()[0], key]
    figure.legend(handles=handles, loc="outside lower center", ncols=5 if len(panels) > 1 else 3)
    return figure


def _bands(ax: Axes, runs: dict[str, Runs], styles: Any, measure: str, by_seconds: bool) -> None:
    for label, run in runs.items():
        cost = band(run.table("seconds"))[0] if by_seconds else run.epochs
        median, low, high = band(run.table(measure).clip(_LEAST_DRAWN))
        ax.plot(cost, median, label=label, **styles[label])
        ax.fill_between(
            cost, low, high.clip(max=1e6), color=styles[label]["color"], alpha=0.18, lw=0
        )
    ax.set(yscale="log", xlabel="seconds" if by_seconds else "epochs", ylabel=_MEASURES[measure])


def _fitted_curves(ax: Axes, runs: dict[str, Runs], styles: Any, error: bool) -> None:
    truth = np.polynomial.polynomial.polyval(PLOT_GRID, QUINTIC)
    if error:
        ax.set(yscale="log", xlabel="x", ylabel="|fit - data| after 100 epochs")
    else:
        ax.plot(PLOT_GRID, truth, color="0.78", linewidth=5, label="data")
        ax.legend(loc="lower left")
        ax.set(xlabel="x", ylabel="fit after 100 epochs")
    for label, run in runs.items():
        if (curve := run.median_curve(100)) is not None:
            line = {key: styles[label][key] for key in ("color", "linestyle")}
            ax.plot(PLOT_GRID, abs(curve - truth) if error else curve, **line)
