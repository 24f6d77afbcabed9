"""From a data set and the command's options to a problem, with words that say what was done."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from fastprox import checks, losses
from fastprox.commands.dataset import Dataset
from fastprox.methods.linear.svm import LinearSVM
from fastprox.native import Array
from fastprox.problem import Problem
from fastprox.proximal import L1, SquaredNorm
from fastprox.smooth.linear import LinearFit
from fastprox.svm import DualSVM

# Up to here Q takes 200 MB, and a race on it takes seconds.
_MOST_ROWS_FOR_RBF = 5000
_DEFAULT_LAM_RATIO = 0.01
_LABELS_SHOWN = 4
_STANDARD = "each feature to mean 0 and variance 1"


@dataclass(frozen=True)
class ProblemOptions:
    """None leaves a choice to the data."""

    kind: str
    scale: str | None = None
    positive: tuple[str, ...] = ()
    lam: float | None = None
    C: float | None = None
    lam_ratio: float | None = None
    penalty: str | None = None
    kernel: str | None = None
    gamma: float | None = None
    intercept: bool = False


def build_problem(dataset: Dataset, options: ProblemOptions) -> tuple[Problem, list[str]]:
    """The problem, and a line each on its labels, its scaling and its formula."""
    _refuse_unused(options)
    if dataset.X.shape[0] < 2:
        raise ValueError("the data has only one row")
    checks.fits_in_memory(64.0 * dataset.X.shape[1], "A run over this many features")
    y, labels = _targets(dataset.labels, options)
    X, scaling = _scaled(dataset.X, options.scale)
    if options.kind == "lasso" and scaling == _STANDARD and not options.intercept:
        # The solution stays, and the objective loses a constant that would dwarf its gap.
        y, scaling = y - y.mean(), f"{scaling}, and the labels to mean 0"
    problem, formula = (_svm if options.kind == "svm" else _linear)(X, y, options)
    return problem, [f"Labels: {labels}", f"Scaling: {scaling}", f"Problem: {formula}"]


def _refuse_unused(options: ProblemOptions) -> None:
    unused = {
        "svm": ("penalty", "lam_ratio"),
        "lasso": ("penalty", "kernel", "gamma", "C"),
        "logistic": ("kernel", "gamma", *(() if options.penalty == "l1" else ("lam_ratio",))),
    }
    for name in unused[options.kind]:
        if getattr(options, name) is not None:
            raise ValueError(f"--{name.replace('_', '-')} does not apply to this {options.kind}")


def _label_text(label: Any) -> str:
    return label if isinstance(label, str) else f"{label:.12g}"


def _listed(labels: Sequence[Any]) -> str:
    names = list(map(_label_text, labels))
    return ", ".join(names if len(names) <= _LABELS_SHOWN else [*names[:2], "...", names[-1]])


def _targets(labels: Array, options: ProblemOptions) -> tuple[Array, str]:
    """Numbers for a regression; else +1 for the positive classes and -1 for the rest."""
    numeric = labels.dtype.kind == "f"
    if options.kind == "lasso" and numeric and not options.positive:
        return labels, f"numbers from {labels.min():g} to {labels.max():g}"
    rows = [label if isinstance(label, tuple) else (label,) for label in labels.tolist()]
    counts = Counter(label for row in rows for label in row)
    classes = sorted(counts)
    if len(classes) < 2:
        raise ValueError(f"the labels have only one class, {_listed(classes)}. See --label.")
    if options.positive:
        positive = [_class_named(name, classes) for name in options.positive]
    elif len(classes) == 2:
        positive = classes[1:]
    else:
        _refuse_doubtful_classes(counts)
        positive = classes[: len(classes) // 2]
    chosen = set(positive)
    y = np.array([-1.0 if chosen.isdisjoint(row) else 1.0 for row in rows])
    if (count := int((y > 0).sum())) == y.size:
        raise ValueError("every row is positive, which leaves only one class. See --positive.")
    words = (
        f"{len(classes)} classes; {_listed(positive)} ({count} rows) against "
        f"{_listed([c for c in classes if c not in chosen])} ({y.size - count} rows)"
    )
    return y, words + "; --positive picks others" * (len(classes) > 2 and not options.positive)


def _class_named(name: str, classes: list[Any]) -> Any:
    try:
        return classes[classes.index(name if isinstance(classes[0], str) else float(name))]
    except ValueError:
        raise ValueError(f"--positive {name}: the labels are {_listed(classes)}") from None


def _refuse_doubtful_classes(counts: Counter[Any]) -> None:
    """More than two labels may be a regression's targets, or two classes with a slip."""
    advice = "Correct it, or name the positive classes with --positive."
    fractions = any(isinstance(label, float) and not label.is_integer() for label in counts)
    if fractions or len(counts) > counts.total() / 2 > 4:
        raise ValueError(
            f"the labels are {len(counts)} values such as {_listed(sorted(counts))}, not classes. "
            "Use --problem lasso, or name another column with --label."
        )
    spellings: dict[str, str] = {}
    for label in map(_label_text, counts):
        plain = unicodedata.normalize("NFKC", label).casefold().rstrip(".")
        if (other := spellings.setdefault(plain, label)) != label:
            raise ValueError(f"the labels {other!r} and {label!r} may be one class. {advice}")
    (_, _), (_, second), (rarest, third), *others = counts.most_common()
    if not others and third == 1 < second and counts.total() > 8:
        raise ValueError(
            f"beside two classes, one row has the label {_label_text(rarest)!r}. {advice}"
        )


