"""Compiled automatic differentiation of functions in plain NumPy.

`traced` and `functions` record a function in a `trace`, as the statements of `program`. `reverse`
adds those of its gradient from the table in `rules`. `layout`, `zeros` and `schedule` turn them
into loops, `nest` and `kernel` write their code, and `runner` runs it.
"""

from fastprox.autodiff.check import GradientCheck, check_gradient
from fastprox.autodiff.model import Model
from fastprox.autodiff.trace import TraceError

__all__ = ["GradientCheck", "Model", "TraceError", "check_gradient"]
