"""Weighted Gram matrices A' diag(h) A, where A is a data matrix and perhaps a column of ones."""

from __future__ import annotations

import numpy as np

from fastprox.lines import Lines
from fastprox.native import Array, at, inline, jit, parallel
from fastprox.native.simd import lane_count, lanes, load, load_like, splat, store
from fastprox.smooth.linear.design import Design, share, task_count

# A dense block of sums is four rows by three vectors, which fills the registers of AVX2.
_BLOCK_WIDTH = 3 * lane_count(np.float64)
_TILE_ROWS = 64


def _matrix_work(design: Design) -> float:
    return 15.0 * design.features**2


def gram_work(design: Design) -> float:
    """The time of one Gram matrix, in the units of `Design.work`."""
    entries = design.data.entries
    each = (
        0.6 * entries / design.samples + 1 if design.data.sparse else 0.025 * design.features + 0.6
    )
    return entries * each + _matrix_work(design)


def add_gram(design: Design, weights: Array, first: int, end: int, out: Array) -> None:
    """out += the Gram matrix of the samples from `first` to `end`. Zero weights cost nothing."""
    data, side = design.data, design.features + 1
    # Each task clears and then hands in a matrix of its own, which must be worth its while.
    work = (gram_work(design) - _matrix_work(design)) * (end - first) / design.samples
    tasks = task_count(work, min(8, max(2, 20_000 / side**2), work / (5 * side**2 + 2e4)))
    side += -side % _BLOCK_WIDTH
    sums = np.zeros((tasks, side, side))
    if data.sparse:
        _sparse_gram(data.rows, weights, first, end, sums, out)
    else:
        tiles = np.zeros((tasks, 2, _TILE_ROWS, side))
        _dense_gram(data.stored, data.by_rows, weights, first, end, tiles, sums, out)


@jit
def _add_triangles(sums: Array, out: Array) -> None:
    for i in range(len(out)):
        row = sums[0, i]
        for task in range(1, len(sums)):
            other = sums[task, i]
            for j in range(i + 1):
                row[j] += other[j]
        own = out[i]
        for j in range(i + 1):
            own[j] += row[j]
    for first in range(0, len(out), 8):  # eight rows a pass fill whole cache lines of the mirror
        for j in range(min(first + 8, len(out))):
            for i in range(max(first, j + 1), min(first + 8, len(out))):
                out[j, i] = out[i, j]


@jit
def _sparse_task(task: int, rows: Lines, weights: Array, first: int, end: int, sums: Array) -> None:
    own = sums[task]
    ones = own[rows.length]
    low, high = share(task, len(sums), end - first)
    for i in range(first + low, first + high):
        weight = at(weights, i)
        if weight == 0:
            continue
        start, p = rows.span(i)
        ones[rows.length] += weight
        # Three rows of the triangle a pass share the loads, from the longest up.
        while p - start >= 3:
            ja, jb, jc = (
                rows.index(p - 1, start),
                rows.index(p - 2, start),
                rows.index(p - 3, start),
            )
            wa, wb = weight * rows.value(p - 1), weight * rows.value(p - 2)
            wc = weight * rows.value(p - 3)
            a, b, c = own[ja], own[jb], own[jc]
            ones[ja] += wa
            ones[jb] += wb
            ones[jc] += wc
            for q in range(start, p - 2):
                j, value = rows.index(q, start), np.float64(rows.value(q))
                a[j] += wa * value
                b[j] += wb * value
                c[j] += wc * value
            a[jb] += wa * rows.value(p - 2)
            b[jb] += wb * rows.value(p - 2)
            a[ja] += wa * rows.value(p - 1)
            p -= 3
        if p > start:
            ja, wa = rows.index(start, start), weight * rows.value(start)
            ones[ja] += wa
            own[ja, ja] += wa * rows.value(start)
            if p > start + 1:
                jb, wb = rows.index(start + 1, start), weight * rows.value(start + 1)
                ones[jb] += wb
                own[jb, ja] += wb * rows.value(start)
                own[jb, jb] += wb * rows.value(start + 1)


@jit
def _sparse_gram(
    rows: Lines, weights: Array, first: int, end: int, sums: Array, out: Array
) -> None:
    parallel(_sparse_task, len(sums), (rows, weights, first, end, sums))
    _add_triangles(sums, out)


@inline
def _add_block(own: Array, place: int, a: Array, b: Array, c: Array) -> None:
    width = lanes(own)
    store(own, place, load(own, place) + a)
    store(own, place + width, load(own, place + width) + b)
    store(own, place + 2 * width, load(own, place + 2 * width) + c)


@jit
def _add_tile(plain: Array, weighted: Array, count: int, used: int, own: Array) -> None:
    """The lower triangle of own += weighted' plain, over `count` rows and `used` columns."""
    side, width = len(own), lanes(own)
    for j in range(0, used, 3 * width):
        for i in range(j, used, 4):
            a0 = a1 = a2 = b0 = b1 = b2 = c0 = c1 = c2 = d0 = d1 = d2 = splat(own, 0)
            for row in range(0, count * side, side):
                x0, x1 = load(plain, row + j), load(plain, row + j + width)
                x2 = load(plain, row + j + 2 * width)
                factor = at(weighted, row + i)
                a0, a1, a2 = a0 + factor * x0, a1 + factor * x1, a2 + factor * x2
                factor = at(weighted, row + i + 1)
                b0, b1, b2 = b0 + factor * x0, b1 + factor * x1, b2 + factor * x2
                factor = at(weighted, row + i + 2)
                c0, c1, c2 = c0 + factor * x0, c1 + factor * x1, c2 + factor * x2
                factor = at(weighted, row + i + 3)
                d0, d1, d2 = d0 + factor * x0, d1 + factor * x1, d2 + factor * x2
            _add_block(own, i * side + j, a0, a1, a2)
            _add_block(own, (i + 1) * side + j, b0, b1, b2)
            _add_block(own, (i + 2) * side + j, c0, c1, c2)
            _add_block(own, (i + 3) * side + j, d0, d1, d2)


@jit
def _dense_task(
    task: int,
    lines: Lines,
    by_rows: bool,
    weights: Array,
    first: int,
    end: int,
    tiles: Array,
    sums: Array,
) -> None:
    plain, weighted, own, values = tiles[task, 0], tiles[task, 1], sums[task], lines.values
    side, width = len(own), lanes(own)
    features = lines.length if by_rows else lines.count
    down, across = (features, 1) if by_rows else (1, lines.length)
    low, high = share(task, len(sums), end - first)
    count = 0
    for i in range(first + low, first + high):
        weight = at(weights, i)
        if weight != 0:
            if by_rows and (i + 1) * features + width <= values.size:
                # The last vector runs into the next row, and so into sums that are never read.
                for j in range(0, features, width):
                    part = load_like(values, i * features + j, own)
                    store(plain, count * side + j, part)
                    store(weighted, count * side + j, weight * part)
            else:
                for j in range(features):
                    value = np.float64(at(values, i * down + j * across))
                    plain[count, j], weighted[count, j] = value, weight * value
            plain[count, features], weighted[count, features] = 1.0, weight
            count += 1
        if count == len(plain) or i == first + high - 1:
            _add_tile(plain, weighted, count, features + 1, own)
            count = 0


@jit
def _dense_gram(
    lines: Lines,
    by_rows: bool,
    weights: Array,
    first: int,
    end: int,
    tiles: Array,
    sums: Array,
    out: Array,
) -> None:
    parallel(_dense_task, len(sums), (lines, by_rows, weights, first, end, tiles, sums))
    _add_triangles(sums, out)
