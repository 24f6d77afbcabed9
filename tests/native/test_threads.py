import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl

from fastprox.native import jit, parallel, thread_count


@jit
def _task(index, out):
    if out[index] < 0:
        raise ValueError("negative")
    for _ in range(50):
        out[index] = np.sqrt(out[index] ** 2)
    out[index] += 1


@jit
def _rounds(count, out):
    for _ in range(count):
        parallel(_task, out.size, (out,))


def count_up(rounds=2000):
    out = np.zeros(7)
    _rounds(rounds, out)
    return out.tolist()


def test_each_task_runs_once_from_many_threads_at_once():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count_up, [2000] * 8)) == [[2000] * 7] * 8


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_forked_beside_live_helpers_works():
    count_up()
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(count_up, [100, 200]).get(120) == [[100] * 7, [200] * 7]


def test_threadpoolctl_sets_the_limit():
    before = thread_count()
    for limit in (1, 5):
        with threadpoolctl.threadpool_limits(limit):
            assert thread_count() == limit
            assert count_up() == [2000] * 7
    assert thread_count() == before


def test_an_error_in_a_task_reaches_the_caller():
    with pytest.raises(RuntimeError, match="task raised"):
        _rounds(1, np.array([1.0, -1.0]))
    assert count_up(3) == [3] * 7
