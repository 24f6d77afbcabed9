import pickle
import signal

import numpy as np
import pytest
from scipy import sparse

import fastprox as fp
from fastprox import losses
from fastprox.native import Sampler

ACG = fp.AcceleratedCoordinateGradient
rng = np.random.default_rng(0)
X = rng.normal(size=(40, 9)) * (rng.random((40, 9)) < np.linspace(0.1, 0.9, 9))
SCORES = X @ rng.normal(size=9) + rng.normal(size=40)
QUADRATIC = fp.Quadratic(X.T @ X / 40, -X.T @ SCORES / 40)


def fit(y, loss):
    weights = np.arange(40) % 3
    return fp.LinearFit(sparse.csr_array(X), y, loss, intercept=True, sample_weight=weights)


def weighted_l1(f):
    return fp.Problem(f, fp.L1(np.full(f.size, 0.02)))


PROBLEMS = {
    "box": lambda: fp.Problem(QUADRATIC, fp.Box(np.full(9, -0.3), 0.4)),
    "lasso": lambda: weighted_l1(QUADRATIC),
    "huber": lambda: weighted_l1(fit(SCORES, losses.Huber())),
    "logistic": lambda: weighted_l1(fit(np.sign(SCORES), losses.Logistic())),
    "hinge": lambda: weighted_l1(fit(np.sign(SCORES), losses.SquaredHinge())),
    "softmax": lambda: weighted_l1(fit(np.arange(40) % 4, losses.SoftmaxCrossEntropy())),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_iterates_follow_the_formula(name):
    problem = PROBLEMS[name]()
    n, f = problem.size, problem.f
    Sampler.create(n, "random", 4).fill(indices := np.empty(300, np.int64))
    x, z, t = np.full(n, 0.1), np.full(n, 0.1), 1 / n
    run = fp.Run(problem, ACG(restart=False), x0=x, seed=4)
    for i in indices:
        y = (1 - t) * x + t * z
        step = 1 / (n * t * f.coordinate_lipschitz[i])
        change = np.eye(n)[i] * (problem.g.prox(z - step * f.gradient(y), step) - z)
        x, z, t = y + n * t * change, z + change, (np.sqrt(t**4 + 4 * t**2) - t**2) / 2
        np.testing.assert_allclose(run.advance(1).x, x, atol=1e-11)


@pytest.mark.parametrize("name", PROBLEMS)
def test_it_solves_from_an_infeasible_start(name):
    problem = PROBLEMS[name]()
    x = fp.Run(problem, ACG(), x0=np.full(problem.size, 2.0)).advance(3000 * problem.size).x
    np.testing.assert_allclose(problem.g.prox(x - problem.f.gradient(x), 1.0), x, atol=1e-10)


def test_it_accelerates_where_coordinates_are_coupled():
    chain = 2 * np.eye(100) - np.eye(100, k=1) - np.eye(100, k=-1)
    problem = fp.Problem(fp.Quadratic(chain, -np.ones(100)), fp.L1(np.zeros(100)))
    plain = fp.solve(problem, fp.CoordinateGradient(), tol=1e-8)
    assert fp.solve(problem, ACG(), tol=1e-8).epochs < plain.epochs / 8


def test_a_zero_column_and_single_precision():
    Q = np.diag([2.0, 0.0, 1.0]).astype(np.float32)
    problem = fp.Problem(fp.Quadratic(Q, [-1, 1, -9]), fp.Box(np.full(3, -0.1), 0.7))
    x = fp.solve(problem, ACG(), tol=1e-6).x
    assert x.dtype == np.float32
    np.testing.assert_allclose(x, [0.5, -0.1, 0.7], atol=1e-5)


@pytest.mark.parametrize("name", ["box", "logistic"])
def test_pieces_pickling_and_ctrl_c_change_no_bit(name):
    run = fp.Run(PROBLEMS[name](), ACG(), seed=2)
    for count in (1, 35, 4, 100):
        run = pickle.loads(pickle.dumps(run.advance(count)))
    np.testing.assert_array_equal(run.x, fp.Run(run.problem, ACG(), seed=2).advance(140).x)
    previous = signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGINT))
    signal.setitimer(signal.ITIMER_REAL, 0.02)
    with pytest.raises(KeyboardInterrupt):
        run.advance(10**12)
    signal.signal(signal.SIGALRM, previous)
    again = fp.Run(run.problem, ACG(), seed=2).advance(run.iterations + 5)
    np.testing.assert_array_equal(run.advance(5).x, again.x)


def test_refusals():
    plain = fp.SmoothFunction(np.sum, np.ones_like, size=2)
    for problem, cause in (
        (fp.Problem(QUADRATIC, fp.Simplex()), "separable g"),
        (fp.Problem(QUADRATIC, fp.MCP()), "convex g"),
        (fp.Problem(plain), "Quadratic or a LinearFit"),
    ):
        with pytest.raises(fp.NotApplicableError, match=cause):
            fp.Run(problem, ACG())
    with pytest.raises(TypeError, match="restart"):
        ACG(restart=3)
