"""The code that takes a schedule through the samples."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

from llvmlite import ir
from numba.core import cgutils

from fastprox.autodiff.rules import RULES
from fastprox.autodiff.schedule import Schedule
from fastprox.native.emitter import (
    WORD,
    Emitter,
    Values,
    advanced,
    float_type,
    loop,
    prefetch,
    private_function,
)
from fastprox.native.simd import call_llvm

#: What a routine takes. It works on `count` samples, from position `first` of `indices` or of
#: the data. `scales` has one factor for the gradient, or for "step" the step of each sample.
ARGUMENTS = (
    *("parameter", "out", "total", "scratch", "x", "y", "weights", "constant", "table"),
    *("indices", "scales", "first", "count"),
)

#: "predict" and "sweep" read consecutive samples, and "batch" and "step" read `indices`. "predict"
#: writes outputs to `out`. "sweep" and "batch" add the gradient to `out`, and "sweep" writes the
#: sum of the losses to `total`. "step" moves the parameters after each sample.
Job = Literal["predict", "sweep", "batch", "step"]

_LONGEST_INLINED, _MOST_INLINED = 400, 2500  # instructions
_PREFETCH_SAMPLES, _PREFETCH_LINES, _CACHE_LINE = 4, 8, 64


class Plan(NamedTuple):
    """All that a routine's code depends on. The data have a `tile` and a vector of spare rows."""

    job: Job
    schedule: Schedule
    #: Samples at a time, or zero for one.
    tile: int
    lanes: int
    itemsize: int
    data_itemsize: int
    #: The entries of one sample's "x", "y" and "output".
    sizes: tuple[int, int, int]
    weighted: bool


def emit_routine(builder: Any, plan: Plan, words: Any) -> None:
    """Write a routine that reads its `ARGUMENTS` from `words`."""
    own, data = float_type(plan.itemsize), float_type(plan.data_itemsize)
    pointees = [own, own, float_type(8), own, data, data, data, own, WORD, WORD, float_type(8)]
    kinds = [pointee.as_pointer() for pointee in pointees] + [WORD, WORD]
    values = [builder.load(advanced(builder, words, i)) for i in range(len(ARGUMENTS))]
    values[:-2] = map(builder.inttoptr, values[:-2], kinds)
    inner = private_function(builder.module, kinds)
    _RoutineWriter(inner, plan).write()
    inner.ret_void()
    inner.function.attributes.add("noinline")  # or Numba's wrapper would get a copy
    builder.call(inner.function, values)


