"""What SAGA and SVRG share: steps corrected by anchors, and a full pass at fixed counts."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, ClassVar

from fastprox import checks
from fastprox.methods.stochastic.base import StochasticMethod, StochasticState
from fastprox.native import Array, Mutable, Sampling, jit
from fastprox.problem import Problem
from fastprox.smooth.finite_sum import FiniteSum

# A full pass returns to Python after this many multiplications, so that Ctrl-C is answered.
_WORK_PER_SLICE = 5e7


@dataclass(frozen=True)
class VarianceReducedMethod(StochasticMethod):
    """Base of SAGA and SVRG. An iteration is one batch."""

    step: float | None = None
    batch_size: int = 1
    sampling: Sampling = "random"

    default_epochs: ClassVar[float] = 10_000
    noisy: ClassVar[bool] = False
    #: The default step, times the smoothness of one batch.
    step_factor: ClassVar[float]

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.step is not None:
            self._set("step", checks.positive(self.step, "step"))

    def step_is_too_long(self, problem: Problem) -> bool:
        smoothness = self._batch_smoothness(self.finite_sum(problem))
        return self.step is not None and self.step * (smoothness or 0) > 2

    def _batch_smoothness(self, f: FiniteSum) -> float | None:
        """It falls from that of the worst sample towards L as the batch grows."""
        worst, size = f.sample_lipschitz, self.batch_size
        if self.sampling != "random":  # the last batch of a pass may be short
            size = f.sample_count % size or size
        if worst is None or size == 1:
            return worst
        return worst / size + (1 - 1 / size) * (f.lipschitz or worst)

    def _step(self, f: FiniteSum) -> float:
        if self.step is not None:
            return self.step
        if (smoothness := self._batch_smoothness(f)) is None:
            name = type(self).__name__
            raise checks.NotApplicableError(
                f"{name} needs a step on a {type(f).__name__}, whose samples have no known "
                f"smoothness. Try {name}(step=0.01), and shorten it if the run diverges."
            )
        step = self.step_factor / (smoothness or 1.0)
        # In a fixed order, the errors of a whole pass can add up.
        return step if self.random else step / math.ceil(f.sample_count / self.batch_size)

    def _state(
        self,
        problem: Problem,
        x: Array,
        seed: int,
        *,
        follows: bool,
        period: int | None,
        passes: int,
    ) -> AnchoredState:
        """`period` counts iterations. If it is None, it is this many `passes` over the samples."""
        f = self.finite_sum(problem)
        batches, step = self.batches(f, seed), self._step(f)
        oracle = f.anchored(x, problem.g, batches.size, follows)
        return AnchoredState(
            x=oracle.w,
            samples=oracle,
            batches=batches,
            step=step,
            follows=follows,
            period=period or passes * math.ceil(f.sample_count / batches.size),
            slice_size=math.ceil(f.sample_count * min(_WORK_PER_SLICE / f.epoch_work, 1)),
            unanchored=f.sample_count,
        )


class AnchoredState(StochasticState):
    """Anchors every sample at the start and, unless the anchors follow, after each period."""

    samples: Any
    step: float
    follows: bool
    period: int
    slice_size: int
    #: The samples left in the full pass that is due, and those of all full passes so far.
    unanchored: Mutable[int]
    anchored: Mutable[int] = 0

    @jit
    def advance(self, count: int) -> None:
        batches, total = self.batches, self.batches.sampler.size
        goal = self.iterations + count
        while self.iterations < goal:
            if self.unanchored:
                first, length = total - self.unanchored, min(self.unanchored, self.slice_size)
                self.samples.anchor(first, first + length)
                self.anchored += length
                self.unanchored -= length
                if self.unanchored:
                    return
            left = self.period - self.iterations % self.period
            length, drawn = batches.draw(min(goal - self.iterations, left))
            steps = batches.steps[:drawn]
            for k in range(drawn):
                steps[k] = self.step
            self.samples.descend(batches.indices[:length], batches.size, steps)
            self.iterations += drawn
            if drawn == left and self.follows:
                self.samples.resum()
            elif drawn == left:
                self.unanchored = total

    def epochs(self) -> float:
        passes = self.anchored / self.batches.sampler.size
        return passes + self.samples.gradients_per_sample * super().epochs()

    def iterations_within(self, epochs: float) -> int:
        count, cost = self.batches.sampler.size, self.samples.gradients_per_sample
        spare = math.floor(epochs * count + 1e-4) - self.unanchored
        within = self.batches.within(max(spare, 0) // cost)
        left = self.period - self.iterations % self.period
        if self.follows or within <= left:
            return within
        each = cost * self.batches.size
        periods, rest = divmod(max(spare - left * each, 0), count + self.period * each)
        return left + periods * self.period + max(rest - count, 0) // each
