"""The working-set method: its answers, judged in NumPy, and the driver's promises."""

import os
import pickle
import signal
import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_limits

import fastprox as fp
from fastprox.methods.svm import rounds
from fastprox.proximal.box_hyperplane import BoxHyperplane
from fastprox.smooth.kernels import gram
from tests.helpers import random_quadratic
from tests.svm.oracles import SETTINGS, kernel_values, samples


def relative_gap(K, y, lam, nu, intercept):
    """From the primal and the dual as they are written, with the best intercept by search."""
    signs, n = 2.0 * y - 1, len(y)
    assert nu.max() <= 0 and nu.min() >= -1 / n
    assert not intercept or abs(signs @ nu) < 1e-13
    coefficients = -signs * nu / lam
    values = K @ coefficients
    offsets = signs - values if intercept else np.zeros(1)
    loss = np.maximum(1 - signs * (values + offsets[:, None]), 0).mean(axis=1).min()
    square = lam * coefficients @ values
    return (loss + square + nu.sum()) / max(abs(square / 2 + nu.sum()), square / 2)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize(
    ("shape", "settings", "cache_size"),
    [
        (dict(n=1500, d=4), SETTINGS["rbf"], 1),  # updates in float32, and shrinking
        (dict(n=1200, d=30, density=0.2), SETTINGS["rbf"], 1),
        (dict(n=1300, d=6), SETTINGS["poly"], 1),
        (dict(n=1500, d=6), SETTINGS["linear"], 1),  # singular, so it needs Newton steps
        (dict(n=600, d=200), dict(kernel="rbf", gamma=0.005), 1),  # part of the rows cached
        (dict(n=1000, d=2000, density=0.012), dict(kernel="rbf", gamma=0.03), 4),  # like text
        (dict(n=1100, d=4), SETTINGS["rbf"], 200),  # stored
    ],
)
def test_solve_picks_it_and_its_gap_is_true(shape, settings, cache_size, intercept):
    X, y = samples(**shape)
    lam, K = 0.2 / len(y), kernel_values(X, X, **settings)
    problem = fp.DualSVM(X, y, lam, intercept=intercept, cache_size=cache_size, **settings)
    for tol in (1e-3, 1e-10):
        result = fp.solve(problem, tol=tol)
        assert isinstance(result.method, fp.WorkingSet) and result.converged
        gap = relative_gap(K, y, lam, result.x, intercept)
        assert gap == pytest.approx(result.error, rel=1e-6, abs=1e-12)


@pytest.mark.parametrize("seed", range(30))
def test_random_quadratics_from_infeasible_starts(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.choice([1, 2, 7, 40, 200]))
    Q, q = random_quadratic(n, seed, rank=rng.choice([1, 3, 2 * n]))
    if n > 2:
        Q[0] = Q[:, 0] = 0
    inside, unit = rng.standard_normal(n), 10.0 ** rng.integers(-8, 9)
    lower, upper = inside - rng.choice([0, 0.3, 2], n), inside + rng.choice([0, 0.3, 2], n)
    normal = 3 * rng.choice([-1.0, 1.0], n)
    g = BoxHyperplane(lower, upper, normal, normal @ inside) if seed % 2 else fp.Box(lower, upper)
    problem = fp.Problem(fp.Quadratic(unit * Q, unit * q), g)
    x = fp.solve(problem, fp.WorkingSet(), x0=5 * rng.standard_normal(n), tol=1e-11).x
    assert abs(g.prox(x - (Q @ x + q), 1.0) - x).max() < 1e-6


@pytest.fixture(scope="module")
def problem():
    return fp.DualSVM(*samples(1500, 4), 1e-4, gamma=0.5, intercept=True, store=False)


@pytest.mark.parametrize("sliced", [False, True])
def test_runs_repeat_and_resume(problem, sliced, monkeypatch):
    if sliced:  # as on a large problem, where a product takes several iterations
        monkeypatch.setattr(gram, "WORK_PER_SLICE", 2e6)
        monkeypatch.setattr(rounds, "_WORK_PER_PAUSE", 2e6)
    pieces, made = fp.Run(problem, fp.WorkingSet(), seed=3), 0
    for count in (1, 2, 250, 999, 3000, 20_000):
        pieces = pickle.loads(pickle.dumps(pieces.advance(count)))
        problem.certify(pieces.x)
        made += count
        with threadpool_limits(1):
            whole = fp.Run(problem, fp.WorkingSet(), seed=3).advance(made)
        assert_array_equal(pieces.x, whole.x)
        assert (pieces.iterations, pieces.epochs) == (made, whole.epochs)


def test_the_objective_never_rises_and_iterates_stay_feasible(problem):
    run = fp.Run(problem, fp.WorkingSet())
    objectives = [problem.objective(run.advance(150).x) for _ in range(20)]
    assert np.isfinite(objectives).all() and np.diff(objectives).max() < 1e-12


def test_shrinking_saves_work_and_changes_no_answer(problem):
    on, off = (fp.solve(problem, fp.WorkingSet(1e-9, shrinking=s), tol=1e-9) for s in (True, False))
    assert on.objective == pytest.approx(off.objective, rel=1e-9)
    assert on.epochs < off.epochs


def test_each_ending_has_its_status(problem):
    assert fp.solve(problem, max_iterations=7, warn=False).iterations == 7
    assert fp.solve(problem, tol=0, max_epochs=30, warn=False).status == "max_epochs"
    stalled = fp.solve(problem, tol=1e-20, warn=False)
    assert stalled.status == "stalled" and stalled.error < 1e-12


def test_advancing_far_past_the_solution_is_quick_and_harmless(problem):
    run = fp.Run(problem, fp.WorkingSet()).advance(10**9)
    assert run.iterations == 10**9 and problem.certify(run.x).error < 1e-12


def test_ctrl_c_leaves_the_run_usable():
    problem = fp.DualSVM(*samples(30_000, 4), 1e-7, gamma=3.0, intercept=True)
    run = fp.Run(problem, fp.WorkingSet()).advance(3000)
    sent = []

    def interrupt():
        sent.append(time.process_time())
        os.kill(os.getpid(), signal.SIGINT)

    threading.Timer(0.05, interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        run.advance(10**9)
    assert time.process_time() - sent[0] < 1 + 2 * run.compile_seconds
    whole = fp.Run(problem, fp.WorkingSet()).advance(run.iterations + 100)
    assert_array_equal(run.advance(100).x, whole.x)


@pytest.mark.parametrize("g", [fp.L1(1.0), fp.Box(0, np.inf), BoxHyperplane(0, 1, [1, 2], 1)])
def test_other_terms_are_refused(g):
    with pytest.raises(fp.NotApplicableError, match="finite box"):
        fp.Run(fp.Problem(fp.Quadratic(np.eye(2)), g), fp.WorkingSet())
