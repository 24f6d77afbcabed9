"""One prox called from Python, beside plain NumPy, pyproximal and copt. Terms are built before."""

import functools
from typing import Any, NamedTuple

import numpy as np
import pytest
from scipy.optimize import isotonic_regression

import fastprox as fp
from bench.peers import peer

SHAPES = {10: (5, 2), 1000: (40, 25), 1_000_000: (10_000, 100)}
GROUP = 5


def soft(v, threshold):
    return v - v.clip(-threshold, threshold)


def onto_simplex(v, total):
    falling = np.sort(v)[::-1]
    levels = (falling.cumsum() - total) / np.arange(1, v.size + 1)
    return np.maximum(v - levels.max(), 0)


def onto_l1_ball(v, radius):
    sizes = abs(v)
    return v if sizes.sum() <= radius else np.copysign(onto_simplex(sizes, radius), v)


def shrink_groups(v, threshold):
    groups = v.reshape(-1, GROUP)
    lengths = np.sqrt(np.einsum("ij,ij->i", groups, groups))
    return (groups * np.maximum(1 - threshold / lengths, 0)[:, None]).ravel()


def pool(v, weights):
    sizes, x = abs(v), np.empty_like(v)
    order = sizes.argsort()[::-1]
    x[order] = isotonic_regression(sizes[order] - weights, increasing=False).x
    return np.copysign(np.maximum(x, 0), v)


def shrink_spectrum(v, shape, threshold):
    left, values, right = np.linalg.svd(v.reshape(shape), full_matrices=False)
    return (left * np.maximum(values - threshold, 0) @ right).ravel()


def scad(v):
    middle = (2.7 * v - np.copysign(3.7 * 0.5, v)) / 1.7
    return np.where(abs(v) <= 1.0, soft(v, 0.5), np.where(abs(v) <= 3.7 * 0.5, middle, v))


class Operator(NamedTuple):
    """Our term, and the others' ways to its prox at step 1. Libraries come as their modules."""

    term: Any
    numpy: Any = None
    pyproximal: Any = None
    copt: Any = None


@functools.lru_cache(maxsize=1)
def operators(n):
    """Thresholds grow with n, so that each prox changes a good share of a standard normal v."""
    weights, root, mass = np.linspace(1, 0, n), n**0.5 / 2, n / 10
    normal, shape = point(n) + 1, SHAPES[n]
    unit, spectral = normal / np.linalg.norm(normal), shape[0] ** 0.5
    return {
        "L1": Operator(
            fp.L1(0.5),
            lambda v: soft(v, 0.5),
            lambda p: p.L1(0.5).prox,
            lambda _: peer("copt.penalty").L1Norm(0.5).prox,
        ),
        "weighted L1": Operator(
            fp.L1(weights), lambda v: soft(v, weights), lambda p: p.L1(weights).prox
        ),
        "elastic net": Operator(fp.ElasticNet(0.5, 1), lambda v: soft(v, 0.5) * 0.5),
        "box": Operator(fp.Box(-1, 1), lambda v: v.clip(-1, 1), lambda p: p.Box(-1, 1).prox),
        "non-negativity": Operator(fp.NonNegative(), lambda v: np.maximum(v, 0.0)),
        "Huber": Operator(fp.Huber(1, 0.5), lambda v: v - (0.5 * v).clip(-0.5, 0.5)),
        "Euclidean norm": Operator(
            fp.EuclideanNorm(root),
            lambda v: v * max(1 - root / np.linalg.norm(v), 0),
            lambda p: p.Euclidean(root).prox,
        ),
        "L2 ball": Operator(
            fp.L2Ball(root),
            lambda v: v * min(root / np.linalg.norm(v), 1),
            lambda p: p.EuclideanBall(0.0, root).prox,
        ),
        "group norm": Operator(fp.GroupNorm(GROUP, 2), lambda v: shrink_groups(v, 2)),
        "max norm": Operator(fp.MaxNorm(mass), lambda v: v - onto_l1_ball(v, mass)),
        "L1 ball": Operator(
            fp.L1Ball(mass),
            lambda v: onto_l1_ball(v, mass),
            copt=lambda _: peer("copt.constraint").L1Ball(mass).prox,
        ),
        "simplex": Operator(
            fp.Simplex(),
            lambda v: onto_simplex(v, 1),
            copt=lambda _: peer("copt.constraint").SimplexConstraint().prox,
        ),
        "half-space": Operator(fp.HalfSpace(normal), lambda v: v - max(unit @ v, 0) * unit),
        "total variation": Operator(
            fp.TotalVariation(), copt=lambda _: peer("copt.tv_prox").prox_tv1d
        ),
        "sorted L1": Operator(fp.SortedL1(weights), lambda v: pool(v, weights)),
        "nuclear norm": Operator(
            fp.NuclearNorm(shape, spectral),
            lambda v: shrink_spectrum(v, shape, spectral),
            lambda p: p.Nuclear(shape, spectral).prox,
        ),
        "L0": Operator(fp.L0(0.5), lambda v: v * (abs(v) > 1)),
        "MCP": Operator(fp.MCP(0.5), lambda v: np.where(abs(v) > 1.5, v, 1.5 * soft(v, 0.5))),
        "SCAD": Operator(fp.SCAD(0.5), scad, lambda p: p.SCAD(0.5).prox),
    }


def point(n):
    return np.random.default_rng(0).normal(size=n)


def prox_of(operator, solver):
    if solver == "fastprox":
        ours = operator.term.prox
        return lambda v: ours(v, 1.0)
    if solver == "NumPy":
        return operator.numpy
    prox = getattr(operator, solver)(peer(solver))
    return lambda v: prox(v, 1.0)


RACES = [
    pytest.param(name, n, solver, marks=[pytest.mark.full] * (name != "L1"))
    for n in SHAPES
    for name, operator in operators(10).items()
    for solver in ("fastprox", "NumPy", "pyproximal", "copt")
    if getattr(operator, solver.lower(), True)
]


@pytest.mark.parametrize(("name", "n", "solver"), RACES)
def test_prox(measure, name, n, solver):
    operator, v = operators(n)[name], point(n)
    prox, calls = prox_of(operator, solver), 100 if n <= 1000 else 1

    def call():
        for _ in range(calls - 1):
            prox(v)
        return prox(v)

    x = measure(call, f"prox of {name}, {n} entries", solver, per=calls, target=1, budget=0.05)
    other = "fastprox" if solver != "fastprox" else "NumPy" if operator.numpy else "copt"
    np.testing.assert_allclose(x, prox_of(operator, other)(v), atol=1e-8)
