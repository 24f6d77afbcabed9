"""L-BFGS against known minimisers and SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import fastprox as fp

ROSENBROCK = fp.Problem(fp.SmoothFunction(optimize.rosen, optimize.rosen_der, size=6))


def test_it_needs_no_more_gradients_than_scipys():
    theirs = optimize.minimize(
        optimize.rosen, np.zeros(6), jac=optimize.rosen_der, method="L-BFGS-B", tol=1e-14
    )
    run = fp.Run(ROSENBROCK, fp.LBFGS())
    while run.epochs < 1.5 * theirs.nfev:
        before = ROSENBROCK.objective(run.x)
        assert ROSENBROCK.objective(run.advance(1).x) <= before + 1e-20
    assert_allclose(run.x, 1, atol=1e-7)


def test_it_backs_away_from_where_f_is_undefined():
    f = fp.SmoothFunction(lambda x: 1e3 + np.sum(x - np.log(x)), lambda x: 1 - 1 / x)
    assert_allclose(fp.solve(fp.Problem(f), fp.LBFGS(), x0=[50.0, 1e-3]).x, 1, rtol=1e-7)


@pytest.mark.parametrize("unit", [1e-4, 1.0, 1e3])
def test_solve_fits_parameters_of_very_different_sizes(unit):
    """Along the valley, the gradient is 1e-9 of that at the start: no sign of a solution."""
    x = np.linspace(80, 760, 14) * unit
    y = 240 * (1 - np.exp(-5.5e-4 / unit * x)) + 0.1 * np.cos(np.arange(14))
    start = [500, 1e-4 / unit]
    model = fp.Model(lambda b, x: b[0] * (1 - np.exp(-b[1] * x)), start)
    expected = optimize.least_squares(
        lambda b: model.function(b, x) - y, start, x_scale=start, xtol=1e-15, ftol=1e-15, gtol=None
    )
    result = fp.solve(fp.Problem(fp.ModelFit(model, x, y)))
    assert result.converged
    assert_allclose(result.x, expected.x, rtol=1e-4)


def test_every_budget_ends():
    assert fp.solve(ROSENBROCK, fp.LBFGS(), tol=0, max_epochs=3, warn=False).status == "max_epochs"
    kinked = fp.Problem(
        fp.SmoothFunction(lambda x: abs(x - 0.1).sum(), lambda x: 2.0 * (x > 0.1) - 1)
    )
    assert fp.solve(kinked, fp.LBFGS(), x0=[1.0, 2.0], warn=False).status == "stalled"


def test_a_g_is_refused():
    with pytest.raises(fp.NotApplicableError, match="takes no g"):
        fp.Run(fp.Problem(ROSENBROCK.f, fp.L1()), fp.LBFGS())
