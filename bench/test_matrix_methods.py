"""Every named method on every kind of f, size and precision, beside loops and libraries.

Times are for one iteration, through `Run.advance`. Peers get their indices drawn for them.
"""

import time
import warnings
from functools import partial

import numpy as np
import pytest

import fastprox as fp
from bench import plain_methods as plain
from bench.matrix_problems import SEED, SHAPES, cells, generate, twin
from bench.peers import peer
from bench.timings import median_seconds, peak_megabytes

pytestmark = pytest.mark.full

FULL_GRADIENT = {
    "PG": (fp.ProximalGradient, plain.proximal_gradient),
    "APG": (fp.AcceleratedProximalGradient, plain.accelerated_gradient),
}
COORDINATE = {
    "CG": (lambda _: fp.CoordinateGradient(), plain.coordinate_gradient),
    "ACG": (lambda _: fp.AcceleratedCoordinateGradient(), plain.accelerated_coordinate),
}
STOCHASTIC = {
    "SG": (fp.StochasticGradient, plain.stochastic_gradient),
    "Adam": (fp.Adam, plain.adam),
    "SAGA": (fp.SAGA, plain.saga),
    "SVRG": (fp.SVRG, plain.svrg),
}
_ROUND_SECONDS = 0.004
_LARGEST_TABLE = 2e7


def methods_for(kind):
    coordinate = COORDINATE if kind.endswith(("Quadratic", "LinearFit")) else {}
    return FULL_GRADIENT | coordinate | (STOCHASTIC if kind.endswith("Fit") else {})


def scikit_learn(name, generated, step):
    """Seconds for an iteration of its compiled SG or SAGA, without the fixed cost of `fit`."""
    models, (_, X, y, weight, _) = peer("sklearn.linear_model"), generated
    if name == "SG":
        model = models.SGDClassifier(
            "log_loss", penalty="l1", alpha=weight, learning_rate="constant", eta0=step, tol=None
        )
    else:
        # Its L1 prox is repeated for each step that a coordinate missed, which takes minutes on the
        # widest data. There it gets the cheaper squared norm.
        ratio = float(X.shape[1] <= 10_000)
        model = models.LogisticRegression(
            C=1 / (weight * len(y)), l1_ratio=ratio, solver="saga", tol=0
        )
    seconds, epochs = [], []
    with warnings.catch_warnings(action="ignore"):
        for count in (1, 2 + int(3e5 / X.size)):
            model.set_params(fit_intercept=False, max_iter=count).fit(X, y)
            seconds.append(median_seconds(lambda: model.fit(X, y), 3 if X.size < 1e6 else 1))
            epochs.append(int(np.max(model.n_iter_)))
    # Noise in the shorter fit must not make the peer look faster than half its mean epoch.
    each = (seconds[1] - seconds[0]) / max(epochs[1] - epochs[0], 1)
    return max(each, seconds[1] / epochs[1] / 2) / len(y)


@pytest.mark.parametrize(
    ("cell", "name"),
    [(cell, name) for cell in cells(SHAPES) for name in methods_for(cell.kind)],
    ids=str,
)
def test_an_iteration(benchmark, record, cell, name):
    generated = generate(cell, SEED)
    problem, (ours, loop) = generated.problem, methods_for(cell.kind)[name]
    x0 = np.zeros_like(generated.targets) if problem.size is None else problem.start()
    step = generated.sample_step if name in STOCHASTIC else 1 / (problem.f.lipschitz or 100)
    epoch = {True: x0.size, False: len(generated.targets)}[name in COORDINATE]
    epoch, method = 1 if name in FULL_GRADIENT else epoch, ours(step)

    def start():
        return fp.Run(problem, method, x0=x0, seed=SEED)

    time.sleep(0.12 * (name == "PG"))  # BLAS's threads still spin from making the problem
    run = start().advance(1)
    count = 4 * epoch if epoch < 5000 else epoch
    if name == "Adam":  # its steps touch all of x, so an epoch of a wide problem takes many seconds
        count = epoch = min(epoch, 2 * 10**7 // x0.size)
    while (seconds := median_seconds(partial(run.advance, count), 1)) < _ROUND_SECONDS / 2:
        count = int(count * min(8, _ROUND_SECONDS / seconds))
    benchmark.group = case = f"{name}, an iteration: {cell}"
    benchmark.pedantic(
        lambda run: run.advance(count), setup=lambda: ((start().advance(1),), {}), rounds=3
    )
    record(
        case,
        "fastprox",
        target=1,
        per=count,
        peak_mb=peak_megabytes(lambda: start().advance(epoch)),
    )

    libraries = ["NumPy"] * (cell.kind != "ModelFit") + ["JAX"] * cell.kind.startswith(
        ("dense", "Model")
    )
    if (
        name == "SAGA"
        and len(generated.targets) * x0.size > _LARGEST_TABLE
        and cell.kind != "ModelFit"
    ):
        libraries = []
    initial = problem.objective(x0)
    for library in libraries:
        run_peer = plain.runner(twin(cell, generated, library), loop, step)
        steps = (
            min(count, 200) if library == "NumPy" else count // (1 if name in FULL_GRADIENT else 4)
        )
        indices = np.random.default_rng(SEED).integers(epoch, size=steps, dtype=np.uint32)
        theirs = run_peer(indices)
        record(case, library, per=steps, seconds=median_seconds(lambda: run_peer(indices)))  # noqa: B023
        assert theirs.dtype == x0.dtype
        if name in FULL_GRADIENT:
            gains = [initial - problem.objective(x) for x in (start().advance(steps).x, theirs)]
            assert gains[0] == pytest.approx(gains[1], rel=0.02)
    if name in ("SG", "SAGA") and cell.kind.endswith("LinearFit"):
        record(case, "scikit-learn", seconds=scikit_learn(name, generated, step))
    # Adam takes full steps on rare features, and its first ones add more penalty than they save.
    judge = problem.f.value if name == "Adam" else problem.objective
    assert judge(run.x) < judge(x0)
    time.sleep(0.1 * (name in FULL_GRADIENT and cell.size != "tiny"))  # BLAS's threads still spin
