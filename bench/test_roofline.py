"""How much of this machine's memory bandwidth or arithmetic peak the inner kernels use.

Both peaks are measured here, on all cores. Work is counted from the mathematics: the bytes that
must be read once, or two operations for each multiply-add.
"""

import time

import numpy as np
import pytest
from scipy import sparse

import fastprox as fp
from fastprox.native import aligned_zeros, jit, parallel, thread_count
from fastprox.native.simd import lane_count, lanes, load, splat, total
from fastprox.study.problems import CurveFit

pytestmark = pytest.mark.full
_CHAINS, _STREAMS = 10, 4


@jit
def _read_task(task, rows, out):
    row, width = rows[task], lanes(rows)
    part = row.size // _STREAMS
    a = b = c = d = splat(rows, 0)
    for j in range(0, part, width):
        a, b = a + load(row, j), b + load(row, part + j)
        c, d = c + load(row, 2 * part + j), d + load(row, 3 * part + j)
    out[task] = total(a + b + c + d)


@jit
def _multiply_add_task(task, count, out):
    a = splat(out, task)
    b, c, d, e, f, g, h, i, j = a + 1, a + 2, a + 3, a + 4, a + 5, a + 6, a + 7, a + 8, a + 9
    for _ in range(count):
        a, b, c, d, e = a * 0.75 + 1, b * 0.75 + 1, c * 0.75 + 1, d * 0.75 + 1, e * 0.75 + 1
        f, g, h, i, j = f * 0.75 + 1, g * 0.75 + 1, h * 0.75 + 1, i * 0.75 + 1, j * 0.75 + 1
    out[task] = total(a + b + c + d + e + f + g + h + i + j)


@jit
def _read(rows, out):
    parallel(_read_task, out.size, (rows, out))


@jit
def _multiply_add(count, out):
    parallel(_multiply_add_task, out.size, (count, out))


def least_seconds(work):
    times = []
    for _ in range(6):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


@pytest.fixture(scope="module")
def peaks():
    """Bytes a second, and operations a second in each precision."""
    threads, count = thread_count(), 10**7
    rows, out = aligned_zeros((threads, 2**26 // threads // 64 * 64), np.float64), np.zeros(threads)
    rows += 1
    found = {"memory": rows.nbytes / least_seconds(lambda: _read(rows, out))}
    assert out.sum() == rows.size
    for dtype in ("float32", "float64"):
        out = np.zeros(threads, dtype)
        seconds = least_seconds(lambda: _multiply_add(count, out))  # noqa: B023
        assert out[0] == pytest.approx(4 * _CHAINS * lane_count(dtype), rel=1e-5)
        found[dtype] = 2 * _CHAINS * lane_count(dtype) * count * threads / seconds
    return found


def quadratic(method, n=6000):
    rng = np.random.default_rng(0)
    factor = rng.standard_normal((n, 50))
    problem = fp.Problem(fp.Quadratic(factor @ factor.T + np.eye(n), rng.standard_normal(n)))
    whole = isinstance(method, fp.ProximalGradient)
    return problem, method, 10 if whole else 3 * n, "memory", 8 * n * n * (5 if whole else 3)


def linear(is_sparse, method=None):
    rng = np.random.default_rng(0)
    if is_sparse:
        X = sparse.random_array((400_000, 20_000), density=2e-3, rng=rng, format="csr")
    else:
        X = rng.standard_normal((100_000, 300))
    # Not the squared loss, whose Gram matrix would spare the pass over X.
    labels = np.sign(X @ rng.standard_normal(X.shape[1]))
    problem = fp.Problem(fp.LinearFit(X, labels, fp.losses.Logistic()))
    count = X.shape[0] if method else 1
    return (
        problem,
        method or fp.ProximalGradient(1e-2),
        3 * count,
        "memory",
        3 * X.size * (8 + 4 * is_sparse),
    )


def network(method, count, samples):
    problem = CurveFit(None, np.float32).problem
    return problem, method, count, "float32", 6 * problem.size * samples


def kernel_rows(n=8000, features=64):
    X = np.random.default_rng(0).standard_normal((n, features))
    problem = fp.DualSVM(X, X[:, 0] > 0, 1e-3, gamma=1 / features, store=False, cache_size=1)
    return problem, fp.ProximalGradient(1e-7), 1, "float64", 2 * n * n * features


KERNELS = {
    "Symmetric product (PG), n = 6000": lambda: quadratic(fp.ProximalGradient(1e-5)),
    "Row updates (CG, one core), n = 6000": lambda: quadratic(fp.CoordinateGradient(1e-4)),
    "Gradient of a dense LinearFit, 100,000 x 300": lambda: linear(False),
    "Gradient of a sparse LinearFit, 16 million nonzeros": lambda: linear(True),
    "SAGA on a dense LinearFit (one core), 100,000 x 300": lambda: linear(False, fp.SAGA()),
    "Full gradient of the study's network": lambda: network(fp.ProximalGradient(1e-4), 50, 100_000),
    "SG on the study's network (one core)": lambda: network(
        fp.StochasticGradient(1e-3), 50_000, 50_000
    ),
    "RBF rows on demand, 8000 x 64": kernel_rows,
}


@pytest.mark.parametrize("case", KERNELS)
def test_share_of_the_peak(benchmark, record, peaks, case):
    problem, method, count, limit, work = KERNELS[case]()
    time.sleep(0.2)  # until BLAS's threads stop spinning
    run = fp.Run(problem, method).advance(count)
    before = problem.objective(run.x)
    benchmark.pedantic(run.advance, (count,), rounds=3)
    assert problem.objective(run.x) < before
    rate, unit = (
        work / benchmark.stats.stats.median,
        "GB/s" if limit == "memory" else f"GFLOP/s in {limit}",
    )
    assert rate < 1.5 * peaks[limit], "the work was miscounted, or never left the cache"
    share = f"{rate / 1e9:.1f} of {peaks[limit] / 1e9:.1f} {unit}: {rate / peaks[limit]:.0%}"
    record(case, "fastprox", per=count, rate=share)
