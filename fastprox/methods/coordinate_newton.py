"""Coordinate steps to find the free coordinates, then an exact solve on those.

For a quadratic f and a g made of bounds, kinks and squares. One iteration is a shuffled sweep of
coordinate steps. Once the sweeps since the last solve have cost as much as a solve would, the
objective is minimised exactly over the coordinates that lie at no bound or kink. So it is never
much slower than the sweeps alone, and it ends at machine precision. Where the free coordinates are
too many to factorise, conjugate gradients take over, one step an iteration.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastprox import checks
from fastprox.methods.base import Method, State, inverse_curvature
from fastprox.methods.conjugate_gradient import FaceSearch
from fastprox.methods.coordinate_gradient import update_coordinates
from fastprox.methods.face import Face
from fastprox.native import Array, Mutable, Sampler, jit, like
from fastprox.native.parameters import as_matrix
from fastprox.problem import Problem
from fastprox.proximal.piecewise import pieces_of
from fastprox.smooth import Quadratic

# A factorisation of this size takes a fraction of a second.
_LARGEST_FACE = 1536
# Sweeps between two runs of conjugate gradients, and the longest wait for a factorisation.
_LEAST_SWEEPS, _MOST_SWEEPS = 3, 500
# Short rows in random order would wait for memory, so runs of neighbours are shuffled instead.
_LONGEST_RUN, _FEWEST_RUNS = 128, 256


@dataclass(frozen=True)
class CoordinateNewton(Method):
    """What `solve` picks for a `Quadratic` with a box, L1, hinge or squared norm, or no g."""

    settles_below = 1e-5  # it settles at machine precision, and sweeps meet a loose tol far sooner

    @staticmethod
    def suits(problem: Problem) -> bool:
        return isinstance(problem.f, Quadratic) and pieces_of(problem.g) is not None

    @property
    def random(self) -> bool:
        return True

    def start(self, problem: Problem, x: Array, seed: int) -> State:
        if not self.suits(problem):
            raise checks.NotApplicableError(
                "CoordinateNewton needs a Quadratic f, and a g made of bounds, kinks and squares"
            )
        f, g = problem.f.coordinates(x), problem.g.compile(x.size, x.dtype)
        row_work = problem.f.epoch_work / x.size
        run = 1 if row_work >= x.size else min(x.size // _FEWEST_RUNS + 1, _LONGEST_RUN)
        runs = -(-x.size // run)
        fields: dict[str, Any] = dict(
            x=x,
            f=f,
            g=g,
            steps=inverse_curvature(problem.f.coordinate_lipschitz, x.dtype).astype(x.dtype),
            sampler=Sampler.create(runs, "shuffle", seed),
            runs=np.empty(runs, np.int64),
            run=run,
            order=np.empty(x.size, np.int64),
            face=Face.create(min(x.size, _LARGEST_FACE)),
            row_work=row_work,
            damping=16 * float(np.finfo(np.float64).eps),
        )
        if x.size <= _LARGEST_FACE:  # most problems, which need not wait for the rest to compile
            return CoordinateNewtonState(**fields)
        reduction = float(np.finfo(x.dtype).eps) ** 0.75
        return LargeState(search=FaceSearch.create(f, g, x), reduction=reduction, **fields)


class CoordinateNewtonState(State):
    f: Any
    g: Any
    steps: Array
    #: Draws the order of the `runs`, each of `run` coordinates.
    sampler: Sampler
    runs: Array
    run: int
    order: Array
    face: Face
    row_work: float
    damping: Mutable[float]
    #: Multiplications that sweeps have made since the last solve, and that all solves have.
    credit: Mutable[float] = 0.0
    solving_work: Mutable[float] = 0.0
    free: Mutable[int] = 0

    @jit
    def advance(self, count: int) -> None:
        for _ in range(count):
            self._iterate()
            self.iterations += 1
            if self.settled:
                return

    @jit
    def _sweep_and_solve(self) -> None:
        x, f, order = self.x, self.f, self.order
        read = f.rows.read
        self.sampler.fill(self.runs)
        place = 0
        for k in range(self.runs.size):
            first = self.runs[k] * self.run
            for i in range(first, min(first + self.run, x.size)):
                order[place], place = i, place + 1
        update_coordinates(f, self.g, x, self.steps, order)
        self.credit += (f.rows.read - read) * self.row_work + 16 * x.size
        m = self._list_free()
        # While the free set still shrinks, a solve would have to pin many coordinates.
        shrinkage, self.free = min(max(self.free - m, 0), m), m
        if m <= self.face.point.size and self.credit >= m * m * (m / 6 + 16 + 8 * shrinkage):
            self.credit = 0.0
            self.settled = self._solve_face(order[:m]) and self._rest_stay_put()

    _iterate = _sweep_and_solve

    @jit
    def _list_free(self) -> int:
        """Move the free coordinates to the front of `order`, and count them."""
        order, free = self.order, 0
        for k in range(order.size):
            i = order[k]
            low, high, _, _ = self.g.piece_at(i, self.x[i])
            order[free] = i
            free += (low < self.x[i]) & (self.x[i] < high)
        return free

    @jit
    def _solve_face(self, free: Array) -> bool:
        x, face, m = self.x, self.face, free.size
        block = as_matrix(face.entries, face.block_shape(m))
        self.f.rows.gather(free, block)
        for k in range(m):
            i = free[k]
            face.low[k], face.high[k], slope, curvature = self.g.piece_at(i, x[i])
            face.point[k], face.descent[k] = x[i], -(self.f.partial(i) + slope)
            block[k, k] = (block[k, k] or 1 / self.steps[i]) + curvature
        pinned = face.minimise(m, self.damping * m)
        self.solving_work += m * m * (m / 6 + 3 * pinned + 4)
        if pinned < 0:  # rounding of the entries outweighed the damping
            self.damping = min(100 * self.damping, 1.0)
        else:
            for k in range(m):
                x[free[k]] = face.point[k]
        self.f.refresh(x)
        return pinned >= 0

    @jit
    def _rest_stay_put(self) -> bool:
        """Whether every coordinate at a bound or a kink belongs there."""
        for i in range(self.x.size):
            old, step = self.x[i], self.steps[i]
            low, high, _, _ = self.g.piece_at(i, old)
            new = self.g.prox_at(i, like(old, old - step * self.f.partial(i)), step)
            if new != old and not low < old < high:
                return False
        return True

    def epochs(self) -> float:
        return self.iterations + self.solving_work / (self.row_work * self.x.size)

    def iterations_within(self, epochs: float) -> int:
        return max(int(epochs >= 1), int(epochs / 3))


class LargeState(CoordinateNewtonState):
    """Adds conjugate gradients, for when a factorisation is out of reach or far off."""

    search: FaceSearch
    reduction: float
    searching: Mutable[bool] = False
    sweeps_until_search: Mutable[int] = _LEAST_SWEEPS

    @jit
    def _iterate(self) -> None:
        if self.searching:
            self.searching = self.search.step(self.x, self.reduction)
            if not self.searching:
                self.f.refresh(self.x)
            return
        before = self.free
        self._sweep_and_solve()
        self.sweeps_until_search -= 1
        m = self.free
        far_off = m > self.face.point.size or m * m * m / 6 > _MOST_SWEEPS * self.row_work * m
        if far_off and abs(m - before) <= m // 200 and self.sweeps_until_search <= 0:
            self.search.begin(self.x, self.steps)
            self.searching, self.sweeps_until_search = True, _LEAST_SWEEPS
