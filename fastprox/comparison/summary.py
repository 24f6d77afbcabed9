"""A comparison's tables, in numbers and in words."""

from __future__ import annotations

import math
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from fastprox.comparison.curve import Curve, Outcome
from fastprox.comparison.judge import METRICS
from fastprox.comparison.statistics import LEAST_RUNS, Spread, band, band_name, spread
from fastprox.comparison.table import Table

if TYPE_CHECKING:
    from fastprox.comparison.results import Comparison

COST_NAMES = {"total_seconds": "seconds with set-up", "rows_read": "rows read"}
_COLUMNS = ("iterations", "epochs", "seconds", "total_seconds")
_SHARED = "* Timed beside other work."
_RULE_WORDS = {"stays": "stays at or below", "first": "first falls to"}


def figure(value: float) -> str:
    """A number for reading: counts in full, and all else to three digits."""
    if math.isnan(value):
        return "-"
    return f"{value:.0f}" if 100 <= value < 1e9 else f"{value:.3g}"


def level_text(level: float) -> str:
    mantissa, exponent = f"{level:.3e}".split("e")
    return f"{float(mantissa):g}e{int(exponent)}"


def _with_band(cost: Spread) -> str:
    if math.isnan(cost.median) or figure(cost.low) == figure(cost.high):
        return figure(cost.median)
    return f"{figure(cost.median)} ({figure(cost.low)} to {figure(cost.high)})"


def _main_outcome(curves: Sequence[Curve]) -> Outcome:
    others = Counter(curve.outcome for curve in curves if curve.outcome != Outcome.REACHED)
    return others.most_common(1)[0][0] if others else Outcome.REACHED


def _why_not(curves: Sequence[Curve]) -> str:
    outcome = _main_outcome(curves)
    plain = outcome in (Outcome.NOT_APPLICABLE, Outcome.FAILED, Outcome.DIVERGED)
    return str(outcome) if plain else "not reached"


def cost_record(label: str, curves: Sequence[Curve], level: float, rule: str) -> dict[str, Any]:
    """One method's costs to one level, as plain numbers."""
    reached = sum(curve.crossing(level, rule) is not None for curve in curves)
    record: dict[str, Any] = {
        "method": label,
        "level": level,
        "outcome": "reached" if reached == len(curves) else str(_main_outcome(curves)),
        "runs": len(curves),
        "reached": reached,
    }
    for name in _COLUMNS:
        keys = (name, f"{name}_low", f"{name}_high")
        record |= zip(keys, spread(curves, level, name, rule), strict=True)
    return record | {
        "setup_seconds": float(band([curve.setup_seconds for curve in curves])[0]),
        "compile_seconds": sum(curve.compile_seconds for curve in curves),
        "shared": any(curve.shared for curve in curves),
    }


def cost_cells(record: dict[str, Any], curves: Sequence[Curve]) -> list[str]:
    """The iterations, epochs, seconds and seconds with set-up of a `cost_record`."""
    if math.isinf(record["seconds"]):
        return [_why_not(curves), "", "", ""]
    epochs, seconds = (
        Spread(record[name], record[f"{name}_low"], record[f"{name}_high"])
        for name in ("epochs", "seconds")
    )
    return [
        figure(record["iterations"]),
        _with_band(epochs),
        _with_band(seconds) + "*" * record["shared"],
        figure(record["total_seconds"]),
    ]


COST_HEADER = ["iterations", "epochs", "seconds", "with set-up"]


def cost_table(comparison: Comparison, levels: Sequence[float], rule: str) -> Table:
    rows, records = [], []
    for label, curves in comparison.by_label().items():
        for level in levels:
            records.append(record := cost_record(label, curves, level, rule))
            rows.append([label, level_text(level), *cost_cells(record, curves)])
    caption = _caption(METRICS.get(comparison.metric, comparison.metric), rule, records)
    notes = [*_verdict(comparison, min(levels), rule), *mishaps(comparison), *_terms(comparison)]
    return Table(["method", "level", *COST_HEADER], rows, records, caption, notes)


def sweep_table(sweep: Mapping[str, Comparison], level: float | None, rule: str) -> Table:
    rows, records, notes, metrics = [], [], [], set()
    for problem, comparison in sweep.items():
        goal = comparison.checked_level(level)
        metrics.add(METRICS.get(comparison.metric, comparison.metric))
        for label, curves in comparison.by_label().items():
            record = cost_record(label, curves, goal, rule)
            records.append({"problem": problem, "metric": comparison.metric} | record)
            rows.append([problem, label, level_text(goal), *cost_cells(record, curves)])
        notes += [f"{problem}: {note}" for note in mishaps(comparison)]
    notes += [_SHARED] * any(record["shared"] for record in records)
    caption = _caption(" or ".join(sorted(metrics)), rule, records)
    return Table(["problem", "method", "level", *COST_HEADER], rows, records, caption, notes)


