"""Reverse-mode differentiation: from the statements of a cost to those of its gradient."""

from __future__ import annotations

import math
from typing import Any

from fastprox.autodiff.program import Buffer, Expr, Ref, Statement, whole
from fastprox.autodiff.rules import RULES, div, equal, mul, neg, where


def with_gradient(forward: list[Statement]) -> list[Statement]:
    """`forward`, then statements that add the gradient of its output to the "gradient" buffers."""
    return forward + _Reversal(forward).statements


class _Reversal:
    """Visits the statements last to first, and passes each result's adjoint on to its arguments.

    Where a factor of the chain rule may be infinite or NaN, zero times it counts as zero. So the
    branch that `where` drops, or a data point with sqrt(0), cannot spoil a gradient.
    """

    def __init__(self, forward: list[Statement]) -> None:
        self.statements: list[Statement] = []
        self._active: set[Buffer] = set()  # depends on the parameters
        self._singular: set[Buffer] = set()  # may be infinite or NaN
        self._started: set[Buffer] = set()  # has an adjoint
        self._steep: set[Buffer] = set()  # its adjoint may be infinite
        self._dropped: set[Buffer] = set()  # `where` may have set its adjoint to zero
        for statement in forward:
            rule, reads = RULES[statement.value.op], statement.reads()
            if rule.partials and any(map(self._is_active, reads)):
                self._active.add(statement.out.buffer)
            if rule.singular or any(ref.buffer in self._singular for ref in reads):
                self._singular.add(statement.out.buffer)
        for statement in reversed(forward):
            out = statement.out
            if out.buffer.role == "output":
                self._pass_on(statement, 1.0)
            elif out.buffer in self._started:
                self._pass_on(statement, _adjoint(out))

    def _is_active(self, argument: Any) -> bool:
        return isinstance(argument, Ref) and (
            argument.buffer.role == "parameter" or argument.buffer in self._active
        )

    def _pass_on(self, statement: Statement, adjoint: Any) -> None:
        out, (op, arguments) = statement.out, statement.value
        if statement.combine == "maximum":
            adjoint = self._shared_among_ties(statement, adjoint)
        if (rule := RULES[op].partials) is None:
            return
        pairs = zip(arguments, rule(out, *arguments), strict=True)
        active = [(a, partial) for a, partial in pairs if partial and self._is_active(a)]
        # Parameters come last, so that a step can update them in place once they have been read.
        for argument, partial in sorted(active, key=lambda p: p[0].buffer.role == "parameter"):
            self._add(statement.extents, argument, self._chain(statement, adjoint, partial))
            if op in ("sqrt", "power") or out.buffer in self._steep:
                self._steep.add(argument.buffer)
            if op == "where" or out.buffer in self._dropped:
                self._dropped.add(argument.buffer)

    def _chain(self, statement: Statement, adjoint: Any, partial: Any) -> Any:
        buffer, product = statement.out.buffer, _times(adjoint, partial)
        if isinstance(partial, float) or isinstance(adjoint, float):
            return product
        # Matrix products are too hot for guards, except against a branch that was dropped.
        reduces = bool(statement.reduced_axes())
        if buffer in self._steep and not reduces:
            product = where(equal(partial, 0), 0, product)
        if buffer in self._singular and (buffer in self._dropped or not reduces):
            product = where(equal(adjoint, 0), 0, product)
        return product

    def _shared_among_ties(self, statement: Statement, adjoint: Any) -> Expr:
        out = statement.out
        ties = out._replace(buffer=out.buffer._replace(number=-1 - out.buffer.number))
        wins = equal(statement.value, out)
        self.statements.append(Statement(statement.extents, ties, wins))
        return where(wins, div(adjoint, ties), 0)

    def _add(self, extents: tuple[int, ...], argument: Ref, value: Any) -> None:
        buffer, target = argument.buffer, _adjoint(argument)
        fresh = buffer.role != "parameter" and buffer not in self._started
        self._started.add(buffer)
        reached = math.prod(n for n, stride in zip(extents, target.strides, strict=True) if stride)
        if fresh and (reached < buffer.size or target.lookup is not None):
            self.statements.append(Statement(*whole(target.buffer), 0.0))
            fresh = False
        self.statements.append(Statement(extents, target, value, fresh=fresh))


def _adjoint(ref: Ref) -> Ref:
    role = "gradient" if ref.buffer.role == "parameter" else "adjoint"
    return ref._replace(buffer=ref.buffer._replace(role=role))  # type: ignore[arg-type]


def _times(adjoint: Any, partial: Any) -> Any:
    """adjoint * partial, arranged so that masks select and constants are applied early."""
    if partial in (0.0, 1.0, -1.0):
        return {0.0: 0.0, 1.0: adjoint, -1.0: neg(adjoint)}[partial]
    if adjoint == 1.0:
        return partial
    if isinstance(partial, Expr):
        op, (first, *rest) = partial
        if op == "where":
            return where(first, *(_times(adjoint, branch) for branch in rest))
        if op == "multiply" and isinstance(first, float):
            return mul(mul(adjoint, first), *rest)
        if op == "divide" and first == 1.0:
            return div(adjoint, *rest)
    return mul(adjoint, partial)


def in_place(statements: list[Statement]) -> list[Statement]:
    """Statements that add the gradient to the parameters themselves, as a step of SG does.

    A parameter that is still read after its gradient has begun collects that on the side.
    """
    begun: set[int] = set()
    deferred: dict[int, Buffer] = {}
    for statement in statements:
        if statement.out.buffer.role == "gradient":
            begun.add(statement.out.buffer.number)
        for ref in statement.reads():
            if ref.buffer.role == "parameter" and ref.buffer.number in begun:
                deferred[ref.buffer.number] = ref.buffer

    def redirect(ref: Ref) -> Ref:
        if ref.buffer.role != "gradient":
            return ref
        role = "adjoint" if ref.buffer.number in deferred else "parameter"
        return ref._replace(buffer=ref.buffer._replace(role=role))  # type: ignore[arg-type]

    clear, apply = [], []
    for parameter in deferred.values():
        extents, side = whole(parameter._replace(role="adjoint"))
        clear.append(Statement(extents, side, 0.0))
        apply.append(Statement(*whole(parameter), side, fresh=False))
    return clear + [statement.mapped(redirect) for statement in statements] + apply
