"""Users' own terms."""

import math
import pickle

import numpy as np
import pytest

import fastprox as fp
from tests.helpers import run_python
from tests.proximal.catalogue import WEIGHTS, N, users_l1

A = np.random.default_rng(0).normal(size=(2 * N, N))
F = fp.Quadratic(A.T @ A / N, 2 * A[0])


@pytest.mark.parametrize(
    "method", [fp.ProximalGradient(), fp.AcceleratedProximalGradient(), fp.CoordinateGradient()]
)
def test_it_runs_in_each_method_and_pickles(method):
    run = fp.Run(fp.Problem(F, users_l1(WEIGHTS)), method).advance(20)
    x = pickle.loads(pickle.dumps(run)).advance(20_000).x
    np.testing.assert_array_equal(x, run.advance(20_000).x)
    assert 0 < np.count_nonzero(x) < N
    gradient = F.Q @ x + F.q
    np.testing.assert_allclose(-gradient, (x - gradient).clip(-WEIGHTS, WEIGHTS), atol=1e-10)


SCRIPT = """
import fastprox as fp
for LEVEL in {}:
    print(fp.Separable(lambda v, step: max(v, LEVEL), lambda x: 0.0).prox([0.0], 1.0)[0])
"""


def test_a_new_process_loads_no_stale_code():
    exec(SCRIPT.format([1.0]), {})
    assert run_python(SCRIPT.format([2.0, 1.0])).split() == ["2.0", "1.0"]


def test_a_term_holds_the_values_of_the_moment_it_was_made():
    levels = np.array([1.0])

    def make():
        return fp.Separable(lambda v, step: max(v, floor()), lambda x: 0.0)

    def floor():
        return levels[0]

    first = make()
    levels[0] = 2.0
    second = make()

    def floor():  # noqa: F811
        return -levels[0]

    terms = (first, second, make(), pickle.loads(pickle.dumps(first)))
    assert [g.prox([-9.0], 1.0)[0] for g in terms] == [1, 2, -2, 1]


def test_parameters_go_by_name_and_the_conjugate_is_optional():
    g = fp.Separable(
        lambda v, step, low, high: min(max(v, low), high),
        lambda x, low, high: 0 if low <= x <= high else math.inf,
        high=[0.1, 2.0],
        low=-math.inf,
    )
    x = g.prox(np.float32([5, 5]), 1.0)
    assert x.tolist() == [np.float32(0.1), 2]
    assert g.value(x) == 0
    assert not g.has_conjugate
    np.testing.assert_allclose(fp.Conjugate(g).prox([5, -5], 2.0), [4.8, 0])
    with pytest.raises(ValueError, match="give Separable a conjugate function"):
        fp.Conjugate(g).value([1, 1])


@pytest.mark.parametrize(
    ("prox", "cause"),
    [
        (3, "prox must be a plain Python function"),
        (max, "prox must be a plain Python function"),
        (lambda v: v, r"prox must take the arguments \(v, step\)"),
        (lambda v, step, weight: v, r"got \(v, step, weight\)"),
        (lambda v, step: v.nonsense, "prox could not be compiled"),
        (lambda v, step: v if v > 0 else None, "must return a number on every path"),
    ],
)
def test_faults_are_named_before_any_run(prox, cause):
    with pytest.raises(TypeError, match=cause):
        fp.Separable(prox, lambda x: 0.0)


def test_a_term_in_plain_python_needs_no_kernel():
    class Mean:
        def prox(self, v, step, out):
            out[:] = v.mean()

        def value(self, x, slack):
            return 0.0 if np.ptp(x) == 0 else np.inf

    class Consensus(fp.proximal.Proximable):
        has_conjugate = False

        def compile(self, size, dtype):
            return Mean()

    assert Consensus().prox([1, 3], 1.0).tolist() == [2, 2]
    x = fp.solve(fp.Problem(F, Consensus())).x
    np.testing.assert_allclose(x, -F.q.sum() / F.Q.sum(), rtol=1e-6)
    with pytest.raises(TypeError, match="Scaled needs a g that compiles to a Struct"):
        (2 * Consensus()).value([1, 1])
