"""Whole fits of linear models to a relative suboptimality of 1e-6, which NumPy judges.

Each solver gets the data in the layout that it works on, and the loosest tolerance that gets there.
"""

import functools
import time
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp

import fastprox as fp
from bench.linear_cases import Case, correlated, public, scattered
from bench.peers import peer

pytestmark = pytest.mark.filterwarnings("ignore")

ACCURACY = 1e-6
TOLERANCES = 10.0 ** -np.arange(1, 13)
# A peer whose fit takes longer, and is still too rough, is left out.
PATIENCE = 3.0
MANY = 1_000_000


def least_squares(module, case, **options):
    if case.l1_ratio == 1:
        return module.Lasso(case.strength, **options)
    return module.ElasticNet(case.strength, l1_ratio=case.l1_ratio, **options)


def ours(case, tol):
    models = peer("fastprox.estimators")
    shared = dict(tol=tol, fit_intercept=case.intercept)
    if case.loss == "squared":
        return least_squares(models, case, **shared)
    if case.loss.endswith("hinge"):
        return models.LinearSVC(loss=case.loss, C=case.C, **shared)
    return models.LogisticRegression(C=case.C, l1_ratio=case.l1_ratio, **shared)


def sklearn(case, tol, **options):
    shared = dict(tol=tol, fit_intercept=case.intercept, max_iter=MANY, random_state=0)
    if case.loss == "squared":
        return least_squares(peer("sklearn.linear_model"), case, **shared, **options)
    if case.loss.endswith("hinge"):
        return peer("sklearn.svm").LinearSVC(loss=case.loss, C=case.C, **shared)
    if case.l1_ratio:  # LIBLINEAR's Newton steps, which may otherwise go on for minutes
        shared["max_iter"] = 50
    model = peer("sklearn.linear_model").LogisticRegression
    return model(C=case.C, l1_ratio=case.l1_ratio, **shared, **options)


def skglm(case, tol):
    module = peer("skglm", "bench-full")
    model = module.Lasso if case.loss == "squared" else module.SparseLogisticRegression
    return model(alpha=case.strength, tol=tol, fit_intercept=case.intercept, max_iter=1000)


def celer(case, tol):
    module = peer("celer", "bench-full")
    if case.loss == "squared":
        return least_squares(module, case, tol=tol, fit_intercept=case.intercept)
    return module.LogisticRegression(C=case.C, tol=tol)


def cyanure(case, tol):
    model = peer("cyanure.estimators", "bench-full").Classifier
    return model(
        loss="logistic",
        lambda_1=case.strength,
        tol=tol,
        fit_intercept=case.intercept,
        duality_gap_interval=2,
        verbose=False,
    )


SOLVERS = {
    "fastprox": ours,
    "scikit-learn": sklearn,
    "scikit-learn Gram": functools.partial(sklearn, precompute=True),
    "LIBLINEAR": functools.partial(sklearn, solver="liblinear"),
    "LIBLINEAR dual": functools.partial(sklearn, solver="liblinear", dual=True),
    "Newton-Cholesky": functools.partial(sklearn, solver="newton-cholesky"),
    "Newton-CG": functools.partial(sklearn, solver="newton-cg"),
    "L-BFGS": functools.partial(sklearn, solver="lbfgs"),
    "skglm": skglm,
    "celer": celer,
    "cyanure": cyanure,
}
HEAVY = ("skglm", "celer", "cyanure")
LASSO = ("scikit-learn", "skglm", "celer")
TALL = ("Newton-Cholesky", "Newton-CG", "L-BFGS", "LIBLINEAR", "cyanure")
WIDE = ("Newton-CG", "L-BFGS", "LIBLINEAR", "LIBLINEAR dual", "cyanure")
SPARSE = ("LIBLINEAR", "skglm", "celer")
GENERATED = {"generated 100 x 5000": (100, 5000), "generated 20000 x 20": (20000, 20)}

