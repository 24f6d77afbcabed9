"""Choosing the features that a step may change.

Features in use are kept. Of the rest, those whose dual constraint is nearest to binding, or most
violated, join them (Massias, Gramfort and Salmon, 2018), unless the gap-safe sphere proves that they
are unused at the optimum (Ndiaye, Fercoq, Gramfort and Salmon, 2017).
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
    x: Array,
    gradient: Array,
    lipschitz: Array,
    outputs: int,
    scale: float,
    radius: float,
    features: Array,
    distances: Array,
) -> tuple[int, int, int]:
    """List the features that are not screened out, each with its signed distance from binding.

    That of a feature in use is minus infinity. Gives the counts listed, in use, and violated.
    """
    p, count, used, violated = features.size, 0, 0, 0
    for j in range(p):
        nearest, screened = np.inf, True
        for i in range(j, outputs * p, p):
            least, most = g.slopes_at(i, x[i])
            y, norm = -gradient[i], math.sqrt(lipschitz[i])
            slack = min(y - least, most - y)
            screened &= slack >= 0 and min(scale * y - least, most - scale * y) >= radius * norm
            nearest = min(nearest, slack / max(norm, 1e-300)) if least < most else -np.inf
        features[count], distances[count] = j, nearest
        used, violated = used + (nearest == -np.inf), violated + (-np.inf < nearest < 0)
        count += not screened or nearest == -np.inf
    return count, used, violated


class WorkingSet(NamedTuple):
    features: Array
    #: How many of them are in use, and whether so many others should be that accuracy is wasted.
    used: int
    growing: bool


def choose(objective: Objective, point: Point, previous: Array | None) -> WorkingSet:
    """The next working set. It has the very array `previous` if that still serves."""
    model, design = objective.model, objective.model.design
    gap, scale = objective.estimate(point)
    features, distances = np.empty(design.features, np.int64), np.empty(design.features)
    count, used, violated = _rank(
        objective.penalty.kernel,
        point.x,
        point.gradient,
        model.coordinate_lipschitz,
        design.outputs,
        scale,
        math.sqrt(2 * max(gap, 0.0)),
        features,
        distances,
    )
    features, distances = features[:count], distances[:count]
    newcomers = violated
    if previous is not None:
        needed = features[distances < 0]
        places = previous.searchsorted(needed).clip(max=previous.size - 1)
        newcomers = int(np.count_nonzero(previous[places] != needed))
        if newcomers == 0 and previous.size <= 4 * used + _LEAST_NEWCOMERS:
            return WorkingSet(previous, used, False)
    # Columns that are short beside a full product are cheap to try in numbers.
    least = max(_LEAST_NEWCOMERS, min(design.features // 64, design.samples // 8))
    size = used + min(max(used, least), 2 * violated + _LEAST_NEWCOMERS // 2)
    if size < count:
        features = np.sort(features[distances.argpartition(size)[:size]])
    if features.size > _LARGEST_SHARE * design.features:
        features = np.arange(design.features)
    features = features.copy() if features.size else np.arange(1)
    return WorkingSet(features, used, min(newcomers, violated) > size - used)
