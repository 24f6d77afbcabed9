"""`ModelFit` with each loss, weights, both precisions and any number of threads."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from threadpoolctl import threadpool_limits

import fastprox as fp
from fastprox import losses
from tests.autodiff.oracle import differences

RNG = np.random.default_rng(0)
X, SIGNS, CLASSES = RNG.standard_normal((11, 3)), RNG.choice([-1, 1], 11), RNG.integers(3, size=11)
SCALED = fp.Model(lambda p, x: p * x, [1.0, -2.0, 0.5])
INNER = fp.Model(lambda p, x: p @ x, [1.0, -2.0, 0.5])
ONE_HOT = np.eye(3)[CLASSES]


def cross_entropy(z, y):
    return -(ONE_HOT * special.log_softmax(z, axis=1)).sum(axis=1)


@pytest.mark.parametrize(
    ("model", "y", "loss", "reference"),
    [
        (INNER, X[:, 0], losses.Squared(), lambda z, y: (z - y) ** 2),
        (INNER, X[:, 0], losses.Huber(0.7), lambda z, y: special.huber(0.7, z - y)),
        (INNER, SIGNS, losses.Logistic(), lambda z, y: -special.log_expit(y * z)),
        (INNER, SIGNS > 0, losses.Logistic(), lambda z, y: -special.log_expit(SIGNS * z)),
        (INNER, SIGNS, losses.SquaredHinge(), lambda z, y: np.maximum(1 - y * z, 0) ** 2),
        (INNER, X[:, 0], lambda z, y: abs(z - y) ** 1.5, lambda z, y: abs(z - y) ** 1.5),
        (SCALED, CLASSES, losses.SoftmaxCrossEntropy(), cross_entropy),
        (SCALED, ONE_HOT, losses.SoftmaxCrossEntropy(), cross_entropy),
        (SCALED, ONE_HOT, losses.Squared(), lambda z, y: ((z - y) ** 2).sum(axis=1)),
    ],
)
def test_losses_are_right_also_at_huge_margins(model, y, loss, reference):
    def objective(p):
        return reference(np.array([model.function(p, x) for x in X]), y).mean()

    f = pickle.loads(pickle.dumps(fp.ModelFit(model, X, y, loss)))
    for p in (model.start, 800 * model.start, -800 * model.start):
        assert_allclose(f.value(p), objective(p), rtol=1e-12)
        assert_allclose(f.gradient(p), differences(objective, p), rtol=1e-5, atol=1e-8)


def test_losses_are_finite_at_huge_margins_in_float32():
    def everything(z, y):
        scores = losses.SoftmaxCrossEntropy()(z, 1.0)
        return scores + (losses.Logistic()(z, y) + losses.Huber()(z, y)).sum()

    model = fp.Model(SCALED.function, np.float32([800, -800, 0]))
    value, gradient = fp.ModelFit(model, np.ones((1, 3)), [1], everything).evaluate(model.start)
    assert_allclose(value, 1600 + 800 + np.log(2) + 798.5 + 800.5 + 0.5, rtol=1e-6)
    assert_allclose(gradient, [2, -3, -1.5], rtol=1e-6)
    assert gradient.dtype == np.float32


def test_whole_weights_equal_repeated_samples():
    counts = np.arange(11) % 4
    weighted = fp.ModelFit(INNER, X, SIGNS, sample_weight=counts)
    repeated = fp.ModelFit(INNER, X.repeat(counts, axis=0)[:16], SIGNS.repeat(counts))
    for ours, theirs in zip(*(f.evaluate(INNER.start) for f in (weighted, repeated)), strict=True):
        assert_allclose(ours, theirs, rtol=1e-13)


def test_a_column_of_targets_is_not_broadcast():
    column, flat = (fp.ModelFit(INNER, X, y).value(INNER.start) for y in (SIGNS[:, None], SIGNS))
    assert column == flat


def test_the_data_are_copied():
    data, y = X.copy(), X[:, 0].copy()
    f = fp.ModelFit(INNER, data, y)
    before = f.value(INNER.start)
    data[:], y[:] = 0, 0
    assert f.value(INNER.start) == before


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_many_samples_give_the_same_bits_on_any_number_of_threads(dtype):
    model = fp.models.mlp([5, 30, 11, 2], "leaky_relu", dtype=dtype)
    inputs, y = RNG.standard_normal((3001, 5)), RNG.standard_normal((3001, 2))
    f, p = fp.ModelFit(model, inputs, y), model.params
    value, gradient = f.evaluate(model.start)
    assert gradient.dtype == dtype
    hidden = fp.models.leaky_relu(fp.models.leaky_relu(inputs @ p["W1"]) @ p["W2"])
    residuals = hidden @ p["W3"] - y
    slack = 100 * np.finfo(dtype).eps
    assert_allclose(value, (residuals**2).sum() / 3001, rtol=slack)
    assert_allclose(model.unflatten(gradient)["W3"], 2 * hidden.T @ residuals / 3001, atol=slack)
    for threads in (1, 3):
        with threadpool_limits(threads):
            assert_array_equal(f.gradient(model.start), gradient)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((np.dot, X, SIGNS), TypeError, "model must be a Model"),
        ((INNER, X, SIGNS[1:]), ValueError, "one row for each of the 11 samples"),
        ((INNER, X, X), ValueError, r"y must have shape \(11,\)"),
        ((SCALED, X, SIGNS), ValueError, r"y must have shape \(11, 3\)"),
        ((INNER, X * np.nan, SIGNS), ValueError, "X contains NaN"),
        ((INNER, X, CLASSES, losses.Logistic()), ValueError, "labels -1 and .1, or 0 and 1"),
        ((INNER, X, CLASSES, losses.SoftmaxCrossEntropy()), ValueError, "use Logistic"),
        ((SCALED, X, CLASSES + 1, losses.SoftmaxCrossEntropy()), ValueError, "from 0 to 2"),
        ((SCALED, X, X, losses.SoftmaxCrossEntropy()), ValueError, "probabilities"),
        ((INNER, X, SIGNS, losses.Squared), TypeError, r"write Squared\(\)"),
        ((INNER, X, SIGNS, "squared"), TypeError, "loss must be"),
        ((INNER, X, SIGNS, lambda z, y: z if y else -z), fp.TraceError, "np.where"),
    ],
)
def test_bad_arguments_are_refused_with_the_cause(arguments, error, message):
    with pytest.raises(error, match=message):
        fp.ModelFit(*arguments)


@pytest.mark.parametrize("weights", [-np.ones(11), np.zeros(11), np.ones(3)])
def test_bad_weights_are_refused(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        fp.ModelFit(INNER, X, SIGNS, sample_weight=weights)