# The title, loss, whether the penalty is L1, the data, C or alpha_max / alpha, and the peers.
ROWS = [
    ("Lasso", "squared", True, "generated 100 x 5000", 100, LASSO),
    ("Lasso", "squared", True, "leukemia", 100, LASSO),
    ("Lasso", "squared", True, "sms", 100, LASSO),
    ("L2 logistic", "logistic", False, "generated 20000 x 20", 1, TALL),
    ("L2 logistic", "logistic", False, "a9a", 1, TALL),
    ("L2 logistic", "logistic", False, "magic04", 1, TALL),
    ("L2 logistic", "logistic", False, "sms", 100, WIDE),
    ("L1 logistic", "logistic", True, "leukemia", 1, SPARSE),
    ("L1 logistic", "logistic", True, "a9a", 1, SPARSE),
    ("L1 logistic", "logistic", True, "sms", 10, SPARSE),
    ("Multinomial logistic", "softmax", False, "letter", 1, TALL[:3]),
    ("Hinge SVM", "hinge", False, "a9a", 1, ("LIBLINEAR",)),
    ("Hinge SVM", "hinge", False, "magic04", 1, ("LIBLINEAR",)),
    ("Hinge SVM", "hinge", False, "sms", 1, ("LIBLINEAR",)),
]


def entries():
    for title, loss, sparse, data, level, peers in ROWS:
        for intercept in (False, True):
            setting = f"alpha_max / {level}" if loss == "squared" else f"C = {level}"
            name = f"{title}, {data}, {setting}" + ", with intercept" * intercept
            for solver in ("fastprox", *peers):
                # These penalise the logistic intercept, or have none: another objective.
                if intercept and loss == "logistic" and solver.startswith(("LIBLINEAR", "celer")):
                    continue
                quick = data in GENERATED and solver not in HEAVY and not intercept
                yield pytest.param(
                    name,
                    (loss, sparse, data, level, intercept),
                    solver,
                    id=f"{title}-{data}-{'intercept' if intercept else 'plain'}-{solver}".replace(
                        " ", "_"
                    ),
                    marks=() if quick else pytest.mark.full,
                )


def load(request, data):
    if data in GENERATED:
        return correlated(*GENERATED[data])
    return public(data, request.getfixturevalue("data_dir"))


def by_columns(X):
    return X.tocsc() if sp.issparse(X) else np.asfortranarray(X)


def alpha_max(X, y, intercept):
    return abs(X.T @ (y - intercept * y.mean())).max() / len(y)


def loosest(fit, is_accurate, is_peer):
    """The loosest tolerance at which `fit` is accurate, and the seconds that it then took."""
    for tol in TOLERANCES:
        began = time.perf_counter()
        result = fit(tol)
        seconds = time.perf_counter() - began
        if is_accurate(result):
            return tol, seconds
        if seconds > PATIENCE and tol < TOLERANCES[0]:  # the first may have been compiling
            break
    (pytest.skip if is_peer else pytest.fail)(
        f"not accurate enough at tol={tol:g}, after {seconds:.2f} s"
    )


def race(measure, name, solver, fit, is_accurate, budget=0.2, **notes):
    tol, seconds = loosest(fit, is_accurate, solver != "fastprox")
    result = measure(
        lambda: fit(tol),
        name,
        solver,
        warm_up=(lambda: None) if seconds > 0.3 and solver != "fastprox" else None,
        budget=budget,
        tol=tol,
        **notes,
    )
    assert is_accurate(result)


_bounds = {}


