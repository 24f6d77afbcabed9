"""The form that a traced function takes: a list of loops over strided views of buffers.

Broadcasting, slicing, transposing, sums and matrix products are all just strides, so only the
functions of single numbers in `rules` need derivatives of their own.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

#: A sample brings "x", "y" and "seed", its weight. A "gradient" belongs to the "parameter" of the
#: same number, and an "adjoint" to the "temporary" or "parameter" of the same number.
Role = Literal[
    "parameter",
    "constant",
    "x",
    "y",
    "seed",
    "temporary",
    "output",
    "adjoint",
    "gradient",
    "transposed",
]


class Buffer(NamedTuple):
    """An array. It is `per_sample` if it depends on the sample."""

    role: Role
    number: int
    shape: tuple[int, ...]
    per_sample: bool

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Ref(NamedTuple):
    """The entry of a buffer, counted in C order, at `offset` plus each loop's index * stride.

    With a `lookup`, the first loop's index i is replaced by entry `lookup + i` of a table.
    """

    buffer: Buffer
    offset: int
    strides: tuple[int, ...]
    lookup: int | None = None


class Expr(NamedTuple):
    """The function `op` of `rules`, of further expressions, floats and entries of buffers."""

    op: str
    arguments: tuple[Any, ...]


class Statement(NamedTuple):
    """For each index below `extents`: out = combine(out, value).

    A `fresh` one ignores what `out` held before it. It reduces along loops where `out` stays put.
    """

    extents: tuple[int, ...]
    out: Any
    value: Any
    combine: str = "add"
    fresh: bool = True

    def reads(self) -> list[Any]:
        """The entries that `value` mentions."""
        return list(leaves(self.value))

    def places(self) -> list[Any]:
        """`out`, then all that it reads."""
        return [self.out, *leaves(self.value)]

    def reduced_axes(self) -> tuple[int, ...]:
        return tuple(axis for axis, stride in enumerate(self.out.strides) if stride == 0)

    def mapped(self, change: Callable[[Any], Any]) -> Statement:
        """The same statement, with `change` applied to each of its `places`."""
        return self._replace(out=change(self.out), value=substitute(self.value, change))


def leaves(value: Any) -> Iterator[Any]:
    """The entries of buffers in an expression."""
    if isinstance(value, Expr):
        for argument in value.arguments:
            yield from leaves(argument)
    elif not isinstance(value, float):
        yield value


def substitute(value: Any, change: Callable[[Any], Any]) -> Any:
    """An expression with `change` applied to each of its `leaves`."""
    if isinstance(value, Expr):
        return Expr(value.op, tuple([substitute(item, change) for item in value.arguments]))
    return value if isinstance(value, float) else change(value)


def c_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The strides, in entries, of an array in C order."""
    return tuple([math.prod(shape[axis + 1 :]) for axis in range(len(shape))])


def whole(buffer: Buffer) -> tuple[tuple[int, ...], Ref]:
    """The loops over all of a buffer, none of them of length one, and its entry in them."""
    extents = tuple(extent for extent in buffer.shape if extent != 1)
    return extents, Ref(buffer, 0, c_strides(extents))


def needed(statements: list[Statement], roles: tuple[Role, ...]) -> list[Statement]:
    """The statements that buffers of these roles depend on."""
    wanted: set[Buffer] = set()
    kept = []
    for statement in reversed(statements):
        if statement.out.buffer.role in roles or statement.out.buffer in wanted:
            kept.append(statement)
            wanted.update(ref.buffer for ref in statement.reads())
    return kept[::-1]
