"""Random convex problems, each with a naive NumPy twin that shares no code with the library."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, sparse, special

import fastprox as fp

#: Each loss of (score, target), and its derivative in the score.
LOSSES = {
    "Squared": (lambda z, y: (z - y) ** 2, lambda z, y: 2 * (z - y)),
    "Logistic": (lambda z, y: np.logaddexp(0, -y * z), lambda z, y: -y * special.expit(-y * z)),
    "Huber": (lambda z, y: special.huber(1.0, z - y), lambda z, y: np.clip(z - y, -1, 1)),
    "SquaredHinge": (
        lambda z, y: np.maximum(1 - y * z, 0) ** 2,
        lambda z, y: -2 * y * np.maximum(1 - y * z, 0),
    ),
}
LAYOUTS = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "strided": lambda matrix: np.repeat(matrix, 2, axis=1)[:, ::2],
    "CSR": sparse.csr_array,
    "CSC": sparse.csc_matrix,
}


@dataclass(frozen=True)
class Case:
    """f, plus l1 |w|_1 + l2 |w|^2 / 2 or a box. With no `loss`, the two arrays are Q and q."""

    matrix: np.ndarray
    targets: np.ndarray
    loss: str | None
    layout: str
    intercept: bool = False
    weights: np.ndarray | None = None
    l1: float = 0.0
    l2: float = 0.0
    lower: float = -np.inf
    upper: float = np.inf

    def __repr__(self):
        plain = {k: v for k, v in vars(self).items() if not isinstance(v, np.ndarray)}
        return f"Case({self.matrix.shape}, {self.matrix.dtype}, {plain})"

    def problem(self):
        matrix = LAYOUTS[self.layout](self.matrix)
        if self.loss is None:
            f = fp.Quadratic(matrix, self.targets)
        else:
            loss = getattr(fp.losses, self.loss)()
            f = fp.LinearFit(
                matrix, self.targets, loss, intercept=self.intercept, sample_weight=self.weights
            )
        if self.l1 or self.l2:
            return fp.Problem(f, fp.ElasticNet(self.l1, self.l2))
        return fp.Problem(f, fp.Box(self.lower, self.upper) if self.lower > -np.inf else None)

    def rescaled(self, unit):
        """The same problem with the features, and so 1 / w, in other units."""
        changes = {"l1": self.l1 * unit, "l2": self.l2 * unit**2}
        changes |= {"lower": self.lower / unit, "upper": self.upper / unit}
        if self.loss is None:
            return replace(
                self, matrix=self.matrix * unit**2, targets=self.targets * unit, **changes
            )
        return replace(self, matrix=self.matrix * unit, **changes)

    def _smooth(self, w, b):
        matrix = self.matrix.astype(float)
        if self.loss is None:
            return w @ matrix @ w / 2 + self.targets @ w, matrix @ w + self.targets, 0.0
        shares = np.ones(len(matrix)) if self.weights is None else self.weights
        value, slope = (
            shares / shares.sum() * part(matrix @ w + b, self.targets) for part in LOSSES[self.loss]
        )
        return value.sum(), slope @ matrix, slope.sum() * self.intercept

    def _split(self, x):
        n = self.matrix.shape[1]
        return x[:n].astype(float), float(x[n]) if self.intercept else 0.0

    def objective(self, x):
        w, b = self._split(x)
        assert (abs(w.clip(self.lower, self.upper) - w) <= 4 * np.finfo(x.dtype).eps * abs(w)).all()
        return self._smooth(w, b)[0] + self.l1 * abs(w).sum() + self.l2 * (w @ w) / 2

    def polished(self, x):
        """The objective after L-BFGS-B has gone on from x, with w split into two signed parts."""
        w, b = self._split(x)
        n = w.size

        def value_and_gradient(v):
            w = v[:n] + v[n:-1]
            value, gradient, slope = self._smooth(w, v[-1])
            gradient = gradient + self.l2 * w
            value += self.l1 * (v[:n] - v[n:-1]).sum() + self.l2 * (w @ w) / 2
            return value, np.r_[gradient + self.l1, gradient - self.l1, slope]

        bounds = [(0, self.upper)] * n + [(self.lower, 0)] * n + [(None, None)]
        options = {"ftol": 1e-16, "gtol": 1e-14, "maxiter": 300}
        start = np.r_[w.clip(0, self.upper), w.clip(self.lower, 0), b]
        return optimize.minimize(
            value_and_gradient, start, jac=True, bounds=bounds, options=options
        ).fun


def random_case(seed, dtype=None):
    """A problem that has a solution, in a random shape, precision and layout."""
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    rows, columns = pick(2, 5, 17, 40, 90), pick(1, 2, 7, 16, 33, 140)
    dtype, layout = dtype or pick(np.float64, np.float64, np.float32), pick(*LAYOUTS)
    loss, penalty = pick(None, None, *LOSSES), pick("none", "l1", "l2", "both", "box", "half")
    X = rng.standard_normal((rows, columns)) * pick(1, rng.lognormal(0, 1, columns))
    X *= rng.random(X.shape) < pick(1, 1, 0.3)
    X[:, rng.integers(columns)] = pick(X[:, 0], X[:, 0], 0, 1)  # a twin, a zero or a constant
    y = X @ rng.standard_normal(columns) / np.sqrt(columns) + rng.standard_normal(rows) + 1
    if loss is None:
        case = Case((X.T @ X / rows).astype(dtype), -X.T @ y / rows, None, layout)
        if dtype == np.float32:  # rounding would tilt the null space, and leave no solution
            case.matrix[np.diag_indices(columns)] += 1e-3 * case.matrix.max()
    else:
        if loss in ("Logistic", "SquaredHinge"):
            y = np.where(y > np.median(y), 1.0, -1.0)
            if penalty in ("none", "half"):  # each point also with the other label: not separable
                X, y = np.r_[X, X, X], np.r_[y, y, -y]
        weights = pick(None, None, rng.integers(1, 4, len(y)).astype(float))
        case = Case(X.astype(dtype), y, loss, layout, pick(False, True), weights)
    size = pick(0.5, 0.1, 0.01) * (abs(case._smooth(np.zeros(columns), 0.0)[1]).max() or 1.0)
    settings = {
        "l1": {"l1": size},
        "l2": {"l2": size},
        "both": {"l1": size, "l2": size / 3},
        "box": {"lower": -pick(0.05, 0.5), "upper": pick(0.0, 0.1, 3.0)},
        "half": {"lower": 0.0},
    }
    return replace(case, **settings.get(penalty, {}))
