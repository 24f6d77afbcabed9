"""Logistic regression and the linear support vector machine."""

from __future__ import annotations

import math
from typing import Any, Self

import numpy as np
from scipy.special import expit, log_expit, log_softmax, softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from fastprox import checks, losses
from fastprox.data_matrix import DataMatrix
from fastprox.estimators import base
from fastprox.estimators.linear import LinearModel, elastic_net, flag, fraction
from fastprox.native import Array
from fastprox.problem import Problem
from fastprox.proximal.piecewise import Pieces, Piecewise
from fastprox.result import Result
from fastprox.smooth.linear import LinearFit
from fastprox.smooth.linear.penalty import WithIntercept
from fastprox.solve import solve
from fastprox.svm.weighted_linear import fit_linear_svm

_SOLVERS = (
    "auto",
    "lbfgs",
    "liblinear",
    "sag",
    "saga",
    *(f"newton-{way}" for way in ("cd", "cd-gram", "cg", "cholesky")),
)
# A mean loss this small is reached only as the coefficients grow without bound.
_SEPARATED = 1e-12
#: Coefficients with a row for each score, intercepts, the gap in the estimator's units, the result.
_Fit = tuple[Array, Array, float, Result]


class _Classifier(ClassifierMixin, LinearModel):
    def _labelled(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, ...]:
        """The data, the classes, each sample's class and weight, and each class's weight."""
        data = base.training_data(self, X, y)
        classes, codes = base.encoded_labels(y, data.shape[0])
        weights = base.sample_weights(sample_weight, data.shape[0])
        return (
            data,
            classes,
            codes,
            weights,
            base.class_weights(self.class_weight, classes, codes, weights),
        )

    def _fit_smooth(
        self, f: LinearFit, total: float, l1_ratio: float, penalise_intercept: bool, x0: Any = None
    ) -> _Fit:
        """Minimise `total` times f, plus the penalty."""
        weights = self._weights(f.design.features) / total
        g = elastic_net(np.tile(weights, f.outputs) if np.ndim(weights) else weights, l1_ratio)
        if penalise_intercept and f.intercept:  # as the weight of a constant feature
            scaling = checks.positive(self.intercept_scaling, "intercept_scaling")
            l1, l2 = l1_ratio / (total * scaling), (1 - l1_ratio) / (total * scaling**2)
            on_intercept = Piecewise(Pieces(left=-l1, right=l1, curvature=l2))
            g = WithIntercept(g, f.design.coefficients, f.size, on_intercept)
        result = solve(Problem(f, g), x0=x0, warn=False, **self._options())
        coefficients, intercepts = f.split(result.x)
        gap = math.nan if result.gap is None else result.gap * (total if total < math.inf else 1)
        return np.atleast_2d(coefficients), np.atleast_1d(intercepts), gap, result

    def _keep(self, classes: Array, fits: list[_Fit]) -> int:
        """Store the fit, and give the most iterations that a part of it took."""
        coefficients, intercepts, gaps, results = zip(*fits, strict=True)
        self.classes_, self.dual_gap_ = classes, float(sum(gaps))
        self.coef_, self.intercept_ = np.concatenate(coefficients), np.concatenate(intercepts)
        return max(1, *(result.iterations for result in results))

    def decision_function(self, X: Any) -> Array:
        """The score of the second class, or with three or more, a column of scores for each."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Array:
        """The class with the highest score."""
        scores = self.decision_function(X)
        return self.classes_.take(
            (scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)
        )

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse array."""
        from scipy.sparse import csr_array

        check_is_fitted(self)
        self.coef_ = csr_array(self.coef_)
        return self

    def densify(self) -> Self:
        """Undo `sparsify`."""
        check_is_fitted(self)
        self.coef_ = self._dense_coefficients()
        return self


def _combined(weights: Array | None, by_class: Array, codes: Array) -> Array | None:
    if (by_class == 1).all():
        return weights
    return by_class[codes] if weights is None else by_class[codes] * weights


