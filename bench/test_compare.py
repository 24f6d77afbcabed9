"""What comparing costs beyond the methods themselves, and how even-handed it is."""

import functools
import statistics
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

import fastprox as fp
from bench.peers import peer
from fastprox.study import problems

APG = fp.AcceleratedProximalGradient
SIX_METHODS = {
    "PG": fp.ProximalGradient(),
    "APG (3)": APG(),
    "APG (4)": APG(momentum="strongly-convex"),
    "APG restart": APG(restart=True),
    "CG 1/L": fp.CoordinateGradient("global"),
    "CG 1/Q_ii": fp.CoordinateGradient(),
}


@pytest.fixture(scope="module")
def svm():
    return problems.svm_problem()


def test_time_outside_the_solvers(benchmark, record):
    def race():
        problem = problems.svm_problem()  # afresh, so that the reference, L and mu are paid for
        began = time.perf_counter()
        comparison = fp.compare(problem, SIX_METHODS, seeds=5, tol=1e-6)
        return comparison, time.perf_counter() - began

    fp.compare(problems.svm_problem(), SIX_METHODS, seeds=1, tol=0.1)
    comparison, wall = benchmark.pedantic(race)
    assert {curve.outcome for curve in comparison.curves} == {"reached"}
    inside = sum(curve.seconds[-1] for curve in comparison.curves)
    record(
        "compare: six methods and five seeds on the study's SVM, of which under 25% outside them",
        "fastprox",
        seconds=wall,
        limit=inside / 0.75,
        percent_outside=round(100 * (1 - inside / wall), 1),
    )


@pytest.mark.parametrize("label", ["PG", "CG 1/Q_ii"])
def test_recording_200_points(benchmark, record, svm, label):
    """The run is as long as the method takes to reach 1e-10."""
    method, epochs = SIX_METHODS[label], {"PG": 17600, "CG 1/Q_ii": 600}[label]
    reference, points = fp.find_reference(svm), np.linspace(0, epochs, 201)

    def pair():
        options = {"seeds": 1, "tol": 0, "record": points, "reference": reference}
        (curve,) = fp.compare(svm, method, **options).curves
        run = fp.Run(svm, method).advance(curve.iterations[-1])
        assert len(curve.error) == 201 and curve.error[-1] < 1e-10
        assert np.array_equal(curve.x, run.x)
        return curve.seconds[-1], run.seconds

    pair()
    pairs = benchmark.pedantic(lambda: [pair() for _ in range(5 if label == "PG" else 21)])
    ratio = statistics.median(recorded / plain for recorded, plain in pairs)
    plain = statistics.median(plain for _, plain in pairs)
    record(
        f"compare: {label} to 1e-10 on the study's SVM, under 5% slower for recording 200 points",
        "fastprox",
        seconds=ratio * plain,
        limit=1.05 * plain,
        percent_added=round(100 * (ratio - 1), 1),
    )


@pytest.mark.parametrize("label", ["PG", "CG 1/Q_ii"])
def test_two_copies_of_one_method(benchmark, record, svm, label):
    method, other = SIX_METHODS[label], SIX_METHODS["APG restart"]

    def race(first, second):
        comparison = fp.compare(svm, {first: method, "other": other, second: method})
        assert {curve.outcome for curve in comparison.curves} == {"reached"}
        return sorted(comparison.cost(copy).median for copy in "ab")

    races = benchmark.pedantic(lambda: [race("a", "b"), race("b", "a")])
    faster, slower = max(races, key=lambda times: times[1] / times[0])
    record(
        f"compare: the slower of two copies of {label} on the study's SVM, within 5% of the other",
        "fastprox",
        seconds=slower,
        limit=1.05 * faster,
        percent_apart=round(100 * (slower / faster - 1), 1),
    )


@pytest.mark.parametrize("label", ["APG restart", "CG 1/Q_ii"])
def test_time_to_accuracy(benchmark, record, svm, label):
    curve = fp.time_to_accuracy(benchmark, svm, SIX_METHODS[label], tol=1e-10, rounds=20)
    case = f"{label} to a distance of 1e-10 on the study's SVM"
    record(case, "fastprox", epochs=round(curve.cost_to(1e-10, "epochs")))


