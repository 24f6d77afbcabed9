"""The study: each part's results and figures, the report, and the race's methods one by one."""

import pytest

import fastprox as fp
from bench.peers import peer
from fastprox.study import parts, report
from fastprox.study.problems import svm_problem
from fastprox.study.readings import Runs
from fastprox.study.svm_races import EXTRA_METHODS, METHODS

#: Bounds on the median at the end of some runs, from plain NumPy loops.
EXPECTED = {
    "start-gradient-descent": ("GD", "distance", 0, 1e-4),
    "task3-constant-steps": ("step 0.0001", "distance", 0.021, 0.074),
    "task4-decaying-steps": ("decay 0.01", "distance", 0.005, 0.015),
    "task5-exact-model": ("SG, float64", "distance", 2.4e-13, 1.2e-12),
    "task6-network": ("SG", "loss", 0, 2e-3),
    "remark-adam": ("Adam, batch 32", "loss", 0, 0.05),
    "remark-shuffling": ("batch 20, shuffle", "distance", 0, 0.05),
    "variance-reduction": ("SAGA", "distance", 0, 1e-8),
}


@pytest.fixture(scope="module")
def finished(out):
    """The parts that passed. A whole study also gets its report."""
    names = []
    yield names
    if set(names) >= parts.REQUIRED:
        parts.save_index(names, out)
        report.publish(out)
    else:
        report.draw(names, out)


@pytest.mark.parametrize("label", METHODS | EXTRA_METHODS)
def test_time_to_a_distance_of_1e_6(benchmark, record, label):
    benchmark.group = case = "The study's SVM to a distance of 1e-6"
    method = (METHODS | EXTRA_METHODS)[label]
    curve = fp.time_to_accuracy(benchmark, svm_problem(), method, tol=1e-6, rounds=5)
    record(f"{case}: {label}", "fastprox", epochs=round(curve.cost_to(1e-6, "epochs")))


@pytest.mark.parametrize(
    "name",
    [pytest.param(k, marks=[pytest.mark.full] * part.slow) for k, part in parts.PARTS.items()],
)
def test_part(benchmark, finished, out, name):
    if needs := parts.PARTS[name].needs:
        peer(needs, extra=needs)
    benchmark.group = "Parts of the study, whole"
    results = benchmark.pedantic(parts.run_part, (name, out))
    if "comparison" in results:
        comparison = fp.Comparison.from_dict(results["comparison"])
        assert results["facts"]["residual"] < 1e-12
        assert "CG 1/Q_ii" in comparison.ranking(comparison.tol)
        assert not any(curve.outcome in ("failed", "diverged") for curve in comparison.curves)
    elif "methods" in results:
        assert all(m["numpy_distance"] < 5 * results["level"] for m in results["methods"].values())
    else:
        label, measure, low, high = EXPECTED[name]
        runs = Runs(results["runs"][label])
        assert low <= runs.median(runs.epochs[-1], measure) <= high
    finished.append(name)
