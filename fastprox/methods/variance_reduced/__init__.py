"""Stochastic methods whose noise vanishes at the solution, so that a fixed step converges."""

from fastprox.methods.variance_reduced.saga import SAGA
from fastprox.methods.variance_reduced.svrg import SVRG

__all__ = ["SAGA", "SVRG"]
