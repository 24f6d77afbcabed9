"""SVC against scikit-learn's, and under the conditions that its users bring."""

import multiprocessing
import os
import pickle
import signal
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_limits

from fastprox.estimators import SVC
from tests.svm.oracles import SETTINGS, dual_objective, kernel_values, samples


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def both(X, y, weights=None, tol=1e-9, **settings):
    makers = SVC, sklearn.svm.SVC
    return [make(tol=tol, **settings).fit(X, y, weights) for make in makers]


def weight_checks(_):
    reason = 'it compares to 1e-7, finer than the default tol, and "scale" ignores weights'
    names = (f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse"))
    return dict.fromkeys(names, reason)  # scikit-learn's own SVC fails these two as well


@parametrize_with_checks([SVC(), SVC(kernel="precomputed")], expected_failed_checks=weight_checks)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("n", "classes"), [(120, 2), (200, 4), (1100, 3)])
@pytest.mark.parametrize("density", [None, 0.25])
@pytest.mark.parametrize("kernel", [*SETTINGS, "precomputed"])
def test_agrees_with_scikit_learn(kernel, density, n, classes):
    X, y = samples(n + 50, 12, classes, density=density)
    if kernel == "precomputed":
        X = kernel_values(X, X[:n], **SETTINGS["rbf"])
    settings = SETTINGS.get(kernel, dict(kernel=kernel)) | dict(C=0.5, class_weight={1: 2.0})
    ours, theirs = both(X[:n], y[:n], np.arange(n) % 3 + 0.5, **settings)
    for shape in ("ovr", "ovo"):
        ours.decision_function_shape = theirs.decision_function_shape = shape
        assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=2e-4)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert_allclose(ours.intercept_, theirs.intercept_, atol=2e-4)
    assert_array_equal(ours.class_weight_, theirs.class_weight_)
    assert ours.dual_gap_.max() < 1e-6
    if kernel == "linear":
        assert type(ours.coef_) is type(theirs.coef_)
        assert_allclose(dense(ours.coef_), dense(theirs.coef_), atol=2e-4)
    elif not density:  # alpha is unique
        assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=2e-4)
        for name in ("support_", "n_support_", "support_vectors_"):
            assert_array_equal(getattr(ours, name), getattr(theirs, name), strict=True)
    for name in ("dual_coef_", "support_vectors_"):
        assert type(getattr(ours, name)) is type(getattr(theirs, name))


@pytest.mark.parametrize("C", [1e-4, 0.01, 1, 300])
@pytest.mark.parametrize("n", [60, 400, 1500])
def test_at_the_same_tol_the_objective_is_no_worse_and_the_gap_is_true(n, C):
    X, y = samples(n, seed=n)
    ours, theirs = both(X, y, tol=1e-3, C=C, gamma=0.3)
    own, other = (
        dual_objective(kernel_values(*[m.support_vectors_] * 2, "rbf", 0.3), m.dual_coef_[0])
        for m in (ours, theirs)
    )
    assert own >= other * (1 - 1e-12)
    assert ours.dual_objective_ == pytest.approx([own], rel=1e-11)
    values = kernel_values(X, ours.support_vectors_, "rbf", 0.3) @ ours.dual_coef_[0]
    loss = C * np.maximum(1 - (2 * y - 1) * (values + ours.intercept_), 0).sum()
    primal = loss + values[ours.support_] @ ours.dual_coef_[0] / 2
    assert ours.dual_gap_ == pytest.approx([primal - own], abs=1e-10 * own)


@pytest.mark.parametrize(
    "settings",
    [
        dict(gamma="scale", class_weight="balanced"),
        dict(gamma="auto", break_ties=True, C=30),
        dict(kernel="poly", degree=2, shrinking=False),
        dict(gamma=0.0),
        dict(gamma=2.0, C=np.inf),
    ],
)
def test_other_settings(settings):
    X, y = samples(150, 3, classes=4)
    ours, theirs = both(X, y, np.arange(150) % 2 + 1.0, **settings)
    Z = samples(400, 3, seed=1)[0]
    assert_array_equal(ours.predict(Z), theirs.predict(Z))


def awkward(name):
    X, y = samples(90, 6, classes=3)
    if name == "duplicates with opposite labels":
        return np.vstack([X, X[:40]]), np.r_[y, (y[:40] + 1) % 3]
    if name == "zero rows":
        X[::3] = 0
    elif name == "all zero":
        X[:] = 0
    elif name == "constant features":
        X[:, :2] = 0, 1.5
    elif name == "a class of one":
        y[5] = 3
    elif name == "strings":
        y = np.array(["pear", "apple", "fig"])[y]
    return X, y