def _scaled(X: Any, scale: str | None) -> tuple[Any, str]:
    mostly_zero = sparse.issparse(X) and 2 * X.nnz < X.shape[0] * X.shape[1]
    scale = scale or ("maxabs" if mostly_zero else "standard")
    if sparse.issparse(X) and (not mostly_zero or scale in ("standard", "range")):
        advice = "--scale maxabs keeps the data sparse."
        checks.fits_in_memory(8.0 * X.shape[0] * X.shape[1], "The centred data", advice)
        X = X.toarray()
    if scale == "none":
        return X, "none"
    # Written out, because importing scikit-learn takes longer than most races on a table.
    low, high = (np.ravel(e.toarray() if sparse.issparse(e) else e) for e in (X.min(0), X.max(0)))
    if scale == "maxabs":
        factors = 1 / np.where((size := np.maximum(-low, high)) > 0, size, 1)
        scaled = X @ sparse.diags_array(factors) if sparse.issparse(X) else X * factors
        return scaled, "each feature to a largest magnitude of 1"
    # A constant feature becomes exactly zero.
    varies = high > low
    X = (X - (low / 2 + high / 2)) / np.where(varies, high / 2 - low / 2, 1)
    if scale == "range":
        return X, "each feature to the range -1 to 1"
    X -= X.mean(0)
    X /= np.where(varies, X.std(0), 1)
    return X, _STANDARD


def _svm(X: Any, y: Array, options: ProblemOptions) -> tuple[Problem, str]:
    lam = options.lam or 1 / ((options.C or 1.0) * y.size)
    small = y.size <= _MOST_ROWS_FOR_RBF
    kernel = options.kernel or ("rbf" if small or options.gamma else "linear")
    gamma = options.gamma or 1 / X.shape[1]
    problem: Problem
    if kernel == "linear" and not options.intercept:
        problem = LinearSVM(X, y, 1 / (lam * y.size))  # works on X itself, and never forms Q
    else:
        problem = DualSVM(X, y, lam, kernel, gamma=gamma, intercept=options.intercept)
    words = f"dual SVM, {kernel} kernel" + f", gamma {gamma:.6g}" * (kernel != "linear")
    return problem, f"{words}, lambda {lam:.6g} (C {1 / (lam * y.size):.6g}), {_intercept(options)}"


def _linear(X: Any, y: Array, options: ProblemOptions) -> tuple[Problem, str]:
    lasso = options.kind == "lasso"
    f = LinearFit(
        X, y, losses.Squared() if lasso else losses.Logistic(), intercept=options.intercept
    )
    lam = options.lam or 1 / ((options.C or 1.0) * y.size)
    loss = "mean squared error" if lasso else "mean logistic loss"
    if not lasso and options.penalty != "l1":
        words = f"{loss} + {lam:.6g} |w|^2 / 2, {_intercept(options)}"
        return Problem(f, SquaredNorm(lam)), words
    # The least lambda at which the solution is w = 0.
    if lasso:
        slopes = 2 * (y - y.mean() * options.intercept)
    else:
        slopes = (y > 0) - ((y > 0).mean() if options.intercept else 0.5)
    largest = float(abs(X.T @ slopes).max()) / y.size
    if not (options.lam or options.C):
        lam = (options.lam_ratio or _DEFAULT_LAM_RATIO) * largest
    if lam >= largest and not options.intercept:
        raise ValueError(
            f"at lambda {lam:.6g} the solution is zero, where every method starts. It is zero for "
            f"any lambda from {largest:.6g} up."
        )
    return Problem(f, L1(lam)), f"{loss} + {lam:.6g} |w|_1, {_intercept(options)}"


def _intercept(options: ProblemOptions) -> str:
    return "with an intercept" if options.intercept else "no intercept"
