"""SAGA, SVRG and SG on linear models, eager and lazy, against their formulas in NumPy."""

import pickle
import signal

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit, softmax

import fastprox as fp
from fastprox import losses
from fastprox.methods.variance_reduced import base
from fastprox.native import Sampler
from fastprox.smooth.linear.lazy import LazySamples, ScaledSamples

N, D, CLASSES = 30, 11, 3
rng = np.random.default_rng(0)
X = rng.normal(size=(N, D)) * (rng.random((N, D)) < np.linspace(0, 0.5, D))
SCORES = X @ rng.normal(size=D) + 0.5 + rng.normal(size=N)
WEIGHTS = rng.integers(0, 4, N).astype(float)
PER_FEATURE = np.r_[rng.uniform(0, 0.1, D - 1), 0.0]
FORMS = {"dense": np.asarray, "sparse": sparse.csr_array}
LOSSES = {
    "squared": (losses.Squared(), SCORES, lambda s, y: 2 * (s - y)),
    "huber": (losses.Huber(0.5), SCORES, lambda s, y: (s - y).clip(-0.5, 0.5)),
    "logistic": (losses.Logistic(), np.sign(SCORES), lambda s, y: -y * expit(-y * s)),
    "hinge": (losses.SquaredHinge(), np.sign(SCORES), lambda s, y: -2 * y * (1 - y * s).clip(0)),
    "softmax": (
        losses.SoftmaxCrossEntropy(),
        np.arange(N) % CLASSES,
        lambda s, y: softmax(s) - (np.arange(CLASSES) == y),
    ),
}
PENALTIES = {
    "none": (0.0, 0.0),
    "l1": (0.02, 0.0),
    "l2": (0.0, 0.3),
    "elastic net": (0.01, 0.2),
    "huge l2": (0.01, 1e4),
    "huge l2 alone": (0.0, 30.0),
    "weighted l1": (PER_FEATURE, 0.2),
    "weighted l2": (0.01, 5 * PER_FEATURE),
}
METHODS = {
    "saga": fp.SAGA(0.03),
    "saga in batches": fp.SAGA(0.03, batch_size=8),
    "saga shuffled": fp.SAGA(0.03, batch_size=4, sampling="shuffle"),
    "svrg": fp.SVRG(0.03),
    "svrg in batches": fp.SVRG(0.03, batch_size=4, sampling="cyclic", period=7),
    "sg": fp.StochasticGradient(0.03),
    "sg with decay": fp.StochasticGradient(0.03, decay=0.05, batch_size=3),
}


def batches(method, seed):
    sampler = Sampler.create(N, method.sampling, seed)
    while True:
        size = min(method.batch_size, N - sampler.position)
        sampler.fill(batch := np.empty(size, np.int64))
        yield batch


