import errno
import math
import multiprocessing
import os
import signal
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import fastprox as fp
from fastprox.comparison.sweep_store import Shelf
from tests.comparison.cases import boxed, halving
from tests.helpers import start_python

METHODS = {"PG": fp.ProximalGradient(), "CG": fp.CoordinateGradient()}


def problems(count=2):
    return {f"box {seed}": boxed(seed) for seed in range(count)}


def saved_runs(folder):
    return {path: path.read_bytes() for path in folder.glob("runs/*/*-*.json")}


def iterates(sweep):
    return {
        (problem, curve.label, curve.seed): (curve.x.tolist(), curve.error.tolist())
        for problem, comparison in sweep.items()
        for curve in comparison.curves
    }


def tripwire(folder, action):
    """A black box that calls `action` on its first visit to seed 1, in whichever process."""
    marker = str(folder / "tripped")

    def solver(n, x0, seed):
        if seed == 1 and not os.path.exists(marker):
            Path(marker).touch()
            action()
        return x0 + seed / 10

    return {"PG": METHODS["PG"], "trip": fp.BlackBox(solver, values=[1]), "CG": METHODS["CG"]}


def test_a_sweep_is_a_comparison_for_each_problem(tmp_path):
    sweep = fp.sweep(problems(), METHODS, tmp_path, seeds=2)
    direct = {label: fp.compare(problem, METHODS, seeds=2) for label, problem in problems().items()}
    assert iterates(sweep) == iterates(direct) == iterates(fp.Sweep.load(tmp_path))
    table = sweep.table().to_pandas()
    assert table["problem"].tolist() == ["box 0", "box 0", "box 1", "box 1"]
    assert table["epochs"][2] == direct["box 1"].cost("PG", cost="epochs").median


def test_only_what_changed_runs_again(tmp_path):
    def new_runs(problems, methods=METHODS, **options):
        return fp.sweep(problems, methods, tmp_path, **{"seeds": 2} | options).new_runs

    assert new_runs(used := problems()) == 8
    before = saved_runs(tmp_path)
    assert new_runs(used) == new_runs(problems()) == new_runs({"renamed": lambda: boxed(1)}) == 0
    assert new_runs(used, {"renamed": METHODS["CG"]}) == 0
    assert fp.Sweep.load(tmp_path)["box 0"].labels == ["renamed"]
    assert new_runs(used, seeds=3) == 4
    assert new_runs(used | {"box 0": boxed(7)}) == 4
    assert new_runs(used, METHODS | {"PG": fp.ProximalGradient(0.05)}) == 4
    assert new_runs(used, METHODS | {"copy": METHODS["PG"]}) == 4
    assert new_runs(used, x0={"box 1": np.full(12, 0.1)}) == 4
    assert new_runs(used, tol=1e-3) == new_runs(used, max_epochs=5) == 8
    assert new_runs(used, metric="objective") == 8
    assert before.items() <= saved_runs(tmp_path).items()


def test_performance_profile(tmp_path):
    def methods(problem):
        step = 1 / problem.f.lipschitz
        return {"half": fp.ProximalGradient(step / 2), "fixed": fp.ProximalGradient(0.75)}

    steep = fp.Problem(fp.Quadratic(4 * np.eye(2), -np.ones(2)))
    sweep = fp.sweep({"flat": halving(), "steep": steep}, methods, tmp_path, seeds=1)
    assert sweep.profile(cost="epochs") == {"half": [2, 1], "fixed": [1, math.inf]}


def interrupt():
    signal.raise_signal(signal.SIGINT)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def test_ctrl_c_keeps_what_is_finished(tmp_path):
    arguments = (problems(), tripwire(tmp_path, interrupt), tmp_path)
    with pytest.raises(KeyboardInterrupt):
        fp.sweep(*arguments, seeds=2)
    assert len(before := saved_runs(tmp_path)) == 4
    assert "2 runs are not finished" in str(fp.Sweep.load(tmp_path))
    assert fp.sweep(*arguments, seeds=2).new_runs == 8
    assert before.items() <= saved_runs(tmp_path).items()


