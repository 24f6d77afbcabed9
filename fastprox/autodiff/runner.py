"""Running a traced function over samples: its routine, its memory and its threads."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from fastprox import checks
from fastprox.autodiff.kernel import Job, Plan, emit_routine
from fastprox.autodiff.layout import Arrangement, Layout, rounded_up
from fastprox.autodiff.program import Buffer, Statement, needed
from fastprox.autodiff.reverse import in_place, with_gradient
from fastprox.autodiff.schedule import schedule
from fastprox.autodiff.trace import Trace
from fastprox.native import Array, Struct, aligned_zeros, inline, jit, parallel
from fastprox.native.routine import Routine, call_routine
from fastprox.native.simd import lane_count

_USUAL_TILE, _LONGEST_TILE = 32, 256
_WIDEST_VECTOR = 16
_TILE_ENTRIES = 4096  # a tile grows while its arrays fit the fastest cache
_MOST_TASKS = 16
_TASK_WORK = 50_000  # multiplications in the forward pass that make a task worth a thread
_TASK_SAMPLES = 64  # fewer would not repay clearing and adding up a gradient
_WORDS_PER_LINE = 8


class Data(NamedTuple):
    """Samples in flat arrays, each with spare rows that a tile or a vector may overshoot into."""

    x: Array
    y: Array
    weights: Array
    length: int
    tile: int


def _with_spare_rows(rows: Array | None, spare: int, dtype: np.dtype[Any]) -> Array:
    if rows is None:
        return np.zeros(0, dtype)
    out = aligned_zeros(rows.size + spare * rows[0].size + _WIDEST_VECTOR, dtype)
    table = out[:-_WIDEST_VECTOR].reshape(-1, *rows.shape[1:])
    table[: len(rows)], table[len(rows) :] = rows, rows[-1]
    return out


class Runner(Struct):
    """A routine with its data, and scratch space for each task that may share its work."""

    routine: Routine
    x: Array
    y: Array
    weights: Array
    constants: Array
    table: Array
    scratch: Array
    #: The gradients of all tasks but the first; no columns if tasks write to different places.
    parts: Array
    totals: Array
    scales: Array
    #: Tasks get multiples of `unit` samples, and `least` or more.
    unit: int
    least: int

    @inline
    def call(
        self, task: int, w: Array, out: Array, indices: Array, scales: Array, first: int, count: int
    ) -> None:
        """Call the routine, with the scratch space of a task. See `kernel.ARGUMENTS`."""
        call_routine(
            self.routine.address,
            (
                *(w, out, self.totals[task], self.scratch[task], self.x, self.y, self.weights),
                *(self.constants, self.table, indices, scales, first, count),
            ),
        )

    @jit
    def run(self, w: Array, indices: Array, count: int, scale: float, out: Array) -> float:
        """Do the job for `count` samples, on all cores if they are many. Gives the total loss."""
        self.scales[0] = scale
        tasks = 1
        while 2 * tasks <= len(self.scratch) and 2 * tasks * self.least <= count:
            tasks *= 2
        if tasks == 1:
            self.call(0, w, out, indices, self.scales, 0, count)
            return self.totals[0, 0]
        parallel(_run_share, tasks, (self, w, indices, count, tasks, out))
        total = self.totals[0, 0]
        for task in range(1, tasks):
            part = self.parts[task - 1]
            for j in range(part.size):
                out[j] += part[j]
            total += self.totals[task, 0]
        return total


@jit
def _run_share(
    task: int, runner: Runner, w: Array, indices: Array, count: int, tasks: int, out: Array
) -> None:
    units = (count + runner.unit - 1) // runner.unit
    first = task * units // tasks * runner.unit
    last = min((task + 1) * units // tasks * runner.unit, count)
    if task and runner.parts.size:
        out = runner.parts[task - 1]
        for j in range(out.size):
            out[j] = 0
    runner.call(task, w, out, indices, runner.scales, first, last - first)


class _Memory(NamedTuple):
    parameters: Arrangement
    starts: dict[int, int]
    constants: Array


class TracedFunction:
    """A finished trace, whose last buffer is its output. It compiles each job when first asked."""

    def __init__(self, trace: Trace, parameters: list[Buffer]) -> None:
        self._forward = tuple(needed(trace.statements, ("output",)))
        self._parameters, self._constants = parameters, trace.constants
        self._table = np.array(trace.table, np.int64)
        self.output_shape = self._forward[-1].out.buffer.shape
        buffers = {place.buffer for s in self._forward for place in s.places()}
        self._sample_entries = sum(buffer.size for buffer in buffers if buffer.per_sample)
        sizes = {buffer.role: buffer.size for buffer in buffers}
        self._sizes = (sizes.get("x", 0), sizes.get("y", 0), sizes["output"])
        #: Roughly the multiplications for one sample's output.
        self.work = sum(math.prod(statement.extents) for statement in self._forward)
        self._memories: dict[np.dtype[Any], _Memory] = {}
        self._routines: dict[tuple[Any, ...], tuple[Routine, int]] = {}

    def tile(self, count: float = math.inf) -> int:
        """How many of `count` consecutive samples to compute at once."""
        tile = _WIDEST_VECTOR if count <= _WIDEST_VECTOR else _USUAL_TILE
        while tile < min(_LONGEST_TILE, count / 4, _TILE_ENTRIES / (2 * self._sample_entries)):
            tile *= 2
        return tile

    def data(self, x: Array, y: Array | None, weights: Array | None, tile: int) -> Data:
        """A private copy of checked samples, in the precision of x."""
        copy = functools.partial(_with_spare_rows, spare=tile - 1, dtype=x.dtype)
        return Data(copy(x), copy(y), copy(weights), len(x), tile)

    def arrangement(self, dtype: np.dtype[Any]) -> Arrangement:
        """How routines of this precision lay the parameters out."""
        return self._memory(dtype).parameters

    def _memory(self, dtype: np.dtype[Any]) -> _Memory:
        if dtype not in self._memories:
            layout = _layout(self._forward, lane_count(dtype))
            parameters, constants = map(layout.arrange, (self._parameters, self._constants))
            values = aligned_zeros(constants.length, dtype)
            if self._constants:
                values[constants.places] = np.concatenate([*self._constants.values()], axis=None)
            starts = parameters.starts | constants.starts
            self._memories[dtype] = _Memory(parameters, starts, values)
        return self._memories[dtype]

    def runner(self, job: Job, data: Data, dtype: np.dtype[Any], count: int) -> Runner:
        """A job in this precision, tuned for `count` samples a call."""
        memory, lanes = self._memory(dtype), lane_count(dtype)
        tile = {"step": 0, "batch": _batch_tile(count, lanes)}.get(job, data.tile)
        settings = (job, tile, lanes, dtype.itemsize, data.x.itemsize, bool(data.weights.size))
        if settings not in self._routines:
            starts = tuple(memory.starts.items())
            self._routines[settings] = _routine(self._forward, starts, self._sizes, *settings)
        routine, scratch = self._routines[settings]
        unit = tile or 1
        least = rounded_up(max(_TASK_SAMPLES, _TASK_WORK // self.work), unit)
        tasks = min(_MOST_TASKS, max(1, count // least))
        part = 0 if job == "predict" else memory.parameters.length
        checks.fits_in_memory(
            tasks * (scratch + part) * dtype.itemsize, "the model's intermediate results"
        )
        return Runner(
            routine=routine,
            x=data.x,
            y=data.y,
            weights=data.weights,
            constants=memory.constants,
            table=self._table,
            scratch=aligned_zeros((tasks, rounded_up(scratch, 2 * _WIDEST_VECTOR)), dtype),
            parts=aligned_zeros((tasks - 1, part), dtype),
            totals=np.zeros((tasks, _WORDS_PER_LINE)),
            scales=np.ones(1),
            unit=unit,
            least=least,
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_memories": {}, "_routines": {}}  # they suit this processor only


def _batch_tile(batch_size: int, lanes: int) -> int:
    """The tile that wastes the fewest lanes on a batch, or zero if single samples are faster."""
    if 3 * batch_size < 2 * lanes or batch_size < 3:
        return 0
    tiles = math.ceil(batch_size / _USUAL_TILE)
    return rounded_up(math.ceil(batch_size / tiles), lanes)


_layout = functools.lru_cache(maxsize=64)(Layout)


@functools.lru_cache(maxsize=64)
def _routine(
    forward: tuple[Statement, ...],
    starts: tuple[tuple[int, int], ...],
    sizes: tuple[int, int, int],
    job: Job,
    tile: int,
    lanes: int,
    itemsize: int,
    data_itemsize: int,
    weighted: bool,
) -> tuple[Routine, int]:
    """The machine code of a job, and the length of its scratch space."""
    # What no sample affects goes first, where it does not keep the others' loops apart.
    statements = sorted(forward, key=lambda statement: statement.out.buffer.per_sample)
    if job == "sweep":
        statements = needed(with_gradient(statements), ("gradient", "output"))
    elif job != "predict":
        statements = needed(with_gradient(statements), ("gradient",))
    if job == "step":
        statements = in_place(statements)
    loops = schedule(statements, _layout(forward, lanes), dict(starts), tile)
    checks.fits_in_memory(loops.scratch_length * itemsize, "the model's intermediate results")
    plan = Plan(job, loops, tile, lanes, itemsize, data_itemsize, sizes, weighted)
    return Routine.create(emit_routine, plan), loops.scratch_length
