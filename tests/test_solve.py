"""`converged` is earned, and every other ending has its own status."""

import numpy as np
import pytest
from scipy import optimize

import fastprox as fp
from tests.helpers import random_quadratic

METHODS = [
    None,
    fp.ProximalGradient(),
    fp.AcceleratedProximalGradient(),
    fp.AcceleratedProximalGradient(restart=True),
    fp.CoordinateGradient(),
    fp.CoordinateGradient("global", "cyclic"),
]
every_method = pytest.mark.parametrize("method", METHODS, ids=repr)


@every_method
@pytest.mark.parametrize(
    ("Q", "q", "g", "x0", "best"),
    [
        pytest.param([[2]], [-4], None, None, -4, id="n = 1"),
        pytest.param(np.diag([1, 0]), [-1, 1], fp.Box(-2, 2), None, -2.5, id="Q_ii = 0"),
        pytest.param(np.diag([1, 0]), [-3, 0.5], fp.L1(1), [4, 4], -2, id="Q_ii = 0 with L1"),
        pytest.param(np.zeros((2, 2)), [1, -1], fp.Box(-1, 3), None, -4, id="Q = 0"),
        pytest.param(np.ones((3, 3)), [-1, -1, -1], None, None, -0.5, id="duplicate rows"),
        pytest.param(np.ones((2, 2)), [-1, -2], fp.Box(0, 5), None, -2, id="singular"),
        pytest.param(np.eye(2), [1, -1], fp.Box(0, np.inf), None, -0.5, id="infinite bounds"),
        pytest.param(
            [[2, 1], [1, 3]], [-1, 0.3], fp.Box(-1e15, 1e15), None, -0.378, id="far bounds"
        ),
        pytest.param(np.eye(2), [1, -9], fp.Box(0, 1), [50, -50], -8.5, id="infeasible start"),
        pytest.param(np.eye(2), None, fp.Hinge(0.5), None, 0.75, id="hinge"),
        pytest.param(np.eye(2), [2, 0], fp.SquaredNorm(3), None, -0.5, id="squared norm"),
        pytest.param([[2, 1], [1, 3]], None, None, [1, 1], 0, id="optimum at zero"),
        pytest.param([[2, 1], [1, 3]], None, fp.Box(-1, 1), [1, 1], 0, id="zero in a box"),
        pytest.param(np.eye(2), [1, 1], fp.Box(2, 2), None, 8, id="one feasible point"),
    ],
)
def test_awkward_problems_are_solved(Q, q, g, x0, best, method):
    result = fp.solve(fp.Problem(fp.Quadratic(Q, q), g), method, x0=x0)
    assert result.converged
    assert result.objective == pytest.approx(best, rel=1e-8, abs=1e-13)


@every_method
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_gap_bounds_the_true_suboptimality(method, dtype):
    Q, q = random_quadratic(40, dtype=dtype)
    root = np.linalg.cholesky(Q.astype(float)).T
    best = optimize.lsq_linear(root, -np.linalg.solve(root.T, q), (-0.1, 0.3), method="bvls").x
    problem = fp.Problem(fp.Quadratic(Q, q), fp.Box(-0.1, 0.3))
    for tol in (1e-2, None):
        result = fp.solve(problem, method, tol=tol)
        assert result.x.dtype == dtype
        assert result.objective - problem.objective(best) <= result.gap + 1e-15
        assert result.gap <= result.tol * abs(result.objective)
        assert problem.certify(result.x) == fp.Certificate(
            result.objective, result.gap, result.error
        )


@every_method
@pytest.mark.parametrize("term", [fp.L1, lambda w: None, lambda w: fp.Box(0, np.inf)])
def test_units_change_nothing(method, term):
    Q, q = random_quadratic(12)
    results = []
    for unit, length in [(1, 1), (2.0**-100, 1), (2.0**100, 1), (1, 2.0**40), (1, 2.0**-40)]:
        f = fp.Quadratic(Q * unit / length**2, q * unit / length)
        result = fp.solve(fp.Problem(f, term(0.3 * unit / length)), method)
        results.append((result.iterations, result.x / length))
    for iterations, x in results[1:]:
        assert iterations == results[0][0]
        np.testing.assert_allclose(x, results[0][1], atol=1e-12)


@every_method
@pytest.mark.parametrize(
    ("Q", "q", "g"),
    [
        (np.diag([1, 0]), [1, 1], None),
        (np.ones((2, 2)), [1, -1], fp.L1(0.5)),
        (np.diag([1, 0]), [1, -1], fp.Box(0, np.inf)),
        (*random_quadratic(8, rank=4), None),
    ],
)
def test_an_unbounded_problem_says_so(Q, q, g, method):
    with pytest.warns(fp.ConvergenceWarning, match="unbounded"):
        assert fp.solve(fp.Problem(fp.Quadratic(Q, q), g), method).status == "unbounded"


@pytest.mark.parametrize("g", [None, fp.Box(-1, 1)])
@pytest.mark.parametrize(
    "kind", [fp.ProximalGradient, fp.AcceleratedProximalGradient, fp.CoordinateGradient]
)
def test_too_long_a_step_diverges(kind, g):
    with pytest.warns(fp.ConvergenceWarning, match="diverged with step 3"):
        result = fp.solve(fp.Problem(fp.Quadratic(*random_quadratic(9)), g), kind(step=3))
    assert result.status == "diverged"
    assert np.isfinite(result.x).all()
    assert result.epochs < 20_000


