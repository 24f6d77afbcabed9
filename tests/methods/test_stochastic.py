"""SG and Adam against naive NumPy on the same indices, and the promises of every run."""

import _thread
import pickle
import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastprox as fp
from fastprox.native import Sampler

N = 43
RNG = np.random.default_rng(0)
X, Y, WEIGHTS = RNG.standard_normal((N, 3)), RNG.standard_normal(N), RNG.uniform(0.5, 2, N)
MODEL = fp.Model(
    lambda p, x: np.tanh(x @ p["W"]) @ p["v"],
    {"W": RNG.standard_normal((3, 5)), "v": RNG.standard_normal(5)},
)
FIT = fp.ModelFit(MODEL, X, Y, sample_weight=WEIGHTS)
SG = fp.StochasticGradient


def mean_gradient(x, batch):
    W, v = x[:15].reshape(3, 5), x[15:]
    h = np.tanh(X[batch] @ W)
    slopes = 2 * (h @ v - Y[batch]) * WEIGHTS[batch] / WEIGHTS.mean() / len(batch)
    return np.concatenate([X[batch].T @ (np.outer(slopes, v) * (1 - h**2)), slopes @ h], axis=None)


def batches(method, count, seed):
    sampler = Sampler.create(N, method.sampling, seed)
    for _ in range(count):
        left = method.batch_size if method.sampling == "random" else N - sampler.position
        sampler.fill(batch := np.empty(min(method.batch_size, left), np.int64))
        yield batch


def shrink(threshold):
    return lambda v, step: np.sign(v) * np.maximum(abs(v) - step * threshold, 0)


NO_G = (None, lambda v, step: v)
L1 = (fp.L1(0.3), shrink(0.3))
UNEVEN_L1 = (fp.L1(np.linspace(0, 1, 20)), shrink(np.linspace(0, 1, 20)))
BOX = (fp.Box(0.1, 0.5), lambda v, step: np.clip(v, 0.1, 0.5))


@pytest.mark.parametrize(
    ("method", "term"),
    [
        (SG(0.02), NO_G),
        (SG(0.02, decay=0.1, sampling="shuffle"), NO_G),
        (SG(0.02, batch_size=2), NO_G),
        (SG(0.02, decay=0.01, batch_size=10, sampling="shuffle"), NO_G),
        (SG(0.02, momentum=0.8, decay=0.1), NO_G),
        (SG(0.02, momentum=0.5, average=True, batch_size=10, sampling="cyclic"), NO_G),
        (SG(0.02, decay=0.1), L1),
        (SG(0.02), BOX),
        (SG(0.02, decay=0.1), UNEVEN_L1),
        (SG(0.02, average=True), L1),
    ],
)
def test_stochastic_gradient_is_its_formula(method, term):
    x, velocity, iterates = MODEL.start, 0, []
    for k, batch in enumerate(batches(method, 600, seed=3)):
        step = method.step / (1 + method.decay * k)
        velocity = method.momentum * velocity + mean_gradient(x, batch)
        iterates.append(x := term[1](x - step * velocity, step))
    run = fp.Run(fp.Problem(FIT, term[0]), method, seed=3).advance(600)
    assert_allclose(run.x, np.mean(iterates, axis=0) if method.average else x, atol=1e-10)


@pytest.mark.parametrize(
    ("method", "term"),
    [
        (fp.Adam(), NO_G),
        (fp.Adam(0.01, 0.01, 10, "shuffle", beta1=0.5, beta2=0.9, epsilon=1e-3), NO_G),
        (fp.Adam(0.01, batch_size=10), L1),
        (fp.Adam(0.01, batch_size=10), UNEVEN_L1),
    ],
)
def test_adam_is_its_formula(method, term):
    x, m, v = MODEL.start, 0, 0
    for k, batch in enumerate(batches(method, 100, seed=3), 1):
        d = mean_gradient(x, batch)
        m = method.beta1 * m + (1 - method.beta1) * d
        v = method.beta2 * v + (1 - method.beta2) * d**2
        steps = method.step / (1 + method.decay * (k - 1))
        steps = steps / (np.sqrt(v / (1 - method.beta2**k)) + method.epsilon)
        x = term[1](x - steps * m / (1 - method.beta1**k), steps)
    assert_allclose(fp.Run(fp.Problem(FIT, term[0]), method, seed=3).advance(100).x, x, atol=1e-10)