class _RoutineWriter:
    def __init__(self, builder: Any, plan: Plan) -> None:
        self.builder, self.plan = builder, plan
        self.e = Emitter(builder, ir.VectorType(float_type(plan.itemsize), plan.lanes))
        self.single = self.e.with_lanes(1)
        self.given = dict(zip(ARGUMENTS, builder.function.args, strict=True))
        self.regions = self.given | {"gradient": self.given["out"]}
        for name, length in plan.schedule.stacked:
            self.regions[name] = cgutils.alloca_once(builder, self.e.floats.element, size=length)
        self.ports = dict(plan.schedule.ports)
        self.sizes = dict(zip(("x", "y", "output"), plan.sizes, strict=True))
        self.consecutive = plan.job in ("predict", "sweep")
        self._functions: dict[Any, Any] = {}

    def write(self) -> None:
        if not self.plan.tile:
            loop(self.builder, self.given["count"], 1, self._one_sample)
            return
        wide = Emitter(self.builder, ir.VectorType(float_type(8), self.plan.lanes))

        def tile(position: Any, carried: Values) -> Values:
            self._gather(position)
            self._run_schedule()
            if self.plan.job == "predict":
                self._write_outputs(position)
            if self.plan.job != "sweep":
                return carried

            def add_losses(sample: Any, carried: Values) -> Values:
                losses = wide.load(advanced(self.builder, self._port("output"), sample))
                return {"total": wide.op("fadd", carried["total"], losses)}

            return loop(self.builder, self.plan.tile, self.plan.lanes, add_losses, carried)

        start = {"total": wide.value(0.0)}
        total = loop(self.builder, self.given["count"], self.plan.tile, tile, start)["total"]
        if self.plan.job == "sweep":
            wide.with_lanes(1).store(self.given["total"], wide.reduce(total, RULES["add"].emit))

    def _pointer(self, region: str, offset: int) -> Any:
        return advanced(self.builder, self.regions[region], offset)

    def _port(self, name: str) -> Any:
        return self._pointer(*self.ports[name])

    def _sample(self, position: Any) -> Any:
        """The sample at a position of the job. Past the end it is one that is safe to read."""
        builder, given = self.builder, self.given
        if self.consecutive:
            return builder.add(given["first"], position)
        position = call_llvm(builder, "llvm.smin", position, builder.sub(given["count"], WORD(1)))
        return self._listed(position)

    def _listed(self, position: Any) -> Any:
        position = self.builder.add(self.given["first"], position)
        return self.builder.load(advanced(self.builder, self.given["indices"], position))

    def _row(self, name: str, sample: Any) -> Any:
        start = self.builder.mul(sample, WORD(self.sizes.get(name, 1)))
        return advanced(self.builder, self.given[name], start)

    def _prefetch(self, position: Any) -> None:
        """Start to fetch a later sample's row, which no processor could foresee."""
        row = self._row("x", self._sample(position))
        entries = range(0, self.sizes["x"], _CACHE_LINE // self.plan.data_itemsize)
        for entry in entries[:_PREFETCH_LINES]:
            prefetch(self.builder, advanced(self.builder, row, entry))

    def _one_sample(self, position: Any, _: Values) -> None:
        builder, single, sample = self.builder, self.single, self._listed(position)
        self.regions.update(x=self._row("x", sample), y=self._row("y", sample))
        if self.sizes["x"] > 1:
            self._prefetch(builder.add(position, WORD(_PREFETCH_SAMPLES)))
        if "seed" in self.ports:
            if self.plan.job == "step":
                seed = builder.fneg(single.load(advanced(builder, self.given["scales"], position)))
            else:
                seed = single.load(self.given["scales"])
            if self.plan.weighted:
                seed = single.op("fmul", seed, single.load(self._row("weights", sample)))
            single.store(self._port("seed"), seed)
        self._run_schedule()

    def _gather(self, position: Any) -> None:
        """Copy a tile's samples into scratch. Those past the end get a weight of zero."""
        builder, e, lanes = self.builder, self.e, self.plan.lanes

        def band(offset: Any, _: Values) -> None:
            first = builder.add(position, offset)
            samples = [self._sample(builder.add(first, WORD(i))) for i in range(lanes)]
            for name in ("x", "y"):
                if name in self.ports:
                    self._gather_rows(name, samples, advanced(builder, self._port(name), offset))
            if "seed" in self.ports:
                seed = e.spread(self.single.load(self.given["scales"]))
                if self.plan.weighted:
                    seed = e.op("fmul", seed, self._column("weights", samples, 0))
                left = builder.sitofp(builder.sub(self.given["count"], first), e.floats.element)
                ranks = e.floats([e.floats.element(float(i)) for i in range(lanes)])
                seed = e.where(ranks, "<", e.spread(e.pack([left])), seed, 0.0)
                e.store(advanced(builder, self._port("seed"), offset), seed)

        loop(builder, self.plan.tile, lanes, band)

    def _column(self, name: str, samples: list[Any], entry: int) -> Any:
        """One entry of each sample's row."""
        if self.consecutive and self.sizes.get(name, 1) == 1:
            return self.e.load(self._row(name, samples[0]))
        rows = [advanced(self.builder, self._row(name, sample), entry) for sample in samples]
        return self.e.pack([self.e.lane(self.single.load(row), 0) for row in rows])

    def _gather_rows(self, name: str, samples: list[Any], target: Any) -> None:
        builder, e, size, tile = self.builder, self.e, self.sizes[name], self.plan.tile
        if 2 * size < e.lanes or size == 1:
            for entry in range(size):
                e.store(advanced(builder, target, entry * tile), self._column(name, samples, entry))
            return
        rows = [self._row(name, sample) for sample in samples]

        def square(entry: Any, _: Values) -> None:
            corner = advanced(builder, target, builder.mul(entry, WORD(tile)))
            columns = e.transpose([e.load(advanced(builder, row, entry)) for row in rows])
            for i, column in enumerate(columns):
                e.store(advanced(builder, corner, i * tile), column)

        loop(builder, size, e.lanes, square)

    def _write_outputs(self, position: Any) -> None:
        builder, size, tile = self.builder, self.sizes["output"], self.plan.tile
        start = builder.mul(self._sample(position), WORD(size))

        def sample(offset: Any, _: Values) -> None:
            row = builder.add(start, builder.mul(offset, WORD(size)))

            def entry(index: Any, _: Values) -> None:
                place = builder.add(builder.mul(index, WORD(tile)), offset)
                e = self.e if size == 1 else self.single
                value = e.load(advanced(builder, self._port("output"), place))
                e.store(advanced(builder, self.given["out"], builder.add(row, index)), value)

            loop(builder, size, 1, entry)

        loop(builder, tile, self.plan.lanes if size == 1 else 1, sample)

    def _run_schedule(self) -> None:
        called = []
        for call in self.plan.schedule.calls:
            pointers = [pointer and self._pointer(*pointer) for pointer in call.pointers]
            function = self._function(call.loop, tuple(p and p.type.pointee for p in pointers))
            self.builder.call(function, [self.given["table"], *filter(None, pointers)])
            called.append((function, sum(len(block.instructions) for block in function.blocks)))
        # Inlining keeps small arrays in registers, but LLVM is slow on one very long function.
        room = _MOST_INLINED
        for function, length in sorted(called, key=lambda pair: pair[1]):
            room -= length
            if length > _LONGEST_INLINED or room < 0:
                function.attributes.add("noinline")

    def _function(self, nest: Any, kinds: tuple[Any, ...]) -> Any:
        """A loop as a function of those of its pointers that exist. Like loops share one."""
        if (nest, kinds) not in self._functions:
            given = [WORD.as_pointer(), *(kind.as_pointer() for kind in kinds if kind)]
            builder = private_function(self.builder.module, given)
            table, *arguments = builder.function.args
            pointers = [kind and arguments.pop(0) for kind in kinds]
            nest.emit(Emitter(builder, self.e.floats), pointers, table)
            builder.ret_void()
            self._functions[nest, kinds] = builder.function
        return self._functions[nest, kinds]
