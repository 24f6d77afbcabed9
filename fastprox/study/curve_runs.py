"""Tasks 3 to 6 and the closing remark: stochastic gradient on the curve, from many starts."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastprox.methods import Method, ProximalGradient
from fastprox.methods.stochastic import Adam, StochasticGradient
from fastprox.methods.variance_reduced import SAGA, SVRG
from fastprox.result import Status
from fastprox.run import Run
from fastprox.study.problems import PLOT_GRID, CurveFit

POLYNOMIAL_SEEDS, NETWORK_SEEDS = 21, 5
_STOPS = (50, 100, 200)
_EPOCHS = (0, 1, 2, 3, 4, 6, 8, *range(10, 201, 5))


def _one_run(fit: CurveFit, method: Method, marks: list[int], seed: int) -> dict[str, Any]:
    """One run, resumed from mark to mark, as the assignment's "run longer" asks."""
    run = Run(fit.problem, method, x0=fit.start(seed), seed=seed)
    losses, distances, seconds, curves = [], [], [], {}
    for mark in marks:
        run.advance_within(run.state.iterations_within(mark - run.epochs))
        x, alive = run.x, run.status != Status.DIVERGED
        loss = fit.problem.objective(x) if alive else np.inf
        losses.append(loss if np.isfinite(loss) else np.inf)
        distances.append(fit.distance(x) if alive else np.inf)
        seconds.append(run.seconds)
        if mark in _STOPS and alive:
            curves[str(mark)] = fit.predict(x, PLOT_GRID).round(5)
    return {"loss": losses, "distance": distances, "seconds": seconds, "curves": curves}


@np.errstate(all="ignore")  # a run may diverge, which is a result like any other
def _runs(fit: CurveFit, method: Method, epochs: int, every_epoch: bool = False) -> dict[str, Any]:
    """Each measure as a table of seeds by epochs, and each seed's fitted curves."""
    marks = list(range(epochs + 1)) if every_epoch else [e for e in _EPOCHS if e <= epochs]
    seeds = POLYNOMIAL_SEEDS if fit.order else NETWORK_SEEDS
    runs = [_one_run(fit, method, marks, seed) for seed in range(seeds)]
    return {"epochs": marks} | {name: [run[name] for run in runs] for name in runs[0]}


def _facts(fit: CurveFit) -> dict[str, Any]:
    return {
        "size": fit.problem.size,
        "lipschitz": fit.lipschitz,
        "mu": fit.mu,
        "best_loss": fit.problem.objective(fit.solution),
        "gradient_noise": fit.gradient_noise,
    }


def gradient_descent() -> dict[str, Any]:
    """The run that the assignment starts from: GD on the order-2 model, in its float32."""
    fit = CurveFit(order=2, dtype=np.float32)
    runs = {"GD": _runs(fit, ProximalGradient(1 / fit.lipschitz), 200)}
    return {"runs": runs, "facts": _facts(fit)}


def constant_steps() -> dict[str, Any]:
    """Task 3."""
    fit = CurveFit(order=2)
    runs = {f"step {step}": _runs(fit, StochasticGradient(step), 200) for step in (0.01, 0.0001)}
    return {"runs": runs, "facts": _facts(fit)}


def decaying_steps() -> dict[str, Any]:
    """Task 4."""
    fit = CurveFit(order=2)
    runs = {f"decay {d}": _runs(fit, StochasticGradient(0.01, decay=d), 200) for d in (0.1, 0.01)}
    return {"runs": runs, "facts": _facts(fit)}


def exact_model() -> dict[str, Any]:
    """Task 5, in both precisions."""
    runs = {}
    for dtype in (np.float32, np.float64):
        fit = CurveFit(order=5, dtype=dtype)
        runs[f"SG, {dtype.__name__}"] = _runs(fit, StochasticGradient(0.001), 200)
        runs[f"GD, {dtype.__name__}"] = _runs(fit, ProximalGradient(0.009), 100)
    return {"runs": runs, "facts": _facts(fit)}


def network() -> dict[str, Any]:
    """Task 6."""
    fit = CurveFit(order=None, dtype=np.float32)
    runs = {
        "GD": _runs(fit, ProximalGradient(0.02), 100, every_epoch=True),
        "SG": _runs(fit, StochasticGradient(0.001), 200),
    }
    return {"runs": runs, "facts": {"size": fit.problem.size}}


def adam_and_batches() -> dict[str, Any]:
    """The closing remark, on the network, with every step at 0.001."""
    fit = CurveFit(order=None, dtype=np.float32)
    methods = {
        "SG": StochasticGradient(0.001),
        "SG, batch 32": StochasticGradient(0.001, batch_size=32),
        "Adam": Adam(0.001),
        "Adam, batch 32": Adam(0.001, batch_size=32),
    }
    return {"runs": {label: _runs(fit, method, 100) for label, method in methods.items()}}


def batches_and_shuffling() -> dict[str, Any]:
    """The closing remark, on the order-2 model, where sampling noise sets the accuracy."""
    fit = CurveFit(order=2)
    methods = {
        f"batch {size}, {sampling}": StochasticGradient(step, batch_size=size, sampling=sampling)  # type: ignore[arg-type]
        for size, step in ((1, 0.001), (20, 0.001))
        for sampling in ("random", "shuffle")
    }
    return {"runs": {label: _runs(fit, method, 200) for label, method in methods.items()}}


def variance_reduction() -> dict[str, Any]:
    """The cure for the noise floor of Tasks 3 and 4, at Task 3's longer step."""
    fit = CurveFit(order=2)
    methods = {"SG": StochasticGradient(0.01), "SAGA": SAGA(0.01), "SVRG": SVRG(0.01)}
    return {"runs": {label: _runs(fit, m, 50, every_epoch=True) for label, m in methods.items()}}
