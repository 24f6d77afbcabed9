"""Writing LLVM code on the vectors of `simd` directly, for code too long for Numba's front end.

A number is a vector of one lane here, so that one piece of code serves both.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from fastprox.native.simd import call_llvm

WORD = ir.IntType(64)
_LANE = ir.IntType(32)
_SEGMENT_BITS = 128  # shuffles within a segment of this size are the cheapest
_LARGEST_FLOAT32 = 2.0**128 - 2.0**104

Values = dict[Any, Any]


def float_type(itemsize: int) -> Any:
    """LLVM's float32 or float64."""
    return ir.FloatType() if itemsize == 4 else ir.DoubleType()


class Emitter:
    """Arithmetic on one type of vector, in which plain numbers stand for constant vectors."""

    def __init__(self, builder: Any, floats: Any) -> None:
        self.builder, self.floats, self.lanes = builder, floats, floats.count
        self.width = 32 if floats.element == ir.FloatType() else 64
        self.integers = ir.VectorType(ir.IntType(self.width), self.lanes)

    def with_lanes(self, count: int) -> Emitter:
        """An emitter for vectors of another length."""
        return Emitter(self.builder, ir.VectorType(self.floats.element, count))

    def value(self, operand: Any) -> Any:
        if isinstance(operand, ir.Value):
            return operand
        if isinstance(operand, float) and self.width == 32 and abs(operand) > _LARGEST_FLOAT32:
            operand = math.copysign(math.inf, operand)
        kind = self.integers if isinstance(operand, int) else self.floats
        return kind([kind.element(operand)] * kind.count)

    def op(self, instruction: str, a: Any, b: Any) -> Any:
        """One instruction, rounded as written."""
        return getattr(self.builder, instruction)(self.value(a), self.value(b))

    def fused(self, instruction: str, a: Any, b: Any) -> Any:
        """Like `op`, but a product may merge with a sum, and the sign of a zero may be lost."""
        flags = ("contract", "nsz")
        return getattr(self.builder, instruction)(self.value(a), self.value(b), flags=flags)

    def call(self, name: str, *operands: Any) -> Any:
        """The LLVM intrinsic of this name."""
        return call_llvm(self.builder, f"llvm.{name}", *map(self.value, operands))

    def fma(self, a: Any, b: Any, c: Any) -> Any:
        return self.call("fmuladd", a, b, c)

    def compare(self, a: Any, symbol: str, b: Any) -> Any:
        """A mask. As in Python, only != holds for NaN."""
        method = self.builder.fcmp_unordered if symbol == "!=" else self.builder.fcmp_ordered
        return method(symbol, self.value(a), self.value(b))

    def select(self, mask: Any, chosen: Any, other: Any) -> Any:
        return self.builder.select(mask, self.value(chosen), self.value(other))

    def where(self, a: Any, symbol: str, b: Any, chosen: Any, other: Any) -> Any:
        return self.select(self.compare(a, symbol, b), chosen, other)

    def first_lanes(self, count: int, chosen: Any, other: Any) -> Any:
        """`chosen` in the first `count` lanes, and `other` in the rest."""
        if count == self.lanes:
            return chosen
        mask = ir.VectorType(ir.IntType(1), self.lanes)([i < count for i in range(self.lanes)])
        return self.select(mask, chosen, other)

    def nonzero_bits(self, pointer: Any, count: int) -> Any:
        """A word whose bit i says whether entry i, of up to 64 at a pointer, is not zero."""
        builder, word = self.builder, WORD(0)
        for start in range(0, count, self.lanes):
            mask = self.compare(self.load(advanced(builder, pointer, start)), "!=", 0.0)
            bits = builder.zext(builder.bitcast(mask, ir.IntType(self.lanes)), WORD)
            word = builder.or_(word, builder.shl(bits, WORD(start)))
        return builder.and_(word, WORD(2**count - 1))

    def bits(self, a: Any) -> Any:
        return self.builder.bitcast(self.value(a), self.integers)

    def from_bits(self, a: Any) -> Any:
        return self.builder.bitcast(a, self.floats)

    def polynomial(self, x: Any, coefficients: Sequence[float]) -> Any:
        """Constant term first. Even and odd terms form two chains, which halves the latency."""
        square = self.op("fmul", x, x)
        halves = []
        for terms in (coefficients[0::2], coefficients[1::2]):
            result = terms[-1]
            for term in reversed(terms[:-1]):
                result = self.fma(result, square, term)
            halves.append(result)
        return self.fma(halves[1], x, halves[0])

    def each_lane(self, name: str, *operands: Any) -> Any:
        """The C function `name` of doubles, or its twin for floats, called for each lane."""
        element, builder = self.floats.element, self.builder
        kind = ir.FunctionType(element, [element] * len(operands))
        name += "f" if self.width == 32 else ""
        function = cgutils.get_or_insert_function(builder.module, kind, name)
        return self.pack(
            [
                builder.call(function, [self.lane(self.value(a), i) for a in operands])
                for i in range(self.lanes)
            ]
        )

    def mended(self, result: Any, trusted: Any, name: str, *operands: Any) -> Any:
        """`result` in the lanes of the mask `trusted`, and the C function `name` in any others."""
        builder = self.builder
        mask, before = builder.bitcast(trusted, ir.IntType(self.lanes)), builder.block
        with builder.if_then(builder.icmp_unsigned("!=", mask, mask.type(-1)), likely=False):
            repaired = self.select(trusted, result, self.each_lane(name, *operands))
            after = builder.block
        merged = builder.phi(self.floats)
        merged.add_incoming(result, before)
        merged.add_incoming(repaired, after)
        return merged

    def lane(self, vector: Any, index: int) -> Any:
        return self.builder.extract_element(vector, _LANE(index))

    def pack(self, numbers: Sequence[Any]) -> Any:
        """The vector that begins with these numbers."""
        vector = self.floats(ir.Undefined)
        for index, number in enumerate(numbers):
            vector = self.builder.insert_element(vector, number, _LANE(index))
        return vector

    def shuffle(self, a: Any, b: Any, picks: Sequence[int]) -> Any:
        return self.builder.shuffle_vector(a, b, ir.VectorType(_LANE, len(picks))(list(picks)))

    def spread(self, vector: Any) -> Any:
        """The first lane of a vector of any length, in every lane."""
        return self.shuffle(vector, vector, [0] * self.lanes)

    def converted(self, vector: Any) -> Any:
        """A vector of this length in this precision."""
        if vector.type == self.floats:
            return vector
        resize = self.builder.fpext if self.width == 64 else self.builder.fptrunc
        return resize(vector, self.floats)

    def load(self, pointer: Any) -> Any:
        """The vector at a pointer to numbers of either precision."""
        stored = ir.VectorType(pointer.type.pointee, self.lanes).as_pointer()
        return self.converted(self.builder.load(self.builder.bitcast(pointer, stored), align=1))

    def store(self, pointer: Any, vector: Any) -> None:
        target = self.builder.bitcast(pointer, self.floats.as_pointer())
        self.builder.store(self.value(vector), target, align=1)

    def reduce(self, vector: Any, combine: Callable[[Emitter, Any, Any], Any]) -> Any:
        """All lanes combined into a vector of one."""
        while half := vector.type.count // 2:
            parts = [self.shuffle(vector, vector, range(s, s + half)) for s in (0, half)]
            vector = combine(self.with_lanes(half), *parts)
        return vector

    def _unzip(self, a: Any, b: Any, stage: int) -> list[Any]:
        """The even and the odd entries of a and b: numbers in early stages, segments in later."""
        segment, count = _SEGMENT_BITS // self.width, self.lanes
        size, span = (1, segment) if 2**stage < segment else (segment, count)
        evens = [
            source + start + entry + i
            for start in range(0, count, span)
            for source in (0, count)
            for entry in range(0, span, 2 * size)
            for i in range(size)
        ]
        return [self.shuffle(a, b, [pick + shift for pick in evens]) for shift in (0, size)]

    def reduce_each(self, vectors: list[Any], combine: Callable[[Emitter, Any, Any], Any]) -> Any:
        """A vector whose lane i combines all lanes of `vectors[i]`. Further lanes are arbitrary."""
        for stage in range(self.lanes.bit_length() - 1):
            pairs = zip(vectors[0::2], [*vectors[1::2], vectors[-1]], strict=False)
            vectors = [combine(self, *self._unzip(a, b, stage)) for a, b in pairs]
        return vectors[0]

    def transpose(self, rows: list[Any], stage: int = 0) -> list[Any]:
        """The columns of a square of vectors."""
        if len(rows) == 1:
            return rows
        pairs = [self._unzip(a, b, stage) for a, b in zip(rows[0::2], rows[1::2], strict=True)]
        evens, odds = (self.transpose(list(half), stage + 1) for half in zip(*pairs, strict=True))
        return [column for pair in zip(evens, odds, strict=True) for column in pair]


