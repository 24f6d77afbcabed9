"""What the estimators share: checks in scikit-learn's words, at a fraction of their usual cost."""

from __future__ import annotations

import numbers
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn import exceptions
from sklearn.utils import check_array, check_random_state, column_or_1d
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from fastprox import checks, result
from fastprox.data_matrix import DataMatrix, checked_weights, is_sparse
from fastprox.native import Array


class ConvergenceWarning(result.ConvergenceWarning, exceptions.ConvergenceWarning):
    """Caught by a filter for either library's warning."""


def keep_parameters(estimator: Any, arguments: dict[str, Any]) -> None:
    """Store the `locals()` of `__init__` unchecked, under their own names, as scikit-learn asks."""
    vars(estimator).update({name: value for name, value in arguments.items() if name != "self"})


def training_data(estimator: Any, X: Any, y: Any) -> DataMatrix:
    """X for `fit`. It records the features' count and names, and refuses a y of None."""
    data = _matrix(estimator, X)
    if has_no_names(estimator, X) and y is not None:
        estimator.n_features_in_ = data.shape[1]
    else:
        validate_data(estimator, X, y, skip_check_array=True)
    return data


def has_no_names(estimator: Any, X: Any) -> bool:
    """With no names to record or compare, scikit-learn's checks would only slow a small job."""
    plain = type(X) is np.ndarray or is_sparse(X)
    return plain and X.ndim == 2 and not hasattr(estimator, "feature_names_in_")


def prediction_data(estimator: Any, X: Any) -> DataMatrix:
    """X for a fitted estimator, with the features that it was fitted on."""
    if has_no_names(estimator, X):
        is_fitted = getattr(estimator, "__sklearn_is_fitted__", lambda: True)
        if X.shape[1] == getattr(estimator, "n_features_in_", None) and is_fitted():
            return _matrix(estimator, X)
    check_is_fitted(estimator)
    # Names first: a frame with the wrong columns is often full of NaN for that very reason.
    validate_data(estimator, X, reset=False, skip_check_array=True, ensure_2d=_is_table(X))
    data = _matrix(estimator, X)
    if not _is_table(X):
        validate_data(estimator, X, reset=False, skip_check_array=True)
    return data


def _is_table(X: Any) -> bool:
    return len(getattr(X, "shape", ())) == 2


def _matrix(estimator: Any, X: Any) -> DataMatrix:
    plain = (type(X) is np.ndarray or is_sparse(X)) and X.ndim == 2 and 0 not in X.shape
    if not (plain and X.dtype.kind in "fiub"):
        if isinstance(X, np.ma.MaskedArray):  # which check_array would unmask
            X = checks.real_array(X, "X")
        X = check_array(
            X,
            accept_sparse=True,
            dtype=[np.float64, np.float32],
            ensure_all_finite=False,
            estimator=estimator,
            input_name="X",
        )
    return DataMatrix.checked(X)


def check_length(y: Array, samples: int) -> None:
    """Refuse a y that does not have one entry, or row, for each sample."""
    if len(y) != samples:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {samples} and {len(y)}, in that order"
        )


def encoded_labels(y: Any, samples: int) -> tuple[Array, Array]:
    """The sorted classes, two at least, and each sample's position among them."""
    if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "fiub"):
        y = column_or_1d(y, warn=True)
    check_length(y, samples)
    if y.dtype.kind in "fiub":  # two whole numbers, the usual case, need no sorting
        ends = np.array([y.min(), y.max()])
        if float(ends[0]).is_integer() and float(ends[1]).is_integer():
            is_high = y == ends[1]
            if np.count_nonzero(is_high) + np.count_nonzero(y == ends[0]) == samples:
                return ends, is_high.astype(np.int64)
    if y.dtype.kind not in "iub":
        y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(y)
    classes, codes = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"y must have two classes or more, but has one class: {classes[0]}")
    return classes, codes


def sample_weights(sample_weight: Any, samples: int) -> Array | None:
    """Float64 weights that are not negative and not all zero, or None. Do not write to them."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, numbers.Real):
        sample_weight = np.full(samples, sample_weight)
    return checked_weights(sample_weight, "sample_weight", samples)


def class_weights(class_weight: Any, classes: Array, codes: Array, weights: Array | None) -> Array:
    """One weight for each class, from None, "balanced" or a dict, as scikit-learn reads them."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str):
        checks.choice(class_weight, "class_weight", ("balanced",))
        totals = np.bincount(codes, weights, len(classes))
        return totals.sum() / len(classes) / np.where(totals > 0, totals, np.inf)
    found = compute_class_weight(class_weight, classes=classes, y=classes)
    return checked_weights(found, "class_weight", len(classes))


def seed_from(random_state: Any) -> int:
    """A seed for `solve`. None gives a fixed one, so that no global state is read."""
    if random_state is None or isinstance(random_state, numbers.Integral):
        return int(random_state or 0)
    return int(check_random_state(random_state).randint(2**31 - 1))


def warn_unless_converged(results: Iterable[result.Result], advice: str = "") -> None:
    """One warning for the worst of these results, if it fell short. Call it from `fit`."""
    if failed := [outcome for outcome in results if not outcome.converged]:
        message = max(failed, key=lambda outcome: outcome.error).message
        for budget in ("max_iterations", "max_epochs"):
            message = message.replace(budget, "max_iter")
        warnings.warn(f"{message} {advice}".strip(), ConvergenceWarning, stacklevel=3)
