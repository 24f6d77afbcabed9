"""Racing methods under one judge, and reading, drawing and keeping the results."""

from fastprox.comparison.benchmarking import time_to_accuracy
from fastprox.comparison.black_box import BlackBox
from fastprox.comparison.curve import Curve, Outcome
from fastprox.comparison.entrants import grid
from fastprox.comparison.race import compare
from fastprox.comparison.reference import Reference, find_reference
from fastprox.comparison.results import Comparison
from fastprox.comparison.sweep_results import Sweep
from fastprox.comparison.sweeping import sweep
from fastprox.comparison.table import Table

__all__ = [
    "BlackBox",
    "Comparison",
    "Curve",
    "Outcome",
    "Reference",
    "Sweep",
    "Table",
    "compare",
    "find_reference",
    "grid",
    "sweep",
    "time_to_accuracy",
]
