"""The duality gap of a linear model. With F the mean loss and A the design, for any u it is

    [F(Ax) + F*(u) - u'Ax] + [g(x) + g*(-A'u) + u'Ax].

The natural u is the gradient of F at Ax. Scaling it down brings -A'u into the domain of g*, except
along unpenalised coordinates, where A'u must be zero. There u is first corrected, by the change
that a Newton step on those coordinates would make to it.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from fastprox.native import Array, jit
from fastprox.proximal import Proximable
from fastprox.smooth.base import Gap
from fastprox.smooth.linear import hessian
from fastprox.smooth.linear.loss_kernel import CLIPPED
from fastprox.smooth.linear.model import Model, Point
from fastprox.smooth.linear.penalty import Penalty, PenaltyKernel

#: A correction factorises a matrix of this side at most.
LARGEST_CORRECTION = 1536
_EPS = float(np.finfo(np.float64).eps)
_CORRECTION_ROUNDS = 4
# A relative gap that seems to be above this is not worth factorising more than a few columns.
_HOPELESS, _FEW = 1e-2, 4


def _loss_gap(model: Model, point: Point, slopes: Array, scale: float) -> float:
    """The first bracket, at u = scale * slopes."""
    if slopes is point.slopes and scale == 1:
        return 0.0
    sums = np.empty(model.loss.tasks)
    return point.value + model.loss.dual_terms(point.scores, slopes, scale, sums)


def _result(model: Model, objective: float, gap: float, slack: float) -> Gap:
    scale = abs(objective)
    if model.loss.kind != CLIPPED:  # these losses reach zero only by underflow, far from a solution
        return Gap(objective, gap, scale) if objective else Gap(0.0, 1e-300, 1e-300)
    # An exact fit is judged against the rounding of the targets' own size.
    if scale < slack * model.loss.size_of_targets:
        scale = max(scale, slack * (model.null[1] or model.loss.size_of_targets))
    return Gap(objective, gap, scale)


@jit
def _rounding_noise(slopes: Array, weights: Array) -> float:
    """Times sqrt(sum of weights * column^2), it bounds the rounding error of column'slopes."""
    total = 0.0
    for k in range(len(slopes)):
        row = slopes[k]
        for i in range(row.size):
            total += row[i] * row[i] / max(weights[i], 1e-300)
    return 64 * _EPS * math.sqrt(total)


def _intercepts_corrected(model: Model, point: Point) -> Array:
    """Slopes that sum to zero for each output."""
    room, sums = model.loss.room(point.slopes, point.curvatures), point.slopes.sum(axis=1)
    if len(room) == 1:
        return point.slopes - room * (sums / room.sum())
    matrix = -np.einsum("ki,li->kl", room, hessian.probabilities(room))
    matrix[np.diag_indices(len(room))] -= matrix.sum(axis=1)
    scores = np.repeat(solve_semidefinite(matrix, sums)[:, None], room.shape[1], axis=1)
    return point.slopes - hessian.applied(room, scores)


def solve_semidefinite(matrix: Array, vector: Array) -> Array:
    """A solution for a positive semidefinite matrix, which may be singular and badly scaled."""
    roots = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1.0))
    scaled = matrix / roots / roots[:, None]
    np.fill_diagonal(scaled, 1 + 8 * _EPS * len(roots))
    try:
        return np.linalg.solve(scaled, vector / roots) / roots
    except np.linalg.LinAlgError:
        return np.zeros_like(vector)


def general_gap(model: Model, g: Proximable, x: Array, slack: float) -> Gap:
    """For a convex, coercive g on the first entries of x. Any others are free intercepts."""
    point, design = model.at(x), model.design
    covered = g.size or design.coefficients
    slopes, gradient = point.slopes, point.gradient
    if covered < x.size:
        gradient = design.backward(slopes := _intercepts_corrected(model, point))
    x, y = x[:covered], -gradient[:covered]
    kernel, scale = g.compile(covered, x.dtype), g.dual_scale(y)
    penalty = kernel.value(x, slack)
    gap = penalty + kernel.conjugate_value(scale * y, slack) - scale * float((x * y).sum())
    gap += _loss_gap(model, point, slopes, scale)
    at_zero = point.value + penalty + kernel.conjugate_value(np.zeros(covered), slack)
    return _result(model, point.value + penalty, float(np.fmin(gap, at_zero)), slack)


