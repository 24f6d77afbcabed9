"""The rows or the columns of a matrix, dense or sparse, behind one small compiled interface."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastprox.native import Array, Struct, at, inline, jit, like
from fastprox.native.prefetch import prefetch
from fastprox.native.simd import lanes, load, load_like, splat, store, total

_TILE = 32
# Ctrl-C waits for one call.
_ENTRIES_PER_CALL = 4_000_000


class Lines(Struct):
    """The rows, or the columns, of a matrix: `count` lines of `length` entries. A subclass gives:

    - `dot(k, vector)`: line k times a vector, in the vector's precision;
    - `add(k, weight, out)`: out += weight * line k;
    - `span(k)`: the `start` and `end` of the positions p of line k's stored entries. Entry p is
      `value(p)`, and it lies at `index(p, start)` along the line. No index is repeated;
    - `fetch(k)`: start to load line k into the cache.
    """

    count: int
    length: int
    values: Array

    @inline
    def value(self, p: int) -> float:
        return at(self.values, p)

    @inline
    def square(self, k: int) -> float:
        """The squared norm of line k, in float64."""
        start, end = self.span(k)
        result = 0.0
        for p in range(start, end):
            result += np.float64(self.value(p)) ** 2
        return result

    @jit
    def dots(self, first: int, end: int, vector: Array, out: Array) -> None:
        """out[k] = line k times the vector, for k from `first` to `end`."""
        for k in range(first, end):
            out[np.uint64(k)] = self.dot(k, vector)

    @jit
    def combine(self, first: int, end: int, weights: Array, out: Array) -> None:
        """out += the sum of weights[k] * line k, for k from `first` to `end`."""
        for k in range(first, end):
            if at(weights, k) != 0:
                self.add(k, at(weights, k), out)


class DenseLines(Lines):
    """`values` has the shape (count, length)."""

    @inline
    def span(self, k: int) -> tuple[int, int]:
        return k * self.length, (k + 1) * self.length

    @inline
    def index(self, p: int, start: int) -> Any:
        return np.uint64(p - start)

    @inline
    def fetch(self, k: int) -> None:
        # The processor follows a longer line by itself.
        for j in range(0, min(self.length, 32) + 7, 8):
            prefetch(self.values, k * self.length + j)

    @inline
    def dot(self, k: int, vector: Array) -> float:
        values, length, width = self.values, self.length, lanes(vector)
        start, j = k * length, 0
        a = b = splat(vector, 0)
        while j + 2 * width <= length:
            a += load_like(values, start + j, vector) * load(vector, j)
            b += load_like(values, start + j + width, vector) * load(vector, j + width)
            j += 2 * width
        if j + width <= length:
            a += load_like(values, start + j, vector) * load(vector, j)
            j += width
        result = total(a + b)
        while j < length:
            result += like(vector, at(values, start + j)) * at(vector, j)
            j += 1
        return result

    @inline
    def add(self, k: int, weight: float, out: Array) -> None:
        values, length, width = self.values, self.length, lanes(out)
        start, j, factor = k * length, 0, splat(out, weight)
        while j + width <= length:
            store(out, j, load(out, j) + factor * load_like(values, start + j, out))
            j += width
        while j < length:
            out[np.uint64(j)] += like(out, weight) * like(out, at(values, start + j))
            j += 1

    @jit
    def dots(self, first: int, end: int, vector: Array, out: Array) -> None:
        # Four lines a pass share the loads of the vector. Those past the last repeat it.
        values, length, width = self.values, self.length, lanes(vector)
        whole = length - length % width
        for k in range(first, end, 4):
            kb, kc, kd = min(k + 1, end - 1), min(k + 2, end - 1), min(k + 3, end - 1)
            a, b, c, d = k * length, kb * length, kc * length, kd * length
            sa = sb = sc = sd = splat(vector, 0)
            for j in range(0, whole, width):
                part = load(vector, j)
                sa += load_like(values, a + j, vector) * part
                sb += load_like(values, b + j, vector) * part
                sc += load_like(values, c + j, vector) * part
                sd += load_like(values, d + j, vector) * part
            ta, tb, tc, td = total(sa), total(sb), total(sc), total(sd)
            for j in range(whole, whole + (length & (width - 1))):
                entry = at(vector, j)
                ta, tb = ta + at(values, a + j) * entry, tb + at(values, b + j) * entry
                tc, td = tc + at(values, c + j) * entry, td + at(values, d + j) * entry
            out[np.uint64(k)], out[np.uint64(kb)] = ta, tb
            out[np.uint64(kc)], out[np.uint64(kd)] = tc, td

    @jit
    def combine(self, first: int, end: int, weights: Array, out: Array) -> None:
        # Four lines a pass share the loads and stores of `out`. Zero weights are passed over.
        values, length, width = self.values, self.length, lanes(out)
        whole = length - length % width
        a = b = c = held = 0
        wa = wb = wc = like(out, 0)
        for k in range(first, end):
            d, wd = k * length, like(out, at(weights, k))
            held += wd != 0
            if held == 4 or (k == end - 1 and held > 0):
                for j in range(0, whole, width):
                    part = wa * load_like(values, a + j, out) + wb * load_like(values, b + j, out)
                    part += wc * load_like(values, c + j, out) + wd * load_like(values, d + j, out)
                    store(out, j, load(out, j) + part)
                for j in range(whole, whole + (length & (width - 1))):
                    rest = wa * at(values, a + j) + wb * at(values, b + j) + wc * at(values, c + j)
                    out[np.uint64(j)] += rest + wd * at(values, d + j)
                held, wa, wb, wc = 0, like(out, 0), like(out, 0), like(out, 0)
            elif wd != 0:
                a, b, c, wa, wb, wc = b, c, d, wb, wc, wd


class SparseLines(Lines):
    """Compressed lines, with int64 `starts` and uint32 `indices`, whatever the user had."""

    starts: Array
    indices: Array

    @inline
    def span(self, k: int) -> tuple[int, int]:
        return at(self.starts, k), at(self.starts, k + 1)

    @inline
    def index(self, p: int, start: int) -> Any:
        return at(self.indices, p)

    @inline
    def fetch(self, k: int) -> None:
        start = at(self.starts, k)
        for j in range(0, 24, 8):
            prefetch(self.values, start + j)
        prefetch(self.indices, start)
        prefetch(self.indices, start + 16)

    @inline
    def dot(self, k: int, vector: Array) -> float:
        values, indices = self.values, self.indices
        p, end = self.span(k)
        a = b = like(vector, 0)
        while p + 1 < end:
            a += like(vector, at(values, p)) * vector[at(indices, p)]
            b += like(vector, at(values, p + 1)) * vector[at(indices, p + 1)]
            p += 2
        if p < end:
            a += like(vector, at(values, p)) * vector[at(indices, p)]
        return a + b

    @inline
    def add(self, k: int, weight: float, out: Array) -> None:
        values, indices, factor = self.values, self.indices, like(out, weight)
        start, end = self.span(k)
        for p in range(start, end):
            out[at(indices, p)] += factor * like(out, at(values, p))


def dense_lines(values: Array) -> DenseLines:
    """The rows of a C-contiguous array."""
    return DenseLines(count=values.shape[0], length=values.shape[1], values=values)


def _empty_sparse(starts: Array, length: int, entries: int, dtype: Any) -> SparseLines:
    values, indices = np.empty(entries, dtype), np.empty(entries, np.uint32)
    return SparseLines(
        count=starts.size - 1, length=length, values=values, indices=indices, starts=starts
    )


def transposed(lines: Lines) -> Lines:
    """A copy of the same matrix, with its lines in the other direction."""
    values = lines.values
    if isinstance(lines, DenseLines):
        result: Lines = dense_lines(np.empty(values.shape[::-1], values.dtype))
        fill = _transpose_dense
    else:
        starts = np.zeros(lines.length + 1, np.int64)
        result, fill = _empty_sparse(starts, lines.count, values.size, values.dtype), _scatter
        _place_cursors(lines, result)
    step = max(_TILE, lines.count * _ENTRIES_PER_CALL // max(values.size, 1))
    for first in range(0, lines.count, step):
        fill(lines, first, min(first + step, lines.count), result)
    return result


@jit
def _transpose_dense(source: Lines, first: int, end: int, out: Lines) -> None:
    for tile in range(first, end, _TILE):
        for j in range(source.length):
            line = out.values[j]
            for k in range(tile, min(tile + _TILE, end)):
                line[np.uint64(k)] = source.value(k * source.length + j)


@jit
def _place_cursors(source: Lines, out: Lines) -> None:
    """Line j's cursor is starts[j + 1], which `_scatter` moves to where line j + 1 begins."""
    cursors, filled = out.starts[1:], 0
    for p in range(source.indices.size):
        cursors[source.index(p, 0)] += 1
    for j in range(out.count):
        cursors[j], filled = filled, filled + cursors[j]


@jit
def _scatter(source: Lines, first: int, end: int, out: Lines) -> None:
    cursors, indices, values = out.starts[1:], out.indices, out.values
    for k in range(first, end):
        start, stop = source.span(k)
        for p in range(start, stop):
            j = source.index(p, start)
            place = np.uint64(cursors[j])
            indices[place], values[place] = k, source.value(p)
            cursors[j] += 1


def taken(lines: Lines, chosen: Array) -> Lines:
    """A copy of the lines with these int64 numbers."""
    if isinstance(lines, DenseLines):
        return dense_lines(lines.values.take(chosen, axis=0))
    starts = np.zeros(chosen.size + 1, np.int64)
    np.cumsum(lines.starts[1:][chosen] - lines.starts[chosen], out=starts[1:])
    result = _empty_sparse(starts, lines.length, starts[-1], lines.values.dtype)
    _copy_lines(lines, chosen, result)
    return result


@jit
def _copy_lines(source: Lines, chosen: Array, out: Lines) -> None:
    indices, values = out.indices, out.values
    for k in range(chosen.size):
        start, end = source.span(chosen[k])
        for p in range(start, end):
            place = np.uint64(at(out.starts, k) + p - start)
            indices[place], values[place] = source.index(p, start), source.value(p)