def textbook(method, gradient, prox, x, iterations, seed):
    anchors = np.zeros((N, x.size))
    period = getattr(method, "period", None) or 2 * -(-N // method.batch_size)
    for k, batch in zip(range(iterations), batches(method, seed), strict=False):
        if (
            k % period == 0
            if isinstance(method, fp.SVRG)
            else k == 0 and isinstance(method, fp.SAGA)
        ):
            anchors = np.array([gradient(x, i) for i in range(N)])
        fresh = np.array([gradient(x, i) for i in batch])
        step = method.step / (1 + getattr(method, "decay", 0) * k)
        x = prox(x - step * ((fresh - anchors[batch]).mean(0) + anchors.mean(0)), step)
        if isinstance(method, fp.SAGA):
            anchors[batch] = fresh
    return x


def linear_problem(form, loss, penalty, intercept=True, dtype=np.float64):
    """The problem, the gradient of one sample, and the prox."""
    (kind, y, slope), (l1, l2) = LOSSES[loss], PENALTIES[penalty]
    data = FORMS[form](X.astype(dtype))
    f = fp.LinearFit(data, y, kind, intercept=intercept, sample_weight=WEIGHTS)
    count = f.outputs * D

    def gradient(x, i):
        scores = x[:count].reshape(-1, D) @ X[i] + (x[count:] if intercept else 0)
        slopes = slope(scores, y[i]) * WEIGHTS[i] / WEIGHTS.mean()
        return np.r_[np.outer(slopes, X[i]).ravel(), slopes if intercept else []]

    def prox(v, step):
        w = v[:count]
        return np.r_[np.sign(w) * (abs(w) - step * l1).clip(0) / (1 + step * l2), v[count:]]

    return fp.Problem(f, None if penalty == "none" else fp.ElasticNet(l1, l2)), gradient, prox


def model_problem():
    """The same as a `linear_problem`, through a traced model."""
    _, gradient, _ = linear_problem("dense", "squared", "none", intercept=False)
    model = fp.Model(lambda p, x: x @ p["w"], {"w": np.zeros(D)})
    f = fp.ModelFit(model, X, SCORES, losses.Squared(), sample_weight=WEIGHTS)
    return fp.Problem(f, fp.L1(0.02)), gradient, lambda v, t: v - v.clip(-0.02 * t, 0.02 * t)


def assert_follows_the_formula(method, problem, gradient, prox, iterations=600):
    x0 = np.random.default_rng(1).normal(size=problem.size)
    run = fp.Run(problem, method, x0=x0, seed=3).advance(iterations)
    expected = textbook(method, gradient, prox, x0, iterations, seed=3)
    np.testing.assert_allclose(run.x, expected, atol=1e-11)
    np.testing.assert_array_equal(run.x == 0, expected == 0)
    return run


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("method", METHODS)
def test_lazy_steps_follow_the_formula(method, penalty):
    case = linear_problem("sparse", "squared", penalty, intercept=len(penalty) % 2 == 0)
    run = assert_follows_the_formula(METHODS[method], *case, iterations=200)
    assert isinstance(run.state.samples, LazySamples | ScaledSamples)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("method", ["saga", "saga in batches", "svrg", "sg"])
def test_every_loss_follows_the_formula(method, loss, form):
    assert_follows_the_formula(METHODS[method], *linear_problem(form, loss, "elastic net"), 520)


@pytest.mark.parametrize("method", [name for name in METHODS if name[:2] != "sg"])
def test_a_traced_model_follows_the_formula(method):
    assert_follows_the_formula(METHODS[method], *model_problem())


def problem_of(form):
    return (
        model_problem() if form == "model" else linear_problem(form, "logistic", "elastic net")
    )[0]


@pytest.mark.parametrize("form", [*FORMS, "model"])
@pytest.mark.parametrize("method", ["saga", "saga shuffled", "svrg", "svrg in batches", "sg"])
def test_pieces_reading_and_pickling_change_no_bit(method, form, monkeypatch):
    monkeypatch.setattr(base, "_WORK_PER_SLICE", problem_of(form).f.epoch_work / 4)
    whole = fp.Run(problem_of(form), METHODS[method], seed=5).advance(1500)
    run = fp.Run(problem_of(form), METHODS[method], seed=5)
    for count in (1, 59, 0, 421, 7, 1012):
        assert np.isfinite(run.advance(count).x).all()
        run = pickle.loads(pickle.dumps(run))
    np.testing.assert_array_equal(run.x, whole.x)
    assert run.epochs == whole.epochs


@pytest.mark.parametrize("method", ["saga", "svrg"])
def test_ctrl_c_leaves_the_run_usable(method):
    run = fp.Run(problem_of("sparse"), METHODS[method]).advance(1)
    previous = signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGINT))
    signal.setitimer(signal.ITIMER_REAL, 0.02)
    with pytest.raises(KeyboardInterrupt):
        run.advance(10**12)
    signal.signal(signal.SIGALRM, previous)
    again = fp.Run(problem_of("sparse"), METHODS[method]).advance(run.iterations + 5)
    np.testing.assert_array_equal(run.advance(5).x, again.x)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("batch_size", [1, 7])
@pytest.mark.parametrize("sampling", ["random", "shuffle", "cyclic"])
@pytest.mark.parametrize("kind", [fp.SAGA, fp.SVRG])
def test_default_steps_reach_the_optimum(kind, sampling, batch_size, form):
    problem, gradient, prox = linear_problem(form, "squared", "elastic net")
    method = kind(batch_size=batch_size, sampling=sampling)
    x = fp.Run(problem, method).advance(10_000 * N).x
    mean = np.mean([gradient(x, i) for i in range(N)], axis=0)
    np.testing.assert_allclose(prox(x - mean, 1.0), x, atol=1e-3 if sampling == "cyclic" else 1e-12)