@jit
def _imbalances(g: PenaltyKernel, chosen: Array, x: Array, gradient: Array, out: Array) -> None:
    """How far -gradient lies outside the subdifferential of g, for the chosen coordinates."""
    for k in range(chosen.size):
        i = chosen[k]
        least, most = g.slopes_at(i, x[i])
        out[k] = gradient[i] + min(max(-gradient[i], least), most)


@jit
def _smooth_pieces(g: PenaltyKernel, x: Array, slopes: Array, curvatures: Array) -> None:
    """g's derivatives, with a slope of NaN at kinks and bounds."""
    for i in range(x.size):
        low, high, slope, curvatures[i] = g.piece_at(i, x[i])
        slopes[i] = slope if low < x[i] < high else np.nan


@jit
def _is_at_rounding_level(
    g: PenaltyKernel, x: Array, gradient: Array, lipschitz: Array, size: float, slack: float
) -> bool:
    """Whether rounding x to its precision could explain all that is left of its gradient.

    `size` is that of the scores, before the terms of x are added.
    """
    total = square = 0.0
    for i in range(x.size):
        if x[i] != 0:
            term = math.sqrt(lipschitz[i]) * abs(x[i])
            total, square = total + term, square + term * term
    size += min(total, 4 * math.sqrt(square))  # many rounding errors partly cancel
    for i in range(x.size):
        least, most = g.slopes_at(i, x[i])
        excess = max(least + gradient[i], -gradient[i] - most, 0.0)
        if excess * excess > lipschitz[i] * (4 * slack * size) ** 2:
            return False
    return True


class Estimate(NamedTuple):
    """A gap, the scale of its u, and `Penalty.lively` if g has kinks or bounds."""

    gap: float
    scale: float
    lively: Array


