"""Regularisation paths: f + strength * g at falling strengths, each solve warm-started."""

from __future__ import annotations

import numbers
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from fastprox import checks
from fastprox.methods.linear import ProximalNewton
from fastprox.methods.linear.gram_path import GramPath
from fastprox.methods.linear.screened_path import ScreenedPath
from fastprox.native import Array, compile_seconds, work_clock
from fastprox.problem import Problem
from fastprox.proximal import Box, Proximable
from fastprox.proximal.base import check_term
from fastprox.proximal.piecewise import pieces_of
from fastprox.result import ConvergenceWarning, Result, Status
from fastprox.smooth.linear import LinearFit
from fastprox.solve import DEFAULT_TOL, solve

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

__all__ = ["RegularisationPath", "critical_strength", "regularisation_path"]

_NAMED_CURVES = 8
_MOST_CURVES = 2000


def _check_terms(f: LinearFit, g: Proximable) -> None:
    if not isinstance(f, LinearFit):
        raise TypeError(f"f must be a LinearFit, got {type(f).__name__}")
    if check_term(g).size not in (None, count := f.design.coefficients):
        raise ValueError(f"g has length {g.size}, but f has {count} coefficients")


def critical_strength(f: LinearFit, g: Proximable) -> float:
    """The least strength at which every coefficient that g penalises is zero.

    g is a norm, or has kinks at zero as L1 and the elastic net do.
    """
    _check_terms(f, g)
    pieces, count = pieces_of(g), f.design.coefficients
    kinked = np.array(True) if pieces is None else np.asarray(pieces.left < pieces.right)
    is_norm = g.convex and g.coercive and not g.conjugate_is_finite
    if not (is_norm if pieces is None else kinked.any() and not np.any(pieces.kink)):
        raise ValueError(f"no strength makes the coefficients zero under {g!r}: give strengths")
    x = np.concatenate([np.zeros(count), f.model.null[0]])
    if not kinked.all() or (f.intercept and not f.model.loss.quadratic):
        ends = (0.0, 0.0) if pieces is None else np.where(kinked, 0.0, [[-np.inf], [np.inf]])
        held = Box(*(end if np.size(end) > 1 else 0.0 for end in ends))
        x = solve(Problem(f, held), x0=x, tol=1e-14, warn=False).x.astype(np.float64)
    descent = -f.gradient(x)[:count]
    if pieces is None:  # far beyond the dual ball, so that the scale back to it is the dual norm
        far = 1e100 / (abs(descent).max() or 1.0)
        return 1 / (far * g.dual_scale(far * descent)) if descent.any() else 0.0
    slopes = np.where(descent > 0, pieces.right, pieces.left)
    allowed = np.where(descent > 0, pieces.upper > 0, pieces.lower < 0) & (slopes * descent > 0)
    return float(np.divide(descent, slopes, out=np.zeros(count), where=allowed).max())


def strength_grid(f: LinearFit, g: Proximable, strengths: int | ArrayLike, ratio: float) -> Array:
    """Falling strengths: those given, or that many, evenly spaced in the logarithm."""
    if isinstance(strengths, numbers.Integral):
        if (ratio := checks.positive(ratio, "ratio")) > 1:
            raise ValueError(f"ratio must not be above 1, got {ratio}")
        count = checks.whole(strengths, "strengths", 1)
        checks.fits_in_memory(8.0 * count, f"strengths={count}")
        return (critical_strength(f, g) or 1e-15) * np.geomspace(1, ratio, count)
    given = checks.vector(strengths, "strengths", None, np.float64)  # type: ignore[arg-type]
    checks.non_negative(given.min(), "strengths")
    return np.sort(given)[::-1]


def _scaled(g: Proximable, strength: float) -> Proximable:
    if strength > 0:
        return strength * g
    return Box(*pieces[:2]) if (pieces := pieces_of(g)) else Box()


def _from_gram(
    gram: GramPath | ScreenedPath, strength: float, x0: Any, tol: float, dtype: Any
) -> Result | None:
    began, compiled = work_clock(), compile_seconds()
    if not (found := gram.solve(strength, x0, tol, dtype)):
        return None
    x, objective, gap, sweeps = found
    certificate = (Status.CONVERGED, objective, gap, gap / objective, tol)
    costs = (sweeps, float(sweeps), work_clock() - began, compile_seconds() - compiled)
    return Result(x, *certificate, *costs, ProximalNewton(tol))


