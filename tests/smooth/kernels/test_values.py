"""Kernel values, in every layout, against SciPy's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_limits

from fastprox.data_matrix import DataMatrix
from fastprox.smooth.kernels import KernelFunction, KernelMatrix, gram_of, layout
from fastprox.smooth.kernels.points import SparsePoints
from tests.svm.oracles import SETTINGS, kernel_values, samples


def gram_for(X, kernel, gamma=1.0, degree=3, coef0=0.0):
    data = DataMatrix.checked(X, dtype=np.float64)
    return gram_of(data, KernelFunction.checked(kernel, gamma, degree, coef0, data))


def block(gram, sources=None, targets=None):
    sources, targets = (np.arange(gram.size) if s is None else s for s in (sources, targets))
    out = np.full((sources.size, targets.size), np.nan)
    gram.values().fill(sources, np.arange(sources.size), 1.0, targets, out)
    return out


def mostly_constant():
    return samples(1000, 20, density=0.2)[0].toarray() + np.arange(20)


INPUTS = {
    "one sample": lambda: np.array([[1.0, 2.0]]),
    "differences": lambda: samples(131, 3)[0],
    "norms": lambda: samples(700, 11)[0],
    "sparse": lambda: samples(203, 40, density=0.1)[0],
    "sparse but full": lambda: samples(50, 4, density=0.9)[0],
    "sparse columns": lambda: samples(70, 40, density=0.1)[0].tocsc(),
    "mostly empty columns": lambda: samples(40, 5000, density=0.001)[0],
    "like text": lambda: samples(1001, 2000, density=0.005)[0],
    "no entries": lambda: sparse.csr_array((9, 30)),
    "dense but mostly zero": lambda: samples(1000, 20, density=0.2)[0].toarray(),
}


@pytest.mark.parametrize("kernel", SETTINGS)
@pytest.mark.parametrize("name", INPUTS)
def test_blocks_and_sums_match_scipy(name, kernel):
    X = INPUTS[name]()
    gram, K = gram_for(X, **SETTINGS[kernel]), kernel_values(X, X, **SETTINGS[kernel])
    scale, found = abs(K).max(), block(gram)
    assert_allclose(found, K, rtol=0, atol=1e-14 * scale)
    assert_array_equal(found, found.T)
    assert_allclose(gram.diagonal, K.diagonal(), rtol=1e-14)

    rng = np.random.default_rng(1)
    sources, targets = (rng.permutation(gram.size)[: gram.size // k + 1] for k in (3, 2))
    assert_array_equal(block(gram, sources, targets), found[np.ix_(sources, targets)])
    assert_array_equal(block(gram.take(targets)), found[np.ix_(targets, targets)])
    weights, out = rng.standard_normal((1, sources.size)), np.ones((1, gram.size))
    expected = out.copy()
    expected[:, targets] += 2 * weights @ K[np.ix_(sources, targets)]
    gram.values().add_sums(sources, weights, 2.0, targets, out)
    assert_allclose(out, expected, rtol=0, atol=1e-12 * (scale + 1))


@pytest.mark.parametrize("degree", range(9))
def test_each_polynomial_degree(degree):
    X = samples(37)[0]
    settings = dict(kernel="poly", gamma=0.1, degree=degree, coef0=2.0)
    assert_allclose(block(gram_for(X, **settings)), kernel_values(X, X, **settings), rtol=1e-13)


def test_the_exponential_is_accurate_until_it_underflows_to_zero():
    x = np.concatenate([[0], np.linspace(1e-9, 26, 4000), [28, 1e10, 1e200]])
    row = block(gram_for(x[:, None], "rbf"), sources=np.array([0]))[0]
    squares = x[1:-3] ** 2
    assert (abs(row[1:-3] / np.exp(-squares) - 1) < 1e-15 + 4e-16 * squares).all()
    assert row[0] == 1 and not row[-3:].any()


def test_a_dense_column_with_a_usual_value_is_held_sparsely():
    X = mostly_constant()
    gram = gram_for(X, "rbf", 0.3)
    assert isinstance(gram.points, SparsePoints)
    assert_allclose(block(gram), kernel_values(X, X, "rbf", 0.3), rtol=0, atol=1e-14)


@pytest.mark.parametrize("name", ["differences", "norms", "sparse", "too large to make dense"])
@pytest.mark.parametrize("share", [1.0, 0.7])
def test_rbf_loses_nothing_to_a_large_offset(name, share, monkeypatch):
    if name not in INPUTS:
        monkeypatch.setattr(layout, "_LARGEST_DENSE_COPY", 0)
        name, share = "sparse", 1.0
    X = INPUTS[name]()
    moved = X.toarray() if sparse.issparse(X) else X
    moved[: int(share * len(moved)), 1] += 1e8
    gram = gram_for(sparse.csr_array(moved) if sparse.issparse(X) else moved, "rbf", 0.3)
    assert_allclose(block(gram), kernel_values(moved, moved, "rbf", 0.3), rtol=0, atol=1e-13)


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
@pytest.mark.parametrize("name", ["differences", "norms", "sparse"])
def test_float32_sums_stay_near_their_stated_error(name, kernel):
    X = INPUTS[name]()
    values, error = gram_for(X, **SETTINGS[kernel]).rough_values()
    n = X.shape[0]
    weights, out = np.random.default_rng(0).standard_normal((1, n), np.float32), np.zeros((1, n))
    values.add_sums(np.arange(n), weights, 1.0, np.arange(n), out)
    worst = abs(out - weights @ kernel_values(X, X, **SETTINGS[kernel])).max()
    assert 0 < worst < 4 * error * np.linalg.norm(weights)


@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_float32_is_not_used_outside_its_range(unit):
    assert gram_for(unit * samples(20)[0], "rbf", unit**-2).rough_values() is None


def test_sums_are_the_same_bits_on_any_count_of_threads():
    X, y = samples(700, 11)
    x, products = np.random.default_rng(0).standard_normal(700), []
    for threads in (1, 3):
        with threadpool_limits(threads):
            gram = gram_for(X, "rbf", 0.3)
            products.append(KernelMatrix(gram, 2.0 * y - 1, 1.0, 0, np.dtype(float)) @ x)
    assert_array_equal(*products)


@pytest.mark.parametrize("rows_in_budget", [0, 5, 500])
def test_cached_rows_stay_right_and_within_the_budget(rows_in_budget):
    (X, y), n = samples(120, 30), 120
    signs, rng = 2.0 * y - 1, np.random.default_rng(0)
    Q = 3 * np.outer(signs, signs) * kernel_values(X, X, "rbf", 0.02)
    gram = gram_for(X, "rbf", 0.02)
    rows = KernelMatrix(gram, signs, 3.0, 8 * n * rows_in_budget, np.dtype(float)).rows(float)
    assert rows.cache.table.values.shape == (min(max(rows_in_budget, 1), n), n)
    for count in rng.integers(1, 9, 60):
        chosen, weights, out = rng.permutation(12)[:count], rng.standard_normal(count), np.zeros(n)
        rows.indices[:count], rows.weights[:count] = chosen, weights
        rows.add_rows(count, out)
        assert_allclose(out, weights @ Q[chosen], rtol=0, atol=1e-13)


@pytest.mark.parametrize("density", [None, 0.2])
def test_gamma_follows_scikit_learn(density):
    X = samples(60, 7, density=density)[0]
    dense, data = X.toarray() if density else X, DataMatrix.checked(X)
    assert KernelFunction.checked("rbf", "auto", 3, 0, data).gamma == 1 / 7
    found = KernelFunction.checked("rbf", "scale", 3, 0, data).gamma
    assert found == pytest.approx(1 / (7 * dense.var()), rel=1e-14)
    constant = DataMatrix.checked(np.ones((3, 2)))
    assert KernelFunction.checked("rbf", "scale", 3, 0, constant).gamma == 1
