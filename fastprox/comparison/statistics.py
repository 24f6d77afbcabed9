"""Summaries over seeds. A run that never reached a level counts as infinitely dear."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastprox.comparison.curve import Curve
from fastprox.native import Array

TIMES = ("seconds", "total_seconds")
#: Timings of one method differ by this much for reasons that repeating them does not show.
TIMING_NOISE = 0.05
#: With fewer runs a side, no order of the times is unlikely enough to exclude chance.
LEAST_RUNS = 4
_NORMAL_QUANTILE = 1.96
_MOST_FOR_FULL_RANGE = 10


class Spread(NamedTuple):
    """The median of some runs, and the band that `band_name` describes."""

    median: float
    low: float
    high: float


class SpeedUp(NamedTuple):
    """How many times cheaper one method is than another, with a 95% interval."""

    ratio: float
    low: float
    high: float


def band_name(count: int) -> str:
    """What the band around the median of this many runs covers."""
    return "range" if count <= _MOST_FOR_FULL_RANGE else "10% to 90%"


def band(values: ArrayLike) -> tuple[Array, Array, Array]:
    """The median, and the band's ends, along the first axis. Infinite values are welcome."""
    ordered = np.sort(values, axis=0)
    count = len(ordered)
    trimmed = 0 if count <= _MOST_FOR_FULL_RANGE else round(0.1 * (count - 1))
    median = ordered[(count - 1) // 2] / 2 + ordered[count // 2] / 2
    return median, ordered[trimmed], ordered[count - 1 - trimmed]


def spread(curves: Sequence[Curve], level: float, cost: str, rule: str) -> Spread:
    """What reaching `level` cost these runs."""
    return Spread(*map(float, band([curve.cost_to(level, cost, rule) for curve in curves])))


def _ratios(dear: list[float], cheap: list[float], undecided: float) -> Array:
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = np.divide.outer(dear, cheap).ravel()
    return np.sort(np.where(np.isnan(ratios), undecided, ratios))


def _at_least(curve: Curve, level: float, cost: str, rule: str) -> float:
    """A run that was cut off might have arrived just afterwards."""
    if curve.crossing(level, rule) is None and curve.outcome.startswith("out of"):
        return float(curve.cost(cost).max())
    return curve.least_cost_to(level, cost, rule)


def speed_up(
    ours: Sequence[Curve], theirs: Sequence[Curve], level: float, cost: str, rule: str
) -> SpeedUp:
    """The ratio of their median cost to ours.

    The interval is Hodges and Lehmann's, from the ranks of all pairs of runs, so it assumes no
    distribution. It is widened by the recording's resolution and, for times, by `TIMING_NOISE`.
    Too few runs give the interval from 0 to infinity.
    """
    most = [[curve.cost_to(level, cost, rule) for curve in group] for group in (ours, theirs)]
    least = [[_at_least(curve, level, cost, rule) for curve in group] for group in (ours, theirs)]
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = float(band(most[1])[0] / band(most[0])[0])
    # One run says all about a count that no seed changes, and about a method that cannot arrive.
    noisy = [
        group[0].method["random"] or (cost in TIMES and math.isfinite(max(costs)))
        for group, costs in zip((ours, theirs), most, strict=True)
    ]
    n, m = len(ours), len(theirs)
    if all(noisy):
        rank = math.floor(n * m / 2 - _NORMAL_QUANTILE * math.sqrt(n * m * (n + m + 1) / 12))
    else:
        rank = int(not any(noisy) or (n if noisy[0] else m) >= 5)
    if rank < 1:
        return SpeedUp(ratio, 0.0, math.inf)
    margin = 1 + TIMING_NOISE if cost in TIMES else 1.0
    low = _ratios(least[1], most[0], 0.0)[rank - 1] / margin
    high = _ratios(most[1], least[0], math.inf)[-rank] * margin
    return SpeedUp(ratio, float(low), float(high))
