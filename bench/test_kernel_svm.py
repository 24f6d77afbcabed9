"""SVC beside scikit-learn's and Intel's: whole fits from arrays at tol 1e-3, and predictions.

Each peer's benchmark asserts that our dual objective is no worse than its own.
"""

import functools
import tracemalloc
from typing import Any, NamedTuple

import numpy as np
import pytest

from bench.svm_cases import best_form, bundled, classifier, dual_objective, generated, public

SOLVERS = ("fastprox", "scikit-learn", "intelex")


class Case(NamedTuple):
    title: str
    #: A function that gives X and y, or the name of a public set.
    source: Any
    C: float
    gamma: float
    target: float
    full: bool = True
    solvers: tuple = SOLVERS

    @property
    def settings(self):
        return dict(C=self.C, gamma=self.gamma)


GENERATED = Case("generated, 4000 x 20", lambda: generated(4000), 1, 0.02, 3, full=False)
MAGIC = Case("magic04, 19020 x 10", "magic04", 10, 0.1, 3)
LETTER = Case("letter, 26 classes, 20000 x 16", "letter", 10, 0.25, 2)
FITS = [
    Case("generated, 150 x 10", lambda: generated(150, 10), 1, 0.1, 1, full=False),
    Case("iris, 3 classes, 150 x 4", lambda: bundled("iris"), 1, 0.06, 1, full=False),
    Case("digits, 10 classes, 1797 x 64", lambda: bundled("digits"), 10, 0.001, 1, full=False),
    GENERATED,
    Case("svmguide1, 3089 x 4", "svmguide1", 2, 2, 3, full=False),
    Case("spambase, 4601 x 57", "spambase", 10, 1 / 57, 3),
    MAGIC,
    Case("letter, A-M against the rest, 20000 x 16", "letter halves", 10, 0.25, 3),
    # scikit-learn takes ten times as long as intelex here.
    Case("a9a, 32561 x 123", "a9a", 1, 0.05, 3, solvers=("fastprox", "intelex")),
    LETTER,
    Case("sms, sparse 5574 x 50502", "sms", 10, 1, 2),
    Case("spambase at C = 0.01", "spambase", 0.01, 1 / 57, 2),
    Case("spambase at C = 1000", "spambase", 1000, 1 / 57, 2),
]


def entries(cases):
    for case in cases:
        for solver in case.solvers:
            marks = [pytest.mark.full] if case.full or solver == "intelex" else []
            yield pytest.param(case, solver, id=f"{case.title}-{solver}", marks=marks)


@functools.cache
def _loaded(source, folder):
    return public(source, folder) if folder else source()


@pytest.fixture
def data(case, request):
    is_public = isinstance(case.source, str)
    return _loaded(case.source, request.getfixturevalue("data_dir") if is_public else None)


_MODELS, _OBJECTIVES = {}, {}


def fitted(case, solver, X, y):
    if (case, solver) not in _MODELS:
        _MODELS[case, solver] = classifier(solver, **case.settings).fit(best_form(X, solver), y)
    return _MODELS[case, solver]


def judged(case, solver, X, y):
    if (case, solver) not in _OBJECTIVES:
        model = fitted(case, solver, X, y)
        _OBJECTIVES[case, solver] = dual_objective(model, X, y, gamma=case.gamma)
    return _OBJECTIVES[case, solver]


@pytest.mark.parametrize(("case", "solver"), list(entries(FITS)))
def test_fit(case, solver, data, measure):
    (X, y), model = data, classifier(solver, **case.settings)
    given = best_form(X, solver)
    slow = solver != "fastprox" and len(y) > 5000
    _MODELS[case, solver] = measure(
        lambda: model.fit(given, y),
        f"SVC fit, {case.title}",
        solver,
        target=case.target,
        warm_up=(lambda: model.fit(given[::20], y[::20])) if slow else None,
    )
    ours = judged(case, "fastprox", X, y)
    if solver == "fastprox":
        assert model.fit_status_ == 0
        assert model.dual_objective_.sum() == pytest.approx(ours, rel=1e-9)
    else:
        assert ours * (1 - 1e-3) <= judged(case, solver, X, y) <= ours * (1 + 1e-10)


@pytest.mark.parametrize("rows", [1, 5000])
@pytest.mark.parametrize(("case", "solver"), list(entries([GENERATED, MAGIC, LETTER])))
def test_predict(case, solver, rows, data, measure):
    X, y = data
    model, some = fitted(case, solver, X, y), X[np.arange(rows) * 3 % len(X)]
    labels = measure(
        lambda: model.predict(some),
        f"SVC predict, {rows} row(s), {case.title}",
        solver,
        target={"scikit-learn": 1} if rows == 1 else {"intelex": 2},
        warm_up=(lambda: model.predict(some[:9])) if rows > 1 and solver != "fastprox" else None,
    )
    other = fitted(case, "scikit-learn" if solver == "fastprox" else "fastprox", X, y)
    assert np.mean(labels[:500] == other.predict(some[:500])) > 0.995


@pytest.mark.parametrize(
    "rows", [2000, *(pytest.param(n, marks=pytest.mark.full) for n in (20_000, 200_000))]
)
def test_growth(rows, benchmark, record):
    """At the default budget. All that a fit allocates goes through NumPy, so it is traced."""
    X, y = generated(rows)
    classifier("fastprox").fit(*generated(2000))
    model = classifier("fastprox", cache_size=200)
    tracemalloc.start()
    try:
        model.fit(X, y) if rows < 200_000 else benchmark.pedantic(model.fit, (X, y))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    if rows < 200_000:  # tracing slows a short fit
        benchmark.pedantic(model.fit, (X, y), rounds=3)
    record(f"SVC fit at the default budget, {rows} x 20", "fastprox", peak_mb=round(peak / 1e6, 1))
    assert peak < 1e9
    assert model.fit_status_ == 0 and model.dual_gap_[0] < 1e-4 * model.dual_objective_[0]
