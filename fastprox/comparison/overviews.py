"""Figures that sum up many runs: performance profiles and sensitivity to a setting."""

from __future__ import annotations

import numbers
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fastprox.comparison.curve import Curve, Outcome
from fastprox.comparison.figures import Legend, axes_on, band_key, pyplot_figure, root_figure
from fastprox.comparison.judge import METRICS
from fastprox.comparison.statistics import band, spread
from fastprox.comparison.styles import add_legend, as_text, method_styles, paper_style
from fastprox.comparison.summary import COST_NAMES, level_text

if TYPE_CHECKING:
    from fastprox.comparison.results import Comparison
    from fastprox.comparison.sweep_results import Sweep


def plot_profile(
    sweep: Sweep, level: float | None, cost: str, rule: str, ax: Axes | None
) -> Figure:
    """The performance profile of Dolan and Moré (2002)."""
    ratios, first = sweep.profile(level, cost, rule), next(iter(sweep.values()))
    names = {curve.label: curve.method["name"] for curve in first.curves}
    styles = method_styles({label: names.get(label, label) for label in ratios})
    end = 1.5 * max((r for own in ratios.values() for r in own if np.isfinite(r)), default=1.0)
    ax = ax or axes_on(pyplot_figure())
    with paper_style():
        lines = []
        for label, own in ratios.items():
            corners = np.unique([1.0, end, *(ratio for ratio in own if ratio < end)])
            solved = np.searchsorted(np.sort(own), corners, side="right") / len(own)
            style: dict[str, Any] = styles[label] | {"markevery": len(corners) // 8 + 1}
            lines += ax.plot(corners, solved, drawstyle="steps-post", **style)
        ax.set(xscale="log", xlim=(1, end), ylim=(-0.03, 1.03))
        ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if end < 300 else (1,)))
        ax.xaxis.set(major_formatter="{x:g}", minor_formatter=ticker.NullFormatter())
        goal = level_text(first.checked_level(level))
        ax.set_xlabel(f"{COST_NAMES.get(cost, cost)} to {goal}, as a multiple of the best method's")
        ax.set_ylabel(f"share of the {len(sweep)} problems")
        add_legend(ax, lines, list(ratios))
    return root_figure(ax)


def _families(comparison: Comparison, setting: str) -> dict[str, list[tuple[float, list[Curve]]]]:
    """The methods that differ in `setting` alone, in its order, under the name that they share."""
    found: dict[tuple[str, Any], list[tuple[float, list[Curve]]]] = {}
    for curves in comparison.by_label().values():
        others = dict(curves[0].method["settings"])
        if isinstance(value := others.pop(setting, None), numbers.Real):
            key = curves[0].method["name"], frozenset(others.items())
            found.setdefault(key, []).append((float(value), curves))
    if not found:
        raise ValueError(f"no method has a number for the setting {setting!r}")
    families = {}
    for (name, own), members in found.items():
        common = frozenset.intersection(*(others for kind, others in found if kind == name))
        label = " ".join([name, *sorted(f"{k}={v}" for k, v in own - common)])
        families[label] = sorted(members, key=lambda member: member[0])
    return families


def _last_error(curve: Curve) -> float:
    ended_well = curve.error.size and curve.outcome not in (Outcome.DIVERGED, Outcome.FAILED)
    return float(curve.error[-1]) if ended_well else np.inf


def plot_sensitivity(
    comparison: Comparison, setting: str, level: float, cost: str, rule: str, ax: Axes | None
) -> Figure:
    """What `Comparison.plot_sensitivity` does."""
    families = _families(comparison, setting)
    styles = method_styles(list(families))
    entries: Legend = {}
    keys: Legend = {}
    missing = "diverged or failed" if cost == "error" else "not reached"
    ax = ax or axes_on(pyplot_figure())
    with paper_style():
        for place, (label, members) in enumerate(families.items()):
            values = np.array([value for value, _ in members])
            median, low, high = np.array(
                [
                    band(list(map(_last_error, curves)))
                    if cost == "error"
                    else spread(curves, level, cost, rule)
                    for _, curves in members
                ]
            ).T
            style: dict[str, Any] = styles[label] | {"markevery": 1}
            (entries[label],) = ax.plot(values, median, **style)
            if (low < high).any():
                ax.fill_between(values, low, high, color=style["color"], alpha=0.2, linewidth=0)
                keys |= band_key(len(members[0][1]))
            if (lost := values[np.isinf(median)]).size:
                top = np.full(lost.size, 1 + 0.03 * place)
                edge: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "clip_on": False}
                ax.plot(lost, top, "x", color=style["color"], markersize=6, **edge)
                keys[missing] = Line2D([], [], color="grey", marker="x", linestyle="", ms=6)
        if min(value for members in families.values() for value, _ in members) > 0:
            ax.set_xscale("log")
        if 0 < ax.dataLim.y1 < np.inf:
            ax.set_yscale("log")
        ax.margins(y=0.1)
        as_text(ax.set_xlabel("setting"), setting)
        measure = f"{COST_NAMES.get(cost, cost)} to {level_text(level)}"
        last = f"last {METRICS.get(comparison.metric, comparison.metric)}"
        as_text(ax.set_ylabel("cost"), last if cost == "error" else measure)
        add_legend(ax, [*entries.values(), *keys.values()], [*entries, *keys])
    return root_figure(ax)
