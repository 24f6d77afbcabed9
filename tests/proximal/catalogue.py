"""Every proximable term, beside its definition and a slow prox that shares no code with it."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq, isotonic_regression, lsq_linear

import fastprox as fp

N = 12
rng = np.random.default_rng(0)
WEIGHTS = np.r_[0.0, rng.uniform(0.2, 2, N - 1)]
OTHERS = np.r_[0.0, 0.0, rng.uniform(0.2, 2, N - 2)]
SHIFT, NORMAL = 3 * rng.normal(size=(2, N))
FALLING = np.sort(WEIGHTS)[::-1]
LOWER = np.r_[-np.inf, -np.inf, -WEIGHTS[2:]]
UPPER = np.r_[np.inf, OTHERS[1:-1], np.inf]
GROUPS = [[7, 0, 3], [11], [1, 2, 10, 9], [4, 8, 6, 5]]


class Case(NamedTuple):
    make: Callable[[], fp.proximal.Proximable]
    value: Callable
    prox: Callable
    #: The same kind of term with a threshold of zero, and what that must make of v.
    at_zero: Callable | None = None
    leaves: Callable = lambda v: v


def indicator(inside):
    return np.where(inside, 0.0, np.inf)


def nothing(v):
    return 0 * v


def separable(make, each, *zero):
    """A case whose prox zooms in on the best point of a grid, for each coordinate."""

    def prox(v, step):
        centre, reach = v, abs(v).max() + 20 * (1 + step)
        for points in (4001, *[41] * 9):
            grid = np.vstack([centre + np.linspace(-reach, reach, points)[:, None], 0 * v])
            costs = each(grid) + (grid - v) ** 2 / (2 * step)
            centre, reach = grid[costs.argmin(0), range(v.size)], 4 * reach / points
        return centre

    return Case(make, lambda x: each(x).sum(), prox, *zero)


def between(x, lower, upper):
    return indicator((x >= lower - 1e-12) & (x <= upper + 1e-12))


def huber(x, delta):
    return np.where(abs(x) <= delta, x**2 / 2, delta * (abs(x) - delta / 2))


def mcp(x, weight, gamma):
    size = np.minimum(abs(x), gamma * weight)
    return weight * size - size**2 / (2 * gamma)


def scad(x, weight, gamma):
    size = np.minimum(abs(x), gamma * weight)
    bent = (2 * gamma * weight * size - size**2 - weight**2) / (2 * (gamma - 1))
    return np.where(size <= weight, weight * size, bent)


def onto_simplex(v, total):
    level = brentq(lambda t: (v - t).clip(0).sum() - total, v.min() - total, v.max(), xtol=1e-14)
    return (v - level).clip(0)


def onto_cut_box(v):
    def point(t):
        return (v - t * NORMAL).clip(-1, 2)

    return point(brentq(lambda t: NORMAL @ point(t) - 0.5, -1e4, 1e4, xtol=1e-14))


def onto_l1_ball(v, radius):
    return v if abs(v).sum() <= radius else np.sign(v) * onto_simplex(abs(v), radius)


def onto_l2_ball(v, radius):
    return v * min(1, radius / (np.linalg.norm(v) or 1))


def group_case(make, groups, weights, at_zero=None):
    def prox(v, step):
        x = v.copy()
        for group, weight in zip(groups, weights, strict=True):
            x[group] -= onto_l2_ball(v[group], step * weight)
        return x

    return Case(
        make, lambda x: np.dot(weights, [np.linalg.norm(x[k]) for k in groups]), prox, at_zero
    )


def denoised(v, weight):
    """By the dual problem, which is least squares in a box."""
    spread = np.diff(np.eye(v.size), axis=0).T
    return v - spread @ lsq_linear(spread, v, (-weight, weight), method="bvls", tol=1e-14).x


def pooled(v, weights):
    order, x = np.argsort(-abs(v)), np.empty_like(v)
    x[order] = isotonic_regression(abs(v)[order] - weights, increasing=False).x.clip(0)
    return np.sign(v) * x


def nuclear_case(shape):
    def prox(v, step):
        left, values, right = np.linalg.svd(v.reshape(shape), full_matrices=False)
        return (left * (values - 0.7 * step).clip(0) @ right).ravel()

    return Case(
        lambda: fp.NuclearNorm(shape, 0.7),
        lambda x: 0.7 * np.linalg.norm(x.reshape(shape), "nuc"),
        prox,
        lambda: fp.NuclearNorm(shape, 0),
    )


def soft(v, step, weight):
    return math.copysign(max(abs(v) - step * weight, 0.0), v)


def users_l1(weight):
    return fp.Separable(
        soft,
        lambda x, weight: weight * abs(x),
        lambda y, weight: 0.0 if abs(y) <= weight else math.inf,
        weight=weight,
    )


CASES = {
    "zero": separable(fp.Zero, nothing),
    "box": separable(
        lambda: fp.Box(LOWER, UPPER),
        lambda x: between(x, LOWER, UPPER),
        lambda: fp.Box(0, 0),
        nothing,
    ),
    "non-negative": separable(fp.NonNegative, lambda x: between(x, 0, np.inf)),
    "l1": separable(lambda: fp.L1(0.7), lambda x: 0.7 * abs(x), lambda: fp.L1(0)),
    "weighted l1": separable(lambda: fp.L1(WEIGHTS), lambda x: WEIGHTS * abs(x)),
    "hinge": separable(lambda: fp.Hinge(0.7), lambda x: 0.7 * (1 - x).clip(0), lambda: fp.Hinge(0)),
    "squared norm": separable(
        lambda: fp.SquaredNorm(WEIGHTS), lambda x: WEIGHTS * x**2 / 2, lambda: fp.SquaredNorm(0)
    ),
    "elastic net": separable(
        lambda: fp.ElasticNet(WEIGHTS, OTHERS),
        lambda x: WEIGHTS * abs(x) + OTHERS * x**2 / 2,
        lambda: fp.ElasticNet(0, 0),
    ),
    "huber": separable(
        lambda: fp.Huber(WEIGHTS + 1, 0.4),
        lambda x: (WEIGHTS + 1) * huber(x, 0.4),
        lambda: fp.Huber(0 * WEIGHTS),
    ),
    "user's": separable(
        lambda: users_l1(WEIGHTS), lambda x: WEIGHTS * abs(x), lambda: users_l1(0 * WEIGHTS)
    ),
    "l0": separable(lambda: fp.L0(0.7), lambda x: 0.7 * (x != 0), lambda: fp.L0(0)),
    "mcp": separable(lambda: fp.MCP(0.7, 2), lambda x: mcp(x, 0.7, 2), lambda: fp.MCP(0)),
    "scad": separable(lambda: fp.SCAD(0.7, 3), lambda x: scad(x, 0.7, 3), lambda: fp.SCAD(0)),
    "euclidean norm": group_case(
        lambda: fp.EuclideanNorm(2), [slice(None)], [2], lambda: fp.EuclideanNorm(0)
    ),
    "equal groups": group_case(
        lambda: fp.GroupNorm(3, 1.5),
        np.arange(N).reshape(4, 3),
        [1.5] * 4,
        lambda: fp.GroupNorm(3, 0),
    ),
    "listed groups": group_case(lambda: fp.GroupNorm(GROUPS, WEIGHTS[:4]), GROUPS, WEIGHTS[:4]),
    "l2 ball": Case(
        lambda: fp.L2Ball(2),
        lambda x: between(np.linalg.norm(x), 0, 2),
        lambda v, step: onto_l2_ball(v, 2),
        lambda: fp.L2Ball(0),
        nothing,
    ),
    "max norm": Case(
        lambda: fp.MaxNorm(2),
        lambda x: 2 * abs(x).max(),
        lambda v, step: v - onto_l1_ball(v, 2 * step),
        lambda: fp.MaxNorm(0),
    ),
    "l1 ball": Case(
        lambda: fp.L1Ball(2),
        lambda x: between(abs(x).sum(), 0, 2),
        lambda v, step: onto_l1_ball(v, 2),
        lambda: fp.L1Ball(0),
        nothing,
    ),
    "simplex": Case(
        lambda: fp.Simplex(2),
        lambda x: between(x.sum(), 2, 2) + between(x.min(), 0, 2),
        lambda v, step: onto_simplex(v, 2),
        lambda: fp.Simplex(0),
        nothing,
    ),
    "half-space": Case(
        lambda: fp.HalfSpace(NORMAL, -1),
        lambda x: between(NORMAL @ x, -np.inf, -1),
        lambda v, step: v - max(NORMAL @ v + 1, 0) * NORMAL / (NORMAL @ NORMAL),
    ),
    "box and hyperplane": Case(
        lambda: fp.BoxHyperplane(-1, 2, NORMAL, 0.5),
        lambda x: between(x, -1, 2).sum() + between(NORMAL @ x, 0.5, 0.5),
        lambda v, step: onto_cut_box(v),
    ),
    "total variation": Case(
        lambda: fp.TotalVariation(0.7),
        lambda x: 0.7 * abs(np.diff(x)).sum(),
        lambda v, step: denoised(v, 0.7 * step),
        lambda: fp.TotalVariation(0),
    ),
    "sorted l1": Case(
        lambda: fp.SortedL1(FALLING),
        lambda x: np.sort(abs(x))[::-1] @ FALLING,
        lambda v, step: pooled(v, step * FALLING),
        lambda: fp.SortedL1(np.zeros(N)),
    ),
    "wide nuclear norm": nuclear_case((3, 4)),
    "tall nuclear norm": nuclear_case((6, 2)),
}


def derived(name, rule, factor=1.0, shift=0.0, slope=0.0):
    inner = CASES[name]
    return Case(
        lambda: rule(inner.make()),
        lambda x: factor * inner.value(x - shift) + np.sum(slope * x),
        lambda v, step: shift + inner.prox(v - shift - step * slope, step * factor),
    )


def blocks(*names):
    parts, sizes = [CASES[name] for name in names], [5, N - 5]
    return Case(
        lambda: fp.Blocks([part.make() for part in parts], sizes),
        lambda x: parts[0].value(x[:5]) + parts[1].value(x[5:]),
        lambda v, step: np.r_[parts[0].prox(v[:5], step), parts[1].prox(v[5:], step)],
    )


CASES |= {
    "scaled elastic net": derived("elastic net", lambda g: np.float64(3) * g, factor=3),
    "scaled groups": derived("equal groups", lambda g: fp.Scaled(g, 0.3), factor=0.3),
    "translated box": derived("box", lambda g: fp.Translated(g, SHIFT), shift=SHIFT),
    "translated square": derived("squared norm", lambda g: fp.Translated(g, SHIFT), shift=SHIFT),
    "translated groups": derived("equal groups", lambda g: fp.Translated(g, SHIFT), shift=SHIFT),
    "translated ball": derived("l2 ball", lambda g: fp.Translated(g, 30 * SHIFT), shift=30 * SHIFT),
    "tilted l1": derived("l1", lambda g: fp.Tilted(g, 0.2), slope=0.2),
    "tilted box": derived("box", lambda g: fp.Tilted(g, SHIFT), slope=SHIFT),
    "tilted groups": derived("equal groups", lambda g: fp.Tilted(g, SHIFT), slope=SHIFT),
    "tilted hinge": separable(
        lambda: fp.Tilted(fp.Hinge(WEIGHTS), SHIFT), lambda x: WEIGHTS * (1 - x).clip(0) + SHIFT * x
    ),
    "piecewise blocks": blocks("hinge", "non-negative"),
    "separable blocks": blocks("l1", "mcp"),
    "mixed blocks": blocks("euclidean norm", "l1"),
}
