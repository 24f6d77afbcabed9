"""Fixtures that every benchmark shares, and the saving of their timings."""

import time

import pytest

from bench import speed_figures, timings

_MEASURED = pytest.StashKey[list]()
_PASSED = pytest.StashKey[list]()


def output_folder(config):
    return config.getoption("--out") or config.rootpath / "plots" / "results"


def pytest_collection_modifyitems(config, items):
    """Leave out the slow cases unless asked, so that skips mean missing peers or data."""
    if not config.getoption("--full"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("full")])
        items[:] = [item for item in items if not item.get_closest_marker("full")]


@pytest.fixture(scope="session")
def out(pytestconfig):
    """The folder for this run's results and figures."""
    folder = output_folder(pytestconfig)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@pytest.fixture(scope="session")
def data_dir(pytestconfig):
    """The folder of public data sets."""
    return pytestconfig.getoption("--data-dir") or pytest.skip("needs --data-dir")


@pytest.fixture
def record(request, benchmark):
    """Enter what `benchmark` has just timed into the table of ratios.

    Solvers that share a `case` are compared. Ours is named "fastprox". `target` is the ratio aimed
    at, against the fastest peer or, as a dict, against named peers. `per` divides the time, to give
    that of one iteration, say. `limit` is a target in seconds. Further keywords are kept as notes.
    """

    def enter(case, solver, *, target=None, per=1, seconds=None, **notes):
        benchmark.extra_info.update(case=case, solver=solver, **notes)
        seconds = benchmark.stats.stats.median if seconds is None else seconds
        suite = request.path.stem.removeprefix("test_")
        timing = timings.Timing(suite, case, solver, seconds / per, target, notes)
        request.node.stash.setdefault(_MEASURED, []).append(timing)
        return timing

    return enter


@pytest.fixture
def measure(benchmark, record):
    """Time `function` once it is warm, `record` it, and give its result for the caller to check."""

    def run(function, case, solver, *, budget=0.3, warm_up=None, **keywords):
        time.sleep(0.12)  # until the last solver's BLAS or OpenMP threads stop spinning
        (warm_up or function)()
        rounds = 1
        if not warm_up:
            began = time.perf_counter()
            function()
            rounds = int(min(max(budget / (time.perf_counter() - began), 3), 200))
        benchmark.group = case
        result = benchmark.pedantic(function, rounds=rounds)
        record(case, solver, **keywords)
        return result

    return run


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.when == "call" and report.passed:  # the time of a wrong answer is not kept
        item.config.stash.setdefault(_PASSED, []).extend(item.stash.get(_MEASURED, []))
    return report


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    if measured := config.stash.get(_PASSED, []):
        folder = output_folder(config)
        timings.save(measured, folder)
        speed_figures.draw(folder)
        terminalreporter.section("fastprox beside the fastest peer")
        if cases := timings.cases(measured):
            terminalreporter.write_line(str(timings.table(cases)))
        terminalreporter.write_line(f"\nTimings and figures are in {folder}")
