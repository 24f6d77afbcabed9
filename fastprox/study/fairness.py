"""Task 2's question on real time: the same iterations, timed under different conditions."""

from __future__ import annotations

import functools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from fastprox.native import Array
from fastprox.run import Run
from fastprox.solve import solve
from fastprox.study import plain_loops
from fastprox.study.problems import svm_problem
from fastprox.study.svm_races import METHODS

LABELS = ("PG", "APG (3)", "CG 1/Q_ii")
#: Each method runs until its relative distance is first this small.
LEVEL = 1e-3

_FIRST_USE = """
import sys, time
import fastprox as fp, numpy as np
from fastprox.study.svm_races import METHODS
problem = fp.Problem(fp.Quadratic(np.load(sys.argv[1])), fp.Conjugate(fp.Hinge(float(sys.argv[2]))))
began = time.perf_counter()
fp.Run(problem, METHODS[sys.argv[3]]).advance(int(sys.argv[4]))
print(time.perf_counter() - began)
"""


def _seconds(work: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return float(np.median(times))


def _first_uses(Q: Array, label: str, count: int) -> tuple[float, float]:
    """A new process's first run: with no compiled code on disk, then with it."""
    with tempfile.TemporaryDirectory() as folder:
        np.save(matrix := Path(folder, "Q.npy"), Q)
        command = [
            sys.executable,
            "-c",
            _FIRST_USE,
            str(matrix),
            str(1 / len(Q)),
            label,
            str(count),
        ]
        paths = os.pathsep.join(sys.path)
        environment = os.environ | {"FASTPROX_CACHE_DIR": folder, "PYTHONPATH": paths}
        cold, cached = (float(subprocess.check_output(command, env=environment)) for _ in range(2))
    return cold, cached


def _conditions(label: str) -> dict[str, Any]:
    problem, method = svm_problem(), METHODS[label]
    f: Any = problem.f
    Q, n, solution = np.array(f.Q), f.size, solve(problem, tol=1e-14).x
    box, ones, start = (-1 / n, 0.0), np.ones(n), np.zeros(n)

    def distance(x: Array) -> float:
        return float(np.linalg.norm(x - solution))

    run = Run(problem, method)
    while distance(run.x) > LEVEL * distance(start):
        run.advance(run.state.iterations_within(1))
    count, plain = run.iterations, plain_loops
    if label == "CG 1/Q_ii":
        loop = functools.partial(plain.coordinate_gradient, Q, ones, box, 1 / Q.diagonal())
    else:
        full = plain.proximal_gradient if label == "PG" else plain.accelerated_gradient
        loop = functools.partial(full, lambda x: Q @ x + ones, box, 1 / f.lipschitz)

    def compiled_and_logged() -> list[float]:
        run = Run(problem, method)
        return [distance(run.advance(1).x) for _ in range(count)]

    cold, cached = _first_uses(Q, label, count)
    seconds = {
        "Compiled": _seconds(lambda: Run(problem, method).advance(count), 5),
        "Compiled, logged every step": _seconds(compiled_and_logged, 1),
        "Compiled, new process": cached,
        "Compiled, first ever use": cold,
        "NumPy loop": _seconds(lambda: loop(start, count), 3),
        "NumPy loop, logged every step": _seconds(lambda: loop(start, count, distance), 3),
    }
    reached = distance(loop(start, count)) / distance(start)
    time.sleep(0.2)  # until BLAS's threads stop spinning
    return {"iterations": count, "seconds": seconds, "numpy_distance": reached}


def fairness() -> dict[str, Any]:
    """Each method's seconds under each condition."""
    return {"level": LEVEL, "methods": {label: _conditions(label) for label in LABELS}}