def advanced(builder: Any, pointer: Any, count: Any) -> Any:
    """A pointer moved on by `count` entries: an int or a word."""
    if isinstance(count, int):
        return builder.gep(pointer, [WORD(count)]) if count else pointer
    return builder.gep(pointer, [count])


def prefetch(builder: Any, pointer: Any) -> None:
    """Start to bring the line at any address, valid or not, into the fastest cache."""
    kind = ir.FunctionType(ir.VoidType(), [WORD.as_pointer(), _LANE, _LANE, _LANE])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [builder.bitcast(pointer, kind.args[0]), _LANE(0), _LANE(3), _LANE(1)])


def loop(
    builder: Any,
    stop: Any,
    step: int,
    body: Callable[[Any, Values], Values | None],
    carried: Values | None = None,
) -> Values:
    """Emit `carried = body(i, carried)` for i in range(0, stop, step), which is not empty.

    LLVM is told to leave the loop as it is: callers unroll and vectorise for themselves.
    """
    before, top = builder.block, builder.append_basic_block("loop")
    builder.branch(top)
    builder.position_at_end(top)
    index = builder.phi(WORD)
    index.add_incoming(WORD(0), before)
    current = {}
    for key, value in (carried or {}).items():
        current[key] = builder.phi(value.type)
        current[key].add_incoming(value, before)
    results = body(index, dict(current)) or {}
    following = builder.add(index, WORD(step), flags=("nsw",))
    index.add_incoming(following, builder.block)
    for key, phi in current.items():
        phi.add_incoming(results[key], builder.block)
    after = builder.append_basic_block("after")
    more = builder.icmp_signed("<", following, WORD(stop) if isinstance(stop, int) else stop)
    builder.cbranch(more, top, after).set_metadata("llvm.loop", _left_alone(builder.module))
    builder.position_at_end(after)
    return results