def test_a_killed_sweep_neither_loses_nor_repeats(tmp_path):
    fp.compare(boxed(), METHODS, seeds=1)  # so that the child finds its kernels
    child = start_python(
        """
        from pathlib import Path
        from tests.comparison.test_sweep import die, fp, problems, tripwire
        fp.sweep(problems(), tripwire(Path.cwd(), die), ".", seeds=2)
        """,
        cwd=tmp_path,
    )
    output, _ = child.communicate(timeout=600)
    assert child.returncode == -signal.SIGKILL, output
    assert len(before := saved_runs(tmp_path)) == 4
    assert fp.sweep(problems(), tripwire(tmp_path.resolve(), die), tmp_path, seeds=2).new_runs == 8
    assert before.items() <= saved_runs(tmp_path).items()


def test_a_full_disk_stops_the_sweep_and_loses_nothing(tmp_path, monkeypatch):
    fp.sweep(problems(1), METHODS, tmp_path, seeds=1)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space left"):
        patch.setattr(os, "fsync", full)
        fp.sweep(problems(), METHODS, tmp_path, seeds=2)
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    assert fp.sweep(problems(), METHODS, tmp_path, seeds=2).new_runs == 6


def test_a_process_pool_gives_the_serial_iterates(tmp_path):
    def plain_step(x, s, f, g):
        return g.prox(x - s.step * f.gradient(x), s.step)

    methods = METHODS | {"own": fp.CustomMethod(lambda x, problem: {"step": 0.05}, plain_step)}
    serial = fp.sweep(problems(), methods, tmp_path / "serial", seeds=3)
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        pooled = fp.sweep(problems(), methods, tmp_path / "pool", seeds=3, executor=pool)
    assert iterates(pooled) == iterates(serial)
    for comparison in pooled.values():
        assert len({(c.seed, c.host, c.worker) for c in comparison.curves}) == 3
        assert all(c.shared and c.threads and c.worker != os.getpid() for c in comparison.curves)
    assert "* Timed beside other work." in str(pooled)


def test_workers_need_not_see_the_folder(tmp_path):
    class Remote(ThreadPoolExecutor):
        def submit(self, task, job, verdicts, heat, shared):
            far = type(heat)(Shelf(tmp_path / "elsewhere", "0"), heat.seed, heat.keys)
            return super().submit(task, job, verdicts, far, shared)

    with Remote(1) as remote:
        fp.sweep(problems(), METHODS, tmp_path, seeds=2, executor=remote)
    assert len(saved_runs(tmp_path)) == 8
    assert not (tmp_path / "elsewhere").exists()


def test_a_dask_cluster_survives_the_death_of_a_worker(tmp_path):
    from distributed import Client, LocalCluster

    (calm := tmp_path / "serial").mkdir()
    serial = fp.sweep(problems(3), tripwire(calm, lambda: None), calm, seeds=3)
    # With no dashboard the scheduler still serves its health over HTTP: any free port will do.
    quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", **quiet) as cluster,
        Client(cluster) as client,
    ):
        methods = tripwire(tmp_path, die)
        spread = fp.sweep(problems(3), methods, tmp_path, seeds=3, executor=client.get_executor())
    assert (tmp_path / "tripped").exists()
    assert len(iterates(spread)) == 27
    assert iterates(spread) == iterates(serial)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"problems": [halving()]}, "problems must be a dict"),
        ({"problems": {}}, "problems is empty"),
        ({"problems": {"a": 3}}, r"problems\['a'\]"),
        ({"x0": np.zeros(2)}, "x0 must be a dict"),
        ({"executor": 4}, "executor"),
        ({"methods": fp.ProximalGradient}, "Call the class"),
    ],
)
def test_bad_arguments(tmp_path, arguments, words):
    with pytest.raises((TypeError, ValueError), match=words):
        fp.sweep(**{"problems": {"a": halving()}, "methods": METHODS} | arguments, folder=tmp_path)
