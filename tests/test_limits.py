"""Input past a stated limit is refused before its memory is asked for, even under a cap."""

import sys

import pytest

from tests.helpers import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")

UNDER_A_CAP = """
import resource, psutil, numpy as np, fastprox as fp

def endless(p, x):
    while True:
        x = x * p["w"]

X = np.random.default_rng(0).standard_normal((40_000, 3))
small = fp.Problem(fp.Quadratic(np.eye(2), [1, 1]))
jobs = [
    lambda: fp.Quadratic(np.broadcast_to(1.0, (40_000, 40_000))),
    lambda: fp.DualSVM(X, X[:, 0] > 0, 1e-3, store=True),
    lambda: fp.ModelFit(fp.Model(endless, {"w": 1.0}), X[:, 0], X[:, 1], fp.losses.Squared()),
    lambda: fp.compare(small, fp.ProximalGradient(), tol=0, max_epochs=1e9, record="epoch"),
]
cap = psutil.Process().memory_info().vms + 2**30
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for job in jobs:
    try:
        job()
    except ValueError as error:
        print(error)
"""


def test_a_stored_q_a_traced_model_and_a_curve():
    given, from_data, model, curve = run_python(UNDER_A_CAP, OMP_NUM_THREADS=1).splitlines()
    assert "would not fit in memory" in given
    assert "would not fit in memory" in from_data and "store=False" in from_data
    assert "more than 10000 operations" in model
    assert "holds at most 1000000" in curve
