"""`exp` and `log` on SIMD vectors, within a few units in the last place.

LLVM calls the scalar C functions lane by lane, which is several times slower than a polynomial.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from llvmlite import ir
from numba.extending import intrinsic

from fastprox.native.simd import Vector, call_llvm


class _Format(NamedTuple):
    mantissa_bits: int
    bias: int
    exp_degree: int
    log_terms: int
    ln2_high: float  # few enough bits that its product with an exponent is exact


_FORMATS = {
    32: _Format(23, 127, 7, 4, 0.693359375),
    64: _Format(52, 1023, 12, 10, 0.6931471803691238),
}
_LN2_BEYOND_DOUBLE = 2.3190468138462996e-17


class _Emitter:
    """Writes vector arithmetic in which plain numbers stand for constant vectors."""

    def __init__(self, builder: Any, vector: Vector, value_type: Any) -> None:
        self.builder, self.floats = builder, value_type
        self.integers = ir.VectorType(ir.IntType(vector.dtype.bitwidth), vector.count)
        self.format = _FORMATS[vector.dtype.bitwidth]
        self.ln2_low = math.log(2) - self.format.ln2_high + _LN2_BEYOND_DOUBLE

    def value(self, operand: Any) -> Any:
        if isinstance(operand, ir.Value):
            return operand
        kind = self.integers if isinstance(operand, int) else self.floats
        return kind([kind.element(operand)] * kind.count)

    def op(self, instruction: str, a: Any, b: Any) -> Any:
        return getattr(self.builder, instruction)(self.value(a), self.value(b))

    def fma(self, a: Any, b: Any, c: Any) -> Any:
        return call_llvm(self.builder, "llvm.fmuladd", *map(self.value, (a, b, c)))

    def where(self, a: Any, symbol: str, b: Any, chosen: Any, other: Any) -> Any:
        mask = self.builder.fcmp_ordered(symbol, self.value(a), self.value(b))
        return self.builder.select(mask, self.value(chosen), self.value(other))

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


def _exp(e: _Emitter, x: Any) -> Any:
    """exp(x) = 2^k exp(r), with r = x - k ln 2 small. Results below about 2 * tiny become zero."""
    bits, bias = e.format.mantissa_bits, e.format.bias
    lowest, highest = (1 - bias) * math.log(2), (bias + 2) * math.log(2)
    x = e.where(x, "<", lowest, lowest, x)
    x = e.where(x, ">", highest, highest, x)
    # Adding this rounds to an integer and leaves the biased exponent of 2^(k-1) in the low bits.
    rounder = 1.5 * 2.0**bits + bias - 1
    shifted = e.fma(x, 1 / math.log(2), rounder)
    shifted = e.where(shifted, ">", rounder + bias + 1, rounder + bias + 1, shifted)
    k = e.op("fsub", shifted, rounder)
    r = e.fma(k, -e.ln2_low, e.fma(k, -e.format.ln2_high, x))
    doubled = [2 / math.factorial(i) for i in range(1, e.format.exp_degree + 1)]
    power = e.from_bits(e.op("shl", e.bits(shifted), bits))
    return e.op("fmul", e.fma(e.polynomial(r, doubled), r, 2.0), power)


def _log(e: _Emitter, x: Any) -> Any:
    """log(x) = k ln 2 + 2 atanh((m - 1) / (m + 1)), with x = 2^k m and m near one."""
    bits, bias = e.format.mantissa_bits, e.format.bias
    tiny = 2.0 ** (1 - bias)
    normal = e.where(x, "<", tiny, e.op("fmul", x, 2.0**bits), x)
    root_half = e.bits(math.sqrt(0.5))
    moved = e.op("add", e.bits(normal), e.op("sub", e.bits(1.0), root_half))
    exponent = e.from_bits(e.op("or_", e.op("lshr", moved, bits), e.bits(2.0**bits)))
    k = e.op("fsub", exponent, e.where(x, "<", tiny, 2.0**bits + bias + bits, 2.0**bits + bias))
    m = e.from_bits(e.op("add", e.op("and_", moved, (1 << bits) - 1), root_half))
    s = e.op("fdiv", e.op("fsub", m, 1.0), e.op("fadd", m, 1.0))
    series = e.polynomial(
        e.op("fmul", s, s), [2 / (2 * i + 1) for i in range(e.format.log_terms + 1)]
    )
    result = e.fma(k, e.format.ln2_high, e.fma(s, series, e.op("fmul", k, e.ln2_low)))
    result = e.where(x, ">", 0.0, result, e.where(x, "==", 0.0, -math.inf, math.nan))
    return e.where(x, "==", math.inf, math.inf, result)


def _log1p(e: _Emitter, x: Any) -> Any:
    """log(u) with u = 1 + x, plus the first-order effect of what rounding u lost."""
    u = e.op("fadd", x, 1.0)
    correction = e.op("fdiv", e.op("fsub", x, e.op("fsub", u, 1.0)), u)
    return e.op("fadd", _log(e, u), e.where(correction, "==", correction, correction, 0.0))


def _on_vectors(name: str, emit: Callable[[_Emitter, Any], Any], x: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if isinstance(x, Vector):
            return emit(_Emitter(builder, x, arguments[0].type), arguments[0])
        return context.get_function(getattr(math, name), signature)(builder, arguments)

    return x(x), codegen


@intrinsic
def exp(typing: Any, x: Any) -> Any:
    """The exponential of a vector or a float."""
    return _on_vectors("exp", _exp, x)


@intrinsic
def log(typing: Any, x: Any) -> Any:
    """The natural logarithm of a vector or a float."""
    return _on_vectors("log", _log, x)


@intrinsic
def log1p(typing: Any, x: Any) -> Any:
    """log(1 + x) of a vector or a float, accurate near zero."""
    return _on_vectors("log1p", _log1p, x)
