"""Where buffers lie in memory.

Rows are padded to whole vectors. Where a tile of samples is computed at once, each entry of a
buffer that depends on the sample becomes a run of numbers, one for each sample of the tile.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import numpy as np

from fastprox.autodiff.program import Buffer, Ref, Statement
from fastprox.native import Array

#: Shorter loops are not worth a vector.
SHORTEST_VECTOR = 3
# Rows a multiple of this many vectors apart would crowd into a few sets of the cache.
_CROWDED_VECTORS = 16


class Access(NamedTuple):
    """A `Ref` in memory. `buffer` is a `Buffer`, or in a `Nest` the number of a pointer.

    `beyond` says what a vector that overshoots the loop of stride one finds there: padding that
    must stay "zero", "spare" padding, or entries that may be "used".
    """

    buffer: Any
    offset: int
    strides: tuple[int, ...]
    beyond: Literal["zero", "spare", "used"] = "used"
    lookup: int | None = None


def rounded_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


def _row(buffer: Buffer) -> int:
    return next((extent for extent in reversed(buffer.shape) if extent > 1), 1)


def _columns(ref: Ref, extents: tuple[int, ...]) -> tuple[int, list[int]] | None:
    """The column where a view starts and its step along each loop; None if it crosses rows."""
    row = _row(ref.buffer)
    first = ref.offset % row
    steps = [(ref.offset + stride) % row - first for stride in ref.strides]
    moves = [step * (extent - 1) for step, extent in zip(steps, extents, strict=True)]
    low, high = sum(min(move, 0) for move in moves), sum(max(move, 0) for move in moves)
    return (first, steps) if ref.lookup is None and -first <= low and high < row - first else None


class Layout:
    """The padding of a program's buffers, for vectors of `lanes` numbers.

    Adjoints and gradients are laid out like the buffers that they belong to.
    """

    def __init__(self, forward: Iterable[Statement], lanes: int) -> None:
        self.lanes = lanes
        uses = [(ref, s.extents) for s in forward for ref in s.places() if ref.strides]
        self._unpadded = {ref.buffer.number for ref, n in uses if _columns(ref, n) is None}
        # Vectors may overshoot the end of these.
        self._ragged = {ref.buffer.number for ref, n in uses if not self._ends_rows(ref, n)}

    def _is_padded(self, buffer: Buffer) -> bool:
        plain = buffer.role in ("x", "y") or buffer.number in self._unpadded
        return not plain and _row(buffer) >= SHORTEST_VECTOR

    def _pitch(self, buffer: Buffer) -> int:
        if not self._is_padded(buffer):
            return _row(buffer)
        pitch = rounded_up(_row(buffer), self.lanes)
        crowded = pitch % (_CROWDED_VECTORS * self.lanes) == 0 and buffer.size > _row(buffer)
        return pitch + 2 * self.lanes * crowded

    def _ends_rows(self, ref: Ref, extents: tuple[int, ...]) -> bool:
        """Whether a view has a loop that runs through whole padded rows."""
        columns = self._is_padded(ref.buffer) and _columns(ref, extents)
        if not columns:
            return False
        return (1, _row(ref.buffer)) in zip(columns[1], extents, strict=True)

    def _position(self, buffer: Buffer, entry: Any) -> Any:
        row = _row(buffer)
        return entry // row * self._pitch(buffer) + entry % row

    def length(self, buffer: Buffer, tile: int = 0) -> int:
        """How many numbers a buffer takes."""
        if tile and buffer.per_sample:
            return buffer.size * tile
        length = buffer.size // _row(buffer) * self._pitch(buffer)
        if buffer.size < SHORTEST_VECTOR:
            return length
        overshoots = buffer.number in self._ragged or not self._is_padded(buffer)
        return rounded_up(length, self.lanes) + self.lanes * overshoots

    def access(self, ref: Ref, extents: tuple[int, ...], tile: int = 0) -> Access:
        """A view in memory. With a `tile`, it lacks the stride of the loop over samples."""
        buffer, offset, strides, lookup = ref
        if tile and buffer.per_sample:
            return Access(buffer, offset * tile, tuple(s * tile for s in strides), "used", lookup)
        start = self._position(buffer, offset)
        strides = tuple(self._position(buffer, offset + s) - start for s in strides)
        if not self._ends_rows(ref, extents):
            return Access(buffer, start, strides, "used", lookup)
        lasting = buffer.role in ("parameter", "gradient", "constant")
        return Access(buffer, start, strides, "zero" if lasting else "spare")

    def arrange(self, buffers: Iterable[Buffer]) -> Arrangement:
        """Buffers one after another in one array."""
        starts, places, end = {}, [np.arange(0)], 0
        for buffer in buffers:
            if buffer.size >= SHORTEST_VECTOR:
                end = rounded_up(end, self.lanes)
            starts[buffer.number] = end
            places.append(end + self._position(buffer, np.arange(buffer.size)))
            end += self.length(buffer)
        return Arrangement(starts, np.concatenate(places), rounded_up(end, self.lanes))


class Arrangement(NamedTuple):
    """Where each buffer starts, by its number; where each of their entries lies; and the length."""

    starts: dict[int, int]
    places: Array
    length: int
