"""First-order optimisation on compiled kernels, with fair comparisons and certified answers."""

from fastprox.checks import NotApplicableError
from fastprox.methods import (
    AcceleratedProximalGradient,
    CoordinateGradient,
    CoordinateNewton,
    Method,
    ProximalGradient,
)
from fastprox.methods.quasi_newton import LBFGS
from fastprox.problem import Certificate, Problem
from fastprox.proximal import L1, Box, Conjugate, Hinge, Separable, SquaredNorm, Zero
from fastprox.result import ConvergenceWarning, Result, Status
from fastprox.run import Run
from fastprox.smooth import Quadratic, SmoothFunction
from fastprox.solve import solve

__version__ = "0.1.0"

__all__ = [
    "L1",
    "LBFGS",
    "AcceleratedProximalGradient",
    "Box",
    "Certificate",
    "Conjugate",
    "ConvergenceWarning",
    "CoordinateGradient",
    "CoordinateNewton",
    "Hinge",
    "Method",
    "NotApplicableError",
    "Problem",
    "ProximalGradient",
    "Quadratic",
    "Result",
    "Run",
    "Separable",
    "SmoothFunction",
    "SquaredNorm",
    "Status",
    "Zero",
    "solve",
]


def __getattr__(name: str) -> object:
    """Find a public name in the packages that load only when they are used."""
    import importlib
    import importlib.util

    homes = "proximal losses models smooth.model_fit smooth.linear methods.stochastic"
    homes += " methods.variance_reduced methods.accelerated_coordinate methods.linear methods.svm"
    homes += " methods.custom methods.quasi_newton autodiff svm path comparison"
    if not name.startswith("_"):
        if importlib.util.find_spec(f"fastprox.{name}"):
            return importlib.import_module(f"fastprox.{name}")
        for home in homes.split():
            if importlib.util.find_spec(f"fastprox.{home}"):
                module = importlib.import_module(f"fastprox.{home}")
                if name in getattr(module, "__all__", ()):
                    return getattr(module, name)
    raise AttributeError(f"module 'fastprox' has no attribute {name!r}")
