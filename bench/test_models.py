"""Training traced models in float32, beside JAX with optax, PyTorch and scikit-learn."""

import functools
import os
import subprocess
import sys
from importlib import resources

import numpy as np
import pytest

import fastprox as fp
from bench import model_peers
from bench.model_peers import Case
from bench.peers import peer

STUDY = (1, 30, 30, 30, 30, 30, 1)
CURVE = resources.files("fastprox") / "study/data/curve.csv"
SG = fp.StochasticGradient(0.001)
TRAINERS = {
    "fastprox": model_peers.fastprox,
    "JAX": model_peers.jax_scan,
    "JAX unrolled": functools.partial(model_peers.jax_scan, unroll=4),
    "PyTorch": model_peers.pytorch,
    "scikit-learn": model_peers.sgd_regressor,
}


def curve():
    with CURVE.open() as file:
        table = np.loadtxt(file, delimiter=",", skiprows=1)
    return table[:, :1], table[:, 1]


def digits():
    X, y = peer("sklearn.datasets").load_digits(return_X_y=True)
    return X / 16, y


def cases(title, settings, target, quick=(), also=()):
    """A case for each solver. Those in `quick` run without --full."""
    return [
        pytest.param(
            *(title, settings, target, solver),
            id=f"{title}-{solver}",
            marks=() if solver in quick else pytest.mark.full,
        )
        for solver in ("fastprox", "JAX", *also)
    ]


QUICK, UNROLLED = ("fastprox", "JAX"), ("JAX unrolled",)
NETWORK = (curve, STUDY, "leaky_relu")
CASES = [
    *cases("SG, the study's network", (*NETWORK, SG, 10_000), 8, QUICK, (*UNROLLED, "PyTorch")),
    *cases(
        "Adam, batch 32, the study's network",
        (*NETWORK, fp.Adam(batch_size=32), 1000),
        3,
        QUICK,
        (*UNROLLED, "PyTorch"),
    ),
    *cases(
        "GD, the study's network, 2000 samples",
        (*NETWORK, fp.ProximalGradient(0.002), 100),
        1.5,
        QUICK,
        ("PyTorch",),
    ),
    *cases(
        "SG, order-5 polynomial",
        (curve, 5, None, SG, 1_000_000),
        {"JAX": 1.3, "scikit-learn": 3},
        (*QUICK, "scikit-learn"),
        ("scikit-learn",),
    ),
    *cases(
        "SG, softmax 64-32-10 on digits",
        (digits, (64, 32, 10), "relu", fp.StochasticGradient(0.01), 20_000),
        3,
        QUICK,
        UNROLLED,
    ),
    *cases(
        "SG, softmax 64-128-10 on digits",
        (digits, (64, 128, 10), "tanh", fp.StochasticGradient(0.01), 10_000),
        3,
        also=UNROLLED,
    ),
    *cases(
        "Adam, batch 128, softmax 64-256-256-10 on digits",
        (digits, (64, 256, 256, 10), "relu", fp.Adam(batch_size=128), 100),
        None,
    ),
]
for width in (8, 32, 64, 128):
    for activation in ("tanh", "relu"):
        settings = (curve, (1, width, width, 1), activation, SG, 20_000)
        CASES += cases(f"SG, {activation} 1-{width}-{width}-1", settings, 3, also=UNROLLED)


@pytest.mark.parametrize(("title", "settings", "target", "solver"), CASES)
def test_training(measure, title, settings, target, solver):
    data, widths, activation, method, steps = settings
    if solver == "PyTorch" and method is SG:
        steps //= 2  # its steps take a thousand times as long
    case = Case(widths, activation, *data(), method, steps)
    train, flatten = TRAINERS[solver](case)
    own = {"target": target} if solver == "fastprox" else {}
    x = flatten(measure(train, f"{title}, a step", solver, per=steps, **own))
    f = case.problem.f
    if case.batch_size:  # the solvers draw different samples
        assert f.value(x) < 0.15 * f.value(case.model.start)
    else:
        reference = fp.Run(case.problem, method).advance(steps).x
        moved = np.linalg.norm(reference - case.model.start)
        assert np.linalg.norm(x - reference) < 0.02 * moved


FIRST_USE = f"""
import time
began = time.perf_counter()
import numpy as np, fastprox as fp
x, y = np.loadtxt({str(CURVE)!r}, delimiter=",", skiprows=1).T
model = fp.models.mlp({STUDY}, "leaky_relu", dtype=np.float32)
run = fp.Run(fp.Problem(fp.ModelFit(model, x, y)), fp.StochasticGradient(0.001)).advance(2000)
print(time.perf_counter() - began, abs(run.x - model.start).max())
"""


@pytest.fixture(scope="module")
def own_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("kernels")


@pytest.mark.parametrize(("when", "limit"), [("empty cache", 8), ("later process", 1)])
def test_first_use(benchmark, record, own_cache, pytestconfig, when, limit):
    def first_use():
        output = subprocess.check_output(
            [sys.executable, "-c", FIRST_USE],
            cwd=pytestconfig.rootpath,
            env=os.environ | {"FASTPROX_CACHE_DIR": str(own_cache)},
        )
        return map(float, output.split())

    if when == "later process" and not any(own_cache.iterdir()):
        first_use()
    seconds, moved = benchmark.pedantic(first_use)
    case = f"Import and first epoch of SG on the study's network, {when}"
    record(case, "fastprox", seconds=seconds, limit=limit)
    assert 0 < moved < np.inf
