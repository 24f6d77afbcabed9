"""One file a method: its formula and source first, then its state and step."""

from fastprox.methods.accelerated_gradient import AcceleratedProximalGradient
from fastprox.methods.base import Method, State
from fastprox.methods.coordinate_gradient import CoordinateGradient
from fastprox.methods.coordinate_newton import CoordinateNewton
from fastprox.methods.proximal_gradient import ProximalGradient
from fastprox.methods.quasi_newton import LBFGS

__all__ = [
    "LBFGS",
    "AcceleratedProximalGradient",
    "CoordinateGradient",
    "CoordinateNewton",
    "Method",
    "ProximalGradient",
    "State",
]
