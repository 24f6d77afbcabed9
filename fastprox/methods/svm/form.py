"""The problem as the working-set method sees it: with u = signs * x,

minimise u'Hu / 2 + linear'u, where lower <= u <= upper and, if `total` is given, sum(u) = total.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastprox.native import Array
from fastprox.problem import Problem
from fastprox.proximal.box_hyperplane import BoxHyperplane
from fastprox.proximal.piecewise import pieces_of
from fastprox.smooth import Quadratic
from fastprox.smooth.kernels import KernelMatrix, StoredKernelMatrix


class Form(NamedTuple):
    signs: Array
    linear: Array
    lower: Array
    upper: Array
    total: float | None


def form_of(problem: Problem) -> Form | None:
    """None if the problem has no such form, or its bounds are not finite.

    For an SVM the signs are the labels, so that H is the kernel itself.
    """
    f, g = problem.f, problem.g
    if not (isinstance(f, Quadratic) and g.conjugate_is_finite):
        return None
    if isinstance(g, BoxHyperplane):
        length = abs(g.normal[0])
        if (abs(g.normal) != length).any():
            return None
        signs, linear, total = g.normal / length, f.q, g.offset / length
        lower, upper = g.lower, g.upper
    else:
        pieces = pieces_of(g)
        if pieces is None or np.any(pieces.curvature) or np.any(pieces.left != pieces.right):
            return None
        matrix = f.matrix
        signs = (
            matrix.signs
            if isinstance(matrix, KernelMatrix | StoredKernelMatrix)
            else np.ones(f.size)
        )
        linear, total, lower, upper = f.q + pieces.left, None, pieces.lower, pieces.upper
    ends = signs * lower, signs * upper
    return Form(signs, signs * linear, np.minimum(*ends), np.maximum(*ends), total)
