import numpy as np
import pandas as pd
import pytest
import threadpoolctl
from scipy import sparse

import fastprox as fp
from tests.helpers import random_quadratic


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("n", [1, 2, 3, 4, 7, 8, 13, 16, 17, 33, 100, 301, 1100])
def test_value_and_gradient_match_numpy(n, dtype):
    Q, q = random_quadratic(n, rank=5, dtype=dtype)
    f, rng = fp.Quadratic(Q, q), np.random.default_rng(n)
    tol = 300 * float(np.finfo(dtype).eps)
    for share in (1.0, 0.4, 0.0):  # the whole triangle, some rows, none
        x = (rng.standard_normal(n) * (rng.random(n) < share)).astype(dtype)
        exact = Q.astype(float) @ x
        assert f.gradient(x).dtype == dtype
        np.testing.assert_allclose(f.gradient(x), exact + q, rtol=tol, atol=tol)
        assert f.value(x) == pytest.approx(exact @ x / 2 + q.astype(float) @ x, rel=tol, abs=tol)


def test_the_bits_do_not_depend_on_the_thread_count():
    f = fp.Quadratic(*random_quadratic(1100, rank=5))
    for x in (np.linspace(1, 2, 1100), np.linspace(1, 2, 1100) * (np.arange(1100) % 3 == 0)):
        with threadpoolctl.threadpool_limits(1):
            alone = f.gradient(x)
        assert np.array_equal(alone, f.gradient(x))


def laplacian(n):
    return 2 * np.eye(n) - np.eye(n, k=1) - np.eye(n, k=-1)


@pytest.mark.parametrize("unit", [1e-120, 1.0, 1e120])
@pytest.mark.parametrize(
    "Q",
    [np.eye(1), np.eye(9), np.ones((30, 30)), laplacian(600), random_quadratic(80)[0]],
    ids=["one", "identity", "rank one", "clustered", "random"],
)
def test_the_constants_enclose_the_spectrum_tightly(Q, unit):
    f, (least, *_, largest) = fp.Quadratic(Q * unit), np.linalg.eigvalsh(Q)[[0, -1]]
    assert largest * (1 - 1e-14) <= f.lipschitz / unit <= largest * (1 + 1e-6)
    assert f.lipschitz == fp.Quadratic(Q * unit).lipschitz
    assert f.strong_convexity / unit == pytest.approx(
        least if least > 1e-12 else 0, rel=1e-6, abs=0
    )


def test_the_studys_constants(study_svm):
    assert study_svm.problem.f.lipschitz == pytest.approx(37916.005122, rel=1e-6)
    assert study_svm.problem.f.strong_convexity == pytest.approx(0.0793649, rel=1e-6)


def test_a_mu_below_rounding_counts_as_zero():
    assert fp.Quadratic(np.diag([1.0, 1e-16])).strong_convexity == 0
    assert fp.Quadratic(np.diag([1.0, 1e-7]).astype(np.float32)).strong_convexity == 0
    assert fp.Quadratic(np.diag([1.0, 1e-7])).strong_convexity == pytest.approx(1e-7)


def read_only(array):
    array = np.array(array, float)
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "form",
    [
        lambda a: a.tolist(),
        lambda a: a.astype(np.int16),
        lambda a: a.astype(">f8"),
        read_only,
        np.asfortranarray,
        lambda a: np.repeat(a, 2, axis=-1).astype(float)[..., ::2],
        lambda a: pd.DataFrame(a) if a.ndim == 2 else pd.Series(a),
    ],
)
def test_any_form_of_array_works(form):
    problem = fp.Problem(fp.Quadratic(form(np.array([[2, 1], [1, 3]])), form(np.array([-3, -4]))))
    np.testing.assert_allclose(fp.solve(problem, x0=form(np.array([5, 5]))).x, [1, 1])


