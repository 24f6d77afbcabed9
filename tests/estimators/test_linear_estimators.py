"""The linear estimators against scikit-learn's own."""

import signal
import time

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn import linear_model, svm
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

from fastprox.estimators import ElasticNet, Lasso, LassoCV, LinearSVC, LogisticRegression
from tests.helpers import run_python
from tests.linear_models import conic_optimum, sample, with_ones

TIGHT = dict(tol=1e-12, max_iter=10**6)
WEIGHTS = np.arange(61) % 3 + 0.5


def assert_same_fit(ours, theirs, X, y, **fitting):
    ours.fit(X, y, **fitting), theirs.fit(X, y, **fitting)
    assert np.shape(ours.coef_) == np.shape(theirs.coef_)
    assert ours.coef_ == pytest.approx(theirs.coef_, abs=2e-5)
    assert np.ravel(ours.intercept_ - theirs.intercept_) == pytest.approx(0, abs=2e-5)
    assert ours.predict(X) == pytest.approx(theirs.predict(X), abs=1e-4)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [Lasso(), ElasticNet(), LassoCV(alphas=5), LogisticRegression(), LinearSVC()],
    ids=repr,
)
def test_estimator_checks(estimator):
    outcomes = check_estimator(estimator, on_fail=None)
    assert len(outcomes) > 50
    assert [(o["check_name"], o["exception"]) for o in outcomes if o["status"] == "failed"] == []


@pytest.mark.parametrize("form", [np.array, sp.csc_array])
@pytest.mark.parametrize(
    "options", [{}, dict(fit_intercept=False), dict(positive=True), dict(l1_ratio=1.0)]
)
def test_elastic_net(form, options):
    X, y = sample()
    pair = ElasticNet(0.1, **options, **TIGHT), linear_model.ElasticNet(0.1, **options, **TIGHT)
    assert_same_fit(*pair, form(X), y, sample_weight=WEIGHTS)
    for targets in (y[:, None], np.column_stack([y, X[:, 0]])):
        assert_same_fit(*pair, form(X), targets)


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
@pytest.mark.parametrize("options", [dict(alphas=15), dict(alphas=[0.01, 1, 0.1], positive=True)])
def test_lasso_cv(form, options):
    X, y = sample()
    ours, theirs = LassoCV(**options, **TIGHT), linear_model.LassoCV(**options, **TIGHT)
    assert_same_fit(ours, theirs, form(X), y, sample_weight=WEIGHTS)
    assert ours.alphas_ == pytest.approx(theirs.alphas_)
    assert ours.mse_path_ == pytest.approx(theirs.mse_path_, rel=1e-5)


@pytest.mark.parametrize("loss", ["logistic", "softmax"])
@pytest.mark.parametrize(
    "options",
    [
        dict(solver="newton-cg", class_weight="balanced"),
        dict(solver="newton-cg", C=np.inf, fit_intercept=False),
        dict(solver="saga", l1_ratio=0.5, C=0.3, random_state=0),
    ],
)
def test_logistic_regression(loss, options):
    X, y = sample(loss)
    ours = LogisticRegression(**options, **TIGHT)
    theirs = linear_model.LogisticRegression(**options, **TIGHT | dict(tol=1e-9))
    assert_same_fit(ours, theirs, X, y, sample_weight=WEIGHTS)
    assert ours.predict_proba(X) == pytest.approx(theirs.predict_proba(X), abs=1e-5)
    assert ours.predict_log_proba(X) == pytest.approx(np.log(ours.predict_proba(X)))


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_liblinear_penalises_the_intercept(l1_ratio):
    options = dict(solver="liblinear", l1_ratio=l1_ratio, intercept_scaling=3, random_state=0)
    theirs = linear_model.LogisticRegression(**options, tol=1e-8)
    assert_same_fit(LogisticRegression(**options, **TIGHT), theirs, *sample("logistic"))