@pytest.mark.parametrize("g", [None, fp.Box(-9, 9), fp.L1(0.1)])
def test_small_movement_never_counts(g):
    problem = fp.Problem(fp.Quadratic(*random_quadratic(9)), g)
    assert not fp.solve(problem, fp.ProximalGradient(1e-30), x0=np.ones(9), warn=False).converged


@every_method
def test_a_tolerance_beyond_the_precision_stalls(method):
    problem = fp.Problem(fp.Quadratic(*random_quadratic(20, dtype=np.float32)), fp.L1(0.1))
    with pytest.warns(fp.ConvergenceWarning, match="stalled at rounding level"):
        result = fp.solve(problem, method, tol=1e-13)
    assert result.error < 1e-4
    assert result.epochs < 50_000


@pytest.mark.parametrize(
    ("method", "budget", "status", "iterations"),
    [
        (METHODS[1], dict(max_epochs=37), "max_epochs", 37),
        (METHODS[1], dict(max_epochs=0), "max_epochs", 0),
        (METHODS[4], dict(max_epochs=2.5), "max_epochs", 1250),
        (METHODS[4], dict(max_iterations=123), "max_iterations", 123),
        (METHODS[1], dict(max_time=0.01, max_epochs=1e12, tol=0), "max_time", None),
    ],
)
def test_budgets(study_svm, method, budget, status, iterations):
    with pytest.warns(fp.ConvergenceWarning, match=f"Raise {status}"):
        result = fp.solve(study_svm.problem, method, **budget)
    assert (result.status, result.converged) == (status, False)
    assert iterations in (None, result.iterations)


def test_a_start_at_the_solution_needs_no_iteration(study_svm):
    for problem in (study_svm.problem, fp.Problem(fp.Quadratic(*random_quadratic(9)))):
        assert fp.solve(problem, x0=fp.solve(problem).x).iterations == 0


@pytest.mark.parametrize("rank", [5, 60, 300])
@pytest.mark.parametrize("bound", [1, 1e3])
def test_singular_and_ill_conditioned_faces_take_few_sweeps(rank, bound):
    rng = np.random.default_rng(rank)
    factor = rng.standard_normal((200, rank)) * np.geomspace(1, 1e-3, rank)
    problem = fp.Problem(fp.Quadratic(factor @ factor.T, -np.ones(200)), fp.Box(0, bound))
    assert fp.solve(problem, tol=1e-10).iterations < 3000


@pytest.mark.parametrize("g", [None, fp.Box(-30, 30), fp.L1(1e-3)])
def test_a_face_too_large_to_factorise_is_solved_by_conjugate_gradients(g):
    n = 1700
    Q = 2.001 * np.eye(n) - np.eye(n, k=1) - np.eye(n, k=-1)
    q = np.random.default_rng(0).standard_normal(n) / 3
    result = fp.solve(fp.Problem(fp.Quadratic(Q, q), g))
    assert result.iterations < 2500  # sweeps alone take over 10,000
    assert abs((g or fp.Zero()).prox(result.x - (Q @ result.x + q), 1.0) - result.x).max() < 1e-5


def test_the_progress_bar_shows_the_error(study_svm, capsys):
    fp.solve(study_svm.problem, progress=True)
    assert "100%" in capsys.readouterr().err


class TestPythonFunctions:
    @pytest.mark.parametrize("method", METHODS[:4], ids=repr)
    @pytest.mark.parametrize("unit", [1e-9, 1.0, 1e9])
    def test_backtracking_finds_the_optimum_of_a_quadratic(self, method, unit):
        Q, q = random_quadratic(10)
        f = fp.SmoothFunction(
            lambda x: unit * (x @ Q @ x / 2 + q @ x), lambda x: unit * (Q @ x + q), size=10
        )
        result = fp.solve(fp.Problem(f, fp.L1(0.2 * unit)), method, tol=1e-11)
        exact = fp.solve(fp.Problem(fp.Quadratic(Q, q), fp.L1(0.2)), tol=1e-13)
        np.testing.assert_allclose(result.x, exact.x, atol=1e-9)
        assert result.gap is None
        assert result.iterations < 3000

    def test_a_known_constant_gives_the_same_iterates_as_a_quadratic(self):
        Q, q = random_quadratic(10)
        f = fp.Quadratic(Q, q)
        plain = fp.SmoothFunction(f.value, f.gradient, size=10, lipschitz=f.lipschitz)
        xs = [fp.Run(fp.Problem(term, fp.L1(0.2)), METHODS[2]).advance(40).x for term in (f, plain)]
        np.testing.assert_allclose(*xs, atol=1e-13)

    def test_rosenbrock(self):
        problem = fp.Problem(fp.SmoothFunction(optimize.rosen, optimize.rosen_der))
        np.testing.assert_allclose(fp.solve(problem, x0=[-1.2, 1]).x, 1, atol=1e-6)

    @pytest.mark.parametrize("method", METHODS[:4], ids=repr)
    def test_steps_stay_inside_the_domain_of_f(self, method):
        f = fp.SmoothFunction(lambda x: np.sum(10 * x - np.log(x)), lambda x: 10 - 1 / x)
        np.testing.assert_allclose(
            fp.solve(fp.Problem(f), method, x0=[30.0, 2.0]).x, 0.1, rtol=1e-6
        )

    def test_a_function_that_falls_for_ever_never_converges(self):
        f = fp.SmoothFunction(np.sum, np.ones_like, size=2)
        assert fp.solve(fp.Problem(f), warn=False).status == "unbounded"

    def test_a_gradient_of_the_wrong_shape_is_named(self):
        with pytest.raises(ValueError, match="gradient must return"):
            fp.solve(fp.Problem(fp.SmoothFunction(np.sum, np.sum, size=2)))
