"""From statements to the loops that run: tiling, vector axes, fusion and scratch memory."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import Any, NamedTuple

from fastprox.autodiff.layout import SHORTEST_VECTOR, Access, Layout, rounded_up
from fastprox.autodiff.nest import Nest, Transposition
from fastprox.autodiff.program import Buffer, Expr, Statement
from fastprox.autodiff.rules import cost
from fastprox.autodiff.zeros import Zeros

_MOST_FUSED = 64  # statements; LLVM's time grows faster than a function's length
_MOST_SCALAR_WORK = 6  # below this, summing a vector's lanes takes longer than it saves
_MOST_STACKED, _LONGEST_STACKED = 256, 48
_CACHED_ENTRIES = 8192  # a larger matrix does not fit the fastest cache
_PANEL, _TILE_PANEL, _MOST_PANELS = 32, 128, 16
_OUTSIDE = ("parameter", "gradient", "constant")


class Call(NamedTuple):
    """A loop, and for each of its pointers a region of memory and an offset into that."""

    loop: Nest | Transposition
    pointers: tuple[tuple[str, int] | None, ...]


class Schedule(NamedTuple):
    """The loops for one sample or tile, and the memory that they use besides the caller's."""

    calls: tuple[Call, ...]
    #: Where the buffers "x", "y", "seed" and "output" lie, if they are used.
    ports: tuple[tuple[str, tuple[str, int]], ...]
    #: The lengths of regions small enough for LLVM to keep in registers, by name.
    stacked: tuple[tuple[str, int], ...]
    scratch_length: int


class _Group:
    """Statements over the same loops, which run as one."""

    def __init__(self, extents: tuple[int, ...], axis: int | None) -> None:
        self.extents, self.axis = extents, axis
        self.statements: list[Statement] = []

    def accepts(self, statement: Statement, axis: int | None) -> bool:
        if (statement.extents, axis) != (self.extents, self.axis):
            return False
        return len(self.statements) < _MOST_FUSED and all(
            _can_share_loops(earlier, statement) for earlier in self.statements
        )


def _can_share_loops(earlier: Statement, later: Statement) -> bool:
    reductions = {s.reduced_axes() for s in (earlier, later)} - {()}
    if len(reductions) > 1:
        return False
    for writer, other in ((earlier, later), (later, earlier)):
        out = writer.out
        for position, place in enumerate(other.places()):
            if place.buffer != out.buffer:
                continue
            if out.lookup is not None or place.lookup is not None:
                return False
            if writer.reduced_axes():  # its result exists only after the loops
                safe = position == 0 and other.reduced_axes() == (0,) and len(other.extents) == 1
            else:
                safe = place == out
            if not (safe or _are_apart(place, out, writer.extents)):
                return False
    return True


def _are_apart(a: Access, b: Access, extents: tuple[int, ...]) -> bool:
    def reach(access: Access, end: Any) -> int:
        moves = (end(s * (n - 1), 0) for s, n in zip(access.strides, extents, strict=True))
        return access.offset + sum(moves)

    return reach(a, max) < reach(b, min) or reach(b, max) < reach(a, min)


def _vector_axis(statement: Statement) -> int | None:
    """The longest loop along which each operand is contiguous or stays put."""
    extents, places = statement.extents, statement.places()
    if math.prod(extents) * max(cost(statement.value), 1) <= _MOST_SCALAR_WORK:
        return None
    looks_up = any(place.lookup is not None for place in places)
    suitable = [
        axis
        for axis in range(looks_up, len(extents))
        if extents[axis] >= SHORTEST_VECTOR and all(p.strides[axis] in (0, 1) for p in places)
    ]
    return max(suitable, key=lambda axis: extents[axis], default=None)


def _in_memory(statement: Statement, layout: Layout, tile: int) -> Statement:
    """A statement on `Access`es. If it concerns the tile, its last loop is over the samples."""
    extents = statement.extents
    statement = statement.mapped(lambda ref: layout.access(ref, extents, tile))
    if not (tile and any(place.buffer.per_sample for place in statement.places())):
        return statement
    return statement._replace(extents=(*extents, tile)).mapped(
        lambda a: a._replace(strides=(*a.strides, int(a.buffer.per_sample)))
    )