def each_bit(
    builder: Any, mask: Any, body: Callable[[Any, Values], Values], carried: Values
) -> Values:
    """Emit `carried = body(i, carried)` for each bit i that is set in a word, lowest first."""
    before = builder.block
    test, turn, after = map(builder.append_basic_block, ("test", "turn", "after"))
    builder.branch(test)
    builder.position_at_end(test)
    left, current = builder.phi(WORD), {key: builder.phi(v.type) for key, v in carried.items()}
    builder.cbranch(builder.icmp_unsigned("!=", left, WORD(0)), turn, after)
    builder.position_at_end(turn)
    results = body(builder.cttz(left, cgutils.true_bit), dict(current))
    left.add_incoming(mask, before)
    left.add_incoming(builder.and_(left, builder.sub(left, WORD(1))), builder.block)
    for key, phi in current.items():
        phi.add_incoming(carried[key], before)
        phi.add_incoming(results[key], builder.block)
    builder.branch(test).set_metadata("llvm.loop", _left_alone(builder.module))
    builder.position_at_end(after)
    return current


def _left_alone(module: Any) -> Any:
    hints = [
        module.add_metadata(["llvm.loop.unroll.disable"]),
        module.add_metadata(["llvm.loop.isvectorized", _LANE(1)]),
    ]
    # A loop's node must be its own first operand, which llvmlite can only be given afterwards.
    node = ir.MDValue(module, hints, name=str(len(module.metadata)))
    node.operands = (node, *hints)
    return node


def private_function(module: Any, argument_types: Sequence[Any]) -> Any:
    """The builder of a new function whose pointer arguments share no memory."""
    kind = ir.FunctionType(ir.VoidType(), argument_types)
    function = ir.Function(module, kind, module.get_unique_name("part"))
    function.linkage = "internal"
    for argument in function.args:
        if isinstance(argument.type, ir.PointerType):
            argument.add_attribute("noalias")
    return ir.IRBuilder(function.append_basic_block())