def test_own_method(benchmark, record, svm):
    own_pg = fp.CustomMethod(
        lambda x, problem: {}, lambda x, s, f, g: f.descend(x), oracle="proximal"
    )
    methods = {"own": own_pg, "built in": fp.ProximalGradient()}
    comparison = benchmark.pedantic(lambda: fp.compare(svm, methods))
    own, ours = (comparison.cost(label).median for label in methods)
    assert comparison.cost("own", cost="epochs") == comparison.cost("built in", cost="epochs")
    case = "CustomMethod: PG as a one-line step, to 1e-6 on the study's SVM"
    record(case, "fastprox", seconds=own, times_the_built_in=round(own / ours, 2))


def small_problem(seed):
    rng = np.random.default_rng(seed)
    factor = rng.standard_normal((10, 40))
    return fp.Problem(fp.Quadratic(factor @ factor.T / 40, rng.standard_normal(10)), fp.L1(0.1))


@pytest.mark.full
def test_a_sweep_of_10000_runs(benchmark, record, tmp_path):
    methods = {label: SIX_METHODS[label] for label in ("PG", "APG (3)", "APG restart", "CG 1/Q_ii")}
    held = {}

    def build(seed):
        held[seed] = psutil.Process().memory_info().rss
        return small_problem(seed)

    builders = {f"problem {seed}": functools.partial(build, seed) for seed in range(500)}
    assert fp.sweep(builders, methods, tmp_path, tol=1e-3).new_runs == 10_000
    growth = (held[499] - held[50]) / 1e6
    assert growth < 10
    sweep = benchmark.pedantic(lambda: fp.sweep(builders, methods, tmp_path, tol=1e-3))
    assert sweep.new_runs == 0
    assert {row["outcome"] for row in sweep.table().records} == {"reached"}
    case = "sweep: resuming 10,000 finished runs on 500 problems"
    record(case, "fastprox", limit=5.0, growth_mb_over_9000_runs=round(growth, 1))


SHAPES = [(100, 10), (2000, 100), (20000, 100)]


def regression(rows, features):
    """Standardised features that share a common part, and targets from a tenth of them."""
    rng = np.random.default_rng(rows)
    X = rng.standard_normal((rows, features)) + 0.5 * rng.standard_normal((rows, 1))
    X = (X - X.mean(0)) / X.std(0)
    y = X[:, ::10] @ rng.standard_normal(features // 10) + rng.standard_normal(rows)
    return X, y - y.mean()


@pytest.mark.full
@pytest.mark.parametrize("solver", ["fastprox", "NumPy script"])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_a_whole_race(measure, shape, solver):
    peer("sklearn")
    from bench import plain_race

    X, y = regression(*shape)
    lam = 0.02 * abs(X.T @ y).max() / len(y)

    def ours():
        problem = fp.Problem(fp.LinearFit(X, y, fp.losses.Squared()), fp.L1(lam))
        methods = [fp.ProximalGradient(), APG(), APG(restart=True)]
        return [curve.error[-1] for curve in fp.compare(problem, methods, metric="distance").curves]

    def theirs():
        return [points[-1, 1] for points in plain_race.race(X, y, lam).values()]

    race = ours if solver == "fastprox" else theirs
    case = "compare: three methods on a Lasso, {} x {}, five runs each to 1e-6".format(*shape)
    assert max(measure(race, case, solver, warm_up=race if len(y) > 2000 else None)) <= 1e-6


@pytest.mark.full
@pytest.mark.parametrize("solver", ["fastprox", "NumPy script"])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_the_command_line(measure, tmp_path, pytestconfig, shape, solver):
    peer("pandas"), peer("sklearn")
    np.savetxt(data := tmp_path / "data.csv", np.column_stack(regression(*shape)), "%.6g", ",")
    command = ["-m", "bench.plain_race", data, tmp_path]
    if solver == "fastprox":
        command = ["-m", "fastprox", "compare", data, "--problem", "lasso", "--overwrite"]
        command += ["--methods", "pg,apg,apg-restart", "--max-time", "60", "--out", tmp_path]

    def run():
        options = {"cwd": pytestconfig.rootpath, "text": True}
        return subprocess.check_output([sys.executable, *command], **options)

    case = "fastprox compare: from a CSV file to figures, {} x {}, three methods".format(*shape)
    printed = measure(run, case, solver, warm_up=run)
    assert "APG restart" in printed and "not reached" not in printed
