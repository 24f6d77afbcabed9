"""Runs repeat, resume and answer Ctrl-C."""

import _thread
import pickle
import random
import threading

import numpy as np
import pytest

import fastprox as fp
from fastprox.smooth.constants import billed
from tests.helpers import random_quadratic

METHODS = [
    fp.ProximalGradient(),
    fp.AcceleratedProximalGradient(),
    fp.AcceleratedProximalGradient(momentum="strongly-convex"),
    fp.AcceleratedProximalGradient(restart=True),
    fp.CoordinateGradient(),
    fp.CoordinateGradient("global", "shuffle"),
    fp.CoordinateNewton(),
]


@pytest.mark.parametrize("method", METHODS, ids=repr)
def test_pieces_and_pickling_give_the_same_bits(study_svm, method):
    total = 70_000 if isinstance(method, fp.CoordinateGradient) else 300
    whole = fp.Run(study_svm.problem, method, seed=5).advance(total)
    run = fp.Run(study_svm.problem, method, seed=5)
    for piece in (1, 0, 7, total // 3):
        run.advance(piece).x[:] = 7  # a copy
        run = pickle.loads(pickle.dumps(run))
    run.advance(total - run.iterations)
    assert np.array_equal(run.x, whole.x)
    assert (run.iterations, run.epochs) == (total, whole.epochs)


@pytest.mark.parametrize("method", METHODS, ids=repr)
def test_ctrl_c_leaves_the_run_usable(method):
    problem = fp.Problem(fp.Quadratic(*random_quadratic(30)), fp.Box(-0.3, 0.3))
    run = fp.Run(problem, method).advance(1)
    threading.Timer(0.03, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        run.advance(10**15)
    assert np.array_equal(run.advance(5).x, fp.Run(problem, method).advance(run.iterations).x)


def test_ctrl_c_leaves_a_long_iteration_to_finish_by_itself(monkeypatch):
    problem = fp.Problem(fp.Quadratic(*random_quadratic(30)), fp.Box(-0.3, 0.3))
    method, released = fp.AcceleratedProximalGradient(), threading.Event()
    expected = fp.Run(problem, method).advance(6).x
    run, chunk = fp.Run(problem, method), fp.Run._advance_chunk

    def held_chunk(*arguments):
        if not released.is_set():
            _thread.interrupt_main()
            released.wait(60)
        chunk(*arguments)

    monkeypatch.setattr("fastprox.run.LONG_WORK", 0)
    monkeypatch.setattr(fp.Run, "_advance_chunk", held_chunk)
    with pytest.raises(KeyboardInterrupt):
        run.advance(100)
    assert run.seconds == 0
    released.set()
    assert pickle.loads(pickle.dumps(run)).iterations == 1
    assert np.array_equal(run.advance(5).x, expected)


def test_ctrl_c_inside_a_python_function_waits_for_the_iteration():
    calls = []

    def gradient(x):
        calls.append(x)
        if len(calls) == 5:
            _thread.interrupt_main()
        return x - 1

    problem = fp.Problem(fp.SmoothFunction(np.sum, gradient, size=2))
    method = fp.AcceleratedProximalGradient(step=0.01)
    run = fp.Run(problem, method)
    with pytest.raises(KeyboardInterrupt):
        run.advance(10**9)
    assert np.array_equal(run.advance(1).x, fp.Run(problem, method).advance(run.iterations).x)


def test_seeds_matter_and_global_random_state_does_not(study_svm):
    before = np.random.get_state()[1].tolist(), random.getstate()
    problem = fp.Problem(fp.Quadratic(study_svm.Q), study_svm.problem.g)
    xs = [fp.Run(problem, fp.CoordinateGradient("global"), seed=s).advance(99).x for s in (0, 0, 1)]
    assert np.array_equal(xs[0], xs[1])
    assert not np.array_equal(xs[0], xs[2])
    assert before == (np.random.get_state()[1].tolist(), random.getstate())


def test_a_method_is_charged_for_the_constants_it_needs_cached_or_not():
    problem = fp.Problem(fp.Quadratic(*random_quadratic(30)))
    with billed() as both:
        assert problem.f.strong_convexity > 0
    with billed() as one:
        assert problem.f.lipschitz > 0
    assert (len(both.constants), len(one.constants), one.computing) == (2, 1, 0)
    assert fp.Run(problem, METHODS[0]).setup_seconds > sum(one.constants.values()) > 0
    assert fp.Run(problem, METHODS[2]).setup_seconds > sum(both.constants.values())


def test_a_run_that_blows_up_stops_and_names_the_step():
    run = fp.Run(fp.Problem(fp.Quadratic(*random_quadratic(5))), fp.ProximalGradient(step=50))
    with pytest.warns(fp.ConvergenceWarning, match="diverged with step 50"):
        run.advance(10**12)
    assert run.status == "diverged"


QUADRATIC = fp.Problem(fp.Quadratic(np.ones((2, 2))))
FUNCTION = fp.SmoothFunction(np.sum, np.ones_like)


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda: fp.ProximalGradient(step=0), ValueError, "step must be positive"),
        (lambda: fp.ProximalGradient(step=np.nan), ValueError, "step must be finite"),
        (lambda: fp.ProximalGradient(step="1"), TypeError, "step must be a number"),
        (lambda: fp.CoordinateGradient(step=[1, -1]), ValueError, "step must be positive"),
        (lambda: fp.CoordinateGradient(sampling="any"), ValueError, "sampling must be one of"),
        (lambda: fp.AcceleratedProximalGradient(momentum=3), ValueError, "momentum must be one"),
        (lambda: fp.AcceleratedProximalGradient(mu=1), ValueError, "mu is used only"),
        (lambda: fp.Run(QUADRATIC, METHODS[2]), ValueError, "mu is zero"),
        (lambda: fp.Run(QUADRATIC, fp.CoordinateGradient([1, 1, 1])), ValueError, "step must have"),
        (lambda: fp.Run(QUADRATIC, fp.ProximalGradient), TypeError, "method must be"),
        (lambda: fp.Run(QUADRATIC.f, METHODS[0]), TypeError, "problem must be"),
        (lambda: fp.Run(QUADRATIC, METHODS[0], x0=[1]), ValueError, "x0 must have shape"),
        (lambda: fp.Run(QUADRATIC, METHODS[0], x0=[1, np.nan]), ValueError, "x0 contains NaN"),
        (lambda: fp.Run(QUADRATIC, METHODS[0], seed=0.5), ValueError, "seed must be a whole"),
        (lambda: fp.Run(QUADRATIC, METHODS[0]).advance(-1), ValueError, "iterations must not"),
        (lambda: fp.Run(fp.Problem(FUNCTION), METHODS[0]), ValueError, "x0 is needed"),
        (lambda: fp.Run(fp.Problem(FUNCTION), METHODS[4], x0=[1]), ValueError, "partial deriv"),
        (lambda: fp.Problem(QUADRATIC.f, fp.L1([1, 2, 3])), ValueError, "g has parameters of"),
        (lambda: fp.Problem(np.sum), TypeError, "SmoothFunction"),
        (lambda: fp.solve(QUADRATIC, tol=-1), ValueError, "tol must not be negative"),
        (lambda: fp.solve(QUADRATIC, max_time=0), ValueError, "max_time must be positive"),
    ],
)
def test_bad_arguments_are_refused_with_the_cause(call, error, cause):
    with pytest.raises(error, match=cause):
        call()
