"""Coordinate steps on the dual of a linear model with a squared norm as its penalty.

With w = sum of a_i x_i and b = centre + bias_weight sum(a), the dual is to minimise

    |w|^2 / 2 + (b - centre)^2 / (2 bias_weight) + centre sum(a) + sum of h_i(a_i).

For the hinge and the clipped losses, h_i(a) = ridge_i a^2 / 2 - y_i a on an interval. For the
logistic loss it is an entropy.
"""

from __future__ import annotations

import math

import numpy as np

from fastprox.lines import Lines
from fastprox.methods.face import Face
from fastprox.native import Array, Mutable, Struct, at, inline, jit
from fastprox.native.parameters import as_matrix
from fastprox.native.prefetch import prefetch
from fastprox.native.sampling import shuffle
from fastprox.native.simd import maximum, minimum

#: The columns of `DualSweeps.table`, which holds all that a step needs in one cache line.
VALUE, TARGET, LOW, HIGH, RIDGE, SQUARE, STEP, LOGIT = range(8)
_AHEAD = 6
# Near-duplicate samples converge far more slowly than the rest. So those whose pulls exceed the
# mean by this factor get up to this many sweeps of their own after each full one.
_LAGGING, _EXTRA_SWEEPS, _EXTRA_ENTROPY_SWEEPS = 3.0, 8, 2
_MOST_NEWTON_STEPS = 20
# A logistic step is passed over if it would gain under this share of the last sweep's mean gain.
_NEGLIGIBLE = 0.02


@inline
def _gap_term(value: float, low: float, high: float, ridge: float, slope: float) -> float:
    """One sample's share of the duality gap."""
    if ridge == 0:
        return maximum(slope * (value - low), slope * (value - high))
    move = minimum(maximum(value - slope / ridge, low), high) - value
    return -move * (slope + 0.5 * ridge * move)


