"""Options of the benchmarks. Pytest reads options only from a conftest at the top."""

from pathlib import Path


def pytest_addoption(parser):
    group = parser.getgroup("fastprox")
    group.addoption("--full", action="store_true", help="add the slow benchmarks and heavy peers")
    group.addoption("--data-dir", type=Path, help="a folder of public data sets for the benchmarks")
    group.addoption("--out", type=Path, help="where results go (default: plots/results)")
