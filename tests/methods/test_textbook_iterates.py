"""PG, APG and CG against naive NumPy loops, and against the study's reference values."""

import numpy as np
import pytest

import fastprox as fp
from fastprox.native import Sampler
from tests.helpers import random_quadratic

APG = fp.AcceleratedProximalGradient


def soft(v, threshold):
    return np.sign(v) * np.maximum(abs(v) - threshold, 0)


TERMS = {
    "none": (None, lambda v, step: v),
    "box": (fp.Box(-0.2, 0.1), lambda v, step: np.clip(v, -0.2, 0.1)),
    "l1": (fp.L1(0.8), lambda v, step: soft(v, 0.8 * step)),
    "hinge*": (fp.Conjugate(fp.Hinge(0.1)), lambda v, step: np.clip(v - step, -0.1, 0)),
}


def naive_accelerated(Q, q, prox, x, step, momentum, restart):
    previous, t = x, 1.0
    root = np.sqrt(max(np.linalg.eigvalsh(Q)[0], 0) * step)
    while True:
        next_t = (1 + np.sqrt(1 + 4 * t * t)) / 2
        beta = {None: 0, "nesterov": (t - 1) / next_t, "strongly-convex": (1 - root) / (1 + root)}
        y = x + beta[momentum] * (x - previous)
        previous, x = x, prox(y - step * (Q @ y + q), step)
        t = 1.0 if restart and (y - x) @ (x - previous) > 0 else next_t
        yield x


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("term", TERMS)
@pytest.mark.parametrize(
    ("momentum", "restart"),
    [(None, False), ("nesterov", False), ("nesterov", True), ("strongly-convex", False)],
)
def test_full_gradient_methods_match_naive_loops(momentum, restart, term, dtype):
    (Q, q), (g, prox) = random_quadratic(37, dtype=dtype), TERMS[term]
    problem, x0 = fp.Problem(fp.Quadratic(Q, q), g), np.linspace(-1, 1, 37)
    method = APG(momentum=momentum, restart=restart) if momentum else fp.ProximalGradient()
    run = fp.Run(problem, method, x0=x0)
    naive = naive_accelerated(
        Q.astype(float), q, prox, x0, 1 / problem.f.lipschitz, momentum, restart
    )
    tol = 1e-4 if dtype == np.float32 else 1e-7 if momentum == "strongly-convex" else 1e-12
    for _ in range(200):
        np.testing.assert_allclose(run.advance(1).x, next(naive), atol=tol)
    assert run.x.dtype == dtype
    assert (run.iterations, run.epochs) == (200, 200)


@pytest.mark.parametrize("term", TERMS)
@pytest.mark.parametrize("sampling", ["random", "shuffle", "cyclic"])
@pytest.mark.parametrize("step", ["coordinate", "global", 0.05, np.linspace(0.01, 0.1, 21)])
def test_coordinate_gradient_matches_a_naive_loop(step, sampling, term):
    (Q, q), (g, prox) = random_quadratic(21), TERMS[term]
    problem, x = fp.Problem(fp.Quadratic(Q, q), g), np.linspace(-1, 1, 21)
    run = fp.Run(problem, fp.CoordinateGradient(step, sampling), x0=x, seed=3)
    named = {"coordinate": 1 / Q.diagonal(), "global": 1 / problem.f.lipschitz}
    steps = np.broadcast_to(named[step] if isinstance(step, str) else step, 21)
    Sampler.create(21, sampling, 3).fill(indices := np.empty(105, np.int64))
    for i in indices:
        x[i] = prox(x[i] - steps[i] * (Q[i] @ x + q[i]), steps[i])
        assert abs(run.advance(1).x - x).max() < 1e-13
    assert run.epochs == 5


def test_acceleration_with_no_momentum_is_proximal_gradient():
    problem = fp.Problem(fp.Quadratic(*random_quadratic(10)), fp.L1(0.3))
    plain = fp.Run(problem, fp.ProximalGradient(step=0.0625)).advance(50)
    still = fp.Run(problem, APG(0.0625, "strongly-convex", mu=16)).advance(50)
    np.testing.assert_allclose(plain.x, still.x, atol=1e-15)


@pytest.fixture(scope="module")
def optimum(study_svm):
    return fp.solve(study_svm.problem, tol=1e-14)


def test_the_studys_optimum(study_svm, optimum):
    x, n = optimum.x, study_svm.n
    assert optimum.objective == pytest.approx(-0.271673187164939, abs=2e-15)
    assert np.linalg.norm(x) == pytest.approx(0.0260890513817, rel=1e-11)
    assert ((x == 0).sum(), (x == -1 / n).sum(), ((x < 0) & (x > -1 / n)).sum()) == (262, 143, 95)
    assert study_svm.problem.residual(x) < 1e-14
    assert optimum.iterations <= 40


def first_epochs_below(run, solution, levels, stride=1):
    reached, norm = [], np.linalg.norm(solution)
    for level in levels:
        while np.linalg.norm(run.x - solution) >= level * norm:
            assert run.advance(stride).epochs < 20_000
        reached.append(run.epochs)
    return reached


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        (fp.ProximalGradient(), (3534, 9547, 17585)),
        (APG(), (421, 3707, 12805)),
        (APG(momentum="strongly-convex"), (1354, 4409, 8605)),
        (APG(restart=True), (237, 504, 871)),
    ],
)
def test_the_studys_epoch_counts(study_svm, optimum, method, expected):
    reached = first_epochs_below(fp.Run(study_svm.problem, method), optimum.x, (1e-3, 1e-6, 1e-10))
    assert reached == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(
    ("step", "low", "high"), [("coordinate", 209, 271), ("global", 9292, 9683)]
)
def test_the_studys_coordinate_epochs(study_svm, optimum, step, low, high):
    runs = [fp.Run(study_svm.problem, fp.CoordinateGradient(step), seed=seed) for seed in range(5)]
    reached = [first_epochs_below(run, optimum.x, [1e-6], stride=10 * low) for run in runs]
    assert low <= np.median(reached) <= high


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("term", ["box", "l1", "hinge*"])
@pytest.mark.parametrize("momentum", [None, "nesterov"])
def test_sleeping_coordinates_change_no_iterate(momentum, term, dtype):
    (Q, q), (g, prox) = random_quadratic(300, rank=40, dtype=dtype), TERMS[term]
    q = 3 * q if term != "l1" else Q[:, :30].sum(axis=1)
    problem = fp.Problem(fp.Quadratic(Q, q), g)
    run, step = (
        fp.Run(problem, APG() if momentum else fp.ProximalGradient()),
        1 / problem.f.lipschitz,
    )
    naive = naive_accelerated(Q.astype(float), q, prox, np.zeros(300), step, momentum, False)
    for _ in range(1500):
        assert abs(run.advance(1).x - next(naive)).max() < (1e-10 if dtype == np.float64 else 5e-3)
    assert run.state.rule.f.count > 0


def test_only_what_can_move_is_read(study_svm):
    run = fp.Run(study_svm.problem, fp.ProximalGradient()).advance(5000)
    before = run.statistics["rows_read"]
    assert 95**2 / 500 < (run.advance(1280).statistics["rows_read"] - before) / 1280 < 30
