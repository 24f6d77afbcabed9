"""`fastprox compare`: read a file, race methods on it, and keep the results."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fastprox.commands.dataset import ReadOptions
from fastprox.commands.drawing import RESULTS_NAME, draw_comparison
from fastprox.commands.files import read_dataset
from fastprox.commands.folders import check_folder, new_folder
from fastprox.commands.problems import ProblemOptions, build_problem
from fastprox.comparison import compare
from fastprox.comparison.entrants import short_name
from fastprox.comparison.protocol import DEFAULT_TOL
from fastprox.comparison.table import one_line
from fastprox.comparison.typesetting import require_typst
from fastprox.methods import (
    AcceleratedProximalGradient,
    CoordinateGradient,
    Method,
    ProximalGradient,
)
from fastprox.methods.accelerated_coordinate import AcceleratedCoordinateGradient
from fastprox.methods.variance_reduced import SAGA, SVRG
from fastprox.problem import Problem
from fastprox.result import ConvergenceWarning
from fastprox.routes import fastest_method

METHODS: dict[str, Method] = {
    "pg": ProximalGradient(),
    "apg": AcceleratedProximalGradient(),
    "apg-strong": AcceleratedProximalGradient(momentum="strongly-convex"),
    "apg-restart": AcceleratedProximalGradient(restart=True),
    "cg": CoordinateGradient(),
    "cg-global": CoordinateGradient("global"),
    "acg": AcceleratedCoordinateGradient(),
    "saga": SAGA(),
    "svrg": SVRG(),
}


def race_on_file(
    path: Path,
    reading: ReadOptions,
    modelling: ProblemOptions,
    *,
    methods: Sequence[str],
    out: Path | None,
    overwrite: bool,
    pdf: bool,
    **racing: Any,
) -> None:
    """`racing` holds arguments of `compare`."""
    if pdf:
        require_typst()
    name = f"{path.name.split('.')[0]}-{modelling.kind}"
    folder = out or (Path(name) if overwrite else new_folder(name))
    check_folder(folder, "results*", overwrite)
    dataset = read_dataset(path, reading)
    rows, features = dataset.X.shape
    read = f"{rows} rows, {features} features; {'; '.join(dataset.remarks)}"
    _say(f"Read {path}: {read}")
    problem, choices = build_problem(dataset, modelling)
    _say(*choices, "")
    entrants = _entrants(methods, problem, racing["tol"])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the table says the same
        title = f"{modelling.kind} on {path.name}".encode(errors="replace").decode()
        comparison = compare(problem, entrants, title=title, progress=sys.stderr.isatty(), **racing)
    comparison.problem["data"] = ". ".join([read, *choices])
    try:
        comparison.save(results := folder / RESULTS_NAME)
    finally:
        print(comparison, end="\n\n")
    written = draw_comparison(comparison, folder / results.stem, pdf=pdf)
    _say(f"Wrote {', '.join(file.name for file in (results, *written))} in {folder}")


def _say(*lines: str) -> None:
    print(*map(one_line, lines), sep="\n", flush=True)


def _entrants(names: Sequence[str], problem: Problem, tol: float | None) -> dict[str, Method]:
    entrants = {}
    for name in names:
        if name == "solve":
            entrants[name] = fastest_method(problem, tol or DEFAULT_TOL[problem.start().dtype])
        else:
            entrants[short_name(METHODS[name])] = METHODS[name]
    return entrants
