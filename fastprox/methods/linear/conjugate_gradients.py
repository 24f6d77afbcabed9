"""Solving a subproblem with a smooth penalty by preconditioned conjugate gradients."""

from __future__ import annotations

import numpy as np

from fastprox.methods.linear.subproblem import CALL_WORK, Solver, Subproblem
from fastprox.native import Array, jit
from fastprox.native.sums import dot
from fastprox.smooth.linear.gram import add_gram, gram_work
from fastprox.smooth.linear.hessian import own_curvatures

_MOST_STEPS = 1000
# With more features than samples most eigenvalues equal the ridge, and the whole diagonal would
# spread that cluster.
_WIDE_DIAGONAL_SHARE = 0.01
# A class's own block of the Hessian is the preconditioner if all cost this many products at most.
_BLOCK_PRODUCTS = 24
_LARGEST_BLOCKS_WORK = 5e8


class _Preconditioner:
    """The Hessian's diagonal after centring the features, or its blocks for each class."""

    def __init__(self, sub: Subproblem, ridge: Array) -> None:
        design = self._design = sub.design
        weights, outputs, p = own_curvatures(sub.curvatures), design.outputs, design.features
        self._blocks = self._means = None
        self.work = outputs * (gram_work(design) + p**3 / 4)
        if outputs > 1 and self.work <= min(
            _BLOCK_PRODUCTS * (design.work + CALL_WORK), _LARGEST_BLOCKS_WORK
        ):
            self._invert_blocks(weights, ridge)
        else:
            self.work, diagonal = 2 * design.work, design.squares(weights)
            if design.intercept:
                sums, masses = design.split(design.backward(weights))
                masses = masses + ridge[design.coefficients :]
                self._means = sums / np.where(masses > 0, masses, 1.0)[:, None]
                own = design.split(diagonal)[0]
                np.maximum(own - sums * self._means, 1e-12 * own, out=own)
            if p > design.samples:
                own = diagonal[: design.coefficients]
                own *= np.where(ridge[: own.size] > 0, _WIDE_DIAGONAL_SHARE, 1.0)
            diagonal += ridge
            self._inverse = np.divide(1, diagonal, out=diagonal, where=diagonal > 0)
        if outputs > 1:  # a shift of all classes alike meets the ridge's curvature only
            common = self._by_class(ridge).mean(axis=0)
            self._common = np.divide(1, common, out=common, where=common > 0)

    def _by_class(self, vector: Array) -> Array:
        coefficients, intercepts = self._design.split(vector)
        return np.column_stack([coefficients, intercepts]) if intercepts.size else coefficients

    def _flat(self, table: Array) -> Array:
        p = self._design.features
        return np.concatenate([table[:, :p].ravel(), table[:, p:].ravel()])

    def _invert_blocks(self, weights: Array, ridge: Array) -> None:
        design, ridges = self._design, self._by_class(ridge)
        side = ridges.shape[1]
        blocks = np.zeros((design.outputs, side, side))
        for row, block in zip(weights, blocks, strict=True):
            add_gram(design, row, 0, design.samples, block)
        diagonals = np.einsum("kii->ki", blocks)
        diagonals += ridges
        scales = np.divide(1, np.sqrt(diagonals), out=np.zeros_like(ridges), where=diagonals > 0)
        scales = scales[:, :, None] * scales[:, None, :]
        blocks *= scales
        diagonals[:] = 1 + 1e-10
        self._blocks = np.linalg.inv(blocks) * scales

    def _apply(self, residual: Array) -> Array:
        if self._blocks is not None:
            return self._flat(np.einsum("kij,kj->ki", self._blocks, self._by_class(residual)))
        if self._means is None:
            return residual * self._inverse
        design, result = self._design, residual.copy()
        coefficients, intercepts = design.split(result)
        coefficients -= self._means * intercepts[:, None]
        result *= self._inverse
        intercepts -= np.einsum("kj,kj->k", self._means, coefficients)
        return result

    def __call__(self, residual: Array) -> Array:
        if self._design.outputs == 1:
            return self._apply(residual)
        table = self._by_class(residual)
        common = table.mean(axis=0)
        table = self._by_class(self._apply(self._flat(table - common)))
        return self._flat(table + (common * self._common - table.mean(axis=0)))


@jit
def _step(
    size: float, direction: Array, product: Array, ridge: Array, values: Array, residual: Array
) -> bool:
    """Go to the least point along the direction. False if it has no curvature."""
    curvature = 0.0
    for j in range(values.size):
        product[j] += ridge[j] * direction[j]
        curvature += product[j] * direction[j]
    length = size / curvature if curvature > 0 else 0.0
    for j in range(values.size):
        values[j] += length * direction[j]
        residual[j] -= length * product[j]
    return curvature > 0


class ConjugateGradients(Solver):
    """For a subproblem on all of x."""

    def __init__(self, sub: Subproblem) -> None:
        self.sub, self.values, penalty = sub, sub.start.copy(), sub.penalty
        self._ridge = penalty.each(penalty.table.curvature)
        self._residual = -(
            sub.gradient + self._ridge * sub.start + penalty.each(penalty.table.left)
        )
        self._precondition = _Preconditioner(sub, self._ridge)
        self._direction = self._precondition(self._residual)
        self._size = dot(self._residual, self._direction)
        self._goal, self._steps = sub.reduction**2 * self._size, 0

    def advance(self, budget: float) -> float:
        sub, direction, residual = self.sub, self._direction, self._residual
        work = 0.0 if self._steps else self._precondition.work
        while True:
            product = sub.design.backward(sub.weighted_scores(direction))
            curved = _step(self._size, direction, product, self._ridge, self.values, residual)
            preconditioned = self._precondition(residual)
            size, self._steps = dot(residual, preconditioned), self._steps + 1
            work += 2 * sub.design.work + CALL_WORK
            self.done = not (curved and size > self._goal and self._steps < _MOST_STEPS)
            if self.done:
                return work
            direction *= size / self._size
            direction += preconditioned
            self._size = size
            if work >= budget:
                return work
