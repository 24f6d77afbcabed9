"""Linear models: a data matrix, a loss, and the duality gaps of both with a penalty."""

from fastprox.smooth.linear.fit import LinearFit

__all__ = ["LinearFit"]
