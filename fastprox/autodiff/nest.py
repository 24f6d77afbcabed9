"""The code of one nest of loops: blocked so that sums stay in registers, and vectorised."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from fastprox.autodiff.layout import SHORTEST_VECTOR, Access, rounded_up
from fastprox.autodiff.program import Expr, Statement
from fastprox.autodiff.rules import IDENTITIES, RULES, cost
from fastprox.native.emitter import WORD, Emitter, Values, advanced, each_bit, loop
from fastprox.native.simd import VECTOR_BYTES

_BODY_INSTRUCTIONS = 4 * VECTOR_BYTES
_LONG_EXPRESSION, _SHORT_LOOP = 20, 240
_SUM_REGISTERS = 24 if VECTOR_BYTES == 64 else 12  # three quarters of all
_CHAINS = 8  # independent sums that keep two multiply-add units busy


class Nest(NamedTuple):
    """Statements on `Access`es over the same loops. Those that reduce, do so over the same ones."""

    statements: tuple[Statement, ...]
    #: The loop that vectors run along, if any.
    axis: int | None
    #: For each pointer, whether what is written through it is needed afterwards.
    lasting: tuple[bool, ...]
    #: Whether blocks of rows run last to first.
    backwards: bool
    #: A vector whose zeros mark rows to skip.
    row_factor: Access | None

    def emit(self, e: Emitter, pointers: list[Any], table: Any) -> None:
        _NestWriter(self, e, pointers, table).write()


class Transposition(NamedTuple):
    """Copies `rows` runs of `tile` numbers, `stride` apart, into `tile` rows padded with zeros."""

    rows: int
    stride: int
    tile: int

    def emit(self, e: Emitter, pointers: list[Any], table: Any) -> None:
        builder, lanes, pitch = e.builder, e.lanes, rounded_up(self.rows, e.lanes)

        def square(source: Any, target: Any, count: int) -> None:
            rows = [e.load(advanced(builder, source, i * self.stride)) for i in range(count)]
            for i, column in enumerate(e.transpose(rows + [e.value(0.0)] * (lanes - count))):
                e.store(advanced(builder, target, i * pitch), column)

        def band(sample: Any, _: Values) -> None:
            source = advanced(builder, pointers[0], sample)
            target = advanced(builder, pointers[1], builder.mul(sample, WORD(pitch)))

            def full_square(row: Any, _: Values) -> None:
                start = advanced(builder, source, builder.mul(row, WORD(self.stride)))
                square(start, advanced(builder, target, row), lanes)

            if full := self.rows // lanes * lanes:
                loop(builder, full, lanes, full_square)
            if full < self.rows:
                start = advanced(builder, source, full * self.stride)
                square(start, advanced(builder, target, full), self.rows - full)

        loop(builder, self.tile, lanes, band)


def _even(count: int, most: int) -> int:
    """The size, `most` at most, of the fewest and most even blocks that cover `count`."""
    return math.ceil(count / math.ceil(count / max(most, 1)))


def _blocks(nest: Nest, lanes: int, reduced: tuple[int, ...]) -> list[int]:
    """How many numbers, or along the vector axis how many vectors, of each loop a body handles."""
    extents, vector = nest.statements[0].extents, nest.axis
    units = [math.ceil(n / lanes) if a == vector else n for a, n in enumerate(extents)]
    work = sum(cost(s.value) + 1 for s in nest.statements)
    room = max(1, _BODY_INSTRUCTIONS // work)
    if max(cost(s.value) for s in nest.statements) >= _LONG_EXPRESSION:
        # The processor overlaps the turns of such a loop by itself. A short one is spelled out.
        room = units[0] if len(units) == 1 and units[0] * work <= _SHORT_LOOP else min(room, 2)
    reducing = [s for s in nest.statements if s.reduced_axes()]
    blocks = [1] * len(extents)
    kept = [a for a in range(len(extents)) if a not in reduced and a != vector]
    if reducing and vector in reduced:
        # A vector's worth of results are summed across lanes together.
        rows = [a for a in kept if reducing[0].out.strides[a] == 1] or kept
        if rows and 2 * room >= lanes and not nest.row_factor:
            blocks[rows[-1]] = min(units[rows[-1]], lanes)
    elif reducing:
        sums = min(room, max(1, _SUM_REGISTERS // len(reducing)))
        if vector is not None:
            share = 3 if units[vector] % 2 else sums // 6 or 1
            blocks[vector] = _even(units[vector], min(share, sums) if kept else sums)
        if kept:
            longest = max(kept, key=lambda a: units[a])
            blocks[longest] = _even(units[longest], sums // math.prod(blocks))
    unrolled = [a for a in reversed(range(len(extents))) if a in reduced or not reducing]
    for axis in sorted(unrolled, key=lambda a: a != vector):
        # A body with all its sums adds four terms to each if they end across lanes, or else two.
        goal = min(room, 4 * lanes if vector in reduced else 2 * _SUM_REGISTERS if reducing else 8)
        blocks[axis] = _even(units[axis], goal // math.prod(blocks))
    return blocks


class _Span(NamedTuple):
    """The part of a loop that a body handles: a running index or None, plus each fixed offset."""

    index: Any
    offsets: range


Spans = dict[int, _Span]
Point = dict[int, int]


class _NestWriter:
    def __init__(self, nest: Nest, e: Emitter, pointers: list[Any], table: Any) -> None:
        self.nest, self.pointers, self.table, self.axis = nest, pointers, table, nest.axis
        self.e = e if nest.axis is not None else e.with_lanes(1)
        self.single, self.builder = e.with_lanes(1), e.builder
        self.extents = nest.statements[0].extents
        self.reducing = [s for s in nest.statements if s.reduced_axes()]
        self.inner = self.reducing[0].reduced_axes() if self.reducing else ()
        self.outer = [a for a in range(len(self.extents)) if a not in self.inner]
        self.blocks = _blocks(nest, e.lanes, self.inner)
        self.row_factor = nest.row_factor
        if self.row_factor:
            self.blocks[self.row_factor.strides.index(1)] = 1
        self.written = {s.out.buffer for s in nest.statements}

    def write(self) -> None:
        self._sweep(self._vector_last(self.outer), {}, {}, self._outer_block)

    def _vector_last(self, axes: Any) -> list[int]:
        return sorted(axes, key=lambda axis: axis == self.axis)

    def _sweep(
        self, axes: list[int], spans: Spans, sums: Values, body: Callable[[Spans, Values], Values]
    ) -> Values:
        """Run `body` on each block of these loops. A last, shorter block gets code of its own."""
        if not axes:
            return body(spans, sums)
        axis, done = axes[0], 0
        extent, step = self.extents[axis], self.e.lanes if axis == self.axis else 1
        length = self.blocks[axis] * step

        def block(index: Any, sums: Values, offsets: range = range(0, length, step)) -> Values:
            return self._sweep(axes[1:], spans | {axis: _Span(index, offsets)}, sums, body)

        def mirrored(index: Any, sums: Values) -> Values:
            return block(self.builder.sub(WORD(done - length), index), sums)

        if self.row_factor and axis != self.axis:
            return self._nonzero_rows(self.row_factor, extent, block, sums)
        if extent >= 2 * length:
            done = extent // length * length
            backwards = self.nest.backwards and axis != self.axis
            sums = loop(self.builder, done, length, mirrored if backwards else block, sums)
        for start in range(done, extent, length):
            sums = block(None, sums, range(start, min(start + length, extent), step))
        return sums

    def _nonzero_rows(
        self, factor: Access, extent: int, row: Callable[[Any, Values], Values], sums: Values
    ) -> Values:
        """Run `row` for each index at which a contiguous factor is not zero."""
        builder, start = self.builder, self.pointers[factor.buffer]

        def word(first: Any, sums: Values, count: int = WORD.width) -> Values:
            entries = advanced(builder, advanced(builder, start, factor.offset), first)
            mask = self.e.nonzero_bits(entries, count)
            return each_bit(builder, mask, lambda i, s: row(builder.add(first, i), s), sums)

        if full := extent // WORD.width * WORD.width:
            sums = loop(builder, full, WORD.width, word, sums)
        return word(WORD(full), sums, extent - full) if full < extent else sums

    @staticmethod
    def _points(spans: Spans, axes: list[int]) -> list[Point]:
        offsets = itertools.product(*(spans[axis].offsets for axis in axes))
        return [dict(zip(axes, point, strict=True)) for point in offsets]

    def _outer_block(self, spans: Spans, _: Values) -> Values:
        points = self._points(spans, self.outer)
        # Several partial sums for each result hide the latency of adding.
        terms = math.prod(self.blocks[axis] for axis in self.inner)
        chains = min(_CHAINS // (len(points) * len(self.reducing) or 1), math.ceil(terms / 2)) or 1
        if self.row_factor:  # the next row overlaps with this one
            chains = min(chains, 2)
        sums = {
            (number, tuple(point.values()), chain): self.e.value(IDENTITIES[statement.combine])
            for number, statement in enumerate(self.reducing)
            for point in points
            for chain in range(chains)
        }
        body = functools.partial(self._body, chains)
        sums = self._sweep(self._vector_last(self.inner), spans, sums, body)
        for number, statement in enumerate(self.reducing):
            combine, results = RULES[statement.combine].emit, []
            for point in points:
                parts = [sums[number, tuple(point.values()), chain] for chain in range(chains)]
                while len(parts) > 1:
                    parts = [*parts[2:], combine(self.e, parts[0], parts[1])]
                results.append((point, parts[0]))
            if self.nest.lasting[statement.out.buffer]:
                self._store_results(statement, spans, results)
        return {}

    def _body(self, chains: int, spans: Spans, sums: Values) -> Values:
        known: Values = {}
        turns = {
            tuple(point.values()): turn
            for turn, point in enumerate(self._points(spans, list(self.inner)))
        }
        for point in self._points(spans, self._vector_last([*self.inner, *self.outer])):
            valid, changed, number = self._valid(spans, point), {}, 0
            for statement in self.nest.statements:
                out, combine = statement.out, RULES[statement.combine].emit
                value = self._evaluate(statement.value, spans, point, known)
                reduces = bool(statement.reduced_axes())
                # Excess lanes must not reach a sum across lanes, or padding that is kept zero.
                exposed = self.axis in self.inner if reduces else out.beyond == "zero"
                if exposed and not self._is_zero_past_end(statement):
                    value = self.e.first_lanes(valid, value, IDENTITIES[statement.combine])
                if reduces:
                    chain = turns[tuple(point[axis] for axis in self.inner)] % chains
                    key = (number, tuple(point[axis] for axis in self.outer), chain)
                    sums[key] = combine(self.e, sums[key], value)
                    number += 1
                    continue
                if not statement.fresh:
                    value = combine(self.e, self._evaluate(out, spans, point, known), value)
                known[_key(out, point)] = changed[out] = value
            for out, value in changed.items():
                if self.nest.lasting[out.buffer]:
                    self._store(self.e, out, self._address(out, spans, point, known), value, valid)
        return sums

    def _valid(self, spans: Spans, point: Point) -> int:
        """How many lanes of the vector at a point lie within its loop."""
        if self.axis not in point or spans[self.axis].index is not None:
            return self.e.lanes
        return min(self.e.lanes, self.extents[self.axis] - point[self.axis])

    def _is_zero_past_end(self, statement: Statement) -> bool:
        """Whether its value is a product with a vector from memory, whose excess lanes are zero."""
        value = statement.value
        if self.axis is None or not isinstance(value, Expr) or value.op != "multiply":
            return False
        plain = [a for a in value.arguments if isinstance(a, Access)]
        loaded = all(a.buffer not in self.written or a.beyond == "zero" for a in plain)
        return len(plain) == 2 and loaded and any(a.strides[self.axis] for a in plain)

    def _evaluate(self, value: Any, spans: Spans, point: Point, known: Values) -> Any:
        e = self.e
        if isinstance(value, float):
            return e.value(value)
        if isinstance(value, Expr):
            arguments = [self._evaluate(a, spans, point, known) for a in value.arguments]
            key = (value.op, *map(id, arguments))
            if key not in known:  # the arguments are kept so that their ids stay theirs
                known[key] = RULES[value.op].emit(e, *arguments), arguments
            return known[key][0]
        key = _key(value, point)
        if key not in known or value.lookup is not None:
            address = self._address(value, spans, point, known)
            if self.axis is None or not value.strides[self.axis]:
                known[key] = e.spread(self.single.load(address))
            elif value.beyond == "zero":
                known[key] = e.load(address)
            else:
                known[key] = e.first_lanes(self._valid(spans, point), e.load(address), 0.0)
        return known[key]

    def _address(self, access: Access, spans: Spans, point: Point, known: Values) -> Any:
        builder, strides = self.builder, access.strides
        running = {axis: span.index for axis, span in spans.items() if span.index is not None}
        key = (access.buffer, strides)
        if access.lookup is not None:
            entry = advanced(builder, self.table, running.get(0, 0))
            running[0] = builder.load(advanced(builder, entry, access.lookup + point[0]))
            point = point | {0: 0}
        if key not in known or access.lookup is not None:
            pointer = self.pointers[access.buffer]
            for axis, index in running.items():
                if strides[axis]:
                    pointer = advanced(builder, pointer, builder.mul(index, WORD(strides[axis])))
            if access.lookup is not None:
                return advanced(builder, pointer, _offset(access, point))
            known[key] = pointer
        return advanced(builder, known[key], _offset(access, point))

    @staticmethod
    def _store(e: Emitter, out: Access, address: Any, value: Any, valid: int) -> None:
        if valid < e.lanes and out.beyond == "used":
            value = e.first_lanes(valid, value, e.load(address))
        e.store(address, value)

    def _store_results(self, statement: Statement, spans: Spans, results: list[Any]) -> None:
        """Finish the sums of a block, each given with its point, and write them."""
        e, out, combine = self.e, statement.out, RULES[statement.combine].emit
        if self.axis not in self.inner:
            finished = [(e, point, value, self._valid(spans, point)) for point, value in results]
        elif self._results_form_a_vector(out, len(results)):
            vector = e.reduce_each([value for _, value in results], combine)
            finished = [(e, results[0][0], vector, len(results))]
        else:
            finished = [(self.single, p, e.reduce(value, combine), 1) for p, value in results]
        known: Values = {}
        for writer, point, value, valid in finished:
            address = self._address(out, spans, point, known)
            value = writer.first_lanes(valid, value, 0.0) if out.beyond == "zero" else value
            if not statement.fresh:
                value = combine(writer, writer.load(address), value)
            self._store(writer, out, address, value, valid)

    def _results_form_a_vector(self, out: Access, count: int) -> bool:
        blocked = [axis for axis in self.outer if self.blocks[axis] > 1]
        return count >= SHORTEST_VECTOR and [out.strides[axis] for axis in blocked] == [1]


def _offset(access: Access, point: Point) -> int:
    return access.offset + sum(access.strides[axis] * offset for axis, offset in point.items())


def _key(access: Access, point: Point) -> tuple[Any, ...]:
    """What identifies the entry at a point, within one body."""
    return access.buffer, access.strides, access.lookup, _offset(access, point)