class DualSweeps(Struct):
    """The dual variables, and `primal`, which is w and then b."""

    rows: Lines
    table: Array
    primal: Array
    bias_weight: float
    #: The first `active` entries are the samples that sweeps visit.
    order: Array
    #: How hard each sample of the last sweep was pulled, in its order, and room for those that lag.
    pulls: Array
    lagging: Array
    key: int
    active: Mutable[int]
    #: A sample at a bound is set aside if its slope presses it there by more than this.
    threshold: Mutable[float] = math.inf
    visits: Mutable[int] = 0
    #: The sum of the gap's terms as the last sweep met them, and how many lay inside their bounds.
    gap: Mutable[float] = math.inf
    free: Mutable[int] = 0

    @inline
    def _shuffle(self, samples: Array) -> None:
        shuffle(samples, self.key, self.visits)
        self.visits += samples.size

    @inline
    def _fetch(self, samples: Array, k: int) -> None:
        coming = np.int64(at(samples, min(k + _AHEAD, samples.size - 1)))
        self.rows.fetch(coming)
        prefetch(self.table, 8 * coming)

    @jit
    def _visit(self, samples: Array, relaxation: float) -> tuple[int, int, float, float, float]:
        """Step on each. Those that are not to be set aside end at the front.

        Gives the counts of those and of the free, the gap, and the largest and the mean pull.
        """
        rows, table, primal, threshold = self.rows, self.table, self.primal, self.threshold
        kept, moved, free, gap, worst, total, bias = np.uint64(0), 0, 0, 0.0, 0.0, 0.0, primal[-1]
        self._shuffle(samples)
        for k in range(samples.size):
            self._fetch(samples, k)
            i = at(samples, k)
            own = table[i]
            old, low, high = own[VALUE], own[LOW], own[HIGH]
            slope = rows.dot(np.int64(i), primal) + (bias - own[TARGET] + own[RIDGE] * old)
            new = minimum(maximum(old - relaxation * own[STEP] * slope, low), high)
            samples[kept], self.pulls[kept] = i, abs(slope) * (new != old)
            if new != old:
                own[VALUE], bias = new, bias + self.bias_weight * (new - old)
                rows.add(np.int64(i), new - old, primal)
                gap += _gap_term(old, low, high, own[RIDGE], slope)
                worst, total = maximum(worst, abs(slope)), total + abs(slope)
                moved, free = moved + 1, free + ((low < new) & (new < high))
                kept += np.uint64(1)
            else:
                kept += np.uint64(abs(slope) <= threshold)
        primal[-1] = bias
        return int(kept), free, gap, worst, total / max(moved, 1)

    @inline
    def _list_lagging(self, mean_pull: float) -> tuple[int, int]:
        """Gives their count, and that of their sweeps, which together cost a full one at most."""
        order, lagging, count = self.order, self.lagging, np.uint64(0)
        for k in range(self.active):
            lagging[count] = order[k]
            count += np.uint64(self.pulls[k] > _LAGGING * mean_pull)
        return int(count), min(_EXTRA_SWEEPS, self.active // max(int(count), 1))

    @jit
    def sweep_boxes(self, goal: float, visits: int, shrinking: float, relaxation: float) -> None:
        """Sweep, with shrinking, until `gap` meets the goal or this many visits are made."""
        end = self.visits + visits
        while True:
            found = self._visit(self.order[: self.active], relaxation)
            self.active, self.free, self.gap, worst, mean = found
            self.threshold = shrinking * worst
            count, sweeps = self._list_lagging(mean)
            for _ in range(sweeps):
                count = self._visit(self.lagging[:count], relaxation)[0]
            if not self.gap > goal or self.visits >= end:
                break

    @jit
    def review(self, scores: Array) -> tuple[float, float]:
        """From fresh scores, choose the active samples anew. Gives the gap and the dual's value."""
        order, active, gap, twice = self.order, np.uint64(0), 0.0, 0.0
        for i in range(order.size):
            own = self.table[i]
            value, low, high = own[VALUE], own[LOW], own[HIGH]
            slope = scores[i] - own[TARGET] + own[RIDGE] * value
            gap += _gap_term(value, low, high, own[RIDGE], slope)
            twice += value * (slope - own[TARGET])
            held = ((value == low) & (slope > self.threshold)) | (low == high)
            order[active] = i
            active += np.uint64(not (held | ((value == high) & (slope < -self.threshold))))
        self.active = int(active)
        return gap, twice / 2

    @jit
    def sweep_entropies(self) -> None:
        """One sweep for the logistic loss, where a = y HIGH sigmoid(LOGIT)."""
        negligible = _NEGLIGIBLE * self.gap / self.active if self.visits else 0.0
        self.gap, mean = self._visit_entropies(self.order, negligible)
        count, sweeps = self._list_lagging(mean)
        for _ in range(min(sweeps, _EXTRA_ENTROPY_SWEEPS)):
            self._visit_entropies(self.lagging[:count], negligible)

    @jit
    def _visit_entropies(self, order: Array, negligible: float) -> tuple[float, float]:
        """Step on each. Gives the gap and the mean pull."""
        rows, table, primal = self.rows, self.table, self.primal
        bias, gap, total = primal[-1], 0.0, 0.0
        self._shuffle(order)
        for k in range(order.size):
            self._fetch(order, k)
            i = order[np.uint64(k)]
            own = table[i]
            y, cost, logit = own[TARGET], own[HIGH], own[LOGIT]
            margin, reach = y * (rows.dot(np.int64(i), primal) + bias), cost * own[SQUARE]
            old = share = own[STEP]
            # The root of logit + margin + reach (share - old) lies between logit and -margin.
            excess = logit + margin
            variance = share * (1 - share)
            term = 0.5 * cost * variance * excess * excess / (1 + reach * variance)
            self.pulls[k] = pull = math.sqrt(term)
            total += pull
            if term < negligible and abs(excess) < 1:
                gap += term
                continue
            low, high = minimum(logit, -margin), maximum(logit, -margin)
            for step in range(_MOST_NEWTON_STEPS):
                logit -= excess / (1 + reach * share * (1 - share))
                logit = logit if low <= logit <= high else 0.5 * (low + high)
                share = 1 / (1 + math.exp(-logit))
                before, excess = excess, logit + margin + reach * (share - old)
                if step == 0:
                    gap += 0.5 * cost * abs(before * (share - old))
                if abs(excess) <= 0.3 * abs(own[LOGIT] + margin):
                    break
                low, high = (low, logit) if excess > 0 else (logit, high)
            own[LOGIT], own[STEP], move = logit, share, y * cost * (share - old)
            own[VALUE] += move
            rows.add(np.int64(i), move, primal)
            bias += self.bias_weight * move
        primal[-1] = bias
        return gap, total / max(order.size, 1)

    @jit
    def list_free(self) -> int:
        """Move the active samples that lie inside their bounds to the front, and count them."""
        order, free = self.order, 0
        for k in range(self.active):
            own = self.table[order[k]]
            if own[LOW] < own[VALUE] < own[HIGH]:
                order[free], order[k] = order[k], order[free]
                free += 1
        return free

    @jit
    def solve_face(self, first: int, m: int, face: Face, scratch: Array, damping: float) -> int:
        """Minimise exactly over m of the listed samples. `scratch` is like w, and all zero."""
        rows, primal = self.rows, self.primal
        block = as_matrix(face.entries, face.block_shape(m))
        for a in range(m):
            i = np.int64(self.order[first + a])
            own = self.table[i]
            rows.add(i, 1.0, scratch)
            for b in range(a + 1):
                product = rows.dot(np.int64(self.order[first + b]), scratch) + self.bias_weight
                block[a, b] = block[b, a] = product
            rows.add(i, -1.0, scratch)
            block[a, a] = 1 / own[STEP]
            face.point[a], face.low[a], face.high[a] = own[VALUE], own[LOW], own[HIGH]
            score = rows.dot(i, primal) + primal[-1]
            face.descent[a] = own[TARGET] - score - own[RIDGE] * own[VALUE]
        pinned = face.minimise(m, damping)
        for a in range(m if pinned >= 0 else 0):
            i = np.int64(self.order[first + a])
            move, self.table[i, VALUE] = face.point[a] - self.table[i, VALUE], face.point[a]
            rows.add(i, move, primal)
            primal[-1] += self.bias_weight * move
        return pinned
