"""Losses: what a prediction costs, given its target.

Each is a small value that `LinearFit` and `ModelFit` share. Its formula is plain NumPy, which
`ModelFit` traces. A sample with several outputs costs the sum of what the formula gives.
"""

from __future__ import annotations

import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fastprox import checks
from fastprox.native import Array

__all__ = ["Custom", "Huber", "Logistic", "Loss", "SoftmaxCrossEntropy", "Squared", "SquaredHinge"]


class Loss(ABC):
    """Base of all losses."""

    #: A bound on the second derivative in the prediction, if one is known.
    curvature: ClassVar[float | None] = None

    @abstractmethod
    def __call__(self, prediction: Any, y: Any) -> Any:
        """The loss of one sample, for a target in the form that `targets` gives."""

    def targets(self, y: Array, output_shape: tuple[int, ...] = ()) -> Array:
        """The float array y, one sample a row, checked and in the form that the formula takes.

        `output_shape` is that of one prediction. The result may be y's own memory.
        """
        # Broadcasting a column against a vector would silently fit something else.
        if _without_ones(y.shape[1:]) != _without_ones(output_shape):
            raise ValueError(
                f"y must have shape {(len(y), *output_shape)} to match the predictions, "
                f"got shape {y.shape}"
            )
        return y.reshape(len(y), *output_shape)


def _without_ones(shape: tuple[int, ...]) -> list[int]:
    return [extent for extent in shape if extent != 1]


@dataclass(frozen=True)
class Squared(Loss):
    """(prediction - y)^2, with no factor 1/2."""

    curvature: ClassVar[float] = 2.0

    def __call__(self, prediction: Any, y: Any) -> Any:
        return (prediction - y) ** 2


@dataclass(frozen=True)
class Huber(Loss):
    """With r = |prediction - y|: r^2 / 2 up to `delta`, and delta (r - delta / 2) beyond."""

    delta: float = 1.0
    curvature: ClassVar[float] = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "delta", checks.positive(self.delta, "delta"))

    def __call__(self, prediction: Any, y: Any) -> Any:
        residual = prediction - y
        clipped = np.clip(residual, -self.delta, self.delta)
        return clipped * (residual - 0.5 * clipped)


class _MarginLoss(Loss):
    """A loss of y * prediction. Labels are -1 and +1, or 0 and 1, where 0 stands for -1."""

    def targets(self, y: Array, output_shape: tuple[int, ...] = ()) -> Array:
        y = super().targets(y, output_shape)
        if (abs(y) == 1).all():
            return y
        if ((y == 0) | (y == 1)).all():
            return 2 * y - 1
        labels = np.unique(y)
        shown = ", ".join(f"{label:g}" for label in labels[:5]) + ", ..." * (labels.size > 5)
        raise ValueError(
            f"y must hold the labels -1 and +1, or 0 and 1, for the {type(self).__name__} loss; "
            f"got {shown}"
        )


@dataclass(frozen=True)
class Logistic(_MarginLoss):
    """log(1 + exp(-y prediction)), for labels -1 and +1. Data may also give them as 0 and 1."""

    curvature: ClassVar[float] = 0.25

    def __call__(self, prediction: Any, y: Any) -> Any:
        return np.logaddexp(0.0, -y * prediction)


@dataclass(frozen=True)
class SquaredHinge(_MarginLoss):
    """max(0, 1 - y prediction)^2, for labels -1 and +1. Data may also give them as 0 and 1."""

    curvature: ClassVar[float] = 2.0

    def __call__(self, prediction: Any, y: Any) -> Any:
        return np.maximum(1.0 - y * prediction, 0.0) ** 2


@dataclass(frozen=True)
class SoftmaxCrossEntropy(Loss):
    """-log softmax(prediction)[y], for one score a class.

    A target is a class's number, from 0, or a row of probabilities such as a one-hot row.
    """

    curvature: ClassVar[float] = 0.5

    def __call__(self, prediction: Any, y: Any) -> Any:
        if np.ndim(y) == 0:
            y = np.arange(len(prediction)) == y
        return np.logaddexp.reduce(prediction) - np.sum(y * prediction)

    def targets(self, y: Array, output_shape: tuple[int, ...] = ()) -> Array:
        if len(output_shape) != 1 or output_shape[0] < 2:
            raise ValueError(
                "SoftmaxCrossEntropy needs a vector of two or more scores for each sample, but a "
                f"prediction has shape {output_shape}. For one score, use Logistic."
            )
        (classes,) = output_shape
        if y.size == len(y):
            y = y.reshape(-1)
            if (bad := (y != np.floor(y)) | (y < 0) | (y >= classes)).any():
                raise ValueError(
                    f"y must hold class labels from 0 to {classes - 1}, one for each of the "
                    f"model's {classes} scores; got {y[bad][0]:g}"
                )
            return y
        y = super().targets(y, output_shape)
        if y.min() < 0 or abs(y.sum(axis=1) - 1).max() > 1e-4:
            raise ValueError("each row of y must hold probabilities: not negative, with sum 1")
        return y


@dataclass(frozen=True)
class Custom(Loss):
    """A user's own `function(prediction, y)` of one sample, in the NumPy that a model may use."""

    function: Callable[[Any, Any], Any]

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise TypeError(f"function must be callable, got {type(self.function).__name__}")

    def __call__(self, prediction: Any, y: Any) -> Any:
        return self.function(prediction, y)

    def targets(self, y: Array, output_shape: tuple[int, ...] = ()) -> Array:
        if _without_ones(y.shape[1:]) == _without_ones(output_shape):
            return super().targets(y, output_shape)
        return y

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle  # slow to import, and only pickling needs it

        return _load_custom, (cloudpickle.dumps(self.function),)


def _load_custom(pickled: bytes) -> Custom:
    return Custom(pickle.loads(pickled))


def as_loss(loss: Any) -> Loss:
    """A `Loss` as it is, and a plain function as `Custom`."""
    if isinstance(loss, Loss):
        return loss
    if isinstance(loss, type):
        raise TypeError(f"loss must be an instance: write {loss.__name__}(), not {loss.__name__}")
    if not callable(loss):
        raise TypeError(f"loss must be one such as losses.Squared(), or a function; got {loss!r}")
    return Custom(loss)