@pytest.mark.parametrize("kernel", SETTINGS)
@pytest.mark.parametrize(
    "name",
    [
        "duplicates with opposite labels",
        "zero rows",
        "all zero",
        "constant features",
        "a class of one",
        "strings",
    ],
)
def test_awkward_data(name, kernel):
    X, y = awkward(name)
    ours, theirs = both(X, y, decision_function_shape="ovo", **SETTINGS[kernel])
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=2e-4)
    assert_array_equal(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("kernel", ["rbf", "precomputed"])
def test_zero_weights_drop_samples_and_keep_the_numbering(kernel):
    X, y = samples(120, classes=3)
    weights, plain = np.arange(120) % 3, SVC(gamma=0.3, tol=1e-9)
    repeated = np.repeat(np.arange(120), weights)
    plain.fit(X[repeated], y[repeated])
    given = kernel_values(X, X, "rbf", 0.3) if kernel == "precomputed" else X
    model = SVC(kernel=kernel, gamma=0.3, tol=1e-9).fit(given, y, weights)
    assert set(model.support_) == set(repeated[plain.support_])
    assert_allclose(model.decision_function(given), plain.decision_function(X), atol=1e-7)


def test_a_class_with_no_weight_is_never_predicted():
    X, y = samples(120, classes=3)
    model = SVC(gamma=0.3).fit(X, y, y != 0)
    assert model.n_support_[0] == 0
    assert_array_equal(model.predict(X), SVC(gamma=0.3).fit(X[y > 0], y[y > 0]).predict(X))


@pytest.mark.parametrize(("n", "d", "density"), [(200, 3, None), (1300, 9, None), (300, 30, 0.1)])
def test_an_offset_of_1e8_changes_only_rounding(n, d, density):
    X, y = samples(n, d, density=density)
    moved = dense(X) + 1e8 * (np.arange(d) == 1)
    moved = sparse.csr_array(moved) if density else moved
    near, far = (SVC(gamma=0.3, tol=1e-8).fit(Z, y).decision_function(Z) for Z in (X, moved))
    assert_allclose(far, near, atol=1e-6)


def test_every_form_of_x_gives_the_same_model():
    X, y = samples(150, 30, density=0.1)
    X = X.astype(np.float32).astype(np.float64)
    wide = X.copy()
    wide.indices, wide.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    full = X.toarray()
    full.flags.writeable = False
    forms = [wide, X.tocsc(), X.tocoo(), full, np.asfortranarray(full), full.astype(np.float32)]
    model = SVC(tol=1e-9).fit(X, y)
    expected = model.decision_function(X)
    for form in forms:
        assert_allclose(model.decision_function(form), expected, atol=1e-13)
        assert_allclose(SVC(tol=1e-9).fit(form, y).decision_function(X), expected, atol=1e-7)
    for rows in ([7], [3], range(30), [9]):  # which reuse scratch space where it is large enough
        assert_array_equal(model.decision_function(X[list(rows)]), expected[list(rows)])


def test_many_classes_are_predicted_in_batches():
    X = samples(3000, 3)[0]
    ours, theirs = both(X[:120], np.arange(120) % 40)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-5)
    assert_array_equal(ours.predict(X), theirs.predict(X))


def test_features_unseen_in_training_still_count_in_distances():
    X, y = samples(80, 5000, density=0.001)
    ours, theirs = both(X[:40], y[:40], gamma=0.1)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-6)


def test_unscaled_features_are_solved():
    X, y = load_breast_cancer(return_X_y=True)
    model = SVC(kernel="linear", C=100).fit(X, y)
    w, signs = model.coef_[0], 2 * y - 1
    primal = w @ w / 2 + 100 * np.maximum(1 - signs * (X @ w + model.intercept_), 0).sum()
    assert primal == pytest.approx(abs(model.dual_coef_).sum() - w @ w / 2, rel=1e-3)


def test_a_badly_scaled_polynomial_ends_and_says_so():
    X, y = samples(60, 2)
    with pytest.warns(ConvergenceWarning, match="scale the data"):
        model = SVC(kernel="poly", gamma=1.0).fit(1e3 * X + 1e4, y)
    assert model.fit_status_ == 1 and model.n_iter_[0] <= 10**4 * 60
    assert model.dual_gap_[0] > 1e-3 * abs(model.dual_objective_[0])


