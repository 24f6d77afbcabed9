"""Measuring how far u is from optimal, and choosing the coordinates to work on next.

u is optimal when no coordinate that can rise has a lower gradient than one that can fall. The
*violation* is the largest such difference. If the sum is free, zero counts on both sides.
"""

from __future__ import annotations

import numpy as np

from fastprox.native import Array, Mutable, Struct, at, jit
from fastprox.native.simd import maximum, minimum, select

BINS = 1024


class Selection(Struct):
    u: Array
    gradient: Array
    lower: Array
    upper: Array
    balanced: bool
    #: For each active coordinate: its gradient if it can rise, and minus that if it can fall.
    #: Otherwise infinity. So on each side the worst violators have the least keys.
    keys: Array
    #: Scratch space.
    taken: Array
    candidates: Array
    bins: Array
    counts: Array
    #: The least gradient that can rise, and the largest that can fall.
    bottom: Mutable[float] = 0.0
    top: Mutable[float] = 0.0
    #: The coordinates that have them, or -1.
    lowest: Mutable[int] = -1
    highest: Mutable[int] = -1
    #: The gradient that free coordinates share at the optimum, by LIBSVM's estimate.
    multiplier: Mutable[float] = 0.0
    #: How many active coordinates are free, and how many are free or in a violation.
    free: Mutable[int] = 0
    involved: Mutable[int] = 0

    @classmethod
    def create(
        cls, u: Array, gradient: Array, lower: Array, upper: Array, balanced: bool
    ) -> Selection:
        return cls(
            u=u,
            gradient=gradient,
            lower=lower,
            upper=upper,
            balanced=balanced,
            keys=np.empty((2, u.size)),
            taken=np.zeros(u.size, np.uint8),
            candidates=np.empty(u.size, np.int64),
            bins=np.empty(u.size, np.uint32),
            counts=np.empty(BINS, np.int64),
        )

    @jit
    def survey(self, active: Array) -> float:
        """Fill `keys` and the figures above, and give the violation."""
        rising, falling = self.keys[0], self.keys[1]
        least_rising = least_falling = np.inf if self.balanced else 0.0
        for k in range(active.size):
            i = at(active, k)
            u, slope = at(self.u, i), at(self.gradient, i)
            rising[k] = select(u < at(self.upper, i), slope, np.inf)
            falling[k] = select(u > at(self.lower, i), -slope, np.inf)
            least_rising = minimum(least_rising, rising[k])
            least_falling = minimum(least_falling, falling[k])
        bottom, top = least_rising, -least_falling
        free, involved, slopes, lowest, highest = 0, 0, 0.0, -1, -1
        for k in range(active.size):
            is_free = (rising[k] < np.inf) & (falling[k] < np.inf)
            free, slopes = free + is_free, slopes + select(is_free, rising[k], 0.0)
            involved += (rising[k] <= top) | (falling[k] <= -bottom)
            lowest = max(lowest, k if rising[k] == bottom else -1)
            highest = max(highest, k if falling[k] == -top else -1)
        self.lowest = active[lowest] if lowest >= 0 else -1
        self.highest = active[highest] if highest >= 0 else -1
        self.bottom, self.top, self.free, self.involved = bottom, top, free, involved
        if self.balanced:
            self.multiplier = slopes / free if free else (top + bottom) / 2
        return maximum(top - bottom, 0.0)

    def involvement(self, count: int) -> Array:
        """The mask of the active coordinates that `involved` counts."""
        return (self.keys[0, :count] <= self.top) | (self.keys[1, :count] <= -self.bottom)

    @jit
    def gap_among(self, active: Array) -> float:
        """These coordinates' share of the duality gap at `multiplier`, after `survey`."""
        gap = 0.0
        for i in active:
            slope = at(self.gradient, i) - self.multiplier
            gap += slope * (at(self.u, i) - select(slope > 0, at(self.lower, i), at(self.upper, i)))
        return gap

    @jit
    def choose(
        self, active: Array, previous: Array, keep: int, stride: int, turn: int, out: Array
    ) -> int:
        """Fill `out` with the worst violators and up to `keep` free members of the last set.

        Beyond the very worst pair it looks at every `stride`-th coordinate. `turn` decides which,
        and decides among equals. It gives the count, which is short if few violate.
        """
        taken, size, kept = self.taken, out.size, 0
        for i in previous:
            if kept < keep and self.lower[i] < self.u[i] < self.upper[i]:
                kept += 1
                out[size - kept], taken[i] = i, 1
        room, count = size - kept, 0
        for i in (self.lowest, self.highest):
            if i >= 0 and not taken[i]:
                out[count], taken[i] = i, 1
                count += 1
        for side in range(2):
            end = room if side else room // 2
            count += self._take_worst(active, side, stride, turn, out[count:end])
        for k in range(kept):  # last, so that they are the first to go next time
            out[count + k] = out[size - kept + k]
        for k in range(count + kept):
            taken[out[k]] = 0
        return count + kept

    @jit
    def _take_worst(self, active: Array, side: int, stride: int, turn: int, out: Array) -> int:
        """Rank one side's violators by a histogram, which takes fewer passes than sorting."""
        keys, candidates, bins, counts = self.keys[side], self.candidates, self.bins, self.counts
        limit, span = -self.bottom if side else self.top, self.top - self.bottom
        listed = 0
        for k in range(turn % stride, active.size, stride):
            candidates[np.uint64(listed)] = k
            listed += keys[k] < limit
        for b in range(BINS):
            counts[b] = 0
        rate = (BINS - 1) / span
        for c in range(listed):
            k = at(candidates, c)
            position = minimum(BINS - 1.0, (at(keys, k) - limit + span) * rate)
            bins[c] = BINS if at(self.taken, at(active, k)) else maximum(0.0, position)
            counts[min(bins[c], BINS - 1)] += bins[c] < BINS
        last, ties = 0, out.size
        while last < BINS - 1 and counts[last] < ties:
            ties -= counts[last]
            last += 1
        count, c = 0, turn % max(listed, 1)
        for _ in range(listed):
            b = at(bins, c)
            if b < last or (b == last and ties > 0):
                ties -= b == last
                out[count] = i = at(active, at(candidates, c))
                self.taken[i] = 1
                count += 1
            c = c + 1 if c + 1 < listed else 0
        return count
