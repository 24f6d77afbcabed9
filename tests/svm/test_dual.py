"""The dual SVM from data: the study's answers, independent solvers, and refusals."""

import numpy as np
import pytest
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import LinearConstraint, minimize

import fastprox as fp
from tests.svm.oracles import SETTINGS, kernel_values, samples


@pytest.mark.parametrize("store", [True, False])
def test_the_study(study_svm, store):
    problem = fp.DualSVM(study_svm.X, study_svm.y, 0.001, gamma=2.0, store=store)
    assert_allclose(problem.f.Q, study_svm.Q, rtol=1e-14)
    result = fp.solve(problem, tol=1e-13)
    nu = result.x
    assert result.objective == pytest.approx(-0.271673187164939, abs=1e-13)
    assert (np.sum(nu == 0), np.sum(nu == -1 / 500)) == (262, 143)
    assert abs(problem.gap(nu)) < 1e-13
    assert np.mean(problem.predict(nu) == study_svm.y) == 0.946


@pytest.mark.parametrize("intercept", [False, True])
def test_w_solves_the_primal(intercept):
    (X, y), lam = samples(40, 3), 0.05
    margins = (2 * y - 1)[:, None] * np.c_[X, np.full(40, intercept)]
    primal = minimize(  # over w, b and the slacks
        lambda z: lam / 2 * z[:3] @ z[:3] + z[4:].mean(),
        np.r_[np.zeros(4), np.ones(40)],
        jac=lambda z: np.r_[lam * z[:3], 0, np.full(40, 1 / 40)],
        bounds=[(None, None)] * 4 + [(0, None)] * 40,
        constraints=LinearConstraint(np.c_[margins, np.eye(40)], lb=1),
        method="SLSQP",
        options=dict(ftol=1e-15, maxiter=1000),
    )
    problem = fp.DualSVM(X, y, lam, "linear", intercept=intercept, store=False)
    nu = fp.solve(problem, tol=1e-13).x
    assert_allclose(problem.primal_solution(nu), primal.x[:3], atol=1e-6)
    assert problem.primal_objective(nu) == pytest.approx(primal.fun, abs=1e-9)


@pytest.mark.parametrize("store", [True, False])
@pytest.mark.parametrize("density", [None, 0.25])
@pytest.mark.parametrize("kernel", [*SETTINGS, "precomputed"])
def test_with_an_intercept_it_is_libsvm(kernel, density, store):
    X, y = samples(260, 8, density=density)
    settings, weights = SETTINGS.get(kernel, dict(kernel=kernel)), np.arange(200) % 3 + 0.5
    if kernel == "precomputed":
        X = kernel_values(X, X[:200], **SETTINGS["rbf"])
    lam = 1 / (2 * weights.sum())
    problem = fp.DualSVM(
        X[:200], y[:200], lam, intercept=True, sample_weight=weights, store=store, **settings
    )
    nu = fp.solve(problem, tol=1e-12).x
    peer = sklearn.svm.SVC(C=2, tol=1e-9, **settings).fit(X[:200], y[:200], weights)
    assert_allclose(problem.decision_function(nu, X), peer.decision_function(X), atol=2e-4)
    assert_allclose(problem.decision_function(nu), problem.decision_function(nu, X[:200]), 0, 1e-10)


@pytest.mark.parametrize("intercept", [False, True])
def test_the_gap_is_the_certificates_at_any_feasible_point(intercept):
    X, y = samples(90)
    problem = fp.DualSVM(X, y, 0.01, intercept=intercept, sample_weight=np.arange(90) % 4)
    nu = problem.g.prox(-np.random.default_rng(0).random(90) / 90, 1e-30)
    assert problem.gap(nu) == pytest.approx(problem.certify(nu).gap, rel=1e-10)


@pytest.mark.parametrize(
    ("method", "intercept"),
    [(fp.AcceleratedProximalGradient(), True), (fp.CoordinateGradient(), False)],
)
def test_textbook_methods_make_the_same_iterates_without_a_stored_q(method, intercept):
    X, y = samples(150, 30)
    runs = [
        fp.Run(fp.DualSVM(X, y, 0.01, gamma=0.03, intercept=intercept, **storage), method)
        for storage in (dict(store=True), dict(cache_size=0.05))
    ]
    stored, on_demand = (run.advance(400).x for run in runs)
    assert stored.any()
    assert_allclose(on_demand, stored, rtol=0, atol=1e-12)


