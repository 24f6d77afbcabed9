"""Checks a model's compiled code against the same function in plain NumPy."""

import numpy as np
from numpy.testing import assert_allclose

import fastprox as fp


def normal(seed, **shapes):
    rng = np.random.default_rng(seed)
    return {name: rng.standard_normal(shape) for name, shape in shapes.items()}


def differences(function, x, coordinates=None, step=1e-6):
    """Central differences of a function of a vector."""

    def partial(i):
        move = np.zeros(x.size)
        move[i] = step
        return (function(x + move) - function(x - move)) / (2 * step)

    return np.array([partial(i) for i in (range(x.size) if coordinates is None else coordinates)])


def verify(function, params, X, *, predicts=False, most=150):
    """Values and gradients by tiles of samples, and one step of SG, must be NumPy's."""
    model = fp.Model(function, params)
    x = model.start

    def predict(x):
        p = model.unflatten(x)
        with np.errstate(all="ignore"):
            return np.array([function(p, row) for row in X], float)

    expected = predict(x)
    rng = np.random.default_rng(0)
    y = expected + rng.standard_normal(expected.shape)
    if predicts:
        assert_allclose(model.predict(X), expected, rtol=1e-11, atol=1e-12)

    def objective(x):
        return ((predict(x) - y) ** 2).sum() / len(X)

    f = fp.ModelFit(model, X, y)
    value, gradient = f.evaluate(x)
    assert_allclose(value, objective(x), rtol=1e-10)
    tried = rng.permutation(x.size)[:most]
    slack = 1e-7 * (abs(gradient).max() + value)
    assert_allclose(gradient[tried], differences(objective, x, tried), rtol=1e-6, atol=slack)

    # One sample at a time takes other code, which must agree in every coordinate.
    first = fp.ModelFit(model, X[:1].repeat(len(X), axis=0), y[:1].repeat(len(X), axis=0))
    run = fp.Run(fp.Problem(first), fp.StochasticGradient(1e-3))
    run.state.samples.runner.scratch[:] = np.nan  # nothing may depend on what it held
    run.advance(1)
    assert_allclose((x - run.x) / 1e-3, first.gradient(x), rtol=1e-9, atol=1e-3 * slack)
    assert np.count_nonzero(run.state.x) == np.count_nonzero(run.x), "padding must stay zero"