def _operand_to_transpose(statement: Statement, lanes: int) -> Access | None:
    """In a sum of outer products over a tile, the factor that runs along the result's rows.

    With its samples outermost, vectors can run along those rows and need no sums across lanes.
    """
    extents, out, value = statement.extents, statement.out, statement.value
    if len(extents) != 3 or statement.reduced_axes() != (2,) or 1 not in out.strides:
        return None
    along = out.strides.index(1)
    if not isinstance(value, Expr) or value.op != "multiply" or 2 * extents[along] <= lanes:
        return None
    factors = [a for a in value.arguments if isinstance(a, Access) and a.buffer.per_sample]
    moving = [a for a in factors if a.strides[along]]
    fits = len(factors) == 2 and len(moving) == 1 and moving[0].strides[1 - along] == 0
    return moving[0] if fits and extents[1 - along] >= SHORTEST_VECTOR else None


def _transposed(
    statement: Statement, source: Access, lanes: int, number: int
) -> tuple[tuple[Transposition, Access, Access], Statement]:
    """The step that transposes an operand into a new buffer, and the statement that reads that."""
    along = statement.out.strides.index(1)
    count, tile = statement.extents[along], statement.extents[-1]
    pitch = rounded_up(count, lanes)
    buffer = Buffer("transposed", number, (pitch,), True)
    turned = Access(buffer, 0, (1 - along, along, pitch), "zero")
    step = Transposition(count, source.strides[along], tile), source, turned
    return step, statement.mapped(lambda a: turned if a == source else a)


def _in_panels(statement: Statement, tile: int) -> list[Statement]:
    """A product with a large matrix, cut along its sum into parts that stay in the cache."""
    reduced, extents = statement.reduced_axes(), statement.extents
    if len(extents) != 2 + bool(tile) or reduced not in ((0,), (1,)):
        return [statement]
    (axis,) = reduced
    if not any(map(_is_large, statement.reads())) or (not tile and _vector_axis(statement) == axis):
        return [statement]
    length = rounded_up(math.ceil(extents[axis] / _MOST_PANELS), _TILE_PANEL if tile else _PANEL)

    def panel(start: int) -> Statement:
        part = statement.mapped(lambda a: a._replace(offset=a.offset + start * a.strides[axis]))
        own = (*extents[:axis], min(length, extents[axis] - start), *extents[axis + 1 :])
        return part._replace(extents=own, fresh=statement.fresh and start == 0)

    return [panel(start) for start in range(0, extents[axis], length)]


def _is_large(access: Access) -> bool:
    return not access.buffer.per_sample and access.buffer.size > _CACHED_ENTRIES


def _steps(statements: list[Statement], layout: Layout, tile: int) -> list[Any]:
    """`_Group`s, and triples of a `Transposition`, its source and its result."""
    steps: list[Any] = []
    placed = (_in_memory(statement, layout, tile) for statement in statements)
    for statement in (panel for whole in placed for panel in _in_panels(whole, tile)):
        if tile and (source := _operand_to_transpose(statement, layout.lanes)):
            step, statement = _transposed(statement, source, layout.lanes, len(steps))
            steps.append(step)
        over_samples = tile and any(p.buffer.per_sample for p in statement.places())
        if over_samples and all(p.strides[-1] in (0, 1) for p in statement.places()):
            axis: int | None = len(statement.extents) - 1
        else:
            axis = _vector_axis(statement)
        if not (steps and isinstance(steps[-1], _Group) and steps[-1].accepts(statement, axis)):
            steps.append(_Group(statement.extents, axis))
        steps[-1].statements.append(statement)
    return steps


def _places(step: Any) -> list[Access]:
    if isinstance(step, _Group):
        return [place for statement in step.statements for place in statement.places()]
    return list(step[1:])


