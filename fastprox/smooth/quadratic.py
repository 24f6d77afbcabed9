"""The quadratic term, and the oracle that keeps its gradient up to date."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastprox import checks
from fastprox.data_matrix import is_sparse
from fastprox.native import Array, Mutable, Struct, aligned_zeros, at, inline, jit
from fastprox.native.background import LONG_WORK, Job
from fastprox.native.sums import dot
from fastprox.proximal import Proximable, SquaredNorm, Zero
from fastprox.smooth import matrix as matrices
from fastprox.smooth import spectrum
from fastprox.smooth.base import Gap, Smooth
from fastprox.smooth.constants import constant
from fastprox.smooth.dense_matrix import DenseMatrix
from fastprox.smooth.matrix import SymmetricMatrix, curvature_slack, indefinite
from fastprox.smooth.screened_gradient import SMALLEST_SIZE, ScreenedGradient
from fastprox.smooth.sparse_matrix import SparseMatrix

_GRADIENTS_PER_REFRESH = 128
# Up to this size a Cholesky factorisation settles definiteness in a few milliseconds.
_EXACT_CHECK_SIZE = 512
# Up to this size the certificate may ask for mu, which takes a factorisation.
_LARGEST_FOR_MU = 2048


class TrackedGradient(Struct):
    """Holds Qx + q for the last x, and adds only the rows of Q whose coordinates moved.

    Rounding drifts, so the gradient is recomputed at fixed counts, which keeps runs repeatable.
    """

    rows: Any
    linear: Array
    current: Array
    last_point: Array
    calls: Mutable[int] = 0

    @inline
    def _add_linear(self) -> None:
        current, linear = self.current, self.linear
        for i in range(current.size):
            current[i] += linear[i]

    @jit
    def refresh(self, x: Array) -> None:
        self.rows.multiply_by_rows(x, self.current)  # rare, so not worth compiling the other way
        self._add_linear()

    @inline
    def partial(self, i: int) -> float:
        return self.current[i]

    @inline
    def move(self, i: int, change: float) -> None:
        self.rows.add_row(i, change, self.current)

    @jit
    def gradient(self, x: Array, out: Array) -> None:
        indices, changes = self.rows.indices, self.rows.weights
        current, last_point = self.current, self.last_point
        moved = 0
        for i in range(x.size):
            moved += x[i] != last_point[i]
        if 2 * moved > x.size:
            self.rows.multiply_full(x, current)
            self._add_linear()
        elif self.calls % _GRADIENTS_PER_REFRESH == 0:
            self.refresh(x)
        else:
            place = np.uint64(0)
            for i in range(x.size):
                indices[place] = i
                place += np.uint64(x[i] != last_point[i])
            for k in range(moved):
                changes[k] = at(x, indices[k]) - at(last_point, indices[k])
            self.rows.add_rows(moved, current)
        self.calls += 1
        for i in range(x.size):
            out[i], last_point[i] = current[i], x[i]

    @jit
    def evaluate(self, x: Array, out: Array) -> float:
        self.gradient(x, out)
        twice = 0.0
        for i in range(x.size):
            twice += np.float64(x[i]) * (np.float64(out[i]) + self.linear[i])
        return twice / 2


class Quadratic(Smooth):
    """x'Qx / 2 + q'x, in the precision of Q: symmetric, positive semidefinite, dense or sparse."""

    size: int
    dtype: np.dtype[Any]

    def __init__(self, Q: ArrayLike | SymmetricMatrix, q: ArrayLike | None = None) -> None:
        if isinstance(Q, SymmetricMatrix):
            self.matrix = Q
        else:
            self.matrix = SparseMatrix(Q, "Q") if is_sparse(Q) else DenseMatrix.checked(Q, "Q")
            check_definite(self.matrix)
        self.size, self.dtype = self.matrix.size, self.matrix.dtype
        self.q = (
            np.zeros(self.size) if q is None else checks.vector(q, "q", self.size, float).copy()
        )
        self.q.flags.writeable = False
        self._slack = curvature_slack(self.matrix)

    @property
    def Q(self) -> Array:
        """The matrix as a dense array, not to be written to."""
        return self.matrix.toarray()

    @constant
    def lipschitz(self) -> float:  # type: ignore[override]
        """L, the largest eigenvalue of Q: never below it, and within 1e-6."""
        return spectrum.largest_eigenvalue(self.matrix.__matmul__, self.size)

    @constant
    def strong_convexity(self) -> float:  # type: ignore[override]
        """mu, the least eigenvalue of Q. One below n eps L counts as zero."""
        floor = self.size * float(np.finfo(self.dtype).eps) * self.lipschitz
        checks.fits_in_memory(8.0 * self.size**2, "The factorisation that finds mu")
        return spectrum.least_eigenvalue(self.Q, floor)

    @property
    def coordinate_lipschitz(self) -> Array:
        return self.matrix.diagonal

    @property
    def epoch_work(self) -> float:
        return self.matrix.work

    def _product(self, x: Array) -> tuple[Array, float]:
        """Qx and x'Qx."""
        product = self.matrix @ x
        form = dot(x, product)
        if form < 0 and form < -self._slack * dot(x, x):
            raise indefinite("it has negative curvature along a direction that the run met")
        return product, form

    def evaluate(self, x: Array) -> tuple[float, Array]:
        product, form = self._product(x)
        product += self.q
        return form / 2 + dot(self.q, x), product

    def gradients(self, x: Array) -> TrackedGradient:
        return TrackedGradient(
            rows=self.matrix.rows(x.dtype),
            linear=self.q.astype(x.dtype),
            current=aligned_zeros(self.size, x.dtype),
            last_point=np.zeros_like(x),
        )

    def gradients_for_prox(self, x: Array, g: Proximable, step: float) -> Any:
        oracle, matrix = self.gradients(x), self.matrix
        holds_coordinates = g.separable and g.convex and not isinstance(g, Zero | SquaredNorm)
        if not (holds_coordinates and isinstance(matrix, DenseMatrix) and x.size >= SMALLEST_SIZE):
            return oracle
        return ScreenedGradient.create(oracle, g.compile(x.size, x.dtype), step, matrix.diagonal, x)

    def coordinates(self, x: Array) -> TrackedGradient:
        oracle = self.gradients(x)
        multiply = functools.partial(matrices.product, oracle.rows, x)  # compiled already
        is_long = self.epoch_work > LONG_WORK and x.any()
        oracle.current[:] = (Job(multiply).result() if is_long else multiply()) + oracle.linear
        return oracle

    def duality_gap(self, g: Proximable, x: Array, slack: float, tol: float) -> Gap | None:
        """Fenchel's gap at the dual point -grad f(x), which is finite where g* is."""
        if not (g.convex and g.conjugate_is_finite):
            return None
        product, form = self._product(x)
        kernel = g.compile(x.size, x.dtype)
        linear, penalty = dot(self.q, x), kernel.value(x, slack)
        gradient = product + self.q
        gap = penalty + kernel.conjugate_value(-gradient, slack) + (form + linear)
        objective = form / 2 + linear + penalty
        scale = max(abs(objective), form / 2)
        if gap > max(64 * slack, tol) * scale and self.size <= _LARGEST_FOR_MU:
            # Far bounds multiply the gradient's rounding errors. Once a step no longer moves x,
            # that is all this gap shows, and mu is worth its cost.
            largest = float(self.matrix.diagonal.max()) or 1.0
            move = _model_step(kernel, x, gradient, largest)
            if largest * (move @ move) <= (64 * slack) ** 2 * scale and (
                mu := self.strong_convexity
            ):
                move = _model_step(kernel, x, gradient, mu)
                rise = gradient @ move + mu / 2 * (move @ move) + kernel.value(x + move, slack)
                gap = min(gap, penalty - float(rise))
        return Gap(objective, gap, scale)

    def flat_direction(self, guess: Array, effort: int) -> Array | None:
        """Conjugate gradients on x'Qx from `guess`, among its nonzeros, leave its null part."""
        eps, diagonal = float(np.finfo(self.dtype).eps), self.matrix.diagonal
        direction, search, last_norm = guess, np.zeros_like(guess), np.inf
        for _ in range(effort):
            product, form = self._product(direction)
            if form <= 4 * eps * (diagonal @ direction**2):
                return direction
            residual = np.where(guess != 0, product, 0.0)
            norm = dot(residual, residual)
            search = residual + norm / last_norm * search
            direction, last_norm = direction - norm / self._product(search)[1] * search, norm
            if not abs(direction).max() > abs(guess).max() / 2:
                break
        return None

    def __repr__(self) -> str:
        return f"Quadratic(size={self.size}, dtype={self.dtype})"


def _model_step(g: Struct, x: Array, gradient: Array, curvature: float) -> Array:
    """The move that minimises g plus the quadratic model of f with this curvature."""
    g.prox(x - gradient / curvature, 1 / curvature, out := np.empty_like(x))
    return out - x


def check_definite(matrix: SymmetricMatrix) -> None:
    """Refuse an indefinite matrix: always if it is small, else if a few products show it."""
    slack = curvature_slack(matrix)
    if slack == 0:  # a zero diagonal, beside which the other entries have been found zero
        return
    if matrix.size <= _EXACT_CHECK_SIZE:
        entries = matrix.toarray()
        try:
            np.linalg.cholesky(entries + slack * np.eye(matrix.size))
            return
        except np.linalg.LinAlgError:
            least = float(np.linalg.eigvalsh(entries)[0])
    else:
        least = spectrum.least_curvature_seen(matrix.__matmul__, matrix.size)
    if least < -slack:
        raise indefinite(f"it has an eigenvalue of {least:.3g} or less")
