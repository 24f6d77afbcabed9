"""The vector type and its elementary functions, here and on a processor with no extensions."""

import numpy as np
import pytest
from llvmlite import ir
from numpy.testing import assert_array_equal

from fastprox.native import elementary, jit, simd
from fastprox.native.emitter import WORD, Emitter, advanced, float_type, loop
from fastprox.native.routine import Routine, call_routine
from tests.helpers import ROOT, run_python

FUNCTIONS = ("exp", "log", "log1p", "tanh", "sin", "cos")


@pytest.fixture(params=[np.float32, np.float64])
def dtype(request):
    return request.param


@jit
def operations(a, b, out, numbers):
    n = simd.lanes(a)
    u, v = simd.load(a, 1), simd.load_like(b, 1, a)
    simd.store(out, 0, (u + v) * 2 - v / 4)
    simd.store(out, n, simd.select((u > v) & ~(u == 3) | (u != u), -u, abs(v)))
    simd.store(out, 2 * n, simd.maximum(u, v) + simd.minimum(u, 0))
    simd.store(out, 3 * n, simd.sqrt(abs(u)) * simd.splat(a, 2))
    simd.store(out, 4 * n, elementary.log(elementary.exp(v)) - elementary.log1p(elementary.tanh(v)))
    numbers[0], numbers[1], numbers[2] = simd.total(v), simd.largest(v), simd.mask_bits(u <= v)


def test_operations(dtype):
    n = simd.lane_count(dtype)
    a = np.resize([9, 3, -2, np.nan, 5, 0, 1], n + 1).astype(dtype)
    b = np.resize([9, 1, 2, -1, 0.5], n + 1).astype(np.float32)
    out, numbers = np.zeros((5, n), dtype), np.zeros(3)
    operations(a, b, out.reshape(-1), numbers)
    u, v = a[1:], b[1:].astype(dtype)
    assert_array_equal(out[0], (u + v) * 2 - v / 4)
    assert_array_equal(out[1], np.where((u > v) & (u != 3) | np.isnan(u), -u, abs(v)))
    assert_array_equal(out[2], np.maximum(u, v) + np.minimum(u, 0))
    assert_array_equal(out[3], 2 * np.sqrt(abs(u)))
    assert abs(out[4] - (v - np.log1p(np.tanh(v)))).max() < 16 * np.finfo(dtype).eps
    assert_array_equal(numbers, [v.sum(), v.max(), (u <= v) @ 2 ** np.arange(n)])


def emit_functions(builder, plan, words):
    """Writes each function of each vector of x, and then |x| to the power x."""
    itemsize, lanes = plan
    e = Emitter(builder, ir.VectorType(float_type(itemsize), lanes))
    x, out, count = (builder.load(advanced(builder, words, i)) for i in range(3))
    x, out = (builder.inttoptr(word, e.floats.element.as_pointer()) for word in (x, out))

    def body(i, _):
        v = e.load(advanced(builder, x, i))
        results = [getattr(elementary, f"emit_{name}")(e, v) for name in FUNCTIONS]
        for row, result in enumerate([*results, elementary.emit_power(e, e.call("fabs", v), v)]):
            e.store(advanced(builder, out, builder.add(i, builder.mul(count, WORD(row)))), result)

    loop(builder, count, lanes, body)


@jit
def apply(routine, x, out):
    call_routine(routine.address, (x, out, x.size))


def computed_and_true(x, name):
    x = np.resize(x, -(-x.size // 16) * 16)
    out = np.empty((len(FUNCTIONS) + 1, x.size), x.dtype)
    apply(Routine.create(emit_functions, (x.itemsize, simd.lane_count(x.dtype))), x, out)
    wide = x.astype(np.longdouble)
    with np.errstate(all="ignore"):
        if name == "power":
            return out[-1], abs(wide) ** wide
        return out[FUNCTIONS.index(name)], getattr(np, name)(wide)


@pytest.mark.parametrize("name", [*FUNCTIONS, "power"])
def test_error_over_the_whole_range(dtype, name):
    info, rng = np.finfo(dtype), np.random.default_rng(0)
    sizes = 2.0 ** rng.uniform(info.minexp - info.nmant, info.maxexp - 0.01, 20_000)
    near = [rng.uniform(-end, end, 20_000) for end in (2, 30, 750, 2e6)]
    x = np.concatenate([sizes, -sizes, *near, np.arange(3000) * np.pi / 2]).astype(dtype)
    computed, true = computed_and_true(x, name)
    assert_array_equal(np.isnan(computed), np.isnan(true))
    assert_array_equal(np.isinf(computed), abs(true) > info.max)
    finite = np.isfinite(computed)
    # Only `exp` flushes what underflows.
    floor = 2 * info.tiny if name == "exp" else info.smallest_subnormal
    allowed = (32 if name == "power" else 3) * info.eps * abs(true[finite]) + floor
    assert (abs(computed[finite] - true[finite]) <= allowed).all()


@pytest.mark.parametrize("name", [*FUNCTIONS, "power"])
def test_zeros_infinities_and_nan(dtype, name):
    computed, true = computed_and_true(np.array([0, -0.0, np.inf, -np.inf, np.nan], dtype), name)
    assert_array_equal(computed, true.astype(dtype))


def test_exp_overflows_and_underflows_at_the_ends_of_the_range(dtype):
    high, low = np.log(np.finfo(dtype).max), np.log(np.finfo(dtype).tiny)
    x = np.array([high - 1e-4, high + 1e-4, low + 1, 2 * low], dtype)
    computed, true = computed_and_true(x, "exp")
    assert_array_equal(computed[[1, 3]], [np.inf, 0])
    assert abs(computed[[0, 2]] / true[[0, 2]] - 1).max() < 3 * np.finfo(dtype).eps


def test_on_a_generic_processor():
    gradients = "tests/autodiff/test_gradients.py::test_matrices_too_large_for_the_cache[False]"
    arguments = [__file__, gradients, "-q", "-p", "no:cacheprovider", "-k", "not generic"]
    code = f"import pytest, sys; sys.exit(pytest.main({arguments}))"
    assert " passed" in run_python(code, cwd=ROOT, NUMBA_CPU_NAME="generic")
