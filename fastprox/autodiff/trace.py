"""Recording what a function does to stand-ins for its arrays."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastprox.autodiff.program import Buffer, Expr, Ref, Role, Statement, c_strides
from fastprox.native import Array

#: Compiling takes time in proportion to the operations, and tracing takes eight bytes an entry.
MOST_OPERATIONS = 10_000
MOST_ENTRIES = 2**26


class TraceError(TypeError):
    """A model or loss does something that cannot be differentiated and compiled."""


class View:
    """Entries of a buffer in some arrangement. `index` holds the position of each.

    NumPy itself slices, reshapes and broadcasts `index`, so those mean what they always do.
    """

    #: Whether NumPy would have copied it, so that updates of the array it came from pass it by.
    is_copy = False

    def __init__(self, trace: Trace, buffer: Buffer, index: Array, boolean: bool = False) -> None:
        self.trace, self.buffer, self.index, self.boolean = trace, buffer, index, boolean

    @property
    def shape(self) -> tuple[int, ...]:
        return self.index.shape

    def ref(self, shape: tuple[int, ...]) -> Ref:
        """Its entry in the loops over a `shape` that it broadcasts to, but those of length 1."""
        own = zip(self.shape, self.index.strides, strict=True)
        strides = [0] * (len(shape) - len(self.shape))
        strides += [step // self.index.itemsize if n > 1 else 0 for n, step in own]
        kept = [stride for stride, extent in zip(strides, shape, strict=True) if extent > 1]
        return Ref(self.buffer, self.index.item(0), tuple(kept))


class Trace:
    """The statements so far, with the constants and tables of indices that they use.

    Its arrays are instances of `view_type`, which gives them their NumPy interface.
    """

    def __init__(self, view_type: type[View], dtype: np.dtype[Any]) -> None:
        self.view_type, self.dtype = view_type, dtype
        self.statements: list[Statement] = []
        self.constants: dict[Buffer, Array] = {}
        self.table: list[int] = []
        #: Buffers that `+=` and the like have replaced. Other views of them are out of date.
        self.replaced: set[Buffer] = set()
        self._known_constants: dict[tuple[Any, ...], View] = {}
        self._numbers = np.arange(0)
        self._count = 0

    def new(self, role: Role, shape: tuple[int, ...], per_sample: bool) -> Any:
        """All of a new buffer."""
        size = math.prod(shape)
        if not 0 < size <= MOST_ENTRIES:
            raise ValueError(
                f"an array in a model must have from 1 to {MOST_ENTRIES} entries, but one has "
                f"shape {shape}"
            )
        if size > self._numbers.size:
            self._numbers = np.arange(size)
        self._count += 1
        buffer = Buffer(role, self._count, shape, per_sample)
        return self.view_type(self, buffer, self._numbers[:size].reshape(shape))

    def view(self, value: Any) -> Any:
        """A traced array as it is, or a buffer that holds a constant as it is now."""
        if isinstance(value, View):
            if value.trace is not self:
                raise TraceError("a model must not keep arrays from one call to the next")
            if value.buffer in self.replaced and not value.is_copy:
                raise TraceError(
                    "an array was updated in place (as by +=) while a slice or reshape of it was "
                    "still in use. Write a = a + b."
                )
            return value
        array = _constant(value)
        key = (array.shape, array.tobytes())
        if key not in self._known_constants:
            view = self._known_constants[key] = self.new("constant", array.shape, False)
            self.constants[view.buffer] = array
        return self._known_constants[key]

    def apply(
        self,
        op: str,
        *arguments: Any,
        over: tuple[int, ...] = (),
        combine: str = "add",
        role: Role = "temporary",
    ) -> Any:
        """A rule on broadcast arguments, reduced `over` axes, which are kept with length 1."""
        shape = np.broadcast_shapes(*map(shape_of, arguments))
        operands = [self._operand(argument) for argument in arguments]
        kept = tuple(1 if axis in over else extent for axis, extent in enumerate(shape))
        out = self.new(role, kept, role == "output" or _any_per_sample(operands))
        self._record(shape, out, op, operands, combine)
        return out

    def join(self, pieces: Sequence[Any], axis: int) -> Any:
        """The pieces, which agree in their other extents, end to end along an axis."""
        shapes, operands = list(map(shape_of, pieces)), list(map(self._operand, pieces))
        length = sum(shape[axis] for shape in shapes)
        joined = (*shapes[0][:axis], length, *shapes[0][axis + 1 :])
        out, start = self.new("temporary", joined, _any_per_sample(operands)), 0
        for shape, operand in zip(shapes, operands, strict=True):
            part = out.index[(slice(None),) * axis + (slice(start, start + shape[axis]),)]
            self._record(shape, View(self, out.buffer, part), "positive", [operand])
            start += shape[axis]
        return out

    def rearrange(self, source: View, change: Callable[[Array], Any]) -> Any:
        """`change(source)`, for a function that only picks and arranges entries."""
        index = change(self.view(source).index)
        if np.size(index) == 0:
            return np.zeros(index.shape)
        if isinstance(index, np.ndarray) and np.may_share_memory(index, source.index):
            return self.view_type(self, source.buffer, index, source.boolean)
        if np.ndim(index) == 0:
            entry = self.view_type(self, source.buffer, np.asarray(index), source.boolean)
            entry.is_copy = True
            return entry
        out = self.new("temporary", index.shape, source.buffer.per_sample)
        if index.size == 1:
            self._record(index.shape, out, "positive", [View(self, source.buffer, index)])
        else:
            picked = Ref(source.buffer, 0, (1,), lookup=len(self.table))
            self.table += index.ravel().tolist()
            flat = Ref(out.buffer, 0, c_strides((index.size,)))
            self._append(Statement((index.size,), flat, Expr("positive", (picked,))))
        out.boolean = source.boolean
        return out

    def _operand(self, value: Any) -> Any:
        """A view, or a float for a constant whose entries are all equal."""
        if not isinstance(value, View):
            array = _constant(value)
            if array.size and (array == array.item(0)).all():
                return array.item(0)
        return self.view(value)

    def _record(
        self, shape: tuple[int, ...], out: View, op: str, operands: list[Any], combine: str = "add"
    ) -> None:
        arguments = tuple(a if isinstance(a, float) else a.ref(shape) for a in operands)
        extents = tuple(extent for extent in shape if extent > 1)
        self._append(Statement(extents, out.ref(shape), Expr(op, arguments), combine))

    def _append(self, statement: Statement) -> None:
        if len(self.statements) >= MOST_OPERATIONS:
            raise ValueError(
                f"the model and its loss make more than {MOST_OPERATIONS} operations, the limit. "
                "An operation on a whole array counts as one, so replace loops over entries."
            )
        self.statements.append(statement)


def shape_of(value: Any) -> tuple[int, ...]:
    """The shape of a traced array or a constant."""
    return value.shape if isinstance(value, View) else np.shape(value)


def _any_per_sample(operands: list[Any]) -> bool:
    return any(isinstance(a, View) and a.buffer.per_sample for a in operands)


def _constant(value: Any) -> Array:
    array = np.asarray(value)
    if array.dtype.kind not in "fiub" or isinstance(value, np.ma.MaskedArray):
        raise TraceError(
            f"a model computes with real numbers and plain arrays of them, but got "
            f"{type(value).__name__} of {array.dtype}"
        )
    return array.astype(np.float64)
