"""Elementary functions on SIMD vectors, within a few units in the last place.

LLVM calls the scalar C functions lane by lane, which is several times slower than a polynomial.
Kernels call the intrinsics at the end; generated code calls the `emit_` functions.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

from numba.extending import intrinsic

from fastprox.native.emitter import Emitter
from fastprox.native.simd import Vector


class _Format(NamedTuple):
    mantissa_bits: int
    bias: int
    exp_degree: int
    expm1_degree: int
    log_terms: int
    ln2_high: float  # few enough bits that its product with an exponent is exact
    sine_terms: int
    turn_bits: int  # `sin` and `cos` handle fewer than 2**turn_bits quarter turns themselves

    @property
    def ln2_low(self) -> float:
        return math.log(2) - self.ln2_high + _LN2_BEYOND_DOUBLE


_FORMATS = {
    32: _Format(23, 127, 7, 7, 4, 0.693359375, 5, 12),
    64: _Format(52, 1023, 12, 13, 10, 0.6931471803691238, 8, 20),
}
_LN2_BEYOND_DOUBLE = 2.3190468138462996e-17
_HALF_PI = Fraction("1.57079632679489661923132169163975144209858469968755291")
_LARGEST_QUICK_POWER = 16.0  # exp(b log a) loses about |b log a| units in the last place


def _exp_parts(
    e: Emitter, x: Any, shifted: Any, rounder: float, degree: int
) -> tuple[Any, Any, Any]:
    """With k = shifted - rounder and r = x - k ln 2: r, 2 (exp(r) - 1) / r and 2^(k-1)."""
    form = _FORMATS[e.width]
    k = e.op("fsub", shifted, rounder)
    r = e.fma(k, -form.ln2_low, e.fma(k, -form.ln2_high, x))
    doubled = [2 / math.factorial(i) for i in range(1, degree + 1)]
    power = e.from_bits(e.op("shl", e.bits(shifted), form.mantissa_bits))
    return r, e.polynomial(r, doubled), power


def _rounder(e: Emitter) -> float:
    """Adding this rounds to an integer k, and leaves the exponent of 2^(k-1) in the low bits."""
    form = _FORMATS[e.width]
    return 1.5 * 2.0**form.mantissa_bits + form.bias - 1


def emit_exp(e: Emitter, x: Any) -> Any:
    """exp(x) = 2^k exp(r), with r = x - k ln 2 small. Results below about 2 * tiny become zero."""
    bias, rounder = _FORMATS[e.width].bias, _rounder(e)
    lowest, highest = (1 - bias) * math.log(2), (bias + 2) * math.log(2)
    x = e.where(x, "<", lowest, lowest, x)
    x = e.where(x, ">", highest, highest, x)
    shifted = e.fma(x, 1 / math.log(2), rounder)
    shifted = e.where(shifted, ">", rounder + bias + 1, rounder + bias + 1, shifted)
    r, series, power = _exp_parts(e, x, shifted, rounder, _FORMATS[e.width].exp_degree)
    return e.op("fmul", e.fma(series, r, 2.0), power)


def emit_tanh(e: Emitter, x: Any) -> Any:
    """tanh(x) = m / (m + 2), with m = exp(2 |x|) - 1 formed without cancellation."""
    size, rounder = e.call("fabs", x), _rounder(e)
    twice = e.op("fmul", e.where(size, ">", 20.0, 20.0, size), 2.0)
    shifted = e.fma(twice, 1 / math.log(2), rounder)
    r, series, power = _exp_parts(e, twice, shifted, rounder, _FORMATS[e.width].expm1_degree)
    m = e.fma(series, e.op("fmul", r, power), e.fma(power, 2.0, -1.0))
    return e.call("copysign", e.op("fdiv", m, e.op("fadd", m, 2.0)), x)


def emit_log(e: Emitter, x: Any) -> Any:
    """log(x) = k ln 2 + 2 atanh((m - 1) / (m + 1)), with x = 2^k m and m near one."""
    form = _FORMATS[e.width]
    bits, bias = form.mantissa_bits, form.bias
    tiny = 2.0 ** (1 - bias)
    normal = e.where(x, "<", tiny, e.op("fmul", x, 2.0**bits), x)
    root_half = e.bits(math.sqrt(0.5))
    moved = e.op("add", e.bits(normal), e.op("sub", e.bits(1.0), root_half))
    exponent = e.from_bits(e.op("or_", e.op("lshr", moved, bits), e.bits(2.0**bits)))
    k = e.op("fsub", exponent, e.where(x, "<", tiny, 2.0**bits + bias + bits, 2.0**bits + bias))
    m = e.from_bits(e.op("add", e.op("and_", moved, (1 << bits) - 1), root_half))
    s = e.op("fdiv", e.op("fsub", m, 1.0), e.op("fadd", m, 1.0))
    series = e.polynomial(e.op("fmul", s, s), [2 / (2 * i + 1) for i in range(form.log_terms + 1)])
    result = e.fma(k, form.ln2_high, e.fma(s, series, e.op("fmul", k, form.ln2_low)))
    result = e.where(x, ">", 0.0, result, e.where(x, "==", 0.0, -math.inf, math.nan))
    return e.where(x, "==", math.inf, math.inf, result)


def emit_log1p(e: Emitter, x: Any) -> Any:
    """log(u) with u = 1 + x, plus the first-order effect of what rounding u lost."""
    u = e.op("fadd", x, 1.0)
    correction = e.op("fdiv", e.op("fsub", x, e.op("fsub", u, 1.0)), u)
    return e.op("fadd", emit_log(e, u), e.where(correction, "==", correction, correction, 0.0))


def emit_power(e: Emitter, a: Any, b: Any) -> Any:
    """a^b = exp(b log a), where that is accurate."""
    if e.lanes == 1:
        return e.each_lane("pow", a, b)
    exponent = e.op("fmul", b, emit_log(e, e.value(a)))
    trusted = e.compare(e.call("fabs", exponent), "<", _LARGEST_QUICK_POWER)
    return e.mended(emit_exp(e, exponent), trusted, "pow", a, b)


def _sine(e: Emitter, x: Any, name: str, quarter_turns: int) -> Any:
    """sin(x + quarter_turns pi / 2), from series in r = x - k pi / 2."""
    form = _FORMATS[e.width]
    rounder = 1.5 * 2.0**form.mantissa_bits + quarter_turns
    shifted = e.fma(x, 2 / math.pi, rounder)
    k, r, rest = e.op("fsub", shifted, rounder), x, _HALF_PI
    for piece in range(1, 4):  # each short enough that its product with k is exact
        unit = Fraction(2) ** (1 - piece * (form.mantissa_bits + 1 - form.turn_bits))
        head = rest // unit * unit
        r, rest = e.fma(k, -float(head), r), rest - head
    r = e.fma(k, -float(rest), r)
    square, terms = e.op("fmul", r, r), range(1, form.sine_terms + 1)
    odd = e.polynomial(square, [(-1) ** i / math.factorial(2 * i + 1) for i in terms])
    even = e.polynomial(square, [(-1) ** i / math.factorial(2 * i) for i in terms])
    sine, cosine = e.fma(e.op("fmul", r, square), odd, r), e.fma(square, even, 1.0)
    swaps = e.builder.icmp_unsigned("!=", e.op("and_", e.bits(shifted), 1), e.value(0))
    sign = e.op("shl", e.op("and_", e.bits(shifted), 2), e.width - 2)
    result = e.from_bits(e.op("xor", e.bits(e.select(swaps, cosine, sine)), sign))
    return e.mended(result, e.compare(e.call("fabs", x), "<", 2.0**form.turn_bits), name, x)


def emit_sin(e: Emitter, x: Any) -> Any:
    """sin(x)."""
    return _sine(e, x, "sin", 0)


def emit_cos(e: Emitter, x: Any) -> Any:
    """cos(x)."""
    return _sine(e, x, "cos", 1)


def _on_vectors(name: str, emit: Callable[[Emitter, Any], Any], x: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if isinstance(x, Vector):
            return emit(Emitter(builder, arguments[0].type), arguments[0])
        return context.get_function(getattr(math, name), signature)(builder, arguments)

    return x(x), codegen


@intrinsic
def exp(typing: Any, x: Any) -> Any:
    """The exponential of a vector or a float."""
    return _on_vectors("exp", emit_exp, x)


@intrinsic
def log(typing: Any, x: Any) -> Any:
    """The natural logarithm of a vector or a float."""
    return _on_vectors("log", emit_log, x)


@intrinsic
def log1p(typing: Any, x: Any) -> Any:
    """log(1 + x) of a vector or a float, accurate near zero."""
    return _on_vectors("log1p", emit_log1p, x)


@intrinsic
def tanh(typing: Any, x: Any) -> Any:
    """The hyperbolic tangent of a vector or a float."""
    return _on_vectors("tanh", emit_tanh, x)
