"""The methods that `solve` picks for linear models."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

import fastprox as fp
from fastprox.methods.linear import augmented_lagrangian, direct, proximal_newton, working_set
from tests.linear_models import FORMS, LOSSES, conic_optimum, sample, with_ones


def problem_of(X, y, loss, g, **options):
    return fp.Problem(fp.LinearFit(X, y, LOSSES[loss], **{"intercept": True} | options), g)


@pytest.fixture(params=["direct", "iterative"])
def inner(request, monkeypatch):
    """Small problems would otherwise never meet working sets, column sweeps or CG."""
    if request.param == "iterative":
        monkeypatch.setattr(direct, "LARGEST_HESSIAN", 0)


@pytest.mark.usefixtures("inner")
@pytest.mark.parametrize("form", ["c", "csr"])
@pytest.mark.parametrize("loss", ["squared", "huber", "squared hinge"])
@pytest.mark.parametrize(("l1", "l2"), [(0.05, 0), (0, 0.05), (0.03, 0.03)])
def test_optima_agree_with_a_conic_solver(form, loss, l1, l2):
    X, y = sample(loss, rows=40, columns=100)
    problem = problem_of(FORMS[form](X), y, loss, fp.ElasticNet(l1, l2))
    penalised = np.r_[np.ones(100), 0]
    optimum = conic_optimum(with_ones(X), y, loss, l1 * penalised, l2 * penalised)
    for method in (None, fp.ProximalNewton()):
        assert fp.solve(problem, method).objective == pytest.approx(optimum, rel=5e-7)


@pytest.mark.usefixtures("inner")
@pytest.mark.parametrize("loss", ["logistic", "softmax"])
@pytest.mark.parametrize("g", [fp.L1(0.02), fp.SquaredNorm(0.02), fp.Box(-0.1, 0.3)], ids=repr)
@pytest.mark.parametrize("columns", [9, 150])
def test_optimality_conditions_hold(loss, g, columns):
    problem = problem_of(*sample(loss, columns=columns), loss, g)
    result = fp.solve(problem, tol=1e-12)
    w, descent = result.x[: -problem.f.outputs], -problem.f.gradient(result.x)
    assert g.prox(w + descent[: w.size], 1.0) == pytest.approx(w, abs=1e-6)
    assert descent[w.size :] == pytest.approx(0, abs=1e-6)
    assert result.iterations < 40


def test_non_negative_least_squares():
    from scipy.optimize import nnls

    X, y = sample(columns=30)
    result = fp.solve(problem_of(X, y, "squared", fp.NonNegative(), intercept=False), tol=1e-12)
    assert result.x == pytest.approx(nnls(X, y)[0], abs=1e-8)
    assert result.gap is not None


@pytest.mark.parametrize("method", [None, fp.DualCoordinate(), fp.AugmentedLagrangian()], ids=repr)
@pytest.mark.parametrize(("form", "columns"), [("c", 9), ("csc", 9), ("csr", 120)])
@pytest.mark.parametrize("scaling", [0, 2])
def test_linear_svm(method, form, columns, scaling):
    X, y = sample("hinge", columns=columns)
    X[3] = 0
    problem = fp.LinearSVM(FORMS[form](X), y, 0.5, intercept_scaling=scaling)
    result = fp.solve(problem, method)
    augmented = np.column_stack([X, np.full(len(y), scaling)])
    optimum = 0.5 * len(y) * conic_optimum(augmented, y, "hinge", 0, 2 / len(y))
    w, b = problem.primal_solution(result.x)
    primal = (w @ w + (b / (scaling or 1)) ** 2) / 2 + 0.5 * (1 - y * (X @ w + b)).clip(0).sum()
    assert -result.objective == pytest.approx(optimum, rel=5e-7)
    assert primal == pytest.approx(problem.primal_objective(result.x), rel=1e-12)
    assert primal + result.objective == pytest.approx(result.gap, abs=1e-12)


@pytest.mark.parametrize(
    "method", [fp.DualCoordinate(), fp.AugmentedLagrangian(), fp.CoordinateGradient()], ids=repr
)
def test_linear_svm_with_an_offset(method):
    X, y = sample("hinge")
    offset = np.linspace(-2, 2, len(y))
    problem = fp.LinearSVM(X, y, 0.1, offset=offset)
    alpha = fp.solve(problem, method).x
    w, _ = problem.primal_solution(alpha)
    primal = w @ w / 2 + 0.1 * (1 - y * (X @ w + offset)).clip(0).sum()
    assert w == pytest.approx(X.T @ (alpha * y))
    assert primal == pytest.approx(alpha @ (1 - y * offset) - w @ w / 2, rel=1e-7)


def test_near_duplicate_samples_do_not_slow_the_sweeps():
    rng = np.random.default_rng(0)
    X = sp.random_array((3000, 20_000), density=1e-3, rng=rng, format="csr")
    twins = X[:40].copy()
    twins.data *= rng.uniform(0.7, 1.3, twins.nnz)
    y = rng.choice([-1, 1], 3000)
    result = fp.solve(fp.LinearSVM(sp.vstack([X, twins]), np.r_[y, y[:40]]), tol=1e-9)
    assert result.iterations <= 50


def test_coordinate_gradient_on_the_linear_svm():
    X, y = sample("hinge")
    problem = fp.LinearSVM(sp.csr_array(X), y, 0.1, intercept_scaling=1)
    result = fp.solve(problem, fp.CoordinateGradient(), tol=1e-6)
    assert result.objective == pytest.approx(fp.solve(problem).objective, rel=1e-6)


@pytest.mark.parametrize("columns", [9, 120])
def test_svm_on_badly_scaled_features_and_with_a_hard_margin(columns):
    X, y = sample("hinge", columns=columns)
    assert fp.solve(fp.LinearSVM(X * np.geomspace(1e-2, 1e3, columns), y)).iterations < 100
    separable = np.sign(X[:, 0] + X[:, 1] + 0.1)
    problem = fp.LinearSVM(X, separable, 1e10, intercept_scaling=1)
    w, b = problem.primal_solution(fp.solve(problem).x)
    assert (separable * (X @ w + b)).min() == pytest.approx(1)


@pytest.mark.usefixtures("inner")
@pytest.mark.parametrize("form", ["c", "csc"])
@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize("g", [fp.L1(0.02), fp.SquaredNorm(0.02), None], ids=repr)
class TestAwkwardData:
    @pytest.mark.parametrize("constant", [0.0, 0.3])
    def test_a_constant_column_changes_nothing(self, form, loss, g, constant):
        X, y = sample(loss)
        plain = fp.solve(problem_of(X, y, loss, g))
        problem = problem_of(FORMS[form](np.insert(X, 0, constant, axis=1)), y, loss, g)
        for x0 in (None, np.insert(plain.x, 0, 0.01)):
            result = fp.solve(problem, x0=x0)
            assert result.objective == pytest.approx(plain.objective, rel=2e-8)
            assert abs(result.x[0]) <= (0.01 if g is None else 1e-3)

    def test_a_large_offset_only_moves_the_intercept(self, form, loss, g):
        X, y = sample(loss)
        plain = fp.solve(problem_of(X, y, loss, g), tol=1e-12)
        moved = fp.solve(problem_of(FORMS[form](X + 1e8 * np.eye(1, 9)), y, loss, g), tol=1e-12)
        assert moved.x[:-1] == pytest.approx(plain.x[:-1], abs=1e-5)
        assert moved.x[-1] + 1e8 * moved.x[0] == pytest.approx(plain.x[-1], abs=1e-5)

    @pytest.mark.parametrize("unit", [2.0**-100, 2.0**100])
    def test_units_change_nothing(self, form, loss, g, unit):
        X, y = sample(loss)
        plain = fp.solve(problem_of(FORMS[form](X), y, loss, g))
        scaled = g and (unit if isinstance(g, fp.L1) else unit**2) * g
        result = fp.solve(problem_of(FORMS[form](X * unit), y, loss, scaled))
        assert result.x[:-1] * unit == pytest.approx(plain.x[:-1], rel=1e-9)
        assert result.iterations == plain.iterations

    def test_whole_weights_are_repeated_rows(self, form, loss, g):
        X, y = sample(loss)
        counts = np.arange(len(y)) % 4
        weighted = problem_of(FORMS[form](X), y, loss, g, sample_weight=counts)
        repeated = problem_of(X.repeat(counts, axis=0), y.repeat(counts), loss, g)
        expected = fp.solve(repeated, tol=1e-12).x
        assert fp.solve(weighted, tol=1e-12).x == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("target", [0.0, 0.1])
@pytest.mark.parametrize("g", [fp.L1(0.02), fp.SquaredNorm(0.02), None], ids=repr)
@pytest.mark.parametrize("x0", [None, np.ones(10)])
def test_a_constant_target_is_met_exactly(target, g, x0):
    result = fp.solve(problem_of(sample()[0], np.full(61, target), "squared", g), x0=x0)
    assert result.x.tolist() == [0] * 9 + [target]


@pytest.mark.parametrize("columns", [9, 100])
def test_least_squares_with_no_penalty_and_an_exact_fit(columns):
    X = sample(columns=columns)[0]
    y = X @ np.arange(columns) + 3
    result = fp.solve(problem_of(X, y, "squared", fp.L1(0.0)))
    assert with_ones(X) @ result.x == pytest.approx(y, abs=1e-9)


def test_badly_conditioned_least_squares():
    t = np.linspace(1, 2, 50)
    X, y = np.vander(t, 6)[:, :-1], np.sin(5 * t)
    expected = np.linalg.lstsq(with_ones(X), y)[0]
    assert fp.solve(problem_of(X, y, "squared", None), tol=1e-14).x == pytest.approx(
        expected, rel=1e-7
    )


@pytest.mark.parametrize("loss", ["logistic", "softmax"])
def test_separable_classes_with_no_penalty_do_not_converge(loss):
    X = sample()[0]
    problem = problem_of(X, (X[:, 0] + X[:, 1] > 0.1).astype(int), loss, None)
    with pytest.warns(fp.ConvergenceWarning):
        result = fp.solve(problem)
    assert (result.status, result.error) == ("stalled", pytest.approx(1))
    assert np.isfinite(result.x).all()


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_float32_is_certified_to_well_below_its_rounding(loss):
    X, y = sample(loss, columns=20)
    X = (X * np.geomspace(1, 1e5, 20)).astype(np.float32)
    single = fp.solve(problem_of(X, y, loss, fp.L1(0.01)))
    double = fp.solve(problem_of(X.astype(float), y, loss, fp.L1(0.01)))
    assert single.x.dtype == np.float32
    assert single.objective - double.objective - 1e-14 <= single.gap <= 1e-4 * single.objective


@pytest.mark.parametrize("repeats", [False, True])
def test_unsorted_and_repeated_indices(repeats):
    X, y = sample("logistic")
    clean = sp.csr_array(X[:, ::-1])
    parts = clean.data, 8 - clean.indices.astype(np.int64), clean.indptr.astype(np.int64)
    if repeats:
        parts = parts[0].repeat(2) / 2, parts[1].repeat(2), 2 * parts[2]
    messy = sp.csr_array(tuple(part.copy() for part in parts), shape=X.shape)
    for make in (lambda X: problem_of(X, y, "logistic", fp.L1(0.01)), lambda X: fp.LinearSVM(X, y)):
        assert fp.solve(make(messy)).objective == pytest.approx(fp.solve(make(X)).objective)
    assert all(map(np.array_equal, parts, (messy.data, messy.indices, messy.indptr)))


def test_screening_keeps_the_support_and_drops_the_rest():
    problem = problem_of(*sample(columns=500), "squared", fp.L1(0.3))
    x = fp.solve(problem, tol=1e-12).x
    objective = problem.f.objective(problem.g)
    chosen = working_set.choose(objective, objective.model.at(x), np.arange(0)).features
    assert chosen.tolist() == np.flatnonzero(x[:-1]).tolist()


def runs():
    X, y = sample("logistic", rows=300, columns=2100, density=0.05)
    wide = sp.csr_array(X)
    tall = sample("logistic", rows=3000, columns=30)
    yield problem_of(wide, y, "logistic", fp.L1(0.002)), fp.ProximalNewton(1e-12)
    yield problem_of(wide, y, "logistic", fp.SquaredNorm(0.002)), fp.ProximalNewton(1e-12)
    yield problem_of(wide, y, "logistic", fp.SquaredNorm(0.002)), fp.DualCoordinate()
    yield problem_of(*tall, "logistic", fp.L1(0.002)), fp.ProximalNewton()
    yield fp.LinearSVM(wide, y), fp.DualCoordinate(1e-12)
    yield fp.LinearSVM(*tall), fp.AugmentedLagrangian(1e-12)


@pytest.mark.parametrize("case", range(6))
def test_runs_repeat_through_pickling_judging_and_any_count_of_threads(case, monkeypatch):
    for module in (proximal_newton, augmented_lagrangian):  # so that steps are cut in pieces
        monkeypatch.setattr(module, "SLICE", 3e5)
    problem, method = list(runs())[case]
    whole = fp.Run(problem, method, seed=3).advance(12)
    with threadpool_limits(1):
        run = fp.Run(problem, method, seed=3)
        for _ in range(6):
            run = pickle.loads(pickle.dumps(run.advance(2)))
            run.problem.certify(run.x)
    assert np.array_equal(run.x, whole.x)
    assert problem.objective(run.x) < problem.objective(0 * run.x)


@pytest.mark.parametrize("case", range(6))
def test_an_unreachable_tolerance_stalls(case):
    problem, _ = list(runs())[case]
    result = fp.solve(problem, tol=1e-30, warn=False)
    assert result.status == "stalled"
    assert result.error < 1e-10


@pytest.mark.parametrize("method", [fp.ProximalNewton, fp.DualCoordinate, fp.AugmentedLagrangian])
def test_other_problems_are_refused(method):
    with pytest.raises(fp.NotApplicableError, match=f"{method.__name__} needs"):
        fp.Run(fp.Problem(fp.Quadratic(np.eye(2))), method())
