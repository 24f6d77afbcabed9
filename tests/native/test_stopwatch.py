import time

import numpy as np
import pytest

from fastprox.native import Mutable, Struct, jit
from fastprox.native.stopwatch import timed_calls


class Counter(Struct):
    owner: object = 0
    total: Mutable[float] = 0.0

    @jit
    def add(self, count):
        if count < 0:
            raise ValueError
        for _ in range(count):
            self.total = (self.total + 1) % 1e9


def test_calls_are_made_in_turn_and_timed_on_pythons_clock():
    counter, counts = Counter(), np.array([1000, 50_000, 1000])
    began = time.perf_counter()
    seconds = timed_calls(counter, "add", counts)
    assert counter.total == 52_000
    assert 0 < seconds[0] < seconds[1] < seconds[2] < time.perf_counter() - began


def test_a_method_that_runs_as_python_is_left_alone():
    counter = Counter(owner="text")
    assert timed_calls(counter, "add", np.array([3])) is None
    assert counter.total == 0


def test_an_error_is_not_lost():
    with pytest.raises(RuntimeError, match="add raised"):
        timed_calls(Counter(), "add", np.array([3, -1]))
