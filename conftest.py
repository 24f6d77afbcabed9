"""What to collect, and the benchmarks' options, which pytest reads only from a top conftest."""

from pathlib import Path


def pytest_addoption(parser):
    group = parser.getgroup("fastprox")
    group.addoption("--full", action="store_true", help="add the slow benchmarks and heavy peers")
    # After a space, pytest would look for its configuration in that folder.
    group.addoption("--data-dir", type=Path, help="public data sets, as --data-dir=DIR")
    group.addoption("--out", type=Path, help="where results go, as --out=DIR (plots/results)")


def pytest_ignore_collect(collection_path, config):
    """Tests and benchmarks need different extras, so neither imports the other's modules."""
    other = "tests" if config.getoption("benchmark_only") else "bench"
    return collection_path.is_relative_to(config.rootpath / other) or None