@pytest.mark.parametrize(("name", "setting", "solver"), list(entries()))
def test_fit(request, measure, name, setting, solver):
    loss, sparse, data, level, intercept = setting
    X, y = load(request, data)
    strength = alpha_max(X, y, intercept) / level if loss == "squared" else 1 / (level * len(y))
    case = Case(X, y, loss, float(sparse), strength, intercept)
    if setting not in _bounds:
        tol = 1e-10 if sparse else 1e-15
        _bounds[setting] = case.lower_bound(lambda: ours(case, tol).fit(X, y))
    wants_rows = solver == "LIBLINEAR" or (solver == "fastprox" and len(y) > X.shape[1])
    given = by_columns(X) if sparse and not wants_rows else X
    race(
        measure,
        name,
        solver,
        lambda tol: SOLVERS[solver](case, tol).fit(given, y),
        lambda m: (
            case.objective(m.coef_, getattr(m, "intercept_", 0))
            <= _bounds[setting] * (1 + ACCURACY)
        ),
        target=2,
    )


def our_path(X, y, alphas, tol):
    f = fp.LinearFit(X, y, fp.losses.Squared())
    return fp.regularisation_path(f, fp.L1(2.0), alphas, tol=tol).coefficients


def sklearn_path(X, y, alphas, tol):
    return peer("sklearn.linear_model").lasso_path(X, y, alphas=alphas, tol=tol, max_iter=MANY)[1].T


def celer_path(X, y, alphas, tol):
    return peer("celer", "bench-full").celer_path(X, y, "lasso", alphas=alphas, tol=tol)[1].T


def skglm_path(X, y, alphas, tol):
    model = peer("skglm", "bench-full").Lasso(tol=tol, fit_intercept=False, max_iter=1000)
    return model.path(X, y, alphas)[1].T


PATHS = {
    "fastprox": our_path,
    "scikit-learn": sklearn_path,
    "celer": celer_path,
    "skglm": skglm_path,
}


@pytest.mark.full
@pytest.mark.parametrize("solver", PATHS)
@pytest.mark.parametrize("data", ["leukemia", "sms", "generated 20000 x 20"])
def test_path(request, measure, data, solver):
    X, y = load(request, data)
    X, alphas = by_columns(X), alpha_max(X, y, False) * np.geomspace(1, 0.01, 100)
    cases = [Case(X, y, "squared", 1.0, alpha, False) for alpha in alphas]
    if data not in _bounds:
        tight = our_path(X, y, alphas, 1e-10)
        _bounds[data] = [case.dual_value(w, 0.0) for case, w in zip(cases, tight, strict=True)]

    def is_accurate(path):
        triples = zip(cases[::-1], path[::-1], _bounds[data][::-1], strict=True)
        return all(case.objective(w, 0.0) <= bound * (1 + ACCURACY) for case, w, bound in triples)

    name = f"Lasso path, {data}, 100 values down to alpha_max / 100"
    race(measure, name, solver, lambda tol: PATHS[solver](X, y, alphas, tol), is_accurate, target=2)


@pytest.fixture(scope="module")
def huge():
    return scattered(1_000_000, 20)


@pytest.mark.full
@pytest.mark.parametrize("title", ["Lasso", "L2 logistic", "Hinge SVM"])
def test_memory(benchmark, record, huge, title):
    """The peak counts the data itself."""
    X, y = huge
    loss = {"Lasso": "squared", "L2 logistic": "logistic", "Hinge SVM": "hinge"}[title]
    strength = alpha_max(X, y, True) / 5 if loss == "squared" else 1 / len(y)
    case = Case(X, y, loss, float(loss == "squared"), strength, True)
    ours(case, 1e-2).fit(X[:2000], y[:2000])  # compiles
    size = X.data.nbytes + X.indices.nbytes + X.indptr.nbytes
    tracemalloc.start()
    model = benchmark.pedantic(lambda: ours(case, ACCURACY).fit(X, y), rounds=1)
    peak = size + tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    name = f"{title}, generated 1,000,000 x 1,000,000 with 20 million nonzeros"
    record(name, "fastprox", peak_mb=round(peak / 1e6), data_mb=round(size / 1e6))
    value = case.objective(model.coef_, model.intercept_)
    assert model.dual_gap_ <= 1.01 * ACCURACY * value / (1 if loss == "squared" else strength)
    assert peak <= 3 * size
