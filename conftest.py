"""What to collect, and the benchmarks' options, which pytest reads only from a top conftest."""

from pathlib import Path


def pytest_addoption(parser):
    group = parser.getgroup("fastprox")
    group.addoption("--full", action="store_true", help="add the slow benchmarks and heavy peers")
    group.addoption("--data-dir", type=Path, help="a folder of public data sets for the benchmarks")
    group.addoption("--out", type=Path, help="where results go (default: plots/results)")


def pytest_ignore_collect(collection_path, config):
    """Tests and benchmarks need different extras, so neither imports the other's modules."""
    other = "tests" if config.getoption("benchmark_only") else "bench"
    return collection_path.is_relative_to(config.rootpath / other) or None
