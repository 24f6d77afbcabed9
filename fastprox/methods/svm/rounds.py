"""The course of a working-set run: what to do next, and when to ask for a certificate.

Every decision rests on counted work and never on a clock, so a run repeats however it is cut up.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastprox.methods.svm.block import Block
from fastprox.methods.svm.form import Form
from fastprox.methods.svm.gradient import Gradient
from fastprox.methods.svm.products import products_for
from fastprox.methods.svm.selection import Selection
from fastprox.native import Array
from fastprox.native.sums import dot

# The working set begins near 3 sqrt(n), where its block costs less than a round's update.
_FIRST_SIZES = 128, 1024
_LARGEST_SIZE = 2048
# It doubles once the rounds since it last did have cost this many times the new size cubed.
_GROWTH_PRICE = 16.0
# Without the last round's free coordinates, rounds undo each other's work.
_KEPT_SHARE = 0.4
# The worst violators lie close together, and a few steps mend them all. So while few coordinates
# are free, the choice is made from a sample of this many working sets.
_POOL = 3

# A round ends when the violation in its block has fallen to this share of the one it began with.
_ROUND_REDUCTION = 0.15
#: Where one block holds the whole problem it aims this much lower, which costs next to nothing.
WHOLE_BLOCK_SHARE = 0.1
_STEPS_PER_MEMBER = 8
# A run that is not fresh must pass its goal by this factor, since a refresh will move it a little.
_SAFETY = 0.8
# An update may be rough if its error is below this share of the violation.
_HARMLESS = 0.01
_SHRINK_SHARE = 0.8

# Costs in multiplications: of a pair step for each member, of a survey for each coordinate, and of
# Python's part in a round and in a Newton step.
_STEP_COST = 12
_SURVEY_COST = 100
_ROUND_COST = 500_000
_NEWTON_COST = 1_000_000
# Newton steps may cost this share of what pair steps have.
_NEWTON_SHARE = 0.25
_WORK_PER_PAUSE = 1e9  # about a twentieth of a second

# After this many dead ends with no gain, u stays put. After this many, it stops asking to be
# judged: `solve` has by then seen enough equal points to call it a stall.
_DEAD_ENDS_TO_REST = 4
_DEAD_ENDS_TO_SILENCE = 10


class Goal(NamedTuple):
    """A relative duality gap, or a violation."""

    error: float
    by_gap: bool


class Rounds:
    """Each call of `advance` goes on exactly where the last one stopped."""

    def __init__(
        self,
        problem: Any,
        form: Form,
        x: Array,
        seed: int,
        goal: Goal,
        shrinking: bool,
        report: Callable[[float], None] | None,
    ) -> None:
        n, balanced = x.size, form.total is not None
        self._form, self._turn, self._report = form, seed, report
        self._goal, self._by_gap = goal
        self._u = u = (form.signs * x).clip(form.lower, form.upper)
        if balanced and not _is_balanced(form.signs * x, u, form):
            u[:] = form.signs * problem.g.prox(x.astype(np.float64), 1.0)
        self._products = products_for(problem.f.matrix, form.signs)
        self._shrinks = shrinking and self._products.partial
        self._gradient = Gradient(self._products, form.linear, u)
        self._whole = Selection.create(u, self._gradient.values, form.lower, form.upper, balanced)
        self._size = min(n, max(_FIRST_SIZES[0], min(int(3 * math.sqrt(n)), _FIRST_SIZES[1])))
        self._block = Block.create(self._size)
        self._members, self._open, self._stuck = np.empty(0, np.int64), False, False
        self._objective = self._violation = self._tolerance = 0.0
        self._steps_until_review = self._steps_in_round = self._dead_ends = 0
        self._least_error = math.inf
        # Sums of whole numbers, so that they are the same however the steps are cut up.
        self._own_work = self._step_work = 0
        self._work_at_growth = 0.0
        self.epoch_work = problem.f.epoch_work
        #: The measure of the goal, at the latest round.
        self.error = math.inf
        self.steps_per_epoch = 1 / (2 / n + 4 * _STEP_COST * self._size / self.epoch_work)

    @property
    def work(self) -> float:
        """Roughly the multiplications so far."""
        return self._own_work + self._products.work

    def point(self) -> Array:
        """x, with the steps of an unfinished round."""
        u = self._u.copy()
        if self._open:
            u[self._members] = self._block.point[: self._members.size]
        return self._form.signs * u + 0.0  # with no minus on zeros

    def advance(self, count: int) -> tuple[int, bool]:
        """Make from one to `count` iterations. Gives how many, and whether to judge the point."""
        if self._dead_ends >= _DEAD_ENDS_TO_SILENCE:
            self._own_work += count * math.ceil(self.epoch_work / self.steps_per_epoch)
            return count, False
        made, pause = 0, self.work + _WORK_PER_PAUSE
        while made < count and not (made and self.work > pause):
            if self._open:
                made += self._step(count - made)
            elif self._gradient.pending:
                began = self.work
                self._gradient.work()
                made += self.work - began > _WORK_PER_PAUSE / 4
            elif self._plan():
                return made + 1, True
        return made, False

    def _plan(self) -> bool:
        """Open the next round, or bring the gradient up to date. True if it is time to judge."""
        gradient = self._gradient
        violation = self._whole.survey(gradient.active)
        self._own_work += _ROUND_COST + _SURVEY_COST * gradient.active.size
        error = self.error = self._relative_gap() if self._by_gap and violation else violation
        if self._report:
            self._report(error)
        # The violation at which the goal would be met.
        aim = violation * (self._goal / error) if error > 0 else violation
        if gradient.fresh:
            at_end = self._stuck or not error > 0 or self._dead_ends >= _DEAD_ENDS_TO_REST
            if at_end or error <= self._goal:
                gained = error < self._least_error / 2
                self._dead_ends = 0 if gained else self._dead_ends + at_end
                self._least_error, self._stuck = min(self._least_error, error), False
                self._goal = error / 1000 if error <= self._goal else self._goal
                return True
        elif self._stuck or not error > _SAFETY * self._goal or gradient.noise > violation:
            self._correct_gradient(aim)
            return False
        self._open_round(violation, aim)
        return False

    def _relative_gap(self) -> float:
        gradient = self._gradient
        if gradient.fresh:
            self._objective = dot(self._u, gradient.values + self._form.linear) / 2
        gap = self._whole.gap_among(gradient.active)
        return gap / max(abs(self._objective), gap) if gap > 0 else 0.0

    def _correct_gradient(self, aim: float) -> None:
        """Take the cheapest next step towards one refresh that finds the goal met."""
        gradient = self._gradient
        noisy = gradient.noise > aim / 2
        if self._stuck or not gradient.shrunk:
            gradient.refresh()
        elif not noisy:
            gradient.restore(harmless=4 * aim)
        elif 3 * gradient.active.size < self._u.size:
            gradient.sharpen()
        else:
            gradient.refresh()

    def _open_round(self, violation: float, aim: float) -> None:
        active = self._gradient.active
        self._grow()
        if active.size <= self._size:
            members = active
            self._tolerance = aim * (WHOLE_BLOCK_SHARE if active.size == self._u.size else 0.5)
        else:
            members = self._choose(active)
            self._tolerance = max(_ROUND_REDUCTION * violation, aim / 2)
            if self._shrinks and self._whole.involved < _SHRINK_SHARE * active.size:
                self._gradient.shrink(self._whole.involvement(active.size))
        self._products.block(members, self._block.matrix(members.size))
        self._block.open(self._whole, members)
        self._members, self._open, self._violation = members, True, violation
        self._steps_until_review, self._steps_in_round = 2 * members.size, 0

    def _choose(self, active: Array) -> Array:
        whole, size = self._whole, self._size
        stride = max(whole.involved // (_POOL * size), 1) if whole.free < size else 1
        self._turn = (self._turn + 1) * 48271 % (2**31 - 1)  # Park and Miller's generator
        members, keep = np.empty(size, np.int64), int(_KEPT_SHARE * size)
        return members[: whole.choose(active, self._members, keep, stride, self._turn, members)]

    def _grow(self) -> None:
        """Double the working set if free coordinates crowd it, and rounds have paid for that."""
        larger = min(2 * self._size, _LARGEST_SIZE, self._u.size)
        paid = self.work - self._work_at_growth > _GROWTH_PRICE * larger**3
        if larger > self._size and paid and self._whole.free > self._size / 2:
            self._size, self._block, self._work_at_growth = larger, Block.create(larger), self.work

    def _step(self, most: int) -> int:
        """Work on the open block, and close it when it is done. Gives the iterations made."""
        size = self._members.size
        if self._steps_until_review == 0:
            self._steps_until_review = 2 * size
            if self._try_newton():
                return 1
            if self._steps_in_round >= _STEPS_PER_MEMBER * size:
                self._close_round()
                return 0
        wanted = min(most, self._steps_until_review)
        made = self._block.steps(wanted, self._tolerance)
        self._steps_until_review -= made
        self._steps_in_round += made
        self._step_work += _STEP_COST * size * made
        self._own_work += _STEP_COST * size * made
        if made < wanted:
            self._close_round()
        return made

    def _try_newton(self) -> bool:
        """Take a Newton step if the pair steps since the last one have paid for it."""
        free = self._block.free()
        if free.size < 2 or _NEWTON_SHARE * self._step_work < free.size**3 / 6 + _NEWTON_COST:
            return False
        work = math.ceil(self._block.newton(free, self._whole.balanced))
        self._own_work += work
        self._step_work = min(self._step_work - math.ceil(work / _NEWTON_SHARE), 0)
        return True

    def _close_round(self) -> None:
        members, gradient = self._members, self._gradient
        point = self._block.point[: members.size]
        changes = point - self._u[members]
        (moved,) = changes.nonzero()
        self._open, self._stuck = False, moved.size == 0
        if moved.size:
            if self._by_gap:
                slopes = gradient.values[members] + self._block.gradient[: members.size]
                self._objective += dot(changes, slopes) / 2
            self._u[members] = point
            gradient.moved(members[moved], changes[moved], harmless=_HARMLESS * self._violation)


def _is_balanced(given: Array, clipped: Array, form: Form) -> bool:
    """Whether a start is feasible but for rounding, so that it can stay as it is."""
    excess = abs(clipped.sum() - form.total)
    return np.array_equal(given, clipped) and excess <= 1e-13 * abs(clipped).sum()