def test_coordinate_gradient_refuses_an_intercept():
    with pytest.raises(fp.NotApplicableError, match="not separable"):
        fp.Run(fp.DualSVM(*samples(20), 0.1, intercept=True), fp.CoordinateGradient())


@pytest.mark.parametrize("labels", [("no", "yes"), (-7, 3), (0.25, 0.5), (False, True)])
def test_any_two_labels(labels):
    X, y = samples(50)
    plain, named = (fp.DualSVM(X, z, 0.01, store=False) for z in (y, np.array(labels)[y]))
    nu = fp.solve(named).x
    assert_array_equal(named.predict(nu, X), np.array(labels)[plain.predict(nu)])


@pytest.mark.parametrize("store", [True, False])
def test_float32(store):
    X, y = samples(200)
    result = fp.solve(fp.DualSVM(X, y, 0.01, intercept=True, store=store, dtype=np.float32))
    assert result.x.dtype == np.float32
    exact = fp.solve(fp.DualSVM(X, y, 0.01, intercept=True))
    assert result.objective == pytest.approx(exact.objective, rel=1e-4)


@pytest.mark.parametrize("kernel", ["rbf", "precomputed"])
def test_later_changes_to_x_do_not_reach_the_problem(kernel):
    X, y = samples(30)
    X = kernel_values(X, X, "rbf") if kernel == "precomputed" else X
    problem = fp.DualSVM(X, y, 0.1, kernel, store=False)
    before = problem.f.Q
    X[:] = 0
    assert_array_equal(problem.f.Q, before)


X4, Y4 = np.arange(8.0).reshape(4, 2), [0, 1, 0, 1]
NOT_DEFINITE = 1.9 * np.eye(4) - 0.9


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (dict(y=[1, 1, 1, 1]), "one class only"),
        (dict(y=[0, 1, 2, 2]), "two classes, got 3"),
        (dict(y=[0, 1, np.nan, 1]), "y contains NaN"),
        (dict(y=[0, 1]), "y must have shape"),
        (dict(lam=0), "lam must be positive"),
        (dict(lam=1e-320), "lam is too small"),
        (dict(X=X4 * np.nan), "X contains NaN"),
        (dict(X=X4 * 1e200, kernel="poly"), "overflow"),
        (dict(kernel="sigmoid"), "kernel must be one of"),
        (dict(gamma=-1), "gamma must not be negative"),
        (dict(kernel="poly", degree=2.5), "degree must be a whole number"),
        (dict(kernel="poly", coef0=-1), "indefinite"),
        (dict(kernel="precomputed"), "must be square"),
        (dict(kernel="precomputed", X=np.tril(np.ones((4, 4)))), "asymmetric"),
        (dict(kernel="precomputed", X=2 - np.eye(4)), "indefinite"),
        (dict(kernel="precomputed", X=NOT_DEFINITE, store=False), "indefinite"),
        (dict(sample_weight=[1, 0, 1, 0]), "one class only"),
        (dict(sample_weight=[1, -1, 1, 1]), "must not be negative"),
        (dict(cache_size=0), "cache_size must be positive"),
        (dict(dtype=int), "dtype must be"),
        (dict(X=np.zeros((10**6, 1)), y=np.arange(10**6) % 2, store=True), "would not fit"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises(ValueError, match=message):
        fp.DualSVM(**dict(X=X4, y=Y4, lam=1.0) | changes)


def test_refusals_in_prediction():
    problem = fp.DualSVM(X4, Y4, 1.0)
    with pytest.raises(ValueError, match="linear kernel only"):
        problem.primal_solution(np.zeros(4))
    with pytest.raises(ValueError, match="X must have 2 columns"):
        problem.predict(np.zeros(4), np.ones((3, 5)))
    with pytest.raises(ValueError, match="nu must have shape"):
        problem.gap(np.zeros(5))
