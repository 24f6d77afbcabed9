"""The Hessian of a linear model's loss, from the `curvatures` that `LossKernel.evaluate` gives."""

from __future__ import annotations

import itertools

import numpy as np

from fastprox.native import Array, jit
from fastprox.native.simd import lanes, load, select, splat, store
from fastprox.smooth.linear.design import Design
from fastprox.smooth.linear.gram import add_gram, gram_work


@jit
def _apply_softmax(curvatures: Array, scores: Array) -> None:
    stride = scores.shape[1]
    for i in range(0, stride, lanes(scores)):
        mass = mean = splat(scores, 0)
        for place in range(i, scores.size, stride):
            mass += load(curvatures, place)
            mean += load(curvatures, place) * load(scores, place)
        mean = select(mass > 0, mean / mass, 0.0)
        for place in range(i, scores.size, stride):
            store(scores, place, load(curvatures, place) * (load(scores, place) - mean))


def applied(curvatures: Array, scores: Array) -> Array:
    """The Hessian in the scores times `scores`, which it overwrites."""
    if len(scores) == 1:
        scores *= curvatures
    else:
        _apply_softmax(curvatures, scores)
    return scores


def probabilities(curvatures: Array) -> Array:
    """Those of each class, from the curvatures of a softmax. Zero for a sample with no weight."""
    mass = curvatures.sum(axis=0)
    return curvatures / np.where(mass > 0, mass, 1.0)


def own_curvatures(curvatures: Array) -> Array:
    """The diagonal of the Hessian in the scores."""
    if len(curvatures) == 1:
        return curvatures
    own = probabilities(curvatures)  # reused, since fresh pages cost more than the arithmetic
    return np.multiply(curvatures, np.subtract(1, own, out=own), out=own)


def hessian_work(design: Design) -> float:
    """The time of `add_hessian` on all samples."""
    pairs = max(1, design.outputs * (design.outputs - 1) // 2)
    return pairs * (gram_work(design) + 3e4 * (design.outputs > 1))


def add_hessian(design: Design, curvatures: Array, first: int, end: int, out: Array) -> None:
    """out += the Hessian in x of the samples from `first` to `end`."""
    outputs, p = design.outputs, design.features
    if outputs == 1:
        add_gram(design, curvatures[0], first, end, out)
        return
    # That of a softmax is a sum over pairs of classes, like the Laplacian of a graph.
    side = p + design.intercept
    blocks, weights = np.zeros((outputs, side, outputs, side)), np.zeros(design.shape[1])
    shares = probabilities(curvatures[:, first:end])
    for a, b in itertools.combinations(range(outputs), 2):
        np.multiply(curvatures[a, first:end], shares[b], out=weights[first:end])
        add_gram(design, weights, first, end, pair := np.zeros((side, side)))
        blocks[a, :, b] = blocks[b, :, a] = -pair
        blocks[a, :, a] += pair
        blocks[b, :, b] += pair
    places = np.arange(outputs * side).reshape(outputs, side)
    order = np.concatenate([places[:, :p].ravel(), places[:, p:].ravel()])
    out += blocks.reshape(len(out), -1).take(order, axis=0).take(order, axis=1)
