"""A sum of terms, each on its own stretch of x."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fastprox import checks
from fastprox.native import Array, Struct, inline, jit, like
from fastprox.proximal.base import Proximable, SeparableKernel, check_term
from fastprox.proximal.conjugate import conjugate_kernel
from fastprox.proximal.piecewise import Pieces, Piecewise, pieces_of
from fastprox.proximal.rules import Derived


class PairKernel(Struct):
    """One term on x[:split] and another on the rest. More blocks make a balanced tree of pairs."""

    first: Any
    second: Any
    first_conjugate: Any
    second_conjugate: Any
    split: int

    @jit
    def prox(self, v: Array, step: float, out: Array) -> None:
        self.first.prox(v[: self.split], step, out[: self.split])
        self.second.prox(v[self.split :], step, out[self.split :])

    @jit
    def conjugate_prox(self, v: Array, step: float, out: Array) -> None:
        self.first_conjugate.prox(v[: self.split], step, out[: self.split])
        self.second_conjugate.prox(v[self.split :], step, out[self.split :])

    @jit
    def value(self, x: Array, slack: float) -> float:
        return self.first.value(x[: self.split], slack) + self.second.value(x[self.split :], slack)

    @jit
    def conjugate_value(self, y: Array, slack: float) -> float:
        head = self.first.conjugate_value(y[: self.split], slack)
        return head + self.second.conjugate_value(y[self.split :], slack)


class SeparablePairKernel(PairKernel, SeparableKernel):
    @inline
    def prox_at(self, i: int, v: float, step: float) -> float:
        if i < self.split:
            return like(v, self.first.prox_at(i, v, step))
        return like(v, self.second.prox_at(i - self.split, v, step))

    @inline
    def conjugate_prox_at(self, i: int, v: float, step: float) -> float:
        if i < self.split:
            return like(v, self.first_conjugate.prox_at(i, v, step))
        return like(v, self.second_conjugate.prox_at(i - self.split, v, step))

    @inline
    def value_at(self, i: int, x: float, slack: float) -> float:
        if i < self.split:
            return self.first.value_at(i, x, slack)
        return self.second.value_at(i - self.split, x, slack)

    @inline
    def conjugate_at(self, i: int, y: float, slack: float) -> float:
        if i < self.split:
            return self.first.conjugate_at(i, y, slack)
        return self.second.conjugate_at(i - self.split, y, slack)


def _compile(terms: Sequence[Proximable], sizes: Sequence[int], dtype: np.dtype[Any]) -> Struct:
    if len(terms) == 1:
        return terms[0].compile(sizes[0], dtype)
    half = len(terms) // 2
    first = _compile(terms[:half], sizes[:half], dtype)
    second = _compile(terms[half:], sizes[half:], dtype)
    pair = SeparablePairKernel if all(g.separable for g in terms) else PairKernel
    return pair(
        first=first,
        second=second,
        first_conjugate=conjugate_kernel(first, sum(sizes[:half]), dtype),
        second_conjugate=conjugate_kernel(second, sum(sizes[half:]), dtype),
        split=sum(sizes[:half]),
    )


class Blocks(Derived):
    """terms[0] of the first sizes[0] entries of x, plus terms[1] of the next sizes[1], and so on.

    `sizes` may be left out if the parameters of every term fix its length.
    """

    def __init__(self, terms: Iterable[Proximable], sizes: Iterable[int] | None = None) -> None:
        if not np.iterable(terms):
            raise TypeError(f"terms must be a list of terms, got {type(terms).__name__}")
        self.terms = tuple(check_term(g, "each of terms") for g in terms)
        if not self.terms:
            raise ValueError("terms is empty")
        self.sizes = _checked_sizes(self.terms, sizes)
        self.size = sum(self.sizes)
        for fact in ("convex", "separable", "finite", "has_conjugate", "conjugate_is_finite"):
            setattr(self, fact, all(getattr(g, fact) for g in self.terms))
        if all(pieces := [pieces_of(g) for g in self.terms]):
            fields = (map(np.full, self.sizes, field) for field in zip(*pieces, strict=True))
            self._plain = Piecewise(Pieces(*(np.concatenate(list(parts)) for parts in fields)))

    @property
    def coercive(self) -> bool:
        return all(g.coercive for g in self.terms)

    def dual_scale(self, y: Array) -> float:
        parts = np.split(y, np.cumsum(self.sizes[:-1], dtype=int))
        return min(g.dual_scale(part) for g, part in zip(self.terms, parts, strict=True))

    def compile(self, size: int, dtype: np.dtype[Any]) -> Struct:
        if self._plain:
            return self._plain.compile(size, dtype)
        return _compile(self.terms, self.sizes, dtype)


def _checked_sizes(terms: Sequence[Proximable], sizes: Any) -> tuple[int, ...]:
    if sizes is None:
        if None in (sizes := [g.size for g in terms]):
            raise ValueError(f"sizes is needed, because {terms[sizes.index(None)]!r} has no length")
    elif not np.iterable(sizes) or len(sizes := list(sizes)) != len(terms):
        raise ValueError(f"sizes must give a length for each of {len(terms)} terms, got {sizes!r}")
    checked = tuple(checks.whole(size, "sizes", 1) for size in sizes)
    for k, (g, size) in enumerate(zip(terms, checked, strict=True)):
        if g.size not in (None, size):
            raise ValueError(f"sizes[{k}] is {size}, but terms[{k}] takes x of length {g.size}")
    return checked
