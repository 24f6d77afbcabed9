"""Proximable terms: the g of f + g."""

from fastprox.proximal.base import Proximable
from fastprox.proximal.blocks import Blocks
from fastprox.proximal.box_hyperplane import BoxHyperplane
from fastprox.proximal.conjugate import Conjugate
from fastprox.proximal.euclidean import EuclideanNorm, GroupNorm, L2Ball
from fastprox.proximal.half_space import HalfSpace
from fastprox.proximal.huber import Huber
from fastprox.proximal.nonconvex import L0, MCP, SCAD
from fastprox.proximal.nuclear import NuclearNorm
from fastprox.proximal.piecewise import L1, Box, ElasticNet, Hinge, NonNegative, SquaredNorm, Zero
from fastprox.proximal.rules import Scaled, Tilted, Translated
from fastprox.proximal.separable import Separable
from fastprox.proximal.simplex import L1Ball, MaxNorm, Simplex
from fastprox.proximal.sorted_l1 import SortedL1
from fastprox.proximal.total_variation import TotalVariation

__all__ = [
    "L0",
    "L1",
    "MCP",
    "SCAD",
    "Blocks",
    "Box",
    "BoxHyperplane",
    "Conjugate",
    "ElasticNet",
    "EuclideanNorm",
    "GroupNorm",
    "HalfSpace",
    "Hinge",
    "Huber",
    "L1Ball",
    "L2Ball",
    "MaxNorm",
    "NonNegative",
    "NuclearNorm",
    "Proximable",
    "Scaled",
    "Separable",
    "Simplex",
    "SortedL1",
    "SquaredNorm",
    "Tilted",
    "TotalVariation",
    "Translated",
    "Zero",
]