class LogisticRegression(_Classifier):
    """Minimises C sum(log loss) + l1_ratio |w|_1 + (1 - l1_ratio) |w|^2 / 2, binary or multinomial.

    The parameters are scikit-learn's. `tol` bounds the relative duality gap, and `penalty_weights`
    multiply each feature's share of the penalty. `solver` picks no method, but "liblinear"
    penalises the intercept, as it does there. `dual` and `n_jobs` do nothing. `alpha` is 1 / C.
    """

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        alpha: float = 1.0,
        C: float = 1.0,
        l1_ratio: float = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "lbfgs",
        max_iter: int | None = None,
        verbose: Any = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
        penalty_weights: Any = None,
    ) -> None:
        base.keep_parameters(self, locals())

    def _strength(self) -> tuple[float, float]:
        """C and l1_ratio, as `penalty` leaves them."""
        if self.penalty is None:
            return math.inf, 0.0
        penalty = checks.choice(self.penalty, "penalty", ("deprecated", "l1", "l2", "elasticnet"))
        C = math.inf if math.inf == self.C else checks.positive(self.C, "C")
        if (alpha := checks.non_negative(self.alpha, "alpha")) != 1:
            if C != 1:
                raise ValueError(f"set alpha or C, not both; got alpha={alpha} and C={C}")
            C = 1 / alpha if alpha else math.inf
        if penalty in ("l1", "l2"):
            return C, float(penalty == "l1")
        return C, fraction(self.l1_ratio or 0.0, "l1_ratio")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit one score for two classes, and one for each class otherwise."""
        (C, l1_ratio), solver = self._strength(), checks.choice(self.solver, "solver", _SOLVERS)
        data, classes, codes, weights, by_class = self._labelled(X, y, sample_weight)
        weights, binary = _combined(weights, by_class, codes), len(classes) == 2
        f = LinearFit(
            data,
            2.0 * codes - 1 if binary else codes,
            losses.Logistic() if binary else losses.SoftmaxCrossEntropy(),
            intercept=flag(self.fit_intercept, "fit_intercept"),
            sample_weight=weights,
        )
        warm = self._warm_starts((f.outputs, data.shape[1]))
        x0 = np.concatenate([part.ravel() for part in warm]) if warm else None
        total = C * (codes.size if weights is None else weights.sum())
        fit = self._fit_smooth(f, total, l1_ratio, solver == "liblinear", x0)
        self.n_iter_ = np.array([self._keep(classes, [fit])], np.int32)
        if not binary:  # where nothing is penalised, a shift common to all classes is arbitrary
            free = (self._weights(data.shape[1]) == 0) | (math.inf == C)
            self.coef_ -= self.coef_.mean(axis=0) * free
            self.intercept_ -= self.intercept_.mean() * (solver != "liblinear")
        separable = fit[-1].objective < _SEPARATED
        advice = "The classes are separable, so no fit is best: add a penalty." * separable
        base.warn_unless_converged(fit[-1:], advice)
        return self

    def predict_proba(self, X: Any) -> Array:
        """The probability of each class, in the order of `classes_`."""
        scores = self.decision_function(X)
        return expit(np.column_stack([-scores, scores])) if scores.ndim == 1 else softmax(scores, 1)

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        scores = self.decision_function(X)
        if scores.ndim == 1:
            return log_expit(np.column_stack([-scores, scores]))
        return log_softmax(scores, axis=1)


class LinearSVC(_Classifier):
    """Minimises C sum(hinge or squared hinge) + |w|^2 / 2 or |w|_1, one class against the rest.

    The parameters are scikit-learn's, and so the intercept is penalised, as the weight of a
    constant feature `intercept_scaling`. `tol` bounds the relative duality gap, and
    `penalty_weights` multiply each feature's share of the penalty. `dual` does nothing.
    """

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: Any = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        verbose: Any = 0,
        random_state: Any = None,
        max_iter: int | None = None,
        penalty_weights: Any = None,
    ) -> None:
        base.keep_parameters(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit one score for two classes, and one for each class otherwise."""
        checks.choice(self.multi_class, "multi_class", ("ovr",))
        sparse = checks.choice(self.penalty, "penalty", ("l1", "l2")) == "l1"
        hinge = checks.choice(self.loss, "loss", ("hinge", "squared_hinge")) == "hinge"
        if sparse and hinge:
            raise ValueError("penalty='l1' needs loss='squared_hinge', got loss='hinge'")
        C, intercept = checks.positive(self.C, "C"), flag(self.fit_intercept, "fit_intercept")
        data, classes, codes, weights, by_class = self._labelled(X, y, sample_weight)
        fits = []
        for k in [1] if len(classes) == 2 else range(len(classes)):
            # As in LIBLINEAR, "the rest" has no class weight.
            own = (
                by_class
                if len(classes) == 2
                else np.where(np.arange(len(classes)) == k, by_class, 1)
            )
            signs, costs = 2.0 * (codes == k) - 1, _combined(weights, own, codes)
            if hinge:
                fits.append(self._fit_hinge(data, signs, C, costs))
            else:
                f = LinearFit(
                    data, signs, losses.SquaredHinge(), intercept=intercept, sample_weight=costs
                )
                total = C * (codes.size if costs is None else costs.sum())
                fits.append(self._fit_smooth(f, total, float(sparse), penalise_intercept=True))
        self.n_iter_ = self._keep(classes, fits)
        base.warn_unless_converged(fit[-1] for fit in fits)
        return self

    def _fit_hinge(self, data: DataMatrix, signs: Array, C: float, costs: Array | None) -> _Fit:
        scaling = checks.positive(self.intercept_scaling, "intercept_scaling") * self.fit_intercept
        terms = dict(C=C, intercept_scaling=scaling, sample_weight=costs)
        weights, dtype = self._weights(data.shape[1]), data.dtype
        w, b, result = fit_linear_svm(data, signs, weights, self._options(), **terms)
        return w[None].astype(dtype, copy=False), np.array([b], dtype), result.gap or 0.0, result
