"""Finding the rows of a matrix that one sample need not touch, because their factor is zero."""

from __future__ import annotations

from fastprox.autodiff.layout import Access
from fastprox.autodiff.program import Buffer, Expr, Ref, Statement

_SKIPPED_ROW_VECTORS = 8  # shorter rows cost less to compute than to skip


class Zeros:
    """What a program shows about which of its buffers are often zero."""

    def __init__(self, statements: list[Statement], lanes: int) -> None:
        self._shortest_row = (_SKIPPED_ROW_VECTORS - 1) * lanes + 1
        made = {s.out.buffer: s.value for s in statements if s.out.buffer.role == "temporary"}
        cut = {b: v for b, v in made.items() if v.op in ("where", "maximum") and 0.0 in v.arguments}
        self._often_zero = set(cut)
        #: Results of where(z <= 0, 0, z). Their adjoint is dropped wherever they are zero.
        self._rectified: set[Buffer] = set()
        for buffer, (_, (condition, *branches)) in cut.items():
            z = branches[-1]
            plain = branches == [0.0, z] and _is_plain(condition, buffer) and _is_plain(z, buffer)
            if plain and made.get(condition.buffer) == Expr("less_equal", (z, 0.0)):
                self._rectified.add(buffer)

    def row_factor(self, statements: list[Statement], vector: int | None) -> Access | None:
        """The vector whose zeros mark the rows that these fused statements may skip, if any.

        They are a vector times a matrix, or the adding of an outer product. That may follow the
        product of the same matrix with a vector which gives the adjoint of a ReLU's result.
        """
        *earlier, last = statements
        if vector is None or len(last.extents) != 2 or last.extents[vector] < self._shortest_row:
            return None
        reduced = last.reduced_axes()
        adds_rows = reduced == (1 - vector,) or not (last.fresh or reduced)
        if not (adds_rows and isinstance(last.value, Expr) and last.value.op == "multiply"):
            return None
        for factor in last.value.arguments:
            if not isinstance(factor, Access) or factor.strides != (vector, 1 - vector):
                continue
            if earlier:
                adjoint = factor._replace(buffer=factor.buffer._replace(role="adjoint"))
                if [s.out for s in earlier] == [adjoint] and factor.buffer in self._rectified:
                    return factor
            elif factor.buffer.role == "x" or factor.buffer in self._often_zero:
                return factor
        return None


def _is_plain(value: object, like: Buffer) -> bool:
    """Whether this is a whole vector of the same length, in order."""
    return (
        isinstance(value, Ref) and value[1:] == (0, (1,), None) and value.buffer.size == like.size
    )