def _caption(metric: str, rule: str, records: Sequence[dict[str, Any]]) -> str:
    runs = max((record["runs"] for record in records), default=0)
    summed_up = f": median ({band_name(runs)}) of {runs} runs" if runs > 1 else ""
    return f"Cost until the {metric} {_RULE_WORDS[rule]} each level{summed_up}."


def speed_up_table(
    comparison: Comparison, baseline: str, level: float, cost: str, rule: str
) -> Table:
    rows, records = [], []
    for label, curves in comparison.by_label().items():
        if label == baseline:
            continue
        ratio, low, high = comparison.speed_up(label, baseline, level, cost, rule)
        verdict = "faster" if low > 1 else "slower" if high < 1 else "within the noise"
        if math.isinf(comparison.cost(label, level, cost, rule).median):
            verdict = _why_not(curves)
        elif math.isnan(ratio):
            verdict = "unknown"
        elif (low, high) == (0, math.inf):
            verdict = "too few runs"
        rows.append([label, figure(ratio), f"{figure(low)} to {figure(high)}", verdict])
        records.append(
            {"method": label, "speed_up": ratio, "low": low, "high": high, "verdict": verdict}
        )
    caption = f"Speed-up over {baseline}, in {COST_NAMES.get(cost, cost)} to {level_text(level)}."
    return Table(["method", "speed-up", "95% interval", "verdict"], rows, records, caption)


def _verdict(comparison: Comparison, level: float, rule: str) -> Iterator[str]:
    ranked = comparison.ranking(level, rule=rule)
    if not ranked or len(comparison.labels) < 2:
        return
    goal = f"to {level_text(level)}, with set-up"
    if not comparison.winner(level, rule=rule):
        others = (label for label in comparison.labels if label != ranked[0])
        leads = {label: comparison.speed_up(ranked[0], label, level, rule=rule) for label in others}
        rivals = [label for label, lead in leads.items() if not lead.low > 1]
        if len(comparison[ranked[0]]) < LEAST_RUNS:
            yield f"No winner is named from fewer than {LEAST_RUNS} runs of each method."
            return
        more = f" and {len(rivals) - 3} more" if len(rivals) > 3 else ""
        named = ", ".join(rivals[:3]) + more
        yield f"No winner {goal}: these runs do not separate {ranked[0]} from {named}."
    elif len(ranked) == 1:
        yield f"Only {ranked[0]} reached {level_text(level)}."
    else:
        ratio, low, high = map(figure, comparison.speed_up(ranked[0], ranked[1], level, rule=rule))
        yield (
            f"Fastest {goal}: {ranked[0]}, {ratio} times as fast as {ranked[1]} "
            f"(95% interval {low} to {high})."
        )


def mishaps(comparison: Comparison) -> Iterator[str]:
    """A sentence for each thing that went wrong, or that makes the figures less sure."""
    for label, curves in comparison.by_label().items():
        outcome = _main_outcome(curves)
        if outcome in (Outcome.REACHED, Outcome.FINISHED):
            continue
        ended = [curve for curve in curves if curve.outcome == outcome]
        share = f" in {len(ended)} of {len(curves)} runs" if len(curves) > 1 else ""
        detail = textwrap.shorten(ended[0].message, 300, placeholder=" ...")
        if not detail and outcome != Outcome.DIVERGED:
            detail = f"It ended at an error of {ended[0].error[-1]:.1e}."
        yield f"{label}: {outcome}{share}. {detail}".rstrip()
    yield from comparison.notes
    if comparison.metric == "objective":
        least = min((curve.error.min(initial=0.0) for curve in comparison.curves), default=0.0)
        if least < -max(comparison.tol / 10, 1e-12):
            yield f"A run went {-least:.1e} below the reference, which is therefore no minimum."
    places = {(c.seed, c.host, c.threads.get("fastprox")) for c in comparison.curves}
    if len(places) > len({curve.seed for curve in comparison.curves}):
        yield "One seed's runs were timed on different hosts, or with different numbers of threads."


def _terms(comparison: Comparison) -> Iterator[str]:
    if any(curve.shared for curve in comparison.curves):
        yield _SHARED
    compiling = sum(curve.compile_seconds for curve in comparison.curves)
    yield f"Recorded {comparison.resolution}. Compiling took {compiling:.2g} s, which is left out."
    reference = comparison.reference
    if reference is not None and reference.residual is not None:
        kind = "" if comparison.problem["convex"] else ", a stationary point"
        yield (
            f"Reference{kind}: objective {reference.objective:.12g}, "
            f"optimality residual {reference.residual:.1e}."
        )
