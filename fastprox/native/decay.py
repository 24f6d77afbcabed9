"""2^x for x <= 0 on SIMD vectors. The RBF kernel spends most of its time here.

It needs neither the overflow tests nor the two-part reduction of `exp`, and its polynomial
interpolates at Chebyshev nodes, so it takes about two thirds of the operations.
"""

from __future__ import annotations

from typing import Any

from numba.core import cgutils
from numba.extending import intrinsic

from fastprox.native.emitter import Emitter

# (2^r - 1) / r on [-1/2, 1/2], constant term first. 2^r is then within 2.1e-7 and 5.7e-16.
_COEFFICIENTS = {
    32: (
        0.6931471805599453,
        0.2402234903802036,
        0.05550381013796456,
        0.00966636851538545,
        0.001338130253732157,
    ),
    64: (
        0.6931471805599462,
        0.24022650695910075,
        0.05550410866465167,
        0.009618129107618665,
        0.0013333558200794592,
        0.00015403530424776529,
        1.5252672924850737e-05,
        1.3215451633221431e-06,
        1.0205905413765595e-07,
        7.070977866508584e-09,
    ),
}


@intrinsic
def decay(typing: Any, vectors: Any) -> Any:
    """2^x of each of a tuple of vectors, for x <= 0. It is 1 at zero, and 0 where it underflows.

    Their operations are interleaved, since one vector's form a chain too long to keep a core busy.
    """

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        given = cgutils.unpack_tuple(builder, arguments[0], len(vectors))
        e = Emitter(builder, given[0].type)
        bits, bias = (23, 127.0) if e.width == 32 else (52, 1023.0)
        # Adding this rounds to an integer k, and leaves the biased exponent of 2^k in the low bits.
        rounder = 1.5 * 2.0**bits + bias
        xs = [e.where(x, "<", -bias, -bias, x) for x in given]
        shifted = [e.op("fadd", x, rounder) for x in xs]
        rs = [e.op("fsub", x, e.op("fsub", k, rounder)) for x, k in zip(xs, shifted, strict=True)]
        *lower, highest = 1.0, *_COEFFICIENTS[e.width]
        sums = [highest] * len(rs)
        for term in reversed(lower):
            sums = [e.fma(total, r, term) for total, r in zip(sums, rs, strict=True)]
        powers = [e.from_bits(e.op("shl", e.bits(k), bits)) for k in shifted]
        results = [e.op("fmul", *pair) for pair in zip(sums, powers, strict=True)]
        return context.make_tuple(builder, vectors, results)

    return vectors(vectors), codegen
