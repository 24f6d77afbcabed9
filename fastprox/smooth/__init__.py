"""Smooth terms: the f of f + g."""

from fastprox.smooth.base import Smooth
from fastprox.smooth.function import SmoothFunction
from fastprox.smooth.quadratic import Quadratic

__all__ = ["Quadratic", "Smooth", "SmoothFunction"]
