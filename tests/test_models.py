"""The ready-made models, and the study's results on them."""

from importlib import resources

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastprox as fp
from fastprox import models
from tests.autodiff.oracle import normal, verify

with (resources.files("fastprox") / "study/data/curve.csv").open() as file:
    X, Y = np.loadtxt(file, delimiter=",", skiprows=1).T
N = len(Y)


def test_starts_are_glorot_uniform_and_seeded():
    widths = [1, 30, 30, 30, 30, 30, 1]
    model = models.mlp(widths, seed=1)
    weights, bound = model.params["W2"], np.sqrt(6 / 60)
    assert model.size == 3811
    assert 0.99 * bound < abs(weights).max() < bound
    assert_allclose(weights.var(), bound**2 / 3, rtol=0.1)
    assert not model.params["b2"].any()
    assert_array_equal(models.mlp(widths, seed=1, dtype="float32").start, np.float32(model.start))
    assert (models.mlp(widths, seed=2).params["W2"] != weights).all()


def test_a_polynomial_has_its_bias_last():
    for samples in (X, X[:, None]):
        predictions = models.polynomial(2).predict(samples, np.array([2.0, 3.0, 1.0]))
        assert_allclose(predictions, 1 + 2 * X + 3 * X**2, atol=1e-14)


def test_activations():
    z = np.array([-2.0, 0.0, 1.5])
    expected = {
        "relu": [0, 0, 1.5],
        "leaky_relu": [-0.4, 0, 1.5],
        "tanh": [-0.96403, 0, 0.90515],
        "sigmoid": [0.11920, 0.5, 0.81757],
        "softplus": [0.12693, 0.69315, 1.70141],
        "elu": [-0.86466, 0, 1.5],
        "gelu": [-0.04540, 0, 1.39957],
    }
    assert expected.keys() == models.ACTIVATIONS.keys()
    for name, activation in models.ACTIVATIONS.items():
        assert_allclose(activation(z), expected[name], atol=1e-5)
    network = models.mlp([3, 9, 2], lambda z: sum(f(z) for f in models.ACTIVATIONS.values()))
    verify(network.function, network.params, normal(0, X=(4, 3))["X"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: models.mlp([3]), "widths must list"),
        (lambda: models.mlp([3, 0, 1]), "each of widths must be at least 1"),
        (lambda: models.mlp([10**5, 10**5]), "the limit is"),
        (lambda: models.mlp([3, 1], "swish"), "activation must be one of"),
        (lambda: models.mlp([3, 1], dtype=int), "dtype must be one of"),
        (lambda: models.mlp([3, 1]).predict(np.ones((2, 4))), "3 inputs, but X has 4"),
        (lambda: models.polynomial(0), "order must be at least 1"),
        (lambda: models.polynomial(2).predict(np.ones((2, 4))), "X has 4 columns"),
    ],
)
def test_bad_arguments_are_refused_with_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    ("order", "method", "stops"),
    [
        (2, fp.StochasticGradient(0.01), {50 * N: (0.19, 0.70), 200 * N: (0.24, 0.82)}),
        (2, fp.StochasticGradient(1e-4), {50 * N: (0.024, 0.066), 200 * N: (0.021, 0.074)}),
        (2, fp.StochasticGradient(0.01, 0.1), {100 * N: (0.84, 1.3), 200 * N: (0.78, 1.3)}),
        (2, fp.StochasticGradient(0.01, 0.01), {100 * N: (0.007, 0.023), 200 * N: (0.005, 0.015)}),
        (5, fp.StochasticGradient(1e-3), {100 * N: (1.7e-7, 1.4e-6), 200 * N: (2.4e-13, 1.2e-12)}),
        (5, fp.ProximalGradient(0.009), {100: (0.74, 1.9)}),
    ],
)
def test_median_distances_lie_in_the_range_of_plain_numpy_runs(order, method, stops):
    """The ranges run from the 10th to the 90th percentile of 101 seeds."""
    solution = np.linalg.lstsq(X[:, None] ** np.r_[1 : order + 1, 0], Y)[0]
    problem = fp.Problem(fp.ModelFit(models.polynomial(order), X, Y))
    runs = [
        fp.Run(problem, method, x0=models.polynomial(order, seed=seed).start, seed=seed)
        for seed in range(21)
    ]
    for stop, (low, high) in stops.items():
        points = [run.advance(stop - run.iterations).x for run in runs]
        assert low <= np.median(np.linalg.norm(points - solution, axis=1)) <= high
