"""What stochastic methods share: their batches, and the counting of their work."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fastprox import checks
from fastprox.methods.base import Method, State
from fastprox.native import SAMPLINGS, Array, Sampler, Struct, jit
from fastprox.problem import Problem
from fastprox.smooth.finite_sum import FiniteSum

_BLOCK = 512  # indices drawn at a time


class Batches(Struct):
    """Draws batches a block at a time. Without replacement, a pass ends with a short batch."""

    sampler: Sampler
    size: int
    indices: Array
    #: Room for the step length of each batch of a block.
    steps: Array

    @classmethod
    def create(cls, count: int, size: int, sampling: str, seed: int) -> Batches:
        if sampling != "random":
            size = min(size, count)
        checks.fits_in_memory(8 * size, f"batch_size={size}")
        most = max(1, _BLOCK // size)
        return cls(
            sampler=Sampler.create(count, sampling, seed),
            size=size,
            indices=np.zeros(most * size, np.int64),
            steps=np.zeros(most),
        )

    @jit
    def draw(self, most: int) -> tuple[int, int]:
        """Put one to `most` batches in `indices`. Gives the numbers of indices and of batches."""
        sampler = self.sampler
        length = min(most, self.steps.size) * self.size
        if not sampler.replaces and self.size > 1:
            length = min(length, sampler.size - sampler.position)
        sampler.fill(self.indices[:length])
        return length, (length + self.size - 1) // self.size

    def within(self, draws: int) -> int:
        """How many more batches hold at most this many samples."""
        if self.sampler.replaces:
            return draws // self.size
        count, position = self.sampler.size, self.sampler.position
        passes, rest = divmod(position + draws, count)
        return passes * math.ceil(count / self.size) + rest // self.size - position // self.size


class StochasticState(State):
    """A run over an oracle of a `FiniteSum`. `x` is the oracle's `w`."""

    samples: Any
    batches: Batches

    def __init__(self, **fields: Any) -> None:
        super().__init__(**fields)
        if self.interpreted:
            raise checks.NotApplicableError(
                "stochastic methods need a g that compiles to a Struct, as Separable does. For a g "
                "in plain Python, use ProximalGradient."
            )

    def point(self) -> Array:
        return self.samples.point()

    def epochs(self) -> float:
        return self.batches.sampler.drawn / self.batches.sampler.size

    def iterations_within(self, epochs: float) -> int:
        # The margin restores a whole number of samples that division has rounded down.
        return self.batches.within(math.floor(epochs * self.batches.sampler.size + 1e-4))


@dataclass(frozen=True)
class StochasticMethod(Method):
    """Base of methods that have the settings `batch_size` and `sampling`."""

    default_epochs: ClassVar[float] = 1000
    noisy: ClassVar[bool] = True

    def __post_init__(self) -> None:
        settings = vars(self)
        self._set("batch_size", checks.whole(settings["batch_size"], "batch_size", 1))
        checks.choice(settings["sampling"], "sampling", SAMPLINGS)

    def finite_sum(self, problem: Problem) -> FiniteSum:
        """The problem's f, if it has samples."""
        if not isinstance(problem.f, FiniteSum):
            raise checks.NotApplicableError(
                f"{type(self).__name__} needs a mean over samples, such as ModelFit or LinearFit, "
                f"but f is a {type(problem.f).__name__}. Use ProximalGradient."
            )
        return problem.f

    def batches(self, f: FiniteSum, seed: int) -> Batches:
        """This method's batches of f's samples."""
        settings = vars(self)
        return Batches.create(f.sample_count, settings["batch_size"], settings["sampling"], seed)