class _Memory:
    """Gives each buffer a place, and reuses scratch space as soon as its buffer is done with."""

    def __init__(self, layout: Layout, tile: int, starts: dict[int, int]) -> None:
        self._layout, self._tile, self._starts = layout, tile, starts
        self._free: dict[int, list[int]] = defaultdict(list)
        self.homes: dict[Buffer, tuple[str, int]] = {}
        self.stacked: dict[str, int] = {}
        self.scratch_length = 0

    def _length(self, buffer: Buffer) -> int:
        if self._tile and buffer.role in ("x", "y"):  # gathered a square of vectors at a time
            return rounded_up(buffer.size, self._layout.lanes) * self._tile
        return rounded_up(self._layout.length(buffer, self._tile), self._layout.lanes)

    def home(self, buffer: Buffer) -> tuple[str, int]:
        if buffer not in self.homes:
            self.homes[buffer] = self._allocate(buffer)
        return self.homes[buffer]

    def _allocate(self, buffer: Buffer) -> tuple[str, int]:
        if buffer.role in _OUTSIDE:
            return buffer.role, self._starts[buffer.number]
        if buffer.role in ("x", "y") and not self._tile:
            return buffer.role, 0
        length = self._length(buffer)
        if not self._tile and length <= _LONGEST_STACKED and len(self.stacked) < _MOST_STACKED:
            name = f"stack{len(self.stacked)}"
            self.stacked[name] = length
            return name, 0
        if self._free[length]:
            return "scratch", self._free[length].pop()
        self.scratch_length += length
        return "scratch", self.scratch_length - length

    def release(self, buffer: Buffer) -> None:
        region, start = self.homes.get(buffer, ("", 0))
        if region == "scratch" and buffer.role != "output":
            self._free[self._length(buffer)].append(start)


def schedule(
    statements: list[Statement], layout: Layout, starts: dict[int, int], tile: int
) -> Schedule:
    """The loops for `tile` samples at once, or for one if that is zero.

    `starts` gives where each parameter and constant lies in its array.
    """
    steps = _steps(statements, layout, tile)
    last_use = {place.buffer: i for i, step in enumerate(steps) for place in _places(step)}
    memory = _Memory(layout, tile, starts)
    ports = {b.role: memory.home(b) for b in last_use if b.role in ("x", "y", "seed", "output")}
    calls, zeros = [], None if tile else Zeros(statements, layout.lanes)
    for i, step in enumerate(steps):
        firsts: dict[Buffer, Access] = {}
        for place in _places(step):
            firsts.setdefault(place.buffer, place)
        # What no later loop reads stays in registers.
        lasting = {b for b in firsts if last_use[b] > i or b.role in (*_OUTSIDE, "output")}
        loop = _nest(step, firsts, lasting, zeros) if isinstance(step, _Group) else step[0]
        pointers: list[tuple[str, int] | None] = []
        for buffer, first in firsts.items():
            if buffer in lasting or buffer in memory.homes:
                region, start = memory.home(buffer)
                pointers.append((region, start + first.offset))
            else:
                pointers.append(None)
        calls.append(Call(loop, tuple(pointers)))
        for buffer in firsts:
            if last_use[buffer] == i:
                memory.release(buffer)
    stacked = tuple(memory.stacked.items())
    return Schedule(tuple(calls), tuple(ports.items()), stacked, memory.scratch_length)


def _nest(
    group: _Group, firsts: dict[Buffer, Access], lasting: set[Buffer], zeros: Zeros | None
) -> Nest:
    """A group on numbered pointers to each buffer's first place, so that like layers are equal."""
    slots = {buffer: slot for slot, buffer in enumerate(firsts)}

    def relative(a: Access) -> Access:
        return a._replace(buffer=slots[a.buffer], offset=a.offset - firsts[a.buffer].offset)

    statements = tuple(statement.mapped(relative) for statement in group.statements)
    # The rows of a large matrix that the forward pass read last are still in the cache.
    backwards = len(group.extents) == 2 and any(_is_large(s.out) for s in group.statements)
    factor = zeros.row_factor(group.statements, group.axis) if zeros else None
    kept = tuple(buffer in lasting for buffer in firsts)
    return Nest(statements, group.axis, kept, backwards, relative(factor) if factor else None)