def follow(f: LinearFit, g: Proximable, strengths: Array, **options: Any) -> Iterator[Result]:
    """The result of `solve` at each strength in turn, with no warnings."""
    x = options.pop("x0", None)
    gram: GramPath | ScreenedPath | None = None
    x = x if x is None else checks.vector(x, "x0", f.size)
    tol = DEFAULT_TOL[f.dtype] if options.get("tol") is None else options["tol"]
    tol = checks.non_negative(tol, "tol")
    named = {name for name, value in options.items() if value is not None and value is not False}
    if named <= {"tol", "seed", "max_iterations"}:
        if GramPath.suits(f, g, strengths.size):
            gram = GramPath(f.objective(f.penalty(g)))
        elif ScreenedPath.suits(f, g):
            gram = ScreenedPath(f, g)
    for strength in strengths.tolist():
        result = _from_gram(gram, strength, x, tol, f.dtype) if gram and strength else None
        result = result or solve(Problem(f, _scaled(g, strength)), x0=x, warn=False, **options)
        yield result
        x = result.x


@dataclass(frozen=True, eq=False)
class RegularisationPath:
    """One `Result` for each of the `strengths`, and its coefficients and intercepts in arrays."""

    strengths: Array
    coefficients: Array = field(repr=False)
    intercepts: Array = field(repr=False)
    results: tuple[Result, ...] = field(repr=False)

    @property
    def converged(self) -> bool:
        """Whether every solve did."""
        return all(result.converged for result in self.results)

    def plot(self, ax: Axes | None = None, names: Sequence[str] | None = None) -> Figure:
        """Each coefficient against the strength. The largest get a colour and a name."""
        from matplotlib import pyplot  # slow to import

        features, shown = self.coefficients.shape[-1], self.strengths > 0
        if names is not None and len(names) != features:
            raise ValueError(f"names must have one entry for each of {features} features")
        if not shown.any():
            raise ValueError("the path has no positive strength to draw on a logarithmic axis")
        curves = self.coefficients.reshape(len(self.strengths), -1)[shown]
        sizes = abs(curves).max(axis=0)
        order = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), _MOST_CURVES)]
        ax = ax or pyplot.figure(figsize=(6.4, 3.8), layout="constrained").add_subplot()
        ax.plot(self.strengths[shown], curves[:, order[_NAMED_CURVES:]], color="0.75", lw=0.6)
        labels = []
        for output, feature in (divmod(k, features) for k in order[:_NAMED_CURVES]):
            name = f"feature {feature}" if names is None else str(list(names)[feature])
            labels.append(f"{name}, class {output}" if self.coefficients.ndim > 2 else name)
        lines = ax.plot(self.strengths[shown], curves[:, order[:_NAMED_CURVES]], lw=1.5)
        if labels:
            legend = ax.legend(
                lines, labels, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False
            )
            for text in legend.get_texts():
                text.set(parse_math=False, usetex=False)
        ax.set(xscale="log", xlabel="strength of the penalty", ylabel="coefficient")
        ax.xaxis.set_inverted(True)
        return ax.figure.figure  # type: ignore[union-attr, return-value]


def regularisation_path(
    f: LinearFit,
    g: Proximable,
    strengths: int | ArrayLike = 100,
    *,
    ratio: float = 1e-3,
    warn: bool = True,
    **options: Any,
) -> RegularisationPath:
    """Minimise f + strength * g for each of the `strengths`, from the largest down.

    A count stands for that many, from `critical_strength(f, g)` down to `ratio` times it. Further
    options, such as `tol`, go to `solve`.
    """
    _check_terms(f, g)
    grid = strength_grid(f, g, strengths, ratio)
    checks.fits_in_memory(
        float(f.dtype.itemsize) * f.size * grid.size, "The path", "Use fewer strengths."
    )
    points, results = np.empty((grid.size, f.size), f.dtype), []
    for point, result in zip(points, follow(f, g, grid, **options), strict=True):
        point[:] = result.x
        results.append(replace(result, x=point))  # one copy of the path, not two
    if warn and (failed := [k for k, result in enumerate(results) if not result.converged]):
        message = (
            f"{len(failed)} of {grid.size} solves fell short, first at {grid[failed[0]]:.3g}. "
        )
        warnings.warn(message + results[failed[0]].message, ConvergenceWarning, stacklevel=2)
    return RegularisationPath(grid, *f.unstacked(points), tuple(results))
