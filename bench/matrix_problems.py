"""Generated problems of every kind, size and precision, with their twins in NumPy and JAX."""

import functools
import itertools
import os
import time
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

import fastprox as fp
from bench.peers import peer
from bench.plain_methods import Twin

#: Each run draws new data, unless this variable fixes them.
SEED = int(os.environ.get("FASTPROX_BENCH_SEED", time.time_ns() % 10**6))
SIZES = ("tiny", "usual", "large")
#: For each size, of which the last has ten times the data of the second: n; rows and columns.
SHAPES = {
    "dense Quadratic": (20, 500, 1580),
    "sparse Quadratic": (50, 10_000, 100_000),
    "dense LinearFit": ((50, 5), (4000, 100), (12_600, 316)),
    "sparse LinearFit": ((50, 30), (10_000, 10_000), (100_000, 100_000)),
    "ModelFit": ((50, 4), (2000, 24), (2000, 80)),  # rows, and the width of two hidden layers
    "SmoothFunction": (20, 500, 1580),
}
_NONZEROS_A_ROW = 10
_INPUTS = 8


class Cell(NamedTuple):
    kind: str
    size: str
    dtype: str
    conditioning: str

    def __str__(self):
        return f"{self.kind}, {self.size}, {self.dtype}, {self.conditioning} conditioned"


def cells(kinds):
    return [
        Cell(*c) for c in itertools.product(kinds, SIZES, ("float64", "float32"), ("well", "badly"))
    ]


class Generated(NamedTuple):
    problem: fp.Problem
    matrix: object
    targets: np.ndarray
    weight: float
    #: A step that is safe for one sample.
    sample_step: float


def _features(rng, rows, columns, cell):
    """Independent features, or ones that are correlated and whose scales differ a hundredfold."""
    scales = np.geomspace(1, 0.01, columns) if cell.conditioning == "badly" else np.ones(columns)
    shift = 1.0 * (cell.conditioning == "badly")
    if not cell.kind.startswith("sparse"):
        return (
            rng.standard_normal((rows, columns)) + shift * rng.standard_normal((rows, 1))
        ) * scales
    count = rows * _NONZEROS_A_ROW
    at = (
        np.arange(count, dtype=np.int32) % rows,
        rng.permutation(count).astype(np.int32) % columns,
    )
    return sparse.csr_array(
        ((rng.standard_normal(count) + shift) * scales[at[1]], at), (rows, columns)
    )


@functools.lru_cache(maxsize=1)
def generate(cell, seed):
    rng, dtype = np.random.default_rng(seed), np.dtype(cell.dtype)
    shape = SHAPES[cell.kind][SIZES.index(cell.size)]
    if cell.kind == "ModelFit":
        X = _features(rng, shape[0], _INPUTS, cell).astype(dtype)
        y = np.sin(X.sum(axis=1))
        model = fp.models.mlp([_INPUTS, shape[1], shape[1], 1], "tanh", seed=seed, dtype=dtype)
        return Generated(fp.Problem(fp.ModelFit(model, X, y, fp.losses.Squared())), X, y, 0.0, 1e-3)
    if cell.kind.endswith("LinearFit"):
        X = _features(rng, *shape, cell).astype(dtype)
        truth = rng.standard_normal(shape[1]) * (rng.random(shape[1]) < 0.3)
        y = np.where(X @ truth + rng.logistic(size=shape[0]) > 0, 1, -1).astype(dtype)
        weight = float(abs(X.T @ y).max()) / len(y) / 100
        f = fp.LinearFit(X, y, fp.losses.Logistic())
        return Generated(
            fp.Problem(f, fp.L1(weight)), X, y, weight, 0.3 / float((X * X).sum(axis=1).max())
        )
    if cell.kind == "sparse Quadratic":
        B = _features(rng, shape // 4, shape, cell)
        Q = (
            B.T @ B + sparse.eye_array(shape) * (1e-3 if cell.conditioning == "badly" else 1)
        ).tocsr()
    else:
        B = _features(rng, 2 * shape, shape, cell)
        Q = B.T @ B / len(B)
    Q = Q.astype(dtype)
    q = Q @ rng.standard_normal(shape).astype(dtype)
    weight, f = float(np.median(abs(q))) / 3, fp.Quadratic(Q, q)
    if cell.kind == "SmoothFunction":
        f = fp.SmoothFunction(
            lambda x: x @ (Q @ x / 2 + q), lambda x: Q @ x + q, lipschitz=f.lipschitz
        )
    return Generated(fp.Problem(f, fp.L1(weight)), Q, q, weight, 0.0)


def _lines(matrix, xp):
    """A function from i to the places and values of row i."""
    if not sparse.issparse(matrix):
        dense = xp.asarray(np.ascontiguousarray(matrix))
        return lambda i: (slice(None), dense[i])
    rows = sparse.csr_array(matrix)
    starts, indices, values = rows.indptr.tolist(), rows.indices, rows.data
    return lambda i: (indices[starts[i] : starts[i + 1]], values[starts[i] : starts[i + 1]])


def twin(cell, generated, library):
    """The problem in "NumPy" or "JAX"."""
    xp, expit = np, special.expit
    if library == "JAX":
        jax = peer("jax")
        jax.config.update("jax_enable_x64", True)
        xp, expit = jax.numpy, jax.nn.sigmoid
    problem, given, y, weight, _ = generated
    M, y = given if sparse.issparse(given) else xp.asarray(given), xp.asarray(y)
    if cell.kind == "ModelFit":
        return _network_twin(problem, M, y, xp)
    start, rows = xp.zeros(M.shape[1], M.dtype), _lines(given, xp)
    if not cell.kind.endswith("LinearFit"):

        def entry(i, on_column, place, values, image):
            if image is not None:
                return image[i]
            return on_column[i] if isinstance(place, slice) else on_column[place.searchsorted(i)]

        return Twin(xp, start, weight, lambda x: M @ x + y, None, 0, y, rows, entry, M.diagonal())
    n, transposed = len(y), M.T.tocsr() if sparse.issparse(M) else M.T

    def slope(scores, labels):
        return -labels * expit(-labels * scores)

    def sample_gradient(x, i):
        place, values = rows(i)
        gradient = slope(values @ x[place], y[i]) * values
        return (
            gradient
            if isinstance(place, slice)
            else np.bincount(place, gradient, x.size).astype(x.dtype)
        )

    return Twin(
        xp,
        start,
        weight,
        gradient=lambda x: transposed @ slope(M @ x, y) / n,
        sample_gradient=sample_gradient,
        samples=n,
        image=0 * y,
        column=_lines(given.T, xp),
        partial=lambda i, scores, place, values, _: values @ slope(scores, y[place]) / n,
        curvatures=(M * M).sum(axis=0) / (4 * n),
    )


def _network_twin(problem, X, y, xp):
    model, jax = problem.f.model, peer("jax")
    shapes = [np.shape(array) for array in model.params.values()]
    ends = np.cumsum([np.prod(shape) for shape in shapes])[:-1]

    def loss(x, inputs, targets):
        W1, b1, W2, b2, W3, b3 = map(xp.reshape, xp.split(x, ends), shapes)
        return xp.mean(
            ((xp.tanh(xp.tanh(inputs @ W1 + b1) @ W2 + b2) @ W3 + b3)[..., 0] - targets) ** 2
        )

    gradient = jax.grad(loss)
    start = xp.asarray(model.start)
    return Twin(
        xp, start, 0.0, lambda x: gradient(x, X, y), lambda x, i: gradient(x, X[i], y[i]), len(y)
    )
