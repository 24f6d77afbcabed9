"""The choice of kernel, in scikit-learn's and LIBSVM's terms."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from fastprox import checks
from fastprox.data_matrix import DataMatrix

KERNELS = ("linear", "poly", "rbf", "precomputed")
_ENTRIES_PER_PASS = 2**16


@dataclass(frozen=True)
class KernelFunction:
    """exp(-gamma |x - z|^2) if `name` is "rbf", else (gamma x'z + coef0)^degree."""

    name: str
    gamma: float = 1.0
    degree: int = 1
    coef0: float = 0.0

    @classmethod
    def checked(
        cls, name: str, gamma: float | str, degree: int, coef0: float, data: DataMatrix
    ) -> KernelFunction:
        """From a user's settings. `gamma` may be "scale" or "auto", which depend on the data."""
        checks.choice(name, "kernel", KERNELS)
        degree, coef0 = checks.whole(degree, "degree"), checks.number(coef0, "coef0")
        if isinstance(gamma, str):
            checks.choice(gamma, "gamma", ("scale", "auto"))
        else:
            gamma = checks.non_negative(gamma, "gamma")
        if name in ("linear", "precomputed"):
            return cls(name)
        if gamma == "auto":
            gamma = 1 / data.shape[1]
        elif gamma == "scale":
            gamma = 1 / (data.shape[1] * _variance(data) or 1.0)
            if not 0 < gamma < math.inf:
                raise ValueError('X is too large or small for gamma="scale" in float64: scale X')
        return cls(name, float(gamma), degree, coef0)

    @property
    def radial(self) -> bool:
        """Whether it depends on distances, and not on inner products."""
        return self.name == "rbf"


@np.errstate(all="ignore")
def _variance(data: DataMatrix) -> float:
    """That of all the entries, zeros included, with no temporary copy of them."""
    values, count = data.given.values.ravel(), data.shape[0] * data.shape[1]
    mean = values.sum() / count
    squares = (count - values.size) * mean**2
    for first in range(0, values.size, _ENTRIES_PER_PASS):
        squares += np.square(values[first : first + _ENTRIES_PER_PASS] - mean).sum()
    return float(squares / count)
