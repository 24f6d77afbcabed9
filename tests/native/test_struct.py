import pickle
import types

import numpy as np
import pytest

from fastprox.native import Array, Kernel, Mutable, Struct, UserKernel, each_at, jit

settings = types.ModuleType("settings")


class Inner(Struct):
    values: Array
    parameters: tuple
    function: Kernel

    @jit
    def get(self, i):
        return self.function(self.values[i, 1], *each_at(self.parameters, i))


class Outer(Struct):
    inner: Inner
    total: Mutable[float] = 0.0
    done: Mutable[bool] = False

    @jit
    def add_up(self, count):
        for i in range(count):
            self.total += self.inner.get(i)
        self.done = True


def make(function):
    parameters = (np.float32(2), np.array([10.0, 20.0]))
    values = np.array([[0.0, 1.0], [0.0, 3.0]])
    return Outer(
        inner=Inner(values=values, parameters=parameters, function=UserKernel(function, "f"))
    )


def test_kernels_and_python_see_the_same_fields_even_after_pickling():
    outer = make(lambda v, a, b: v * a + b)
    outer.add_up(2)
    assert (outer.total, outer.done) == (38.0, True)
    copy = pickle.loads(pickle.dumps(outer))
    copy.inner.values = np.ones((2, 2))
    copy.add_up(2)
    assert (outer.total, copy.total) == (38.0, 72.0)
    with pytest.raises(TypeError, match="cannot change its type"):
        copy.inner.values = np.ones(2)


def test_a_field_that_kernels_cannot_use_makes_the_methods_run_as_python():
    outer = Outer(inner=types.SimpleNamespace(get=lambda i: i + 0.5))
    outer.add_up(3)
    assert outer.interpreted
    assert outer.total == 4.5


def test_a_users_function_is_keyed_by_all_that_it_reads():
    def key(captured=1.0, table=(1.0, 2.0), attribute=1.0, offset=0.0):
        table, settings.scale = np.array(table), attribute

        def helper(v, by=offset):
            return v * table[1] * settings.scale + by

        return UserKernel(lambda v: helper(v) + captured, "f").key

    keys = [key(), key(captured=2.0), key(table=(1.0, 3.0)), key(attribute=2.0), key(offset=1.0)]
    assert key() == keys[0]
    assert len(set(keys)) == len(keys)
