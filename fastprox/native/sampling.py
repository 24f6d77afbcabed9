"""Random indices as a function of the seed and the draw's number, so that runs resume exactly."""

from __future__ import annotations

import hashlib
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fastprox.native.kernel import inline, jit
from fastprox.native.struct import Mutable, Struct

Sampling = Literal["random", "shuffle", "cyclic"]
SAMPLINGS = ("random", "shuffle", "cyclic")


@inline
def random_below(key: int, draw: int, bound: int) -> int:
    """Draw number `draw` of the stream `key`: uniform below `bound` (SplitMix64)."""
    z = np.uint64(key) + np.uint64(draw) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    z ^= z >> np.uint64(31)
    # The top word of z * bound, in halves; exact for bounds below 2**32.
    half, size = np.uint64(32), np.uint64(bound)
    low = ((z & np.uint64(0xFFFFFFFF)) * size) >> half
    return np.int64(((z >> half) * size + low) >> half)  # type: ignore[return-value]


@jit
def shuffle(items: NDArray[Any], key: int, first_draw: int) -> None:
    """Permute `items`, using one draw for each."""
    for i in range(items.size - 1, 0, -1):
        j = random_below(key, first_draw + i, i + 1)
        items[i], items[j] = items[j], items[i]


def stream_key(seed: int) -> int:
    """The stream for a seed. Neighbouring seeds give unrelated streams."""
    return int.from_bytes(hashlib.blake2b(b"%d" % seed, digest_size=8).digest()) >> 1


class Sampler(Struct):
    """Indices below `size`: with replacement, in a new order each pass, or in their own order."""

    size: int
    key: int
    replaces: bool
    shuffles: bool
    order: NDArray[np.int64]
    drawn: Mutable[int] = 0
    position: Mutable[int] = 0

    @classmethod
    def create(cls, size: int, sampling: str, seed: int) -> Sampler:
        replaces = sampling == "random"
        return cls(
            size=size,
            key=stream_key(seed),
            replaces=replaces,
            shuffles=sampling == "shuffle",
            order=np.arange(0 if replaces else size, dtype=np.int64),
        )

    @jit
    def fill(self, out: NDArray[np.int64]) -> None:
        """Write the next indices to `out`. Drawing in blocks keeps this out of hot loops."""
        drawn, position = self.drawn, self.position
        if self.replaces:
            for k in range(out.size):
                out[k] = random_below(self.key, drawn + k, self.size)
        else:
            for k in range(out.size):
                if position == 0 and self.shuffles:
                    shuffle(self.order, self.key, drawn + k)
                out[k] = self.order[position]
                position = position + 1 if position + 1 < self.size else 0
        self.drawn, self.position = drawn + out.size, position
