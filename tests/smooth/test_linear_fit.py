"""`LinearFit` against the losses' own formulas, and its gaps against known optima."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import approx_fprime

import fastprox as fp
from fastprox.smooth.linear.hessian import add_hessian
from tests.linear_models import FORMS, LOSSES, conic_optimum, mean_loss, sample, with_ones

rng = np.random.default_rng(0)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("loss", LOSSES)
def test_value_gradient_and_hessian_follow_the_formula(loss, form):
    X, y = sample(loss, columns=14)
    weights = rng.integers(0, 4, len(y))
    f = fp.LinearFit(FORMS[form](X), y, LOSSES[loss], intercept=True, sample_weight=weights)
    x = 0.3 * rng.standard_normal(f.size)
    assert f.value(x) == pytest.approx(mean_loss(X, y, loss, *f.split(x), weights), rel=1e-13)
    assert f.gradient(x) == pytest.approx(approx_fprime(x, f.value, 1e-7), abs=1e-5)
    add_hessian(f.design, f.model.at(x).curvatures, 0, len(y), hessian := np.zeros((f.size,) * 2))
    assert hessian == pytest.approx(approx_fprime(x, f.gradient, 1e-7), abs=1e-5)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", [(3001, 70), (35, 6001)])
def test_products_that_are_split_among_threads(form, shape):
    X, y = sample("squared", *shape)
    f = fp.LinearFit(FORMS[form](X), y, LOSSES["squared"])
    for x in (rng.standard_normal(f.size), np.eye(1, f.size, 3)[0]):
        assert f.gradient(x) == pytest.approx(2 * X.T @ (X @ x - y) / len(y))
    assert f.coordinate_lipschitz == pytest.approx(2 * (X**2).mean(axis=0))
    assert f.lipschitz == pytest.approx(2 * np.linalg.norm(X, 2) ** 2 / len(y), rel=1e-5)


@pytest.mark.parametrize(("dtype", "tol"), [(np.float64, 1e-12), (np.float32, 1e-5)])
@pytest.mark.parametrize(
    ("form", "shape"), [("c", (61, 5)), ("c", (30_001, 21)), ("csr", (5001, 70)), ("csc", (61, 20))]
)
@pytest.mark.parametrize("loss", ["logistic", "squared hinge", "softmax"])
def test_the_methods_oracles_give_the_gradient(loss, form, shape, dtype, tol):
    X, y = sample(loss, *shape)
    weights = np.arange(len(y)) % 3
    f = fp.LinearFit(
        FORMS[form](X.astype(dtype)), y, LOSSES[loss], intercept=True, sample_weight=weights
    )
    x = (0.3 * rng.standard_normal(f.size)).astype(dtype)
    f.gradients(x).gradient(x, found := np.empty_like(x))
    assert found == pytest.approx(f.gradient(x), abs=tol)
    partials = f.coordinates(x)
    for i in (2, f.size - 1):
        partials.move(i, 0.25)
        x[i] += 0.25
    assert list(map(partials.partial, range(f.size))) == pytest.approx(f.gradient(x), abs=tol)


@pytest.mark.parametrize("loss", LOSSES)
def test_conjugates_meet_fenchel_young(loss):
    """With equality at the gradient, and as an inequality at another point's gradient."""
    f = fp.LinearFit(*sample(loss), LOSSES[loss])
    here, there = (f.model.at(rng.standard_normal(f.size)) for _ in range(2))

    def excess(slopes, scale):
        return here.value + f.model.loss.dual_terms(here.scores, slopes, scale, np.empty(1))

    bregman = here.value - there.value - (there.slopes * (here.scores - there.scores)).sum()
    assert excess(here.slopes, 1.0) == pytest.approx(0, abs=1e-13)
    assert excess(there.slopes, 1.0) == pytest.approx(bregman)
    assert (excess(here.slopes, -3.0) == np.inf) == (loss != "squared")


def test_extreme_scores_do_not_overflow():
    f = fp.LinearFit([[1.0], [-1.0]], [1, 1], LOSSES["logistic"])
    assert (f.value([1e4]), f.gradient([1e4])[0]) == (5e3, 0.5)


