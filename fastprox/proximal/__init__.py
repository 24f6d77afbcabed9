"""Proximable terms: the g of f + g."""

from fastprox.proximal.base import Proximable
from fastprox.proximal.conjugate import Conjugate
from fastprox.proximal.piecewise import L1, Box, ElasticNet, Hinge, NonNegative, SquaredNorm, Zero
from fastprox.proximal.separable import Separable

__all__ = [
    "L1",
    "Box",
    "Conjugate",
    "ElasticNet",
    "Hinge",
    "NonNegative",
    "Proximable",
    "Separable",
    "SquaredNorm",
    "Zero",
]