class Objective:
    """f + g for a piecewise g, in the coordinates of `model`."""

    def __init__(self, model: Model, penalty: Penalty) -> None:
        self.model, self.penalty = model, penalty
        self.has_gap = penalty.bounded and penalty.unpenalised.size <= LARGEST_CORRECTION
        unpenalised = penalty.unpenalised
        self._only_intercepts = (
            penalty.free_intercept and unpenalised[0] == model.design.coefficients
        )
        self._last: tuple[Any, ...] = (None,)

    def _bound(self, point: Point, slopes: Array, gradient: Array) -> Estimate:
        """The gap, taking the gradient to be right where there is no penalty."""
        kernel = self.penalty.kernel
        if self.penalty.smooth:
            gap = kernel.smooth_gap(point.x, gradient) + _loss_gap(self.model, point, slopes, 1.0)
            return Estimate(gap, 1.0, self.penalty.unpenalised)
        lively = self.penalty.lively(point.x, gradient)
        needed, cautious = kernel.dual_scales(lively, gradient)
        found = []
        # A slight square in g makes g* finite but huge, and it is then better to scale as without.
        for scale in (needed, cautious) if cautious < needed else (needed,):
            gap = kernel.fenchel_gap(lively, point.x, gradient, scale)
            found.append((gap + _loss_gap(self.model, point, slopes, scale), scale))
        return Estimate(*min(found), lively)

    def _unpenalised_lipschitz(self) -> Any:
        if self._only_intercepts:
            return self.model.loss.curvature
        return self.model.coordinate_lipschitz[self.penalty.unpenalised]

    def _unpenalised_imbalances(self, point: Point) -> Array:
        chosen = self.penalty.unpenalised
        _imbalances(
            self.penalty.kernel, chosen, point.x, point.gradient, out := np.empty(chosen.size)
        )
        return out

    def estimate(self, point: Point) -> Estimate:
        """The gap, with a cheap guess for the unpenalised coordinates."""
        last = self._last
        if last[0] is not point:
            last = self._last = (None,)  # frees its memory first
            gap, scale, lively = self._bound(point, point.slopes, point.gradient)
            if self.penalty.unpenalised.size:
                lipschitz = np.maximum(self._unpenalised_lipschitz(), 1e-300)
                gap += float((self._unpenalised_imbalances(point) ** 2 / lipschitz).sum()) / 2
            last = self._last = (point, Estimate(gap, scale, lively))
        return last[1]

    def error(self, point: Point, objective: float, slack: float) -> float:
        """The estimate of the gap, relative as `tol` is."""
        _, gap, scale = _result(self.model, objective, self.estimate(point).gap, slack)
        return max(gap, 0.0) / scale if scale else float(gap > 0)

    def gap(self, x: Array, slack: float, tol: float) -> Gap:
        """The certificate of x, which is in the problem's own coordinates."""
        model, kernel = self.model, self.penalty.kernel
        point = model.at(model.inner(x))
        objective = point.value + kernel.value(point.x, slack)
        if not math.isfinite(objective):
            return Gap(objective, math.inf, math.inf)
        gap = self.estimate(point).gap
        if self.penalty.unpenalised.size:
            costly = self.penalty.unpenalised.size > _FEW
            gap = self._gap_with_unpenalised(point, costly and gap > _HOPELESS * abs(objective))
        # The gap of a kink or a weak square is of first order in the gradient's error. When x is
        # as good as its precision allows, correcting u on all free coordinates shows as much.
        if gap > max(64 * slack, tol) * abs(objective) and x.any():
            size = math.sqrt(point.value) + sum(map(abs, x[model.design.coefficients :].tolist()))
            facts = (point.x, point.gradient, model.coordinate_lipschitz, size, slack)
            if _is_at_rounding_level(kernel, *facts):
                gap = min(gap, self._corrected_gap(point, np.arange(x.size)))
        gap = float(np.fmin(gap, objective - self.penalty.floor))  # no loss is negative
        return _result(model, objective, gap, slack)

    def _gap_with_unpenalised(self, point: Point, hopeless: bool) -> float:
        model, chosen = self.model, self.penalty.unpenalised
        noise = _rounding_noise(point.slopes, model.loss.weights)
        allowed = noise * np.sqrt(self._unpenalised_lipschitz() / model.loss.curvature)
        if (abs(self._unpenalised_imbalances(point)) <= allowed).all():
            return self.estimate(point).gap
        if self._only_intercepts:
            slopes = _intercepts_corrected(model, point)
            gradient = model.design.backward(slopes)
            balanced = (abs(gradient[chosen]) <= allowed).all()
            return self._bound(point, slopes, gradient).gap if balanced else math.inf
        return math.inf if hopeless else self._corrected_gap(point, chosen)

    def _corrected_gap(self, point: Point, candidates: Array) -> float:
        """The gap once u is corrected on those of the candidates that lie at no kink or bound."""
        model, design, kernel = self.model, self.model.design, self.penalty.kernel
        wanted, ridge = np.empty(design.size), np.empty(design.size)
        _smooth_pieces(kernel, point.x, wanted, ridge)
        chosen = candidates[~np.isnan(wanted[candidates])]
        features = np.unique(chosen[chosen < design.coefficients] % design.features)
        coordinates = design.coordinates(features if features.size else (features := np.arange(1)))
        if coordinates.size > LARGEST_CORRECTION + design.outputs:
            return math.inf
        part, places = design.restricted(features), np.searchsorted(coordinates, chosen)
        room = model.loss.room(point.slopes, point.curvatures)
        hessian.add_hessian(part, room, 0, part.samples, matrix := np.zeros((part.size,) * 2))
        wanted, ridge = -wanted[chosen], ridge[chosen]
        matrix = matrix[np.ix_(places, places)] + np.diag(ridge)
        noise = _rounding_noise(point.slopes, model.loss.weights)
        allowed = noise * np.sqrt(model.coordinate_lipschitz / model.loss.curvature)
        slopes, step = point.slopes, np.zeros(part.size)
        for _ in range(_CORRECTION_ROUNDS):
            excess = part.backward(slopes)[places] - wanted
            if (abs(excess) <= allowed[chosen] / 2).all():
                break
            step[places] = solve_semidefinite(matrix, excess)
            wanted = wanted + ridge * step[places]
            slopes = slopes - hessian.applied(room, part.forward(step))
        # What is right but for rounding counts as right.
        gradient = design.backward(slopes)
        close = abs(gradient[chosen] - wanted) <= allowed[chosen]
        gradient[chosen[close]] = wanted[close]
        unpenalised = self.penalty.unpenalised
        _imbalances(kernel, unpenalised, point.x, gradient, left := np.empty(unpenalised.size))
        if not (abs(left) <= allowed[unpenalised]).all():
            return math.inf
        return self._bound(point, slopes, gradient).gap
