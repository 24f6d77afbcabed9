"""Solving a subproblem on its stored Hessian: sweeps find the face, and a factorisation ends it."""

from __future__ import annotations

import numpy as np

from fastprox.methods.face import Face
from fastprox.methods.linear.subproblem import CALL_WORK, FLAT_STEP, Solver, Subproblem
from fastprox.native import Array, inline, jit
from fastprox.native.parameters import as_matrix
from fastprox.smooth.dense_matrix import add_multiple
from fastprox.smooth.linear.design import Design
from fastprox.smooth.linear.hessian import add_hessian, hessian_work
from fastprox.smooth.linear.penalty import PenaltyKernel

#: A factorisation of this side takes a fraction of a second.
LARGEST_HESSIAN = 2048
# A sample whose curvature has changed by less than this fraction keeps its old share of the matrix.
_STALENESS = 0.15
_MOST_SWEEPS = 3000
_EPS = float(np.finfo(np.float64).eps)


def direct_work(design: Design, free: int, smooth: bool) -> float:
    """The time to make the Hessian, and to solve on it with this many free coordinates."""
    if design.size > LARGEST_HESSIAN:
        return np.inf
    finding_the_face = 0 if smooth else 2 * face_work(free) + 10 * free * design.size
    return hessian_work(design) + face_work(free) + finding_the_face


@inline
def _face_work(m: int) -> float:
    return m * m * (m / 35 + 3)


face_work = _face_work.py_func  # type: ignore[attr-defined]


@jit
def _list_changes(new: Array, held: Array, changes: Array) -> tuple[int, int]:
    """Gives the count of samples to redo, and the count that have any curvature."""
    count = curved = 0
    for i in range(new.size):
        change = new[i] - held[i]
        stale = abs(change) > _STALENESS * new[i]
        changes[i] = change if stale else 0.0
        held[i] = new[i] if stale else held[i]
        count, curved = count + stale, curved + (new[i] != 0)
    return count, curved


class StoredHessian:
    """The Hessian of a design, kept within `_STALENESS` of the truth by redoing some samples only.

    So the squared loss builds it once, and the others pay less as their steps grow short.
    """

    def __init__(self, design: Design) -> None:
        self.design, self.face = design, Face.create(design.size)
        self.matrix = np.zeros((design.size, design.size))
        self._held: Array | None = None
        self._next = design.samples

    def aim_at(self, curvatures: Array) -> None:
        """Begin to bring the matrix up to date. `advance` does the work."""
        self._next, samples = 0, self.design.samples
        self._share = 1.0
        if self._held is not None and self.design.outputs == 1:
            self._pending = np.empty_like(curvatures)
            count, curved = _list_changes(curvatures[0], self._held[0], self._pending[0])
            if count <= 0.85 * curved:
                self._next, self._share = 0 if count else samples, count / samples
                return
            self._share = max(curved, 1) / samples
        self.matrix.fill(0)
        self._held, self._pending = curvatures.copy(), curvatures

    def forget(self) -> None:
        """Start afresh next time, in case updates have cancelled badly."""
        self._held = None

    @property
    def ready(self) -> bool:
        return self._next == self.design.samples

    def advance(self, budget: float) -> float:
        design, first = self.design, self._next
        each = self._share * hessian_work(design) / design.samples
        self._next = min(design.samples, first + max(256, int(budget / each)))
        add_hessian(design, self._pending, first, self._next, self.matrix)
        return each * (self._next - first)


@jit
def _sweep(
    matrix: Array, g: PenaltyKernel, coordinates: Array, values: Array, partials: Array
) -> tuple[float, int, int]:
    """Gives the squared length of the move, the count moved, and the count that changed piece."""
    m, length, moved, flips = values.size, 0.0, 0, 0
    for k in range(m):
        old, curvature = values[k], matrix[k, k]
        step = 1 / curvature if curvature > 0 else FLAT_STEP
        new = g.prox_at(coordinates[k], old - step * partials[k], step)
        if new != old:
            values[k] = new
            add_multiple(matrix, k * m, new - old, partials, 0, m)
            low, high, _, _ = g.piece_at(coordinates[k], old)
            flips += not (low < old < high and low < new < high)
            length, moved = length + (new - old) ** 2 / step, moved + 1
    return length, moved, flips