def test_single_precision_has_no_noise_floor_above_rounding():
    problem = linear_problem("dense", "squared", "l2", dtype=np.float32)[0]
    x = fp.Run(problem, fp.SAGA(), x0=np.full(D + 1, 1e4)).advance(500 * N).x
    assert x.dtype == np.float32
    wide = linear_problem("dense", "squared", "l2")[0]
    np.testing.assert_allclose(x, fp.Run(wide, fp.SAGA()).advance(500 * N).x, atol=1e-4)


def test_a_penalty_that_is_not_separable_on_sparse_data():
    f = fp.LinearFit(sparse.csr_array(X), SCORES, losses.Squared(), intercept=True)
    x = fp.Run(fp.Problem(f, fp.EuclideanNorm(0.2)), fp.SAGA()).advance(2000 * N).x
    w, slopes = x[:D], 2 * (X @ x[:D] + x[D] - SCORES) / N
    np.testing.assert_allclose(X.T @ slopes, -0.2 * w / np.linalg.norm(w), atol=1e-10)
    assert abs(slopes.sum()) < 1e-10


def test_adam_and_momentum_see_the_gradients_of_a_linear_model():
    problem, gradient, _ = linear_problem("dense", "softmax", "none")
    x0 = np.random.default_rng(2).normal(size=problem.size)
    mean = np.mean([gradient(x0, i) for i in range(5)], axis=0)
    run = fp.Run(problem, fp.Adam(0.1, batch_size=5, sampling="cyclic"), x0=x0).advance(1)
    np.testing.assert_allclose(run.x, x0 - 0.1 * mean / (abs(mean) + 1e-8))
    method = fp.StochasticGradient(0.1, batch_size=5, sampling="cyclic", momentum=0.5)
    np.testing.assert_allclose(fp.Run(problem, method, x0=x0).advance(1).x, x0 - 0.1 * mean)


@pytest.mark.parametrize("method", ["saga", "saga shuffled", "svrg", "svrg in batches"])
@pytest.mark.parametrize("budget", [0.5, 2, 7.5, 40])
def test_solve_keeps_to_its_budget(budget, method):
    result = fp.solve(problem_of("model"), METHODS[method], tol=0, max_epochs=budget, warn=False)
    assert budget - 1.3 <= result.epochs <= budget


@pytest.mark.parametrize(
    ("form", "method", "epochs"),
    [("dense", "saga", 6), ("model", "saga", 6), ("dense", "svrg", 8), ("model", "svrg", 13)],
)
def test_epochs_count_every_gradient(form, method, epochs):
    assert fp.Run(problem_of(form), METHODS[method]).advance(5 * N).epochs == epochs


@pytest.mark.parametrize("form", FORMS)
def test_too_long_a_step_diverges(form):
    run = fp.Run(linear_problem(form, "squared", "l1")[0], fp.SAGA(5.0))
    with pytest.warns(fp.ConvergenceWarning, match="diverged with step 5"):
        run.advance(1000 * N)


def test_refusals(monkeypatch):
    with pytest.raises(fp.NotApplicableError, match="SAGA needs a step on a ModelFit"):
        fp.Run(problem_of("model"), fp.SAGA())
    with pytest.raises(fp.NotApplicableError, match="mean over samples"):
        fp.Run(fp.Problem(fp.Quadratic(np.eye(2))), fp.SVRG())
    for name, value in (("step", 0), ("period", 0), ("batch_size", 1.5), ("sampling", "no")):
        with pytest.raises(ValueError, match=name):
            fp.SVRG(**{name: value})
    monkeypatch.setattr(fp.checks, "memory_limit", lambda: 1e8)
    model = fp.Model(lambda p, x: x @ p["w"], {"w": np.zeros(D)})
    large = fp.ModelFit(model, np.zeros((10**6, D)), np.zeros(10**6), losses.Squared())
    with pytest.raises(ValueError, match=r"table of 1000000 gradients.*Use SVRG"):
        fp.Run(fp.Problem(large), fp.SAGA(0.1))
