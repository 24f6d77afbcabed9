"""The textbook methods and `solve` on the study's dual SVM, beside other libraries."""

import bisect
import functools
import os
import subprocess
import sys

import numpy as np
import pytest

import fastprox as fp
from bench import quadratic_peers as peers
from fastprox.study.problems import svm_problem

pytestmark = pytest.mark.filterwarnings("ignore:minimize_proximal_gradient did not reach")


def distance(x, reference):
    return np.linalg.norm(x - reference) / np.linalg.norm(reference)


@pytest.fixture(scope="module")
def problem():
    return svm_problem()


@pytest.fixture(scope="module")
def data(problem):
    n = problem.size
    return peers.BoxQuadratic(np.array(problem.f.Q), np.ones(n), -1 / n, 0.0, problem.f.lipschitz)


@pytest.fixture(scope="module")
def solution(problem):
    x = fp.solve(problem, tol=1e-14).x
    assert problem.residual(x) < 1e-14
    return x


def ours(problem, method):
    return lambda count: fp.Run(problem, method).advance(count).x


@pytest.mark.parametrize("solver", ["fastprox", *peers.GRADIENT_PEERS])
@pytest.mark.parametrize("name", ["PG", "APG"])
def test_an_iteration(measure, problem, data, name, solver):
    accelerated, count = name == "APG", 3600
    method = fp.AcceleratedProximalGradient() if accelerated else fp.ProximalGradient()
    run = (
        ours(problem, method)
        if solver == "fastprox"
        else peers.GRADIENT_PEERS[solver](data, accelerated)
    )
    x = measure(
        lambda: run(count), f"{name} on the study's SVM, an iteration", solver, target=4, per=count
    )
    # copt's accelerated loop returns the extrapolated point, and pyproximal rounds its step.
    assert distance(x, ours(problem, method)(count)) < (
        1e-6 if solver in ("copt", "pyproximal") else 1e-10
    )


@pytest.mark.parametrize("solver", ["fastprox", *peers.COORDINATE_PEERS])
def test_a_coordinate_iteration(measure, problem, data, solution, solver):
    count = 250 * problem.size
    run = (
        ours(problem, fp.CoordinateGradient())
        if solver == "fastprox"
        else peers.COORDINATE_PEERS[solver](data)
    )
    case = "CG 1/Q_ii on the study's SVM, an iteration"
    assert (
        distance(measure(lambda: run(count), case, solver, target=10, per=count), solution) < 1e-5
    )


@pytest.mark.parametrize("solver", ["fastprox", "L-BFGS-B"])
def test_solve(measure, problem, data, solution, solver):
    if solver == "fastprox":
        accuracy, run = 1e-10, lambda: fp.solve(problem, tol=1e-10).x
    else:
        accuracy, budgeted = 1e-7, peers.lbfgsb(data)
        # Its line search gives up near 1e-7, a little sooner or later as the BLAS rounds.
        accuracy = max(accuracy, 1.01 * distance(budgeted(1000), solution))
        count = bisect.bisect(
            range(1000), False, key=lambda k: distance(budgeted(k), solution) < accuracy
        )
        assert accuracy < 1e-6
        run = functools.partial(budgeted, count)
    case = "solve the study's SVM to 1e-10 (L-BFGS-B to 1e-7)"
    assert distance(measure(run, case, solver, target=10), solution) < accuracy


@functools.lru_cache(maxsize=1)
def unconstrained(n):
    rng = np.random.default_rng(n)
    factor = rng.standard_normal((n, min(n, 200)))
    f = fp.Quadratic(factor @ factor.T / n + np.eye(n), rng.standard_normal(n))
    data = peers.BoxQuadratic(np.array(f.Q), np.array(f.q), -1e9, 1e9, 1000 * f.lipschitz)
    return fp.Problem(f, fp.Box(data.lower, data.upper)), data


@pytest.mark.parametrize("solver", ["fastprox", "NumPy", "BLAS symv", "JAX"])
@pytest.mark.parametrize(
    ("n", "count"), [(50, 5000), (500, 1000), pytest.param(5000, 20, marks=pytest.mark.full)]
)
def test_an_iteration_where_every_coordinate_moves(measure, n, count, solver):
    problem, data = unconstrained(n)  # with a step so short that nothing comes to rest
    reference = ours(problem, fp.ProximalGradient(1 / data.lipschitz))
    run = reference if solver == "fastprox" else peers.GRADIENT_PEERS[solver](data, False)
    case = f"PG with every coordinate moving, n = {n}, an iteration"
    x = measure(lambda: run(count), case, solver, target=1, per=count)
    assert distance(x, reference(count)) < 1e-10
    assert (x != reference(count - 1)).all()


FIRST_SOLVE = """
import sys
import numpy as np, fastprox as fp
Q = np.load(sys.argv[1])
problem = fp.Problem(fp.Quadratic(Q), fp.Conjugate(fp.Hinge(1 / len(Q))))
print(fp.solve(problem, tol=1e-10).objective)
"""


@pytest.fixture(scope="module")
def own_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.mark.parametrize(("cache", "limit"), [("an empty", 6), ("a warm", 1)])
def test_import_and_first_solve(benchmark, record, data, own_cache, pytestconfig, cache, limit):
    np.save(own_cache / "Q.npy", data.Q)
    command = [sys.executable, "-c", FIRST_SOLVE, own_cache / "Q.npy"]
    environment = os.environ | {"FASTPROX_CACHE_DIR": str(own_cache)}
    run = functools.partial(
        subprocess.check_output, command, env=environment, cwd=pytestconfig.rootpath
    )
    warm = cache == "a warm"
    output = benchmark.pedantic(run, rounds=3 if warm else 1, warmup_rounds=int(warm))
    record(f"Python, import and first solve, with {cache} cache", "fastprox", limit=limit)
    assert float(output) == pytest.approx(-0.271673187164939, rel=1e-12)
