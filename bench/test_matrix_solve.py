"""`solve` and `Model.predict` on generated problems, beside SciPy and plain NumPy."""

import itertools
import time
from functools import partial

import numpy as np
import pytest
from scipy import optimize

import fastprox as fp
from bench import plain_methods as plain
from bench.matrix_problems import SEED, SHAPES, cells, generate, twin
from bench.timings import median_seconds, peak_megabytes

pytestmark = pytest.mark.full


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
    """To an objective gap of 1e-8, or 1e-4 in float32. A peer that gives up is timed so far.

    The peers are told the objective at which to stop, and `solve` the residual that goes with it.
    """
    generated = generate(cell, SEED)
    problem, gap = generated.problem, {"float64": 1e-8, "float32": 1e-4}[cell.dtype]
    best = fp.solve(problem, tol=gap / 10, warn=False)
    stop, run = best.objective + gap * abs(best.objective), fp.Run(problem, best.method)
    while problem.objective(run.x) > stop:
        run.advance(1 + run.iterations // 20)
    tol = problem.certify(run.x).error
    while fp.solve(problem, tol=tol).objective > stop:
        tol /= 1.5
    benchmark.group = case = f"solve: {cell}"
    time.sleep(0.12)
    assert benchmark.pedantic(lambda: fp.solve(problem, tol=tol), rounds=3).objective <= stop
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


@pytest.mark.parametrize("cell", [c for c in cells(SHAPES) if c.conditioning == "badly"], ids=str)
def test_lbfgs(benchmark, record, cell):
    """With no g, for each gradient of 15 iterations. SciPy is lent our own kernels for f."""
    generated = generate(cell, SEED)
    problem = fp.Problem(f := generated.problem.f)
    x0 = np.zeros_like(generated.targets) if problem.size is None else problem.start()

    def ours():
        return fp.Run(problem, fp.LBFGS(), x0=x0).advance(15)

    def theirs():
        options = {"maxiter": 15, "maxcor": 20, "ftol": 0, "gtol": 0}
        evaluate = lambda x: f.evaluate(x.astype(x0.dtype))  # noqa: E731
        return optimize.minimize(evaluate, x0, jac=True, method="L-BFGS-B", options=options)

    benchmark.group = case = f"LBFGS, a gradient: {cell}"
    time.sleep(0.12)
    run = benchmark.pedantic(ours, rounds=3, warmup_rounds=1)
    record(case, "fastprox", target=1, per=run.epochs, peak_mb=peak_megabytes(ours))
    found, initial = theirs(), problem.objective(x0)
    record(case, "L-BFGS-B", per=found.nfev, seconds=median_seconds(theirs))
    assert initial - problem.objective(run.x) > 0.5 * (initial - found.fun) > 0


@pytest.mark.parametrize("solver", ["fastprox", "NumPy"])
@pytest.mark.parametrize("cell", [c for c in cells(["ModelFit"]) if c[-1] == "well"], ids=str)
def test_predict(measure, cell, solver):
    problem, X, *_ = generate(cell, SEED)
    model, x = problem.f.model, problem.start()
    W1, b1, W2, b2, W3, b3 = model.params.values()
    ways = {
        "fastprox": lambda: model.predict(X, x),
        "NumPy": lambda: np.tanh(np.tanh(X @ W1 + b1) @ W2 + b2) @ W3 + b3,
    }
    notes = {"target": 1, "peak_mb": peak_megabytes(ways[solver])}
    found = measure(ways[solver], f"Model.predict: {cell}", solver, budget=0.03, **notes)
    other = ways["NumPy" if solver == "fastprox" else "fastprox"]()
    np.testing.assert_allclose(found.ravel(), other.ravel(), atol=1e-5)
