"""Small linear models, and their optima from a conic solver and plain NumPy."""

import clarabel
import numpy as np
import scipy.sparse as sp

import fastprox as fp

LOSSES = {
    "squared": fp.losses.Squared(),
    "huber": fp.losses.Huber(0.5),
    "logistic": fp.losses.Logistic(),
    "squared hinge": fp.losses.SquaredHinge(),
    "softmax": fp.losses.SoftmaxCrossEntropy(),
}
FORMS = {"c": np.array, "fortran": np.asfortranarray, "csr": sp.csr_array, "csc": sp.csc_array}


def sample(loss="squared", rows=61, columns=9, density=0.6, seed=0):
    """X with zeros and correlated columns, and noisy targets that suit the loss."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, columns)) + 0.7 * rng.standard_normal((rows, 1))
    X *= rng.random(X.shape) < density
    signal = X[:, :4] @ [1.0, -2.0, 0.5, 1.0] + 0.5 + rng.standard_normal(rows)
    if loss == "softmax":
        return X, np.digitize(signal, [-0.5, 1.0])
    return X, signal if loss in ("squared", "huber") else np.where(signal > 0, 1.0, -1.0)


def mean_loss(X, y, loss, w, b=0.0, weights=None):
    """By the loss's own NumPy formula."""
    scores = X @ np.transpose(w) + b
    return np.average([LOSSES[loss](z, t) for z, t in zip(scores, y, strict=True)], weights=weights)


def _solve_program(P, q, A, bound):
    """The least z'Pz / 2 + q'z with Az <= bound."""
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.tol_gap_abs, settings.tol_gap_rel = False, 1e-12, 1e-12
    cones = [clarabel.NonnegativeConeT(len(bound))]
    P, A = sp.triu(sp.csc_matrix(P), format="csc"), sp.csc_matrix(A)
    return clarabel.DefaultSolver(P, q, A, bound, cones, settings).solve().obj_val


def conic_optimum(X, y, loss, l1, l2):
    """The least mean loss + l1'|w| + l2'w^2 / 2. Its variables: w, |w|, and two a sample."""
    n, p = X.shape
    I, J, Z = np.eye(p), np.eye(n), np.zeros  # noqa: E741
    rows = [[I, -I, Z((p, n)), Z((p, n))], [-I, -I, Z((p, n)), Z((p, n))]]
    rows.append([Z((n, p)), Z((n, p)), Z((n, n)), -J])
    # A residual is split into a part that is squared and a part that is charged linearly.
    square, linear = {"huber": (1, 0.5), "hinge": (1, 1)}.get(loss, (2, 20))
    if loss in ("squared", "huber"):
        rows += [[X, Z((n, p)), -J, -J], [-X, Z((n, p)), J, -J]]
        bound = np.concatenate([Z(2 * p + n), y, -y])
    else:
        rows.append([-y[:, None] * X, Z((n, p)), -J * (loss != "hinge"), -J])
        bound = np.concatenate([Z(2 * p + n), -np.ones(n)])
    P = np.diag(np.concatenate([l2 + Z(p), Z(p), np.full(n, square / n), Z(n)]))
    q = np.concatenate([Z(p), l1 + Z(p), Z(n), np.full(n, linear / n)])
    return _solve_program(P, q, np.block(rows), bound)


def with_ones(X):
    return np.column_stack([X, np.ones(len(X))])