@pytest.mark.parametrize("labels", ["hinge", "softmax"])
@pytest.mark.parametrize("kind", [{}, dict(loss="hinge"), dict(penalty="l1")])
def test_linear_svc(labels, kind):
    options = dict(C=0.3, intercept_scaling=2, class_weight={1: 2.0}, random_state=0, **kind)
    theirs = svm.LinearSVC(**options, dual="penalty" not in kind, **TIGHT | dict(tol=1e-9))
    assert_same_fit(LinearSVC(**options, **TIGHT), theirs, *sample(labels))


@pytest.mark.parametrize(
    ("estimator", "loss", "power"),
    [
        (Lasso(0.05), "squared", 1),
        (LogisticRegression(), "softmax", 2),
        (LinearSVC(loss="hinge"), "hinge", 2),
    ],
)
def test_penalty_weights_are_rescaled_features(estimator, loss, power):
    X, y = sample(loss)
    units, estimator = np.linspace(0.5, 3, 9), clone(estimator).set_params(tol=1e-12)
    expected = estimator.fit(X / units, y).coef_ / units
    found = estimator.set_params(penalty_weights=units**power).fit(sp.csr_array(X), y).coef_
    assert found == pytest.approx(expected, abs=1e-5)


def test_the_gap_is_in_the_units_of_the_objective():
    X, y = sample("logistic")

    def objective(model):
        w = model.coef_[0]
        return 5 * np.logaddexp(0, -y * model.decision_function(X)).sum() + w @ w / 2

    rough, best = (LogisticRegression(C=5, tol=tol).fit(X, y) for tol in (0.1, 1e-13))
    assert 0 < objective(rough) - objective(best) <= rough.dual_gap_ <= 0.1 * objective(rough)


@pytest.mark.parametrize("estimator", [Lasso(0.05), LogisticRegression(l1_ratio=1)], ids=repr)
def test_a_warm_start_on_changed_data(estimator):
    warm = clone(estimator).set_params(warm_start=True, tol=1e-12).fit(*sample("logistic"))
    X, y = sample("logistic", seed=1)
    X[:, 1] = 0
    for changed in (X * 1e3, X, X[:, :5]):
        assert warm.fit(changed, y).coef_ == pytest.approx(
            clone(warm).fit(changed, y).coef_, abs=1e-6
        )
    assert np.max(warm.fit(X[:, :5], y).n_iter_) == 1


def test_frames_string_labels_and_float32():
    X, y = sample("logistic")
    frame, labels = (
        pd.DataFrame(X.astype(np.float32), columns=list("abcdefghi")),
        np.array(["n", "y"]),
    )
    model = LogisticRegression().fit(frame, pd.Series(labels[(y > 0) * 1]))
    assert model.coef_.dtype == model.predict_proba(frame).dtype == np.float32
    assert (model.predict(frame) == labels[(y > 0) * 1]).mean() > 0.8
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(frame.iloc[:, ::-1])


