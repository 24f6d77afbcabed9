import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.linear_model import lasso_path

import fastprox as fp
from tests.linear_models import LOSSES, sample


@pytest.mark.parametrize("columns", [9, 800], ids=["gram", "working sets"])
def test_lasso_path_agrees_with_scikit_learn(columns):
    X, y = sample(columns=columns)
    f = fp.LinearFit(X + 5, y, LOSSES["squared"], intercept=True)
    path = fp.regularisation_path(f, fp.L1(2.0), 12, ratio=0.05, tol=1e-11)
    centred = X - X.mean(axis=0), y - y.mean()
    alphas, expected, _ = lasso_path(*centred, alphas=12, eps=0.05, tol=1e-12, max_iter=10**5)
    assert path.converged
    assert path.strengths == pytest.approx(alphas)
    assert path.coefficients == pytest.approx(expected.T, abs=1e-6)
    assert path.intercepts == pytest.approx(y.mean() - (X + 5).mean(axis=0) @ expected, abs=1e-4)
    for strength, result in zip(path.strengths, path.results, strict=True):
        judged = fp.Problem(f, fp.L1(2 * strength)).certify(result.x)
        assert result.objective == pytest.approx(judged.objective, rel=1e-11)
        assert judged.error < 1e-10


@pytest.mark.parametrize("loss", ["squared", "logistic", "softmax"])
def test_the_critical_strength_is_where_coefficients_appear(loss):
    f = fp.LinearFit(*sample(loss), LOSSES[loss], intercept=True)
    weights = np.tile(np.arange(9.0), f.outputs)
    strength = fp.critical_strength(f, g := fp.ElasticNet(weights, weights))
    path = fp.regularisation_path(f, g, [0.99 * strength, 1.01 * strength, 0], tol=1e-12)
    assert path.coefficients[0, ..., 0].any()
    assert [w[..., 1:].any() for w in path.coefficients] == [False, True, True]


def test_the_critical_strength_of_a_norm_is_the_dual_norm():
    X, y = sample()
    strength = fp.critical_strength(fp.LinearFit(X, y, LOSSES["squared"]), fp.EuclideanNorm())
    assert strength == pytest.approx(np.linalg.norm(2 * X.T @ y / len(y)))


def test_a_ridge_needs_its_strengths():
    with pytest.raises(ValueError, match="give strengths"):
        fp.regularisation_path(fp.LinearFit(*sample(), LOSSES["squared"]), fp.SquaredNorm())


def test_a_path_that_falls_short_warns_once():
    f = fp.LinearFit(*sample("logistic"), LOSSES["logistic"])
    with pytest.warns(fp.ConvergenceWarning, match="of 5 solves fell short") as caught:
        assert not fp.regularisation_path(f, fp.L1(), 5, max_iterations=1).converged
    assert len(caught) == 1


def test_plot_draws_each_coefficient_and_keeps_names_as_text(tmp_path):
    path = fp.regularisation_path(fp.LinearFit(*sample(), LOSSES["squared"]), fp.L1(), 20)
    ax = Figure().add_subplot()
    path.plot(ax, names=[rf"_$\bad{j}$" for j in range(9)]).savefig(tmp_path / "path.png")
    assert len(ax.lines) == 9
    largest = abs(path.coefficients).max(axis=0).argmax()
    assert ax.get_legend().get_texts()[0].get_text() == rf"_$\bad{largest}$"


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("g", [fp.L1(2.0), fp.ElasticNet(1.0, 0.5)], ids=repr)
def test_a_wide_path_is_certified_on_all_features(g, intercept):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((40, 3000)) + rng.standard_normal((40, 1)) + 100 * intercept
    y = X[:, :9] @ rng.standard_normal(9) + rng.standard_normal(40)
    f = fp.LinearFit(X, y, fp.losses.Squared(), intercept=intercept)
    path = fp.regularisation_path(f, g, 12, ratio=0.01, tol=1e-8)
    for strength, result in zip(path.strengths, path.results, strict=True):
        certificate = fp.Problem(f, strength * g).certify(result.x)
        assert certificate.error <= 2e-8
        assert certificate.objective == pytest.approx(result.objective, rel=1e-10)
