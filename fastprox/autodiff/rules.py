"""The table of functions of single numbers: the code of each, and its partial derivatives.

A name that NumPy or SciPy gives to a ufunc makes that ufunc traceable. Truth values are 0 and 1.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from fastprox.autodiff.program import Expr
from fastprox.native import elementary
from fastprox.native.emitter import Emitter


class Rule(NamedTuple):
    """`emit(emitter, *arguments)` writes a function's code.

    `partials(out, *arguments)` gives an expression for each partial derivative, or None for zero.
    """

    emit: Callable[..., Any]
    partials: Callable[..., tuple[Any, ...]] | None = None
    #: Roughly its instructions, which limits how far its loops are unrolled.
    cost: int = 1
    #: Whether ordinary arguments can make it or its slope infinite or NaN.
    singular: bool = False


def _function(name: str) -> Callable[..., Expr]:
    def apply(*arguments: Any) -> Expr:
        return Expr(name, tuple(float(a) if isinstance(a, int) else a for a in arguments))

    return apply


add, sub, mul, div = map(_function, ("add", "subtract", "multiply", "divide"))
neg, power, where = map(_function, ("negative", "power", "where"))
greater, equal = map(_function, ("greater", "equal"))
exp, log, sin, cos, expit, sign = map(_function, ("exp", "log", "sin", "cos", "expit", "sign"))


def _arithmetic(instruction: str) -> Callable[..., Any]:
    return lambda e, a, b: e.fused(instruction, a, b)


def _comparison(symbol: str) -> Rule:
    return Rule(lambda e, a, b: e.where(a, symbol, b, 1.0, 0.0))


def _from_c(name: str, partials: Callable[..., Any], singular: bool = False) -> Rule:
    return Rule(lambda e, a: e.each_lane(name, a), partials, 100, singular)


def _extreme(symbol: str) -> Callable[..., Any]:
    """The larger or the smaller, or NaN if either is."""

    def emit(e: Emitter, a: Any, b: Any) -> Any:
        return e.select(e.op("or_", e.compare(b, symbol, a), e.compare(b, "!=", b)), b, a)

    return emit


def _share(winner: Any, loser: Any) -> Expr:
    """One where winner > loser, and half at a tie."""
    return where(greater(winner, loser), 1, where(equal(winner, loser), 0.5, 0))


def _difference(a: Any, b: Any) -> Expr:
    """a - b, but zero for equal infinities."""
    return where(equal(a, b), 0, sub(a, b))


def _emit_logaddexp(e: Emitter, a: Any, b: Any) -> Any:
    gap = e.where(a, "==", b, 0.0, e.call("fabs", e.op("fsub", a, b)))
    rest = elementary.emit_log1p(e, elementary.emit_exp(e, e.builder.fneg(gap)))
    return e.op("fadd", e.where(a, ">", b, a, b), rest)


def _emit_expit(e: Emitter, a: Any) -> Any:
    return e.op("fdiv", 1.0, e.op("fadd", 1.0, elementary.emit_exp(e, e.builder.fneg(a))))


def _power_partials(out: Any, a: Any, b: Any) -> tuple[Any, ...]:
    # The conditions give the limits at a = 0, where the formulas alone give 0 * infinity.
    by_base = where(equal(b, 0), 0, mul(b, power(a, sub(b, 1))))
    return by_base, where(equal(out, 0), 0, mul(out, log(a)))


RULES: dict[str, Rule] = {
    "positive": Rule(lambda e, a: a, lambda out, a: (1.0,), cost=0),
    "stop_gradient": Rule(lambda e, a: a, cost=0),
    "negative": Rule(lambda e, a: e.fused("fsub", 0.0, a), lambda out, a: (-1.0,)),
    "add": Rule(_arithmetic("fadd"), lambda out, a, b: (1.0, 1.0)),
    "subtract": Rule(_arithmetic("fsub"), lambda out, a, b: (1.0, -1.0)),
    "multiply": Rule(_arithmetic("fmul"), lambda out, a, b: (b, a)),
    "divide": Rule(
        _arithmetic("fdiv"), lambda out, a, b: (div(1, b), neg(div(out, b))), singular=True
    ),
    "square": Rule(lambda e, a: e.fused("fmul", a, a), lambda out, a: (mul(2, a),)),
    "sqrt": Rule(lambda e, a: e.call("sqrt", a), lambda out, a: (div(0.5, out),), singular=True),
    "power": Rule(elementary.emit_power, _power_partials, 100, singular=True),
    "exp": Rule(elementary.emit_exp, lambda out, a: (out,), 20, singular=True),
    "expm1": _from_c("expm1", lambda out, a: (exp(a),), singular=True),
    "log": Rule(elementary.emit_log, lambda out, a: (div(1, a),), 30, singular=True),
    "log1p": Rule(elementary.emit_log1p, lambda out, a: (div(1, add(1, a)),), 35, singular=True),
    "logaddexp": Rule(
        _emit_logaddexp, lambda out, a, b: (expit(_difference(a, b)), expit(_difference(b, a))), 60
    ),
    "expit": Rule(_emit_expit, lambda out, a: (mul(out, sub(1, out)),), 22),
    "tanh": Rule(elementary.emit_tanh, lambda out, a: (sub(1, mul(out, out)),), 22),
    "sin": Rule(elementary.emit_sin, lambda out, a: (cos(a),), 60),
    "cos": Rule(elementary.emit_cos, lambda out, a: (neg(sin(a)),), 60),
    "arctan": _from_c("atan", lambda out, a: (div(1, add(1, mul(a, a))),)),
    "erf": _from_c("erf", lambda out, a: (mul(2 / math.sqrt(math.pi), exp(neg(mul(a, a)))),)),
    "absolute": Rule(lambda e, a: e.call("fabs", a), lambda out, a: (sign(a),)),
    "sign": Rule(lambda e, a: e.where(a, ">", 0.0, 1.0, e.where(a, "<", 0.0, -1.0, a)), cost=4),
    "maximum": Rule(_extreme(">"), lambda out, a, b: (_share(a, b), _share(b, a))),
    "minimum": Rule(_extreme("<"), lambda out, a, b: (_share(b, a), _share(a, b))),
    "where": Rule(
        lambda e, condition, a, b: e.where(condition, "!=", 0.0, a, b),
        lambda out, condition, a, b: (None, where(condition, 1, 0), where(condition, 0, 1)),
    ),
    "greater": _comparison(">"),
    "greater_equal": _comparison(">="),
    "less": _comparison("<"),
    "less_equal": _comparison("<="),
    "equal": _comparison("=="),
    "not_equal": _comparison("!="),
}

#: What a reduction starts from.
IDENTITIES = {"add": 0.0, "maximum": -math.inf}


def cost(value: Any) -> int:
    """Roughly the instructions that an expression takes."""
    if not isinstance(value, Expr):
        return 0
    return RULES[value.op].cost + sum(map(cost, value.arguments))
