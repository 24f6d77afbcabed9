"""Kernels and data in plain NumPy and SciPy, to check the compiled ones from outside."""

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

SETTINGS = {
    "rbf": dict(kernel="rbf", gamma=0.3),
    "poly": dict(kernel="poly", gamma=0.2, degree=3, coef0=1.0),
    "linear": dict(kernel="linear"),
}


def kernel_values(A, B, kernel, gamma=1.0, degree=3, coef0=0.0):
    A, B = (M.toarray() if sparse.issparse(M) else np.asarray(M, float) for M in (A, B))
    if kernel == "rbf":
        return np.exp(-gamma * cdist(A, B, "sqeuclidean"))
    return A @ B.T if kernel == "linear" else (gamma * (A @ B.T) + coef0) ** degree


def samples(n, d=5, classes=2, seed=0, density=None):
    """Overlapping classes. With a `density`, X is a CSR array."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d))
    if density:
        X *= rng.random((n, d)) < density
    scores = np.sin(X @ rng.standard_normal((d, classes)) / np.sqrt(d * (density or 1)))
    y = (scores + 0.2 * rng.standard_normal((n, classes))).argmax(axis=1)
    y[:classes] = range(classes)
    return sparse.csr_array(X) if density else X, y


def dual_objective(K, coefficients):
    """LIBSVM's, to be maximised, from alpha times the label."""
    return abs(coefficients).sum() - coefficients @ K @ coefficients / 2