@pytest.mark.parametrize("n", [100, 900])
def test_max_iter(n):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = SVC(max_iter=5).fit(*samples(n))
    assert (model.n_iter_[0], model.fit_status_) == (5, 1)


def test_an_indefinite_kernel_fits_but_has_no_gap():
    model = SVC(kernel="poly", degree=2, coef0=-1).fit(*samples(80))
    assert model.fit_status_ == 0 and np.isnan(model.dual_gap_).all()


@pytest.mark.parametrize(("n", "classes"), [(300, 3), (1500, 2)])
def test_warm_start(n, classes):
    X, y = samples(n, classes=classes)
    warm, saved = SVC(warm_start=True, tol=1e-4).fit(X, y), 0
    for C in (1.2, 1.5, 1.3):
        cold = SVC(C=C, tol=1e-4).fit(X, y)
        warm.set_params(C=C).fit(X, y)
        assert_allclose(warm.dual_objective_, cold.dual_objective_, rtol=1e-7)
        saved += cold.n_iter_.sum() - warm.n_iter_.sum()
    assert saved > 0
    assert warm.fit(X, y).n_iter_.sum() == 0
    for Z, z in ((X, y[::-1]), (X[:50], y[:50])):  # other data
        cold = SVC(C=1.3, tol=1e-4).fit(Z, z)
        assert_allclose(warm.fit(Z, z).dual_objective_, cold.dual_objective_, rtol=1e-7)


def test_in_scikit_learns_tools():
    X, y = load_iris(return_X_y=True)
    search = GridSearchCV(make_pipeline(StandardScaler(), SVC()), {"svc__C": [0.001, 3]}, cv=3)
    assert search.fit(X, y).best_params_ == {"svc__C": 3}
    calibrated = pickle.loads(pickle.dumps(CalibratedClassifierCV(SVC(), ensemble=False).fit(X, y)))
    assert np.mean(calibrated.predict_proba(X).argmax(axis=1) == y) > 0.95
    assert cross_val_score(SVC(kernel="precomputed"), X @ X.T, y).mean() > 0.95


def test_verbose_shows_a_bar(capsys):
    SVC(verbose=True).fit(*samples(1200, classes=3))
    assert "100%" in capsys.readouterr().err


def fitted_values(seed):
    X, y = samples(1300, seed=seed)
    return SVC().fit(X, y).decision_function(X)


def test_threads_limits_and_forks_give_the_same_bits():
    with threadpool_limits(1):
        expected = [fitted_values(seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(fitted_values, range(4))), expected)
    if "fork" in multiprocessing.get_all_start_methods():
        fitted_values(0)  # so that helper threads are awake at the fork
        context = multiprocessing.get_context("fork")
        with warnings.catch_warnings(action="ignore"), context.Pool(2) as pool:
            assert_array_equal(pool.map_async(fitted_values, range(4)).get(300), expected)


def test_ctrl_c_leaves_the_last_fit_whole():
    X, y = samples(100)
    model, large = SVC(C=100).fit(X, y), samples(200_000, 8)
    before = model.decision_function(X)
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(*large)
    assert_array_equal(model.decision_function(X), before)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (dict(C=0), "C must be positive"),
        (dict(C="1"), "C must be a number"),
        (dict(kernel="sigmoid"), "kernel must be one of"),
        (dict(kernel=np.dot), "kernel must be one of"),
        (dict(kernel="precomputed"), "must be square"),
        (dict(gamma="wide"), "gamma must be one of"),
        (dict(degree=-1), "degree must not be negative"),
        (dict(tol=0), "tol must be positive"),
        (dict(cache_size=-1), "cache_size must be positive"),
        (dict(max_iter=-2), "max_iter must be at least -1"),
        (dict(class_weight={0: 0}), "one class only"),
        (dict(decision_function_shape="all"), "decision_function_shape must be one of"),
        (dict(shrinking="no"), "shrinking must be True or False"),
    ],
)
def test_bad_settings_are_refused_and_leave_it_unfitted(settings, message):
    model, (X, y) = SVC(**settings), samples(20)
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_a_malformed_sparse_matrix_is_refused():
    X, y = samples(30, 20, density=0.2)
    model = SVC().fit(X, y)
    X.indices[3] = 10**6
    for call in (lambda: model.fit(X, y), lambda: model.predict(X)):
        with pytest.raises(ValueError, match="malformed"):
            call()