def test_falling_short_warns_in_scikit_learns_terms():
    with pytest.warns(ConvergenceWarning, match="Raise max_iter,"):
        LogisticRegression(max_iter=1).fit(*sample("logistic"))
    with pytest.warns(ConvergenceWarning, match="classes are separable"):
        LogisticRegression(C=np.inf).fit([[-1.0], [1.0], [2.0]], [0, 1, 1])


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (Lasso(-1), "alpha must not be negative"),
        (ElasticNet(l1_ratio=2), "l1_ratio must be between 0 and 1"),
        (Lasso(penalty_weights=[1, 2]), r"penalty_weights must have shape \(9,\)"),
        (LassoCV(alphas=[-1]), "alphas must not be negative"),
        (LogisticRegression(C=0), "C must be positive"),
        (LogisticRegression(alpha=2, C=2), "alpha or C, not both"),
        (LinearSVC(penalty="l1", loss="hinge"), "needs loss='squared_hinge'"),
        (LinearSVC(multi_class="crammer_singer"), "multi_class must be one of 'ovr'"),
    ],
)
def test_bad_parameters_are_named(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(*sample("logistic"))


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")
@pytest.mark.parametrize(
    "estimator",
    [Lasso(1e-4), ElasticNet(1e-4), LassoCV(), LogisticRegression(), LinearSVC(loss="hinge")],
    ids=repr,
)
def test_ctrl_c_stops_a_fit_and_keeps_the_last_one(estimator):
    X, y = sample("logistic", rows=300, columns=200)
    estimator = clone(estimator).set_params(tol=1e-2).fit(X[:, :20], y)
    before, sent = estimator.coef_.copy(), []

    def interrupt(*_):
        sent.append(time.process_time())
        signal.raise_signal(signal.SIGINT)

    previous = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    try:
        with pytest.raises(KeyboardInterrupt):
            estimator.set_params(tol=0, max_iter=10**9).fit(X[:, :20], y)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert time.process_time() - sent[0] < 1
    assert np.array_equal(estimator.coef_, before)


def test_a_missing_scikit_learn_names_the_extra():
    code = """
        import sys
        sys.modules["sklearn"] = None
        try:
            import fastprox.estimators
        except ImportError as error:
            print(error)
    """
    assert 'pip install ".[sklearn]"' in run_python(code)


@pytest.mark.parametrize("tol", [1e-2, 1e-8])
@pytest.mark.parametrize("C", [1e-4, 1.0, 100.0])
@pytest.mark.parametrize(
    ("form", "columns", "free"), [(np.array, 9, 2), (np.array, 9, 9), (sp.csr_array, 120, 3)]
)
def test_the_hinge_with_unpenalised_features(form, columns, free, C, tol):
    X, y = sample("hinge", columns=columns)
    X[:, 0] = 1e3 * X[:, 0] + 500
    weights = np.r_[np.zeros(free), np.linspace(0.5, 2, columns - free)]
    model = LinearSVC(loss="hinge", C=C, tol=tol, penalty_weights=weights).fit(form(X), y)
    ridge, w = np.append(weights, 1), np.append(model.coef_, model.intercept_)
    optimum = C * len(y) * conic_optimum(with_ones(X), y, "hinge", 0, ridge / (C * len(y)))
    objective = ridge @ w**2 / 2 + C * (1 - y * model.decision_function(X)).clip(0).sum()
    assert objective - optimum <= model.dual_gap_ + 1e-9 * optimum
    assert model.dual_gap_ <= tol * objective


@pytest.mark.parametrize(("alpha", "C"), [(4.0, 0.25), (0.0, np.inf)])
def test_alpha_is_the_inverse_of_c(alpha, C):
    X, y = sample("logistic")
    by_alpha, by_c = LogisticRegression(alpha=alpha, solver="auto"), LogisticRegression(C=C)
    assert np.array_equal(by_alpha.fit(X, y).coef_, by_c.fit(X, y).coef_)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("loss", ["logistic", "softmax"])
def test_sparse_scores_are_the_dense_ones(loss, dtype):
    X, y = sample(loss, rows=20_001)
    X = X.astype(dtype)
    model = LogisticRegression().fit(X[:99], y[:99])
    found = model.decision_function(sp.csr_array(X))
    assert found.dtype == dtype
    np.testing.assert_allclose(found, model.decision_function(X), atol=100 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    ("part", "value", "cause"),
    [
        ("indices", 9, "index 9"),
        ("indices", -1, "index -1"),
        ("indptr", 10**6, "never fall"),
        ("indptr", -5, "never fall"),
        ("data", np.nan, "NaN"),
        ("data", np.inf, "infinity"),
    ],
)
def test_a_faulty_sparse_matrix_is_not_scored(part, value, cause):
    X, y = sample()
    model, X = Lasso(100.0).fit(X, y), sp.csr_array(X)
    getattr(X, part)[3] = value
    with pytest.raises(ValueError, match=cause):
        model.predict(X)


def test_unpenalised_features_that_separate_the_classes():
    X, _ = sample("hinge")
    X[:, 1] = 0
    weights = np.arange(9) > 1
    model = LinearSVC(loss="hinge", penalty_weights=weights).fit(X, y := X[:, 0] > 0.1)
    assert model.score(X, y) == 1