@jit
def _list_free(g: PenaltyKernel, coordinates: Array, values: Array, free: Array) -> int:
    count = 0
    for k in range(values.size):
        low, high, _, _ = g.piece_at(coordinates[k], values[k])
        free[count] = k
        count += (low < values[k]) & (values[k] < high)
    return count


@jit
def solve_face(
    matrix: Array,
    g: PenaltyKernel,
    coordinates: Array,
    values: Array,
    partials: Array,
    free: Array,
    face: Face,
    damping: float,
) -> int:
    m = free.size
    block = as_matrix(face.entries, face.block_shape(m))
    for a in range(m):
        k = free[a]
        row = matrix[k]
        for b in range(m):
            block[a, b] = row[np.uint64(free[b])]
        face.low[a], face.high[a], slope, curvature = g.piece_at(coordinates[k], values[k])
        face.point[a], face.descent[a] = values[k], -(partials[k] + slope)
        block[a, a] = max(row[k], 0.0) + curvature or 1 / FLAT_STEP
    pinned = face.minimise(m, damping)
    for a in range(m if pinned >= 0 else 0):
        k = free[a]
        add_multiple(matrix, k * values.size, face.point[a] - values[k], partials, 0, values.size)
        values[k] = face.point[a]
    return pinned


@jit
def sweep_until(
    matrix: Array,
    g: PenaltyKernel,
    coordinates: Array,
    values: Array,
    partials: Array,
    free: Array,
    goal: float,
    credit: float,
    budget: float,
) -> tuple[float, float, int, int]:
    """Sweep until a move is shorter than `goal`, or the work would have paid for a face."""
    work, sweeps = 0.0, 0
    while True:
        length, moved, flips = _sweep(matrix, g, coordinates, values, partials)
        work, sweeps = work + values.size * (0.2 * moved + 8), sweeps + 1
        m = _list_free(g, coordinates, values, free)
        # While pieces still change, a solve would have to pin many coordinates.
        due = credit + work >= _face_work(m) + 4.0 * m * m * flips
        if due or not length > goal or work >= budget:
            return length, work, sweeps, m if due else -1


class Direct(Solver):
    """`credit` is the work that a factorisation may take without having been earned by sweeps."""

    def __init__(
        self, sub: Subproblem, stored: StoredHessian, values: Array, damping: float, credit: float
    ) -> None:
        self.sub, self._stored, self.values = sub, stored, values
        self._damping, self._credit = damping, credit
        self._free = np.arange(values.size)
        self._partials: Array | None = None
        self._goal, self._sweeps, self._on_face = -1.0, 0, False
        stored.aim_at(sub.curvatures)

    def advance(self, budget: float) -> float:
        sub, stored, values = self.sub, self._stored, self.values
        if not stored.ready:
            return stored.advance(budget)
        if self._partials is None:
            self._partials = sub.gradient.copy()
            if (move := values - sub.start).any():
                self._partials += np.einsum("ij,j->i", stored.matrix, move)
        state = (stored.matrix, sub.penalty.kernel, sub.coordinates, values, self._partials)
        if sub.penalty.smooth:
            self.done = self._factorise(state, values.size) >= 0 or self._damping >= 1
            return face_work(values.size)
        work = 0.0
        if self._on_face or self._goal < 0:
            length, moved, flips = _sweep(*state)
            work = values.size * (0.2 * moved + 8.0)
            self._goal = sub.reduction**2 * length if self._goal < 0 else self._goal
            self.done = (self._on_face and flips == 0) or not length > self._goal
            if self.done:
                return work
        length, more, sweeps, m = sweep_until(*state, self._free, self._goal, self._credit, budget)
        self._credit, self._sweeps, work = self._credit + more, self._sweeps + sweeps, work + more
        self._on_face = False
        if m >= 0:
            pinned = self._factorise(state, m)
            self._on_face, self._credit = pinned >= 0, max(self._credit - face_work(m), 0.0)
            work += face_work(m) + m * m * max(pinned, 0) + CALL_WORK
            self._sweeps += 10
        self.done = (m < 0 and not length > self._goal) or self._sweeps > _MOST_SWEEPS
        return work

    def _factorise(self, state: tuple, m: int) -> int:  # type: ignore[type-arg]
        damping = max(self._damping, _EPS * m)
        pinned = solve_face(*state, self._free[:m], self._stored.face, damping)  # type: ignore[call-arg]
        if pinned < 0:  # rounding of the entries outweighed the damping
            self._damping = 100 * damping
            self._stored.forget()
        return pinned
