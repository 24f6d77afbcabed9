"""Linear models for the benchmarks: data, and objectives and their optima in plain NumPy."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import entr, expit, logsumexp, softmax

import fastprox as fp
from bench.peers import peer


def standardised(X):
    return np.ascontiguousarray((X - X.mean(axis=0)) / X.std(axis=0))


def signs(labels):
    return np.where(labels == labels[0], 1.0, -1.0)


def correlated(rows, columns):
    """Standardised features with a correlation of 0.6 between neighbours, and a sparse signal."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns))
    for j in range(1, columns):
        X[:, j] = 0.6 * X[:, j - 1] + 0.8 * X[:, j]
    signal = X[:, :: max(1, columns // 20)]
    signal = signal @ rng.standard_normal(signal.shape[1])
    return standardised(X), signs(signal + 0.5 * signal.std() * rng.standard_normal(rows) > 0)


def scattered(size, per_row):
    """A square CSR matrix with rows of about unit norm, and labels from a sparse signal."""
    rng = np.random.default_rng(0)
    band = size // per_row
    indices = rng.integers(0, band, (size, per_row), np.int32)
    indices += band * np.arange(per_row, dtype=np.int32)
    values = rng.standard_normal(size * per_row)
    values *= per_row**-0.5
    starts = np.arange(0, size * per_row + 1, per_row, dtype=np.int32)
    X = sp.csr_array((values, indices.ravel(), starts), shape=(size, size))
    signal = X @ (rng.standard_normal(size) * (rng.random(size) < 0.05))
    return X, signs(signal + 0.05 * rng.standard_normal(size) > 0)


@functools.cache
def public(name, folder):
    if name == "a9a":
        X, y = peer("sklearn.datasets").load_svmlight_file(folder / name)
        return sp.csr_matrix((X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32))), y
    if name == "sms":
        lines = (folder / "sms.tsv").read_text(encoding="utf-8").strip().split("\n")
        labels, texts = zip(*(line.split("\t", 1) for line in lines), strict=True)
        vectoriser = peer("sklearn.feature_extraction.text").TfidfVectorizer(ngram_range=(1, 2))
        return vectoriser.fit_transform(texts).sorted_indices(), signs(np.array(labels))
    file, header, label = {
        "leukemia": ("leukemia.csv", 0, 0),
        "magic04": ("magic04.data", None, -1),
        "letter": ("letter-recognition.data", None, 0),
    }[name]
    table = peer("pandas").read_csv(folder / file, header=header)
    labels = table.pop(table.columns[label]).to_numpy()
    y = np.unique(labels, return_inverse=True)[1] if name == "letter" else signs(labels)
    return standardised(table.to_numpy(float)), y


@dataclass
class Case:
    """The mean `loss` plus strength * (l1_ratio |w|_1 + (1 - l1_ratio) |w|^2 / 2).

    Only the hinges' intercept is penalised, as in LIBLINEAR.
    """

    X: Any
    y: np.ndarray
    loss: str
    l1_ratio: float
    strength: float
    intercept: bool

    @property
    def C(self):
        return 1 / (self.strength * len(self.y))

    def objective(self, coefficients, intercept):
        w, y = np.squeeze(coefficients).T, self.y
        z = self.X @ w + np.squeeze(intercept)
        penalty = self.l1_ratio * abs(w).sum() + (1 - self.l1_ratio) * (w**2).sum() / 2
        if self.loss.endswith("hinge"):
            losses = np.maximum(1 - y * z, 0) ** (1 + (self.loss == "squared_hinge"))
            penalty += np.squeeze(intercept) ** 2 / 2
        elif self.loss == "softmax":
            losses = logsumexp(z, axis=1) - z[np.arange(len(y)), y]
        else:
            losses = (z - y) ** 2 / 2 if self.loss == "squared" else np.logaddexp(0, -y * z)
        return losses.mean() + self.strength * penalty

    def dual_value(self, coefficients, intercept):
        """A lower bound on the optimum, if the intercept is optimal for these coefficients."""
        z, y = self.X @ np.squeeze(coefficients).T + np.squeeze(intercept), self.y
        if self.loss == "softmax":
            u = softmax(z, axis=1) - np.eye(z.shape[1])[y]
        elif self.loss == "squared_hinge":
            u = -2 * y * np.maximum(1 - y * z, 0)
        else:
            u = z - y if self.loss == "squared" else -y * expit(-y * z)
        v, kink = self.X.T @ u / len(y), self.strength * self.l1_ratio
        if self.l1_ratio == 1:
            u, conjugate = u * min(1, kink / abs(v).max()), 0.0
        else:
            conjugate = ((abs(v) - kink).clip(0) ** 2).sum() / (2 * (self.strength - kink))
        if self.loss == "squared_hinge":
            conjugate += self.intercept * u.mean() ** 2 / (2 * self.strength)
            return (-u * (y + u / 4)).mean() - conjugate
        assert abs(u.mean(axis=0) * intercept).max() < 1e-9  # how far the bound may be out
        if self.loss == "softmax":
            return entr(u + np.eye(z.shape[1])[y]).sum(axis=1).mean() - conjugate
        terms = -u * (y + u / 2) if self.loss == "squared" else entr(-y * u) + entr(1 + y * u)
        return terms.mean() - conjugate

    def lower_bound(self, tight_fit):
        """From our own tight solution, but valid whatever that is, and checked to be close."""
        if self.loss == "hinge":
            problem = fp.LinearSVM(self.X, self.y, self.C, intercept_scaling=float(self.intercept))
            alpha = fp.solve(problem, tol=1e-9).x.clip(0, self.C)
            w, b = self.X.T @ (alpha * self.y), self.intercept * (alpha @ self.y)
            point, bound = (w, b), self.strength * (alpha.sum() - (w @ w + b * b) / 2)
        else:
            model = tight_fit()
            bound = self.dual_value(*(point := (model.coef_, model.intercept_)))
        assert 0 < self.objective(*point) < bound * (1 + 1e-8)
        return bound
