"""LIBSVM text, through scikit-learn's reader."""

from __future__ import annotations

import io
import re
from typing import Any

import numpy as np
from sklearn.datasets import load_svmlight_file

from fastprox.commands.dataset import Dataset, ReadOptions

_SEVERAL_LABELS = re.compile(r"\s*[^\s:#]+,")


def read_libsvm(lines: list[str], options: ReadOptions) -> Dataset:
    if options.label or options.drop:
        raise ValueError("--label and --drop are for tables, and this is LIBSVM text")
    several = any(map(_SEVERAL_LABELS.match, lines))
    try:
        X, y = _parse(lines, several)
    except ValueError:
        line, cause = _first_fault(lines, several)
        raise ValueError(f"line {line} is not LIBSVM text: {cause}") from None
    labels = np.fromiter(y, object, len(y)) if several else y
    return Dataset(X, labels, ["LIBSVM text" + ", with several labels to a row" * several])


def _parse(lines: list[str], several: bool) -> tuple[Any, Any]:
    try:
        X, y = load_svmlight_file(io.BytesIO("\n".join(lines).encode()), multilabel=several)
    except OverflowError:
        raise ValueError("a feature's index is above 2147483647") from None
    labels = [label for row in y for label in row] if several else y
    if not (np.isfinite(X.data).all() and np.isfinite(labels).all()):
        raise ValueError("it holds NaN or infinity")
    return X, y


def _first_fault(lines: list[str], several: bool) -> tuple[int, str]:
    """The reader does not say where it stopped, so the faulty line is found by halving."""
    low, high, cause = 0, 2 * len(lines), ""
    while high - low > 1:
        middle = (low + high) // 2
        try:
            _parse(lines[low:middle], several)
            low = middle
        except ValueError as error:
            high, cause = middle, str(error)
    return high, cause[:200]
