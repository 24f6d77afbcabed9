"""What several test modules need."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]


def random_quadratic(n, seed=0, rank=None, dtype=np.float64):
    """A positive semidefinite Q with an uneven diagonal, and a q."""
    rng = np.random.default_rng(seed)
    factor = rng.standard_normal((n, rank or 2 * n)) * rng.uniform(0.5, 2, (n, 1))
    return (factor @ factor.T / n).astype(dtype), rng.standard_normal(n).astype(dtype)


def start_python(code, cwd=None, **environment):
    """A new interpreter that runs `code` with this checkout importable."""
    return subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=os.environ | {"PYTHONPATH": str(ROOT)} | {k: str(v) for k, v in environment.items()},
        cwd=cwd,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def output_of(process):
    """What a process printed, once it has ended well."""
    output, _ = process.communicate(timeout=600)
    assert process.returncode == 0, output
    return output.strip()


def run_python(code, cwd=None, **environment):
    return output_of(start_python(code, cwd, **environment))
