"""The kernel support vector classifier."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from fastprox import checks
from fastprox.data_matrix import DataMatrix
from fastprox.estimators import base
from fastprox.native import Array
from fastprox.result import Result
from fastprox.smooth.kernels import KernelFunction, gram_of
from fastprox.svm.dual import MEGABYTE
from fastprox.svm.ensemble import Ensemble
from fastprox.svm.one_against_one import Settings, train

# Stands in for an infinite C: no alpha of separable data comes near it, and sums stay finite.
_HARD_MARGIN = 1e100


class SVC(ClassifierMixin, BaseEstimator):
    """A kernel SVM with the parameters, attributes and layout of `sklearn.svm.SVC`.

    It adds `warm_start`, and the attributes `dual_gap_` and `dual_objective_`, with an entry for
    each pair of classes. It takes no `probability`, and no sigmoid or callable kernel.
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        warm_start: bool = False,
    ) -> None:
        base.keep_parameters(self, locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> SVC:
        """Fit one machine for each pair of classes. If it fails, the last fit stays whole."""
        before = dict(vars(self))
        try:
            failures = self._fit(X, y, sample_weight)
        except BaseException:
            self.__dict__ = before
            raise
        base.warn_unless_converged(failures)
        return self

    def _fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None) -> list[Result]:
        C = _HARD_MARGIN if math.inf == self.C else checks.positive(self.C, "C")
        settings = self._settings()
        data = DataMatrix.checked(base.training_data(self, X, y), dtype=np.float64)
        n = data.shape[0]
        classes, codes = base.encoded_labels(y, n)
        function = KernelFunction.checked(self.kernel, self.gamma, self.degree, self.coef0, data)
        # As in scikit-learn, "balanced" counts samples, whatever their weights.
        class_weight = base.class_weights(self.class_weight, classes, codes, None)
        limits = C * class_weight[codes]
        if (weights := base.sample_weights(sample_weight, n)) is not None:
            limits *= weights
        weighted = np.flatnonzero(limits)
        order = weighted[np.argsort(codes[weighted], kind="stable")]
        groups = np.split(order, np.bincount(codes[order], minlength=len(classes)).cumsum()[:-1])
        if sum(group.size > 0 for group in groups) < 2:
            raise ValueError("sample_weight and class_weight leave one class only: two are needed")

        gram, start = gram_of(data, function), self._start(n, classes, C)
        bar = _progress(len(classes), settings.tol) if self.verbose else contextlib.nullcontext()
        with bar as report:
            machines = train(gram, groups, limits.clip(max=_HARD_MARGIN), settings, start, report)
        self._ensemble = model = Ensemble(function, data, groups, machines)

        self._fitted_C = C
        alphas = abs(model.coefficients)
        bounded = np.count_nonzero(alphas == limits[model.support])
        self._mostly_bounded = 2 * bounded > np.count_nonzero(alphas)
        self.classes_, self.class_weight_ = classes, class_weight
        self.shape_fit_, self.gamma_ = data.shape, function.gamma
        self.support_ = model.support.astype(np.int32)
        self.n_support_ = model.counts.astype(np.int32)
        # With two classes, scikit-learn makes the second one positive, and LIBSVM the first.
        sign = -1.0 if len(classes) == 2 else 1.0
        self.intercept_ = sign * model.intercepts
        self.support_vectors_, self.dual_coef_ = model.vectors, sign * model.coefficients + 0.0
        if data.sparse:
            self.support_vectors_ = _sparse(self.support_vectors_)
            self.dual_coef_ = _sparse(self.dual_coef_)
        self.dual_gap_ = np.array([math.nan if gram.indefinite else m.gap for m in machines])
        self.dual_objective_ = np.array([machine.objective for machine in machines])
        self.n_iter_ = np.array([machine.iterations for machine in machines])
        failures = [machine.failure for machine in machines if machine.failure]
        self.fit_status_ = int(bool(failures))
        return failures

    def _settings(self) -> Settings:
        checks.choice(self.decision_function_shape, "decision_function_shape", ("ovr", "ovo"))
        for name in ("shrinking", "break_ties", "warm_start"):
            if getattr(self, name) not in (True, False):
                raise TypeError(f"{name} must be True or False, got {getattr(self, name)!r}")
        max_iter = checks.whole(self.max_iter, "max_iter", least=-1)
        return Settings(
            tol=checks.positive(self.tol, "tol"),
            max_iterations=None if max_iter < 0 else max_iter,
            budget=checks.positive(self.cache_size, "cache_size") * MEGABYTE,
            shrinking=bool(self.shrinking),
            seed=base.seed_from(self.random_state),
        )

    def _start(self, samples: int, classes: Array, C: float) -> Array | None:
        """The last fit's alphas, if they are wanted and can belong to these data."""
        if not (self.warm_start and hasattr(self, "_ensemble")):
            return None
        if self.shape_fit_[0] != samples or not np.array_equal(self.classes_, classes):
            return None
        alphas = np.zeros((len(classes) - 1, samples))
        alphas[:, self._ensemble.support] = abs(self._ensemble.coefficients)
        if self._mostly_bounded:  # alphas at their bound follow C, and the others do not
            return alphas / self._fitted_C * C
        return alphas

    @property
    def coef_(self) -> Any:
        """For the linear kernel, the weights of the features: a row for each pair of classes."""
        check_is_fitted(self)
        if self._ensemble.function.name != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        weights = self._ensemble.linear_weights() * (-1.0 if len(self.classes_) == 2 else 1.0)
        if sparse.issparse(weights):
            return _sparse(weights)
        weights.flags.writeable = False
        return weights

    def decision_function(self, X: Any) -> Array:
        """For two classes, a value that is positive for the second.

        For more, a column for each class, or for each pair if `decision_function_shape` is "ovo".
        """
        batches = self._pair_values(X)
        if len(self.classes_) == 2:
            return np.concatenate([-values[0] for values in batches])
        if self.decision_function_shape == "ovr":
            batches = map(self._ensemble.scores, batches)
        return np.ascontiguousarray(np.concatenate([values.T for values in batches]))

    def predict(self, X: Any) -> Array:
        """The class that wins most pairs. A tie goes to the first, unless `break_ties`."""
        batches = self._pair_values(X)
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        if len(self.classes_) == 2:
            return self.classes_.take(np.concatenate([values[0] <= 0 for values in batches]))
        tally = self._ensemble.scores if self.break_ties else self._ensemble.votes
        return self.classes_.take(np.concatenate([tally(v).argmax(axis=0) for v in batches]))

    def _pair_values(self, X: Any) -> Iterator[Array]:
        if self.kernel == "precomputed" and type(X) is np.ndarray and X.dtype.kind == "f":
            checks.real_array(X, "X")  # scikit-learn names a NaN before a wrong width
        data = DataMatrix.checked(base.prediction_data(self, X), dtype=np.float64)
        return self._ensemble.pair_values(data)


def _sparse(matrix: Any) -> Any:
    """CSR, in the kind of container that scikit-learn is set to give."""
    as_array = get_config()["sparse_interface"] == "sparray"
    return (sparse.csr_array if as_array else sparse.csr_matrix)(matrix)


@contextlib.contextmanager
def _progress(classes: int, tol: float) -> Iterator[Callable[[int, float], None]]:
    """A bar that fills, for each pair, as the violation's digits approach those of `tol`."""
    from tqdm.auto import tqdm  # slow to import

    pairs, digits = math.comb(classes, 2), max(math.log(4 / tol), 1.0)
    layout = "SVC: {percentage:3.0f}%|{bar}| {elapsed}{postfix}"
    with tqdm(total=pairs, bar_format=layout, miniters=0) as bar:

        def report(pair: int, violation: float) -> None:
            share = min(math.log(2 / violation) / digits, 1.0) if 0 < violation < 2 else 0.0
            bar.set_postfix_str(f"pair {pair + 1} of {pairs}, violation {violation:.1e}", False)
            bar.update(max(pair + share - bar.n, 0.0))

        yield report
        bar.update(pairs - bar.n)
