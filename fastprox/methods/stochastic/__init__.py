"""Methods that step along the gradients of a few samples at a time."""

from fastprox.methods.stochastic.adam import Adam
from fastprox.methods.stochastic.stochastic_gradient import StochasticGradient

__all__ = ["Adam", "StochasticGradient"]
