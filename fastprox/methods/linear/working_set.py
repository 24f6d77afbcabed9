"""Choosing the features that a step may change.

Features in use are kept. Of the rest, those whose dual constraint is nearest to binding, or most
violated, join them (as in celer), unless the gap-safe sphere proves that they are unused at the
optimum.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fastprox.native import Array, jit
from fastprox.smooth.linear.gap import Objective
from fastprox.smooth.linear.model import Point
from fastprox.smooth.linear.penalty import PenaltyKernel

_LEAST_NEWCOMERS = 32
# Beyond this share of the features, a copy of their columns is not worth its memory.
_LARGEST_SHARE = 0.4


@jit
def _rank(
    g: PenaltyKernel,
    lively: Array,
    x: Array,
    gradient: Array,
    lipschitz: Array,
    scale: float,
    radius: float,
    distances: Array,
) -> None:
    """Each coordinate's signed distance from binding: -inf if it is in use, inf if screened out."""
    for k in range(lively.size):
        i = lively[k]
        least, most = g.slopes_at(i, x[i])
        y, norm = -gradient[i], math.sqrt(lipschitz[i])
        slack = min(y - least, most - y)
        screened = slack >= 0 and min(scale * y - least, most - scale * y) >= radius * norm
        distance = np.inf if screened else slack / max(norm, 1e-300)
        distances[k] = distance if least < most else -np.inf


@jit
def _tally(features: Array, distances: Array, previous: Array) -> tuple[int, int, int, int]:
    """Counts: in use, violated, not screened out, and needed but not among the `previous`."""
    used = needed = unscreened = known = 0
    for k in range(distances.size):
        used += distances[k] == -np.inf
        needed += distances[k] < 0
        unscreened += distances[k] < np.inf
    k = 0
    for place in range(previous.size):  # both lists rise
        while k < features.size and features[k] < previous[place]:
            k += 1
        known += k < features.size and features[k] == previous[place] and distances[k] < 0
    return used, needed - used, unscreened, needed - known


class WorkingSet(NamedTuple):
    features: Array
    #: How many of them are in use, and whether so many others should be that accuracy is wasted.
    used: int
    growing: bool


def choose(objective: Objective, point: Point, previous: Array) -> WorkingSet:
    """The next working set. It has the very array `previous` if that still serves."""
    model, design = objective.model, objective.model.design
    gap, scale, features = objective.estimate(point)
    features = features[: features.searchsorted(design.coefficients)]
    facts = (point.x, point.gradient, model.coordinate_lipschitz, scale, math.sqrt(2 * max(gap, 0)))
    _rank(objective.penalty.kernel, features, *facts, distances := np.empty(features.size))
    if design.outputs > 1:  # a feature goes by the nearest of its classes
        nearest = np.full(design.features, np.inf)
        np.minimum.at(nearest, features % design.features, distances)
        features, distances = np.arange(design.features), nearest
    used, violated, unscreened, newcomers = _tally(features, distances, previous)
    if newcomers == 0 and 0 < previous.size <= 4 * used + _LEAST_NEWCOMERS:
        return WorkingSet(previous, used, False)
    # Columns that are short beside a full product are cheap to try in numbers.
    least = max(_LEAST_NEWCOMERS, min(design.features // 64, design.samples // 8))
    size = used + min(max(used, least), 2 * violated + _LEAST_NEWCOMERS // 2)
    size = min(size, unscreened)
    if size < features.size:
        features = np.sort(features[distances.argpartition(size)[:size]])
    if features.size > _LARGEST_SHARE * design.features:
        features = np.arange(design.features)
    features = features.copy() if features.size else np.arange(1)
    return WorkingSet(features, used, min(newcomers, violated) > size - used)