def test_inputs_are_neither_written_to_nor_kept():
    Q, q = random_quadratic(5)
    x0, before = np.ones(5), Q.copy()
    problem = fp.Problem(fp.Quadratic(Q, q))
    first = fp.solve(problem, x0=x0).x
    assert np.array_equal(Q, before)
    assert np.array_equal(x0, np.ones(5))
    Q[:], q[:] = 0, 0
    assert np.array_equal(fp.solve(problem, x0=x0).x, first)


@pytest.mark.parametrize("method", [None, fp.AcceleratedProximalGradient(restart=True)])
def test_a_sparse_matrix_gives_the_dense_optimum(method):
    Q, q = laplacian(40), np.sin(np.arange(40))
    dense, compressed = (
        fp.solve(fp.Problem(fp.Quadratic(form(Q), q), fp.Box(-1, 1)), method, tol=1e-12).x
        for form in (np.array, sparse.coo_array)
    )
    np.testing.assert_allclose(compressed, dense, atol=1e-9)


def test_sweeps_over_runs_of_a_sparse_matrix_miss_no_coordinate():
    diagonal = np.linspace(1, 2, 5003)
    problem = fp.Problem(fp.Quadratic(sparse.diags_array(diagonal), -np.ones(5003)))
    np.testing.assert_allclose(fp.Run(problem, fp.CoordinateNewton()).advance(1).x, 1 / diagonal)


def test_a_large_sparse_product_is_shared_among_tasks_without_a_gap():
    n = 20_001
    Q = sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(n, n))
    x = np.random.default_rng(0).standard_normal(n)
    np.testing.assert_allclose(fp.Quadratic(Q).gradient(x), Q @ x, atol=1e-14)


def hidden_negative(n, eigenvalue):
    basis = np.linalg.qr(np.random.default_rng(0).standard_normal((n, n)))[0]
    return (basis * np.r_[eigenvalue, np.geomspace(1e-3, 1, n - 1)]) @ basis.T


@pytest.mark.parametrize(
    ("Q", "q", "error", "cause"),
    [
        ([[1, np.nan], [np.nan, 1]], None, ValueError, r"Q contains NaN at \[0, 1\]"),
        (np.eye(2), [0, np.inf], ValueError, "q contains infinity"),
        (np.ones((2, 3)), None, ValueError, "Q must be square"),
        (np.ones(3), None, ValueError, "Q must have 2 dim"),
        (np.ones((0, 0)), None, ValueError, "Q is empty"),
        (np.eye(2), [1, 2, 3], ValueError, r"q must have shape \(2,\)"),
        ([[2, 1], [0, 2]], None, ValueError, "asymmetric"),
        ([[1, 0], [0, -1]], None, ValueError, "indefinite"),
        ([[1, 2], [2, 1]], None, ValueError, "indefinite"),
        ([[0, 1], [1, 0]], None, ValueError, "indefinite"),
        (hidden_negative(50, -1e-3), None, ValueError, "indefinite"),
        (hidden_negative(600, -0.1), None, ValueError, "indefinite"),
        (sparse.csr_array([[2, 1], [0, 2]]), None, ValueError, r"asymmetric.*\(0, 1\) is 1"),
        (sparse.csc_array([[1, 2], [2, 1]]), None, ValueError, "indefinite"),
        (np.eye(2) * 1j, None, TypeError, "Q must hold real numbers"),
        ([[1, 2], [3]], None, TypeError, "Q must hold real numbers"),
        (np.broadcast_to(1.0, (10**6, 10**6)), None, ValueError, "would not fit in memory"),
    ],
)
def test_bad_input_is_refused_with_its_cause(Q, q, error, cause):
    with pytest.raises(error, match=cause):
        fp.Quadratic(Q, q)


@pytest.mark.parametrize("method", [None, fp.AcceleratedProximalGradient()])
@pytest.mark.parametrize("g", [None, fp.Box(-1, 1)])
def test_negative_curvature_met_while_running_is_refused(method, g):
    f = fp.Quadratic(hidden_negative(600, -1e-4), np.full(600, 1e-4))
    with pytest.raises(ValueError, match="indefinite"):
        fp.solve(fp.Problem(f, g), method)
