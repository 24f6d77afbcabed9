import functools

import numpy as np
import pytest
from scipy import optimize, sparse

import fastprox as fp
from fastprox.comparison.fingerprint import fingerprint
from tests.helpers import random_quadratic, run_python

rng = np.random.default_rng(0)
X, y = rng.standard_normal((20, 3)), np.resize([1.0, -1.0], 20)


def changed(array, by):
    array = array.copy()
    array.flat[-1] += by
    return array


def line(parameters, x):
    return x @ parameters["w"]


def own_prox(by):
    weight = 1 + by
    return fp.Separable(lambda v, step: v / (1 + step * weight), lambda x: weight * x * x / 2)


def quadratic(by=0):
    return fp.Quadratic(changed(random_quadratic(3)[0], by), np.ones(3))


PROBLEMS = {
    "Q": lambda by: fp.Problem(quadratic(by)),
    "a far bound": lambda by: fp.Problem(quadratic(), fp.Box(-1e6, 1e6 + by)),
    "conjugate": lambda by: fp.Problem(quadratic(), fp.Conjugate(fp.Hinge(1 + by))),
    "own prox": lambda by: fp.Problem(quadratic(), own_prox(by)),
    "kernel": lambda by: fp.DualSVM(X, y, 0.1, "rbf", gamma=1 + by),
    "dense": lambda by: fp.Problem(fp.LinearFit(changed(X, by), y, fp.losses.Squared())),
    "sparse": lambda by: fp.Problem(
        fp.LinearFit(sparse.csr_array(X), changed(y, by), fp.losses.Squared()), fp.L1(0.1)
    ),
    "model": lambda by: fp.Problem(
        fp.ModelFit(fp.Model(line, {"w": np.ones(3) + by}), X, y, fp.losses.Squared())
    ),
    "python": lambda by: fp.Problem(
        fp.SmoothFunction(lambda x: ((x - 1 - by) ** 2).sum(), lambda x: 2 * (x - 1 - by), size=3)
    ),
}


@pytest.mark.parametrize("kind", PROBLEMS)
def test_changes_with_the_problem_and_not_with_its_caches(kind):
    problem = PROBLEMS[kind](0)
    before = fingerprint(problem)
    assert before != fingerprint(PROBLEMS[kind](1e-9))
    for cached in ("lipschitz", "strong_convexity", "coordinate_lipschitz"):
        getattr(problem.f, cached)
    assert problem.residual(problem.start()) > 0
    assert before == fingerprint(problem) == fingerprint(PROBLEMS[kind](0))


def defined(source, name="solver"):
    namespace = {"__name__": "notebook", "np": np, "optimize": optimize}
    exec(source, namespace)
    return namespace[name]


@pytest.mark.parametrize(
    "source",
    [
        "def solver(n): return n + {}",
        "def solver(n, a={}): return a",
        "A = np.full(2000, {})\ndef solver(n): return optimize.nnls(A, n)",
        "def helper(): return {}\ndef solver(n): return [helper() for _ in n]",
        "OPTIONS = dict(memory={})\ndef solver(n): return OPTIONS",
        "class S:\n def go(self): return {}\ndef solver(n): return S().go()",
        "class S:\n def go(self, n): return self.a\ns = S(); s.a = {}; solver = s.go",
        "import functools\n@functools.cache\ndef h(): return {}\ndef solver(n): return h()",
    ],
)
def test_changes_with_a_users_code(source):
    one, again, two = (fingerprint(fp.BlackBox(defined(source.format(v)))) for v in (1, 1, 2))
    assert one == again != two


def test_changes_with_a_methods_settings_and_step():
    def start(x, problem, step):
        return {"step": step}

    def own(text, step):
        return fp.CustomMethod(start, defined(f"def solver(x, s, f, g): return {text}"), step=step)

    methods = [
        *(own("x", 1), own("x", 2), own("-x", 1)),
        *(fp.ProximalGradient(), fp.ProximalGradient(0.1), fp.AcceleratedProximalGradient(0.1)),
        *(fp.BlackBox(functools.partial(start, step=step)) for step in (1, 2)),
    ]
    assert len(set(map(fingerprint, methods))) == len(methods)
    assert fingerprint(own("x", 1)) == fingerprint(methods[0])


def test_is_the_same_in_another_process():
    code = """
        from tests.comparison.test_fingerprint import PROBLEMS, fingerprint
        print(*(fingerprint(make(0)) for make in PROBLEMS.values()))
    """
    assert run_python(code).split() == [fingerprint(make(0)) for make in PROBLEMS.values()]
