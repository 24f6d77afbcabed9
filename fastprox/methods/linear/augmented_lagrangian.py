"""The method of multipliers for the linear SVM, with Newton's method inside.

A stage minimises the primal with the hinge's kink rounded over a `width`, and shifted by the last
alpha. With m the margins, its slopes are the next alpha:

    alpha <- C clip(alpha / C + (1 - m) / width, 0, 1)

Only the samples strictly inside the clip enter the Hessian, and they are soon few. Unlike that of
coordinate descent, the count of steps hardly depends on the scales of the features.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from fastprox import checks
from fastprox.methods.base import State
from fastprox.methods.linear.direct import LARGEST_HESSIAN, StoredHessian, face_work
from fastprox.methods.linear.driver import SLICE, Aiming, Search, SearchState
from fastprox.methods.linear.subproblem import CALL_WORK
from fastprox.methods.linear.svm import LinearSVM
from fastprox.native import Array, jit
from fastprox.native.simd import maximum, minimum, select
from fastprox.native.sums import dot
from fastprox.problem import Problem
from fastprox.smooth.linear.design import Design
from fastprox.smooth.linear.hessian import hessian_work
from fastprox.smooth.linear.svm_dual import stretched_gap

_FIRST_WIDTH, _NARROWING, _LEAST_WIDTH = 1.5, 4.0, 1e-9
# A stage ends when a step gains this little beside the change in alpha.
_STAGE_ACCURACY = 1e-3
_MOST_STEPS, _MOST_TRIALS, _USUAL_STEPS = 100, 60, 60
_EPS = float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class AugmentedLagrangian(Aiming):
    """What `solve` picks for a `LinearSVM` with few features. An iteration is at most a stage."""

    @staticmethod
    def suits(problem: Problem) -> bool:
        return isinstance(problem, LinearSVM) and problem.f.design.size <= LARGEST_HESSIAN

    def start(self, problem: Problem, x: Array, seed: int) -> State:
        if not (isinstance(problem, LinearSVM) and self.suits(problem)):
            raise checks.NotApplicableError(
                f"AugmentedLagrangian needs a LinearSVM with under {LARGEST_HESSIAN} features"
            )
        return SearchState(x=x, search=MultiplierSearch(problem, x, self.tol))


def expected_work(design: Design) -> float:
    """That of a whole run."""
    if design.size > LARGEST_HESSIAN:
        return math.inf
    return 2 * hessian_work(design) + _USUAL_STEPS * _step_work(design)


def _step_work(design: Design) -> float:
    return face_work(design.size) + design.work + 4 * design.samples + 4 * CALL_WORK


@jit
def _best_length(
    shares: Array, costs: Array, signs: Array, scores: Array, width: float, line: tuple[float, ...]
) -> float:
    """Where the objective is least along a step. Its slope is piecewise linear in the length.

    `line` holds the objective's slope at the start, and the penalty's slope and curvature.
    """
    first, linear, square = line
    low, high, length = 0.0, np.inf, 1.0
    for _ in range(_MOST_TRIALS):
        pull, bend, rate = 0.0, 0.0, length / width
        for i in range(costs.size):
            change = signs[i] * scores[i]
            share = shares[i] - rate * change
            clipped = minimum(maximum(share, 0.0), 1.0)
            pull += costs[i] * change * clipped
            bend += select(clipped == share, costs[i] * change * change, 0.0)
        slope = linear + length * square - pull
        if not abs(slope) > -0.01 * first:
            break
        low, high = (low, length) if slope > 0 else (length, high)
        length -= slope / (square + bend / width)
        length = length if low < length < high else 0.5 * (low + high)
    return length


@jit
def _move(
    table: Array, costs: Array, signs: Array, scores: Array, length: float, width: float
) -> tuple[int, float, float]:
    """Gives how many samples entered or left the Hessian, the change in alpha, and the gap."""
    margins, shares, clipped, centres = table[0], table[1], table[2], table[3]
    changes, curvatures = table[4], table[5]
    flips, distance, gap = 0, 0.0, 0.0
    for i in range(costs.size):
        change = length * signs[i] * scores[i]
        margin, share = margins[i] + change, shares[i] - change * (1 / width)
        new = minimum(maximum(share, 0.0), 1.0)
        curvature = select(new == share, costs[i], 0.0)
        flips += (curvature != curvatures[i]) | (abs(new - clipped[i]) == 1)
        changes[i] = signs[i] * costs[i] * (new - clipped[i])
        margins[i], shares[i], clipped[i], curvatures[i] = margin, share, new, curvature
        distance += costs[i] * (new - centres[i]) ** 2
        gap += costs[i] * (margin - 1) * select(margin > 1, new, new - 1)
    return flips, width * distance, gap


class MultiplierSearch(Search):
    """All that a run of `AugmentedLagrangian` changes."""

    def __init__(self, problem: LinearSVM, x: Array, tol: float | None) -> None:
        f, n = problem.f, x.size
        self._design = design = f.design if f.bias_weight else Design(f.data, intercept=False)
        super().__init__(x, design, tol)
        self._f, self._signs, self._costs = f, f.signs, np.full(n, problem.costs)
        self._wanted_costs = f.wanted * self._costs
        self._ridge = np.ones(design.size)
        self._ridge[design.features :] = 1 / (f.bias_weight or 1.0)
        self._stored = StoredHessian(design)
        self._stored.face.low[:], self._stored.face.high[:] = -np.inf, np.inf
        # Rows: margins, alpha / C before and after its clip and at the stage's start, the latest
        # changes in y alpha, and curvatures.
        self._table = np.zeros((6, design.shape[1]))
        self._table[0, :n] = 1 - f.wanted
        self._primal, self._pulled = np.zeros(design.size), np.zeros(design.size)
        self._width, self._steps, self._damping, self._size = _FIRST_WIDTH, 0, 0.0, 0.0
        centres = np.divide(x, self._costs, out=np.zeros(n), where=self._costs > 0).clip(0, 1)
        self._begin_stage(np.pad(centres, (0, design.shape[1] - n)))

    def _begin_stage(self, centres: Array) -> None:
        margins, shares = self._table[:2]
        self._table[3] = centres
        shares[:] = centres + (1 - margins) / self._width
        self._steps, self._refined = 0, False
        self._apply(margins, 0.0)

    def _apply(self, scores: Array, length: float) -> tuple[int, float, float]:
        found = _move(self._table, self._costs, self._signs, scores, length, self._width)
        self._pulled += self._design.backward(self._table[4:5])
        self._stored.aim_at(self._table[5:6].copy())
        return found

    def _newton_direction(self, descent: Array) -> Array:
        face, m = self._stored.face, descent.size
        block = face.entries[: m * face.block_shape(m)[1]].reshape(m, -1)
        while True:
            block[:, :m] = self._stored.matrix
            diagonal = np.einsum("ii->i", block[:, :m])
            diagonal[:] = diagonal.clip(0) + self._width * self._ridge
            face.descent[:], face.point[:] = self._width * descent, 0.0
            if face.minimise(m, self._damping) >= 0 or self._damping > m:
                self._damping /= 10
                return face.point.copy()
            self._damping = max(100 * self._damping, _EPS * m)
            self._stored.forget()

    def _step(self) -> tuple[bool, bool, float]:
        """One Newton step. Gives whether it solved the stage exactly, or roughly, and the gap."""
        table, n = self._table, self.x.size
        descent = self._pulled - self._ridge * self._primal
        direction = self._newton_direction(descent)
        scores, bent = self._design.forward(direction)[0], self._ridge * direction
        line = (-dot(descent, direction), dot(bent, self._primal), dot(bent, direction))
        length = 1.0  # where the gain is lost in rounding, a search would only follow noise
        if -line[0] > _EPS * abs(self._size):
            length = _best_length(table[1], self._costs, self._signs, scores, self._width, line)
        self._primal += length * direction
        flips, distance, gap = self._apply(scores, length)
        total = dot(table[2, :n], self._wanted_costs)
        self._size = total - dot(self._ridge * self._primal, self._primal) / 2
        least = self._f.least_margin(table[0, :n])
        gap = min(gap, abs(stretched_gap(least, -self._size, total)))
        return flips == 0 and length == 1, -line[0] * length <= _STAGE_ACCURACY * distance, gap

    def _resum(self) -> None:
        """Clear the rounding that the sum of alpha_i y_i x_i has gathered."""
        signed = np.zeros(self._design.shape)
        signed[0, : self.x.size] = self._table[2, : self.x.size] * self._costs * self._signs
        self._pulled = self._design.backward(signed)

    def iterate(self) -> bool:
        limit = self.work + SLICE
        while self.work < limit:
            if not self._stored.ready:
                self.work += self._stored.advance(SLICE)
                continue
            exact, rough, gap = self._step()
            self.work, self._steps = self.work + _step_work(self._design), self._steps + 1
            # The gap is that of w, which is w(alpha) only once a stage is solved to the last bit.
            last = gap <= self.aim() * self._size or self._width == _LEAST_WIDTH
            if last and exact and not self._refined:
                self._refined = True
                self._resum()
            elif exact or (rough and not last) or self._steps >= _MOST_STEPS:
                self.x = self._table[2, : self.x.size] * self._costs
                self.error = gap / self._size if self._size > 0 else math.inf
                arrived = self.has_arrived() or self._width == _LEAST_WIDTH
                self._width = max(self._width / _NARROWING, _LEAST_WIDTH)
                self._begin_stage(self._table[2])
                return arrived
        return False
