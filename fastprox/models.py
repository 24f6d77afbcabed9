"""Ready-made models: ordinary functions, traced like any other.

Weights start Glorot-uniform (Glorot and Bengio, 2010) and biases at zero. A seed gives the same
start, up to rounding, in both precisions.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastprox import checks
from fastprox.autodiff import Model
from fastprox.autodiff.trace import MOST_ENTRIES, MOST_OPERATIONS
from fastprox.native import Array

__all__ = [
    "elu",
    "gelu",
    "glorot_uniform",
    "leaky_relu",
    "mlp",
    "polynomial",
    "relu",
    "sigmoid",
    "softplus",
]


def relu(z: Any) -> Any:
    """max(z, 0), with slope 0 at zero."""
    return np.where(z <= 0, 0.0, z)


def leaky_relu(z: Any, slope: float = 0.2) -> Any:
    """z where it is positive, and slope * z elsewhere."""
    return np.where(z > 0, z, slope * z)


def sigmoid(z: Any) -> Any:
    """1 / (1 + exp(-z))."""
    from scipy.special import expit  # slow to import

    return expit(z)


def softplus(z: Any) -> Any:
    """log(1 + exp(z))."""
    return np.logaddexp(z, 0.0)


def elu(z: Any) -> Any:
    """z where it is positive, and exp(z) - 1 elsewhere."""
    return np.where(z > 0, z, np.exp(np.minimum(z, 1.0)) - 1)


def gelu(z: Any) -> Any:
    """The tanh form of z Phi(z) (Hendrycks and Gimpel, 2016)."""
    return 0.5 * z * (1 + np.tanh(math.sqrt(2 / math.pi) * (z + 0.044715 * z**3)))


ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "relu": relu,
    "leaky_relu": leaky_relu,
    "tanh": np.tanh,
    "sigmoid": sigmoid,
    "softplus": softplus,
    "elu": elu,
    "gelu": gelu,
}


def glorot_uniform(inputs: int, outputs: int, random: np.random.Generator) -> Array:
    """A matrix of shape (inputs, outputs), uniform within sqrt(6 / (inputs + outputs)) of zero."""
    bound = math.sqrt(6 / (inputs + outputs))
    return random.uniform(-bound, bound, (inputs, outputs))


def _polynomial(p: Any, x: Any) -> Any:
    if np.size(x) != 1:
        raise ValueError(f"a polynomial takes one number a sample, but X has {np.size(x)} columns")
    return np.reshape(x, ()) ** np.arange(1, len(p["w"]) + 1) @ p["w"] + p["b"]


def polynomial(order: int, *, seed: int = 0, dtype: DTypeLike = np.float64) -> Model:
    """w[0] x + ... + w[order - 1] x^order + b. The flat vector is w, then b."""
    if (order := checks.whole(order, "order", 1)) > MOST_OPERATIONS // 4:
        raise ValueError(f"order must be at most {MOST_OPERATIONS // 4}, got {order}")
    params = {"w": glorot_uniform(order, 1, _generator(seed))[:, 0], "b": np.zeros(())}
    return _model(_polynomial, params, dtype)


def _perceptron(activation: Callable[[Any], Any], p: Any, x: Any) -> Any:
    if np.size(x) != len(p["W1"]):
        raise ValueError(f"the network has {len(p['W1'])} inputs, but X has {np.size(x)} columns")
    z = np.ravel(x) @ p["W1"] + p["b1"]
    for layer in range(2, len(p) // 2 + 1):
        z = activation(z) @ p[f"W{layer}"] + p[f"b{layer}"]
    return z[0] if len(z) == 1 else z


def mlp(
    widths: Sequence[int],
    activation: str | Callable[[Any], Any] = "relu",
    *,
    seed: int = 0,
    dtype: DTypeLike = np.float64,
) -> Model:
    """A multilayer perceptron with these widths, from the inputs to the outputs.

    Layer k is h @ Wk + bk, and `activation` follows all but the last. One output is a number.
    """
    if np.ndim(widths) != 1 or len(widths) < 2:
        raise ValueError(f"widths must list the inputs, any layers and the outputs; got {widths!r}")
    widths = [checks.whole(width, "each of widths", 1) for width in widths]
    if not callable(activation):
        activation = ACTIVATIONS[checks.choice(activation, "activation", ACTIVATIONS)]
    shapes = list(itertools.pairwise(widths))
    if (largest := max(map(math.prod, shapes))) > MOST_ENTRIES:
        raise ValueError(f"widths give a layer of {largest} weights; the limit is {MOST_ENTRIES}")
    random, params = _generator(seed), {}
    for layer, (inputs, outputs) in enumerate(shapes, 1):
        params[f"W{layer}"] = glorot_uniform(inputs, outputs, random)
        params[f"b{layer}"] = np.zeros(outputs)
    return _model(functools.partial(_perceptron, activation), params, dtype)


def _generator(seed: int) -> np.random.Generator:
    return np.random.default_rng(checks.whole(seed, "seed"))


def _model(function: Callable[[Any, Any], Any], params: dict[str, Any], dtype: Any) -> Model:
    checks.choice(np.dtype(dtype).name, "dtype", ("float32", "float64"))
    return Model(function, {name: array.astype(dtype) for name, array in params.items()})