def test_a_full_batch_in_order_is_gradient_descent():
    methods = (SG(0.05, batch_size=10 * N, sampling="cyclic"), fp.ProximalGradient(0.05))
    stochastic, full = (fp.Run(fp.Problem(FIT), method).advance(50) for method in methods)
    assert_allclose(stochastic.x, full.x, atol=1e-13)
    assert stochastic.epochs == full.epochs == 50


def test_shuffling_visits_each_sample_once_an_epoch_and_ends_on_a_short_batch():
    # Each step lowers the coordinates of its samples by 1 / the size of the batch.
    model = fp.Model(lambda p, x: p @ x, np.zeros(5))
    problem = fp.Problem(fp.ModelFit(model, np.eye(5), np.zeros(5), lambda z, y: z))
    run, orders = fp.Run(problem, SG(1.0, batch_size=2, sampling="shuffle")), set()
    for epoch in range(1, 5):
        moves = np.array([run.x - run.advance(1).x for _ in range(3)])
        assert_array_equal((moves != 0).sum(axis=0), 1)
        assert_array_equal(moves.max(axis=1), [0.5, 0.5, 1])
        assert run.epochs == epoch
        orders.add(moves.tobytes())
    assert len(orders) > 1


METHODS = [
    SG(0.02, decay=0.01),
    SG(0.02, batch_size=10, sampling="shuffle"),
    SG(0.02, decay=0.01, momentum=0.5, average=True),
    fp.Adam(0.01, batch_size=10, sampling="shuffle"),
    fp.LBFGS(3),
]


@pytest.mark.parametrize("method", METHODS, ids=repr)
def test_pieces_and_pickling_give_the_same_bits(method):
    run = fp.Run(fp.Problem(FIT), method, seed=1)
    for count in (1, 2, 7, 0, 513, 477):
        run = pickle.loads(pickle.dumps(run.advance(count)))
    whole = fp.Run(fp.Problem(FIT), method, seed=1).advance(1000)
    assert_array_equal(run.x, whole.x)
    assert run.epochs == whole.epochs


@pytest.mark.parametrize("method", METHODS, ids=repr)
def test_ctrl_c_leaves_the_run_usable(method):
    run = fp.Run(fp.Problem(FIT), method).advance(1)
    threading.Timer(0.02, _thread.interrupt_main).start()
    began = time.process_time()
    with pytest.raises(KeyboardInterrupt):
        run.advance(10**15)
    assert time.process_time() - began < 1
    assert_array_equal(run.advance(5).x, fp.Run(run.problem, method).advance(run.iterations).x)


@pytest.mark.parametrize("method", [SG(1e3), SG(1e3, momentum=0.5), fp.Adam(1e200)], ids=repr)
def test_a_run_that_blows_up_stops_and_names_the_step(method):
    run = fp.Run(fp.Problem(FIT), method)
    with pytest.warns(fp.ConvergenceWarning, match="diverged with step 1"):
        run.advance(10**12)
    assert run.status == "diverged"
    assert run.iterations < 10_000


@pytest.mark.parametrize("method", METHODS[:4], ids=repr)
def test_solve_keeps_to_a_budget_of_epochs(method):
    result = fp.solve(fp.Problem(FIT), method, max_epochs=30, warn=False)
    assert (result.status, result.epochs, result.gap) == ("max_epochs", 30, None)
    assert result.objective < FIT.value(MODEL.start) / 2


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: SG(0), ValueError, "step must be positive"),
        (lambda: SG(1, decay=-1), ValueError, "decay must not be negative"),
        (lambda: SG(1, batch_size=0), ValueError, "batch_size must be at least 1"),
        (lambda: SG(1, sampling="sorted"), ValueError, "sampling must be one of"),
        (lambda: SG(1, momentum=1), ValueError, "momentum must be below 1"),
        (lambda: SG(1, average=0.5), TypeError, "average must be True or False"),
        (lambda: fp.Adam(beta2=1), ValueError, "beta2 must be below 1"),
        (lambda: fp.Adam(epsilon=0), ValueError, "epsilon must be positive"),
        (lambda: fp.Run(fp.Problem(FIT), SG(1, batch_size=10**13)), ValueError, "batch_size"),
        (lambda: fp.Run(fp.Problem(FIT, fp.Simplex()), fp.Adam()), ValueError, "separable g"),
        (lambda: fp.Run(fp.Problem(fp.Quadratic(np.eye(2))), SG(1)), ValueError, "over samples"),
    ],
)
def test_bad_arguments_are_refused_with_the_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()
