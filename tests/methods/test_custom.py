import math
import os
import pickle
import signal
import threading
import time

import numpy as np
import pytest

import fastprox as fp
from tests.helpers import random_quadratic, run_python


def fista_start(x, problem):
    return {"step": 1 / problem.f.lipschitz, "previous": x, "t": 1}


def fista(x, s, f, g):
    t = (1 + math.sqrt(1 + 4 * s.t**2)) / 2
    y = x + (s.t - 1) / t * (x - s.previous)
    for i in range(x.size):
        s.previous[i] = x[i]
    s.t = t
    return g.prox(y - s.step * f.gradient(y), s.step)


def descend(x, s, f, g):
    return f.descend(x)


def coordinate_start(x, problem):
    return {"steps": 1 / problem.f.coordinate_lipschitz}


def coordinate(x, s, f, g):
    i = f.draw()
    f.assign(i, g.prox_at(i, x[i] - s.steps[i] * f.partial(i), s.steps[i]))


def sample(x, s, f, g):
    for j in range(x.size):
        s.v[j] = x[j]
    f.add_gradient(x, f.draw(), -s.step, s.v)
    g.prox_into(s.v, s.step, x)


def lasso():
    return fp.Problem(fp.Quadratic(*random_quadratic(12)), fp.L1(0.3))


def fit():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((30, 5)), rng.standard_normal(30)
    return fp.Problem(fp.LinearFit(X, y, fp.losses.Squared()), fp.L1(0.05))


FISTA = fp.CustomMethod(fista_start, fista)
TWINS = {
    "gradient": (lasso, FISTA, fp.AcceleratedProximalGradient()),
    "proximal": (
        lasso,
        fp.CustomMethod(lambda *_, step: {}, descend, oracle="proximal", step=0.05),
        fp.ProximalGradient(0.05),
    ),
    "coordinate": (
        lasso,
        fp.CustomMethod(coordinate_start, coordinate, oracle="coordinate"),
        fp.CoordinateGradient(),
    ),
    "sample": (
        fit,
        fp.CustomMethod(
            lambda x, problem, step: {"step": step, "v": x}, sample, oracle="sample", step=0.01
        ),
        fp.StochasticGradient(0.01),
    ),
}


@pytest.mark.parametrize("oracle", TWINS)
def test_matches_the_built_in_method_and_its_count_of_work(oracle):
    make, own, ours = TWINS[oracle]
    runs = [fp.Run(make(), method, seed=3).advance(40) for method in (own, ours)]
    np.testing.assert_allclose(runs[0].x, runs[1].x, rtol=1e-11, atol=1e-14)
    assert runs[0].epochs == pytest.approx(runs[1].epochs)
    assert own.random == ours.random


@pytest.mark.parametrize("oracle", TWINS)
def test_resumes_bit_for_bit_after_pickling(oracle):
    make, method, _ = TWINS[oracle]
    pieces = pickle.loads(pickle.dumps(fp.Run(make(), method, seed=1).advance(7))).advance(300)
    np.testing.assert_array_equal(pieces.x, fp.Run(make(), method, seed=1).advance(307).x)


def test_ctrl_c_leaves_the_run_usable():
    run = fp.Run(lasso(), TWINS["coordinate"][1]).advance(1)
    timer = threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT))
    began = time.process_time()
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        run.advance(10**13)
    assert time.process_time() - began < 1
    again = fp.Run(lasso(), TWINS["coordinate"][1]).advance(run.iterations + 5)
    np.testing.assert_array_equal(run.advance(5).x, again.x)


def test_solve_certifies_it():
    result = fp.solve(lasso(), FISTA, tol=1e-9)
    assert result.converged
    np.testing.assert_allclose(result.x, fp.solve(lasso(), tol=1e-12).x, atol=1e-7)


def test_runs_as_python_on_a_python_function():
    Q, q = random_quadratic(12)
    f = fp.SmoothFunction(
        lambda x: x @ Q @ x / 2 + q @ x, lambda x: Q @ x + q, size=12, lipschitz=lasso().f.lipschitz
    )
    x = fp.Run(fp.Problem(f, fp.L1(0.3)), FISTA).advance(20).x
    np.testing.assert_allclose(x, fp.Run(lasso(), FISTA).advance(20).x, atol=1e-12)


def test_a_second_process_compiles_nothing():
    fp.Run(lasso(), FISTA).advance(1)
    code = """
        from numba.core import event
        from tests.methods.test_custom import FISTA, fp, lasso
        problem = lasso()
        with event.install_recorder("numba:compile") as compilations:
            fp.Run(problem, FISTA).advance(1)
        print(len(compilations.buffer))
    """
    assert run_python(code) == "0"


def past_the_end(x, s, f, g):
    x[x.size] = 0.0


def rebinding(x, s, f, g):
    s.previous = x


def misspelt(x, s, f, g):
    x[0] = s.stride


def too_short(x, s, f, g):
    return x[:2]


@pytest.mark.parametrize(
    ("step", "error", "words"),
    [
        (past_the_end, IndexError, "out of bounds"),
        (rebinding, TypeError, r"s\.v\[:\] = x"),
        (misspelt, TypeError, "(?s)step could not be compiled.*stride"),
        (lambda x, s, f, g: 1.0, TypeError, "must return the next x or nothing"),
        (too_short, ValueError, "length of x"),
    ],
)
def test_a_faulty_step_is_named(step, error, words):
    with pytest.raises(error, match=words):
        fp.Run(lasso(), fp.CustomMethod(fista_start, step)).advance(1)


def test_faulty_definitions_are_refused():
    with pytest.raises(TypeError, match=r"\(x, s, f, g\)"):
        fp.CustomMethod(fista_start, lambda x: x)
    with pytest.raises(TypeError, match="unexpected keyword argument 'beta'"):
        fp.CustomMethod(fista_start, fista, beta=0.5)
    with pytest.raises(TypeError, match="global random"):
        fp.CustomMethod(fista_start, lambda x, s, f, g: x * np.random.rand())
    with pytest.raises(TypeError, match="'names' is"):
        fp.Run(lasso(), fp.CustomMethod(lambda x, problem: {"names": ["a"]}, fista))
    with pytest.raises(fp.NotApplicableError, match="mean over samples"):
        fp.Run(lasso(), TWINS["sample"][1])
