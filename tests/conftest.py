"""Settings for all tests, and the study's SVM in plain NumPy, to check the library from outside."""

import signal
from importlib import resources
from types import SimpleNamespace

import numpy as np
import pytest

import fastprox as fp


def pytest_configure(config):
    if config.getoption("benchmark_only"):  # which loads this file, but may lack the test extra
        return
    from hypothesis import HealthCheck, settings

    # No deadline, since an example may compile; derandomised, so that a failure repeats.
    quick = {"deadline": None, "derandomize": True, "database": None}
    settings.register_profile("quick", suppress_health_check=list(HealthCheck), **quick)
    settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _ctrl_c_raises():
    """A shell's background job ignores SIGINT, and the tests of Ctrl-C would then run for ever."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def study_svm():
    with (resources.files("fastprox") / "study/data/svm.csv").open() as file:
        table = np.loadtxt(file, delimiter=",", skiprows=1)
    X, y = table[:, :4], table[:, 4]
    n = len(y)
    Q = np.exp(-((X[:, None] - X) ** 2).sum(axis=2) / (2 * 0.5**2)) * np.outer(y, y) / 0.001
    problem = fp.Problem(fp.Quadratic(Q), fp.Conjugate(fp.Hinge(weight=1 / n)))
    return SimpleNamespace(X=X, y=y, n=n, Q=Q, problem=problem)
