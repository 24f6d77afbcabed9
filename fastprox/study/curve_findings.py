"""The numbers and verdicts of Tasks 3 to 6, for report.typ to quote."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fastprox.study.readings import Runs
from fastprox.study.wording import duration, listed, number, relative

_NEAR_ROUNDING = 1e4  # an error within this many rounding errors is at the precision's limit


def _runs(results: dict[str, Any]) -> dict[str, Runs]:
    return {label: Runs(saved) for label, saved in results["runs"].items()}


def _table(runs: dict[str, Runs], *columns: tuple[int, str]) -> list[list[str]]:
    names = {"distance": "Distance", "loss": "Mean loss", "seconds": "Time"}

    def cell(run: Runs, epoch: int, measure: str) -> str:
        if epoch not in run.epochs:
            return ""
        return (
            duration(run.median(epoch, measure))
            if measure == "seconds"
            else run.spread(epoch, measure)
        )

    def broken(text: str) -> str:
        return text.replace(" (", "\n(") if len(text) > 30 else text

    head = ["", *(f"{names[measure]}, {epoch} epochs" for epoch, measure in columns)]
    return [head] + [
        [label, *(broken(cell(run, *c)) for c in columns)] for label, run in runs.items()
    ]


def _closer(distance: float, other: float) -> str:
    return relative(distance, other, "closer than", "further away than", "about as close as")


def _lower(loss: float, other: float) -> str:
    return relative(loss, other, "lower than", "higher than", "about the same as")


def gradient_descent(results: dict[str, Any]) -> dict[str, Any]:
    run, facts = _runs(results)["GD"], results["facts"]
    rises = np.diff(run.table("loss")) > 1e-5 * facts["best_loss"]
    return {
        "seeds": run.seeds,
        "lipschitz": number(facts["lipschitz"], 5),
        "distance": [number(run.median(epoch)) for epoch in (0, 200)],
        "loss": [number(run.median(epoch, "loss"), 7) for epoch in (0, 200)],
        "best_loss": number(facts["best_loss"], 7),
        "monotone": not rises.any(),
    }


def constant_steps(results: dict[str, Any]) -> dict[str, Any]:
    runs = _runs(results)
    long, short = runs.values()
    means = [float(run.table("distance")[:, run.epochs >= 50].mean()) for run in (long, short)]
    return {
        "table": _table(runs, (50, "distance"), (200, "distance"), (200, "loss")),
        "distance": [run.spread(50) for run in (long, short)],
        "longer": _closer(long.typical(150, 200), long.typical(25, 75)),
        "longer_helps": long.typical(150, 200) < long.typical(25, 75) / 1.25,
        "mean": list(map(number, means)),
        "shorter": _closer(means[1], means[0]),
        "exponent": number(math.log(means[0] / means[1], 100)),
        "arrival": [
            int(r.epochs[np.argmax(np.median(r.table("distance"), 0) < 2 * m)])
            for r, m in zip((long, short), means, strict=True)
        ],
        "noise": number(results["facts"]["gradient_noise"]),
    }


def decaying_steps(results: dict[str, Any]) -> dict[str, Any]:
    runs = _runs(results)
    fast, slow = runs.values()
    return {
        "table": _table(runs, (100, "distance"), (200, "distance"), (200, "loss")),
        "first": [run.spread(100) for run in (fast, slow)],
        "second": [number(run.median(200), 3) for run in (fast, slow)],
        "change": [
            f"{100 * (run.median(200) / run.median(100) - 1):+.0f}%".replace("-", "\N{MINUS SIGN}")
            for run in (fast, slow)
        ],
        "best": min(runs, key=lambda label: runs[label].median(200)).split()[-1],
        "slower": _closer(slow.median(200), fast.median(200)),
        "mu": number(results["facts"]["mu"]),
        "rate": [number(results["facts"]["mu"] * 0.01 / decay) for decay in (0.1, 0.01)],
    }


def exact_model(results: dict[str, Any]) -> dict[str, Any]:
    runs, facts = _runs(results), results["facts"]
    found: dict[str, Any] = {}
    for name in ("float32", "float64"):
        run, eps = runs[f"SG, {name}"], float(np.finfo(name).eps)
        found[name] = {
            "distance": [number(run.median(epoch)) for epoch in (100, 200)],
            "loss": number(run.median(100, "loss")),
            "eps": number(eps),
            "stalled": run.median(200) > run.median(100) / 3
            and run.median(100) < _NEAR_ROUNDING * eps,
            "further": _closer(run.median(200), run.median(100)),
        }
    sg, gd = runs["SG, float32"], runs["GD, float32"]
    return found | {
        "table": _table(
            runs, (100, "distance"), (100, "loss"), (200, "distance"), (100, "seconds")
        ),
        "best": "SG" if sg.median(100) < gd.median(100) else "GD",
        "gd": [number(gd.median(100)), number(gd.median(100, "loss"))],
        "times": [duration(run.median(100, "seconds")) for run in (sg, gd)],
        "limit": number(2 / facts["lipschitz"], 3),
        "condition": number(facts["lipschitz"] / facts["mu"]),
        "noise": number(facts["gradient_noise"]),
    }


def network(results: dict[str, Any]) -> dict[str, Any]:
    runs = _runs(results)
    gd, sg = runs["GD"], runs["SG"]
    late = gd.table("loss")[:, 50:]
    with np.errstate(invalid="ignore"):
        rises = float(np.mean(~(np.diff(late) <= 0)))
    early, later = sg.typical(80, 100, "loss"), sg.typical(180, 200, "loss")
    return {
        "size": number(results["facts"]["size"], 6),
        "seeds": gd.seeds,
        "table": _table(runs, (0, "loss"), (100, "loss"), (200, "loss"), (100, "seconds")),
        "gd": gd.spread(100, "loss"),
        "rises": f"{100 * rises:.0f}%",
        "diverged": int(np.isinf(gd.at(100, "loss")).sum()),
        "converges": rises < 0.05,
        "sg": [sg.spread(epoch, "loss") for epoch in (100, 200)],
        "versus": _lower(sg.median(100, "loss"), gd.median(100, "loss")),
        "longer": _lower(later, early),
        "improves": later < early / 1.25,
    }


def adam_and_batches(results: dict[str, Any]) -> dict[str, Any]:
    runs = _runs(results)
    loss = {label: run.typical(80, 100, "loss") for label, run in runs.items()}
    time = {label: run.median(100, "seconds") for label, run in runs.items()}
    return {
        "table": _table(runs, (10, "loss"), (100, "loss"), (100, "seconds")),
        "order": listed([f"{number(loss[k])} ({k})" for k in sorted(loss, key=loss.__getitem__)]),
        "adam": _lower(loss["Adam"], loss["SG"]),
        "adam_batched": _lower(loss["Adam, batch 32"], loss["SG, batch 32"]),
        "batch_time": relative(
            time["Adam, batch 32"], time["Adam"], "shorter", "longer", "about as long"
        ),
    }


def batches_and_shuffling(results: dict[str, Any]) -> dict[str, Any]:
    runs = _runs(results)
    floor = {label: run.typical(150, 200) for label, run in runs.items()}
    return {
        "table": _table(runs, (10, "distance"), (200, "distance"), (200, "seconds")),
        "batch": _closer(floor["batch 20, random"], floor["batch 1, random"]),
        "shuffle": [
            _closer(floor[f"batch {k}, shuffle"], floor[f"batch {k}, random"]) for k in (1, 20)
        ],
    }


def variance_reduction(results: dict[str, Any]) -> dict[str, Any]:
    runs = _runs(results)
    return {
        "table": _table(runs, (10, "distance"), (50, "distance"), (50, "seconds")),
        "distance": {label: number(run.median(50)) for label, run in runs.items()},
        "cured": max(runs[k].median(50) for k in ("SAGA", "SVRG")) < 1e-4 * runs["SG"].median(50),
    }
