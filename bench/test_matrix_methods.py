"""Every named method on every kind of f, size and precision, beside loops and libraries.

Times are for one iteration, through `Run.advance`. Peers get their indices drawn for them. Each
run of this module draws new data; FASTPROX_BENCH_SEED fixes them.
"""

import itertools
import os
import time
import warnings
from functools import partial

import numpy as np
import pytest
from scipy import optimize

import fastprox as fp
from bench import plain_methods as plain
from bench.matrix_problems import SHAPES, cells, generate, twin
from bench.peers import peer
from bench.timings import peak_megabytes

pytestmark = pytest.mark.full

SEED = int(os.environ.get("FASTPROX_BENCH_SEED", time.time_ns() % 10**6))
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


def median_seconds(work, rounds=3):
    times = []
    for _ in range(rounds):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return float(np.median(times))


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
    assert problem.objective(run.x) < initial
    time.sleep(0.1 * (name in FULL_GRADIENT and cell.size != "tiny"))  # BLAS's threads still spin


def split_lbfgsb(cell, generated):
    """L-BFGS-B on the positive and negative parts of x, as a function of the iterations."""
    numpy_twin, weight = twin(cell, generated, "NumPy"), generated.weight
    n, q = numpy_twin.start.size, generated.targets

    def value_and_gradient(parts):
        x = parts[:n] - parts[n:]
        gradient = numpy_twin.gradient(x.astype(q.dtype))
        return x @ (gradient + q) / 2 + weight * parts.sum(), np.r_[
            weight + gradient, weight - gradient
        ]

    def run(stop):
        def callback(intermediate_result):
            if intermediate_result.fun <= stop:
                raise StopIteration

        options = {"ftol": 0, "gtol": 0, "maxiter": 300 if n > 5000 else 3000}
        bounds = optimize.Bounds(np.zeros(2 * n), np.inf)
        optimize.minimize(
            value_and_gradient,
            np.zeros(2 * n),
            jac=True,
            bounds=bounds,
            options=options,
            callback=callback,
        )

    return run


def restarted_apg(cell, generated):
    """FISTA with restarts in NumPy, given L for nothing, until the objective falls to `stop`."""
    numpy_twin, q = twin(cell, generated, "NumPy"), generated.targets
    step = 1 / generated.problem.f.lipschitz

    def run(stop):
        state, advance = plain.accelerated_gradient(numpy_twin, step)
        last = np.inf
        for k in itertools.count(1):
            state = advance(state, None)
            if k % 10 == 0:
                x = state[0]
                value = x @ (numpy_twin.gradient(x) + q) / 2 + generated.weight * abs(x).sum()
                if value <= stop or k >= 3000:
                    return
                state, last = (x, x, x.dtype.type(1)) if value > last else state, value

    return run


@pytest.mark.parametrize("cell", cells(["dense Quadratic", "sparse Quadratic"]), ids=str)
def test_solve(benchmark, record, cell):
    """To an objective gap of 1e-8, or 1e-4 in float32. A peer that gives up is timed so far."""
    generated = generate(cell, SEED)
    problem, gap = generated.problem, {"float64": 1e-8, "float32": 1e-4}[cell.dtype]
    best = fp.solve(problem, tol=1e-12, warn=False).objective
    stop = best + gap * abs(best)
    tol = next(t for t in 10.0 ** -np.arange(1, 13) if fp.solve(problem, tol=t).objective <= stop)
    benchmark.group = case = f"solve: {cell}"
    time.sleep(0.12)
    assert benchmark.pedantic(lambda: fp.solve(problem, tol=tol), rounds=5).objective <= stop
    record(case, "fastprox", target=1, peak_mb=peak_megabytes(lambda: fp.solve(problem, tol=tol)))
    peers = {"NumPy APG": restarted_apg} | (
        {"L-BFGS-B": split_lbfgsb} if problem.size < 50_000 else {}
    )
    for name, prepare in peers.items():
        run = prepare(cell, generated)
        record(
            case, name, seconds=median_seconds(partial(run, stop), 3 if cell.size == "tiny" else 1)
        )
    time.sleep(0.1)
