"""Worst-case guarantees of the textbook methods, to draw beside what they really did.

With step t <= 1/L, strong convexity mu and R = |x_0 - x*| (Beck, First-Order Methods in
Optimization, 2017, chapter 10):

    PG                     |x_k - x*| <= (1 - t mu)^(k/2) R,   F_k - F* <= R^2 / (2 t k)
    APG, Nesterov          F_k - F* <= 2 R^2 / (t (k + 1)^2)
    APG, strongly convex   F_k - F* <= (1 - sqrt(t mu))^k (F_0 - F* + mu R^2 / 2)

A bound on the objective gives one on the distance through mu |x - x*|^2 / 2 <= F - F*.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from fastprox.comparison.curve import Curve
from fastprox.comparison.judge import Judge, known_mu
from fastprox.methods import AcceleratedProximalGradient, ProximalGradient
from fastprox.native import Array


def problem_facts(judge: Judge, entrants: Iterable[object]) -> dict[str, Any]:
    """What a comparison keeps of its problem: a description, and the constants of the bounds."""
    problem, reference = judge.problem, judge.reference
    facts: dict[str, Any] = {
        "description": f"{type(problem.f).__name__} + {type(problem.g).__name__}",
        "size": judge.start.size,
        "dtype": str(judge.start.dtype),
        "convex": bool(problem.convex),
        "scales": judge.scales,
    }
    covered = any(isinstance(e, ProximalGradient | AcceleratedProximalGradient) for e in entrants)
    if covered and problem.convex and reference is not None and reference.x is not None:
        above = problem.objective(judge.start) - reference.objective
        facts |= {
            "L": problem.f.lipschitz,
            "mu": known_mu(problem),
            "radius": float(np.linalg.norm(judge.start - reference.x)),
            "start_gap": above if math.isfinite(above) else None,
        }
    return facts


def guarantee(curve: Curve, facts: dict[str, Any], metric: str) -> Array | None:
    """The most that `metric` may be at each of the curve's points, if theory says."""
    kind, settings = curve.method["type"], curve.method["settings"]
    covered = kind in ("ProximalGradient", "AcceleratedProximalGradient")
    if not (covered and facts.get("L") and metric in facts["scales"]) or settings.get("restart"):
        return None
    step, mu, radius = settings["step"] or 1 / facts["L"], facts["mu"], facts["radius"]
    if step * facts["L"] > 1 + 1e-9:
        return None
    k = curve.iterations
    with np.errstate(divide="ignore", invalid="ignore"):
        if kind == "ProximalGradient":
            contraction = max(1 - step * mu, 0.0) ** k
            gap = radius**2 / (2 * step) * np.minimum(1 / k, np.where(k > 0, contraction, np.inf))
        elif settings["momentum"] == "nesterov":
            gap = np.where(k > 0, 2 * radius**2 / (step * (k + 1) ** 2), np.inf)
        elif facts["start_gap"] is None or not 0 < (used := settings["mu"] or mu) <= mu:
            return None
        else:
            rate = max(1 - math.sqrt(step * used), 0.0)
            gap = rate**k * (facts["start_gap"] + used * radius**2 / 2)
    if metric == "objective":
        return gap / facts["scales"]["objective"]
    if not mu:
        return None
    distance = (
        np.sqrt(contraction) * radius if kind == "ProximalGradient" else np.sqrt(2 * gap / mu)
    )
    return distance / facts["scales"]["distance"]