@pytest.mark.parametrize("loss", ["squared", "huber", "squared hinge"])
@pytest.mark.parametrize(("l1", "l2"), [(0.05, 0), (0, 0.05), (0.05, 1e-9), (0, 0)])
def test_gap_bounds_the_error_with_an_intercept_and_an_unpenalised_feature(loss, l1, l2):
    X, y = sample(loss)
    weights = np.r_[0, np.ones(8)]
    f = fp.LinearFit(X, y, LOSSES[loss], intercept=True)
    problem = fp.Problem(f, fp.ElasticNet(l1 * weights, l2 * weights))
    optimum = conic_optimum(with_ones(X), y, loss, np.r_[l1 * weights, 0], np.r_[l2 * weights, 0])
    x = fp.solve(problem, tol=1e-12).x
    assert problem.objective(x) == pytest.approx(optimum, rel=1e-8)
    for size in (1, 1e-1, 1e-2, 1e-3, 1e-4):
        found = problem.certify(x + size * rng.standard_normal(x.size))
        assert found.objective - optimum - 1e-9 <= found.gap <= 100 * size


@pytest.mark.parametrize("loss", ["squared", "logistic", "softmax"])
@pytest.mark.parametrize(
    "method", [fp.AcceleratedProximalGradient(restart=True), fp.CoordinateGradient()], ids=repr
)
def test_textbook_methods_reach_the_same_optimum(loss, method):
    X, y = sample(loss, density=0.2)
    f = fp.LinearFit(sp.csc_array(X), y, LOSSES[loss], intercept=True)
    problem = fp.Problem(f, fp.L1(0.02))
    best = fp.solve(problem, tol=1e-12).objective
    for epochs in (3, 30):
        early = fp.solve(problem, method, max_epochs=epochs, warn=False)
        assert early.objective - best <= early.gap
    assert fp.solve(problem, method).objective == pytest.approx(best, rel=1e-8)


@pytest.mark.parametrize("rows", [20, 400])
def test_proximal_gradient_makes_its_textbook_iterates(rows):
    """On tall data the squared loss goes through its Gram matrix."""
    X, y = sample(rows=rows)
    f, x = fp.LinearFit(X, y, LOSSES["squared"]), np.zeros(9)
    for _ in range(5):
        x = x - 2 * X.T @ (X @ x - y) / rows / f.lipschitz
    assert fp.Run(fp.Problem(f), fp.ProximalGradient()).advance(5).x == pytest.approx(x)
    assert f.strong_convexity == pytest.approx(2 * np.linalg.eigvalsh(X.T @ X / rows)[0], rel=1e-5)


def test_a_norm_that_is_not_separable_has_a_gap_too():
    X, y = sample("logistic")
    problem = fp.Problem(fp.LinearFit(X, y, LOSSES["logistic"], intercept=True), fp.L1Ball(1.5))
    result = fp.solve(problem)
    w, b = problem.f.split(result.x)
    assert abs(w).sum() == pytest.approx(1.5)
    assert result.objective == pytest.approx(mean_loss(X, y, "logistic", w, b))
    rough = problem.certify(0.9 * result.x)
    assert 0 < rough.objective - result.objective <= rough.gap


def test_a_penalty_as_long_as_x_covers_the_intercept():
    f = fp.LinearFit(*sample(), LOSSES["squared"], intercept=True)
    assert not fp.solve(fp.Problem(f, fp.L1(np.full(10, 100.0)))).x.any()
    assert fp.solve(fp.Problem(f, fp.L1(100.0))).x[-1] == pytest.approx(sample()[1].mean())


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        (dict(y=[1.0, 2.0]), ValueError, "y must have one entry for each of X's 3 rows"),
        (dict(y=[1, 2, 3], loss=LOSSES["logistic"]), ValueError, "labels -1 and"),
        (dict(y=[0, 1, 1e15], loss=LOSSES["softmax"]), ValueError, "would not fit in memory"),
        (dict(loss=lambda p, y: p), TypeError, "loss must be one of Squared"),
        (dict(sample_weight=[1, -1, 1]), ValueError, "sample_weight must not be negative"),
        (dict(intercept="yes"), TypeError, "intercept must be True or False"),
    ],
)
def test_bad_input_is_named(changes, error, message):
    with pytest.raises(error, match=message):
        fp.LinearFit(**dict(X=np.eye(3), y=[1, 2, 3], loss=LOSSES["squared"]) | changes)
