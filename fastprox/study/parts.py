"""The parts of the study, and the file in which each keeps its results."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from fastprox.comparison.environment import environment
from fastprox.comparison.storage import plain, read_json, write_json
from fastprox.study import curve_runs, fairness, svm_races

_FORMAT: dict[str, Any] = {"kind": "study", "version": 1}
INDEX = "study.json"


class Part(NamedTuple):
    run: Callable[[], dict[str, Any]]
    #: A module that it needs beyond the core, and whether it is too slow for a default run.
    needs: str | None = None
    slow: bool = False


PARTS = {
    "task2-svm": Part(svm_races.main_race),
    "task2-polynomial-kernel": Part(svm_races.polynomial_race),
    "task2-fairness": Part(fairness.fairness),
    "task2-breast-cancer": Part(svm_races.breast_cancer_race, needs="sklearn"),
    "task2-digits": Part(svm_races.digits_race, needs="sklearn"),
    "task2-large": Part(svm_races.large_race, slow=True),
    "start-gradient-descent": Part(curve_runs.gradient_descent),
    "task3-constant-steps": Part(curve_runs.constant_steps),
    "task4-decaying-steps": Part(curve_runs.decaying_steps),
    "task5-exact-model": Part(curve_runs.exact_model),
    "task6-network": Part(curve_runs.network),
    "remark-adam": Part(curve_runs.adam_and_batches),
    "remark-shuffling": Part(curve_runs.batches_and_shuffling),
    "variance-reduction": Part(curve_runs.variance_reduction),
}
#: The report cannot be written without these.
REQUIRED = frozenset(name for name, part in PARTS.items() if not (part.needs or part.slow))


def is_available(name: str) -> bool:
    """Whether what a part needs is installed."""
    needs = PARTS[name].needs
    return needs is None or importlib.util.find_spec(needs) is not None


def run_part(name: str, out: Path) -> dict[str, Any]:
    """Run one part and save its results. It gives them as loading would."""
    results = plain(PARTS[name].run())
    write_json(out / f"{name}.json", results, **_FORMAT)
    return results


def load_part(name: str, out: Path) -> dict[str, Any]:
    return read_json(out / f"{name}.json", **_FORMAT)


def save_index(names: list[str], out: Path) -> None:
    """Note which parts one run made, so that a report never takes in those of an older run."""
    write_json(out / INDEX, {"parts": names, "environment": environment()}, **_FORMAT)


def load_index(out: Path) -> dict[str, Any]:
    index = read_json(out / INDEX, **_FORMAT)
    if unknown := set(index.get("parts", ["(none)"])) - PARTS.keys():
        raise ValueError(
            f"{out / INDEX} names parts that the study does not have: {sorted(unknown)}"
        )
    return index
