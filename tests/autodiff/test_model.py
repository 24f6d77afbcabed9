"""`Model`: its parameters, its predictions, its refusals and its cache."""

import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastprox as fp
from fastprox.autodiff.trace import MOST_OPERATIONS
from tests.helpers import run_python


def line(p, x):
    return p[0] * x + p[1]


def test_the_flat_vector_follows_the_order_of_nested_parameters():
    W = np.asfortranarray(np.arange(6.0).reshape(2, 3))
    model = fp.Model(line, {"z": 7, "layers": [{"W": W}, np.array([8, 9])], "a": [[1, 2]]})
    assert_array_equal(model.start, [7, 0, 1, 2, 3, 4, 5, 8, 9, 1, 2])
    params = model.unflatten(2 * model.start)
    assert_array_equal(params["layers"][0]["W"], 2 * W)
    assert (params["z"].shape, params["a"].shape) == ((), (1, 2))
    assert_array_equal(model.flatten(dict(reversed(params.items()))), 2 * model.start)


def test_the_start_is_the_models_own():
    start = np.array([1.0, 2.0])
    model = fp.Model(line, start)
    start[0] = model.start[0] = model.params[0] = 5
    assert_array_equal(model.start, [1, 2])


@pytest.mark.parametrize(
    ("params", "dtype"),
    [
        ({"a": np.ones(2, np.float32), "b": 0.0}, np.float32),
        ({"a": np.ones(2, np.float32), "b": np.zeros(1)}, np.float64),
        ({"a": 1, "b": 2.0}, np.float64),
    ],
)
def test_precision_is_that_of_the_arrays(params, dtype):
    assert fp.Model(line, params).start.dtype == dtype


@pytest.mark.parametrize("count", [1, 33, 2**20 + 5])
def test_predictions_for_any_number_of_samples(count):
    X = np.arange(count)
    X.flags.writeable = False
    model = fp.Model(line, [2.0, 1.0])
    assert_array_equal(model.predict(X), 2 * X + 1)
    assert_array_equal(model.predict(X[::-2], np.array([1.0, 0.0])), X[::-2])
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X, [0, 3]), 0 * X + 3)


def test_a_model_may_ignore_its_input_or_a_parameter():
    model = fp.Model(lambda p, x: p["level"], {"unused": np.ones(5), "level": 2.0})
    assert_array_equal(model.predict([5.0, 6.0]), [2, 2])
    assert_allclose(fp.ModelFit(model, [5, 6], [0, 1]).gradient(model.start), [0, 0, 0, 0, 0, 3])


def test_empty_slices_and_entries_taken_before_an_update_act_as_in_numpy():
    def function(p, x):
        h = p * x
        first = h[0]
        h += 1
        return np.concatenate([p[:0], h]) + first + h[:0].sum()

    assert_array_equal(fp.Model(function, [1.0, 2.0]).predict([3.0]), [[7, 10]])


def assigns_into_plain_array(p, x):
    out = np.zeros(2)
    out[0] = p[0]
    return out


def adds_into_plain_array(p, x):
    out = np.zeros(3)
    out += p
    return out


def assigns_entries(p, x):
    h = p * x
    h[0] = 0


def updates_parameters(p, x):
    p += 1


def updates_under_a_view(p, x):
    h = p * x
    head = h[:2]
    h += 1
    return head


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda p, x: p[0] if x[0] > 0 else p[1], "Python `if`.*np.where"),
        (lambda p, x: max(p[0], x[0]), r"max\(\).*np.maximum"),
        (lambda p, x: math.exp(p[0]), "np.exp, not math.exp"),
        (lambda p, x: np.sort(p), "np.sort is not supported.*write it with"),
        (lambda p, x: np.linalg.solve(np.eye(3), p), "np.linalg.solve is not supported"),
        (lambda p, x: np.floor(p), "floor is not supported"),
        (lambda p, x: p % 2, "remainder is not supported"),
        (lambda p, x: np.add.accumulate(p), "add.accumulate is not supported"),
        (lambda p, x: p.argmax(), "argmax is not supported.*np.max"),
        (lambda p, x: p.astype(int), r"astype\(int64\)"),
        (lambda p, x: np.sum(p, where=[True, False, True]), "np.sum.*'where'"),
        (lambda p, x: np.exp(p, where=[True, False, True]), "exp.*'where'"),
        (lambda p, x: np.linalg.norm(p, 1), "np.linalg.norm"),
        (lambda p, x: np.array([p[0], p[1]]), "np.stack"),
        (lambda p, x: p[x > 0], "index must be constant"),
        (lambda p, x: p[int(x[0])], "integer or an index"),
        (lambda p, x: p & x, "need comparisons"),
        (lambda p, x: p * 1j, "real numbers"),
        (lambda p, x: None, "must return a number or an array, got NoneType"),
        (assigns_into_plain_array, "np.stack"),
        (adds_into_plain_array, r"a = a \+ b"),
        (assigns_entries, "assignment to entries"),
        (updates_parameters, "must not update its parameters"),
        (updates_under_a_view, "updated in place"),
    ],
)
def test_what_cannot_be_traced_is_named(function, message):
    with pytest.raises(fp.TraceError, match=message):
        fp.Model(function, np.ones(3)).predict(np.ones((2, 3)))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: fp.Model(3, [1.0]), TypeError, "function must be callable"),
        (lambda: fp.Model(line, {}), ValueError, "params is empty"),
        (lambda: fp.Model(line, {"W": [1, np.nan]}), ValueError, r"params\['W'\] contains NaN"),
        (lambda: fp.Model(line, {"W": "a"}), TypeError, r"params\['W'\] must hold real"),
        (lambda: fp.Model(line, [1, 2]).predict(3.0), ValueError, "X must have one row"),
        (lambda: fp.Model(line, [1, 2]).predict([1], [1, 2, 3]), ValueError, r"shape \(2,\)"),
        (lambda: fp.Model(line, {"a": 1}).flatten({"b": 1}), ValueError, "must hold params"),
        (lambda: fp.Model(np.dot, [1, 2]).predict([[1]]), ValueError, "inner extents"),
        (lambda: fp.Model(np.matmul, [1, 2]).predict([1]), ValueError, r"\(samples, 1\)"),
        (lambda: fp.Model(np.add, [1, 2]).predict([[1, 2, 3]]), ValueError, "broadcast"),
        (lambda: fp.check_gradient(line), TypeError, "f must be a smooth term"),
    ],
)
def test_bad_arguments_are_refused_with_the_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_limits_stop_tracing_at_once():
    def endless(p, x):
        while True:
            x = x * p

    with pytest.raises(ValueError, match=f"more than {MOST_OPERATIONS} operations"):
        fp.Model(endless, 1.0).predict([1.0])
    with pytest.raises(ValueError, match=r"shape \(100000, 100000\)"):
        fp.Model(lambda p, x: np.outer(p, p).sum(), np.ones(100_000)).predict([1.0])


def test_a_fit_keeps_the_constants_that_it_was_made_with():
    scale = np.array([1.0, 2.0])
    model = fp.Model(lambda p, x: (p * scale).sum() * x, [1.0, 1.0])
    before = fp.ModelFit(model, [1.0], [0.0])
    assert model.predict([1.0]) == 3
    scale[1] = 3
    assert model.predict([1.0]) == 4
    assert before.value([1, 1]) == 9
    assert fp.ModelFit(model, [1.0], [0.0]).value([1, 1]) == 16


def test_predictions_follow_the_variables_that_the_function_reads():
    settings, factor = {"shift": 0.0}, 1.0
    model = fp.Model(lambda p, x: p * x + settings["shift"], 1.0)
    network = fp.models.mlp([1, 1, 1], lambda z: factor * z)
    assert model.predict([1.0]) == 1
    before = network.predict([1.0])
    settings["shift"] = factor = 2.0
    assert model.predict([1.0]) == 3
    assert network.predict([1.0]) == 2 * before


def test_a_redefined_model_gives_the_new_result_in_this_process_and_the_next():
    script = """
        import numpy as np, fastprox as fp
        from numba.core import event
        with event.install_recorder("numba:run_pass") as passes:
            for body, scale in {}:
                exec(f"def net(p, x): return {{body}}")
                print(fp.ModelFit(fp.Model(net, 2.0), [3.0], [0.0]).gradient([2.0])[0])
        print(bool(passes.buffer))
    """
    first = [("scale * p * x", 1), ("scale * p * x", 2), ("scale * p + x", 2)]
    assert run_python(script.format(first)).split()[:3] == ["36.0", "144.0", "28.0"]
    # The second process finds the old models' code on disk, and compiles nothing for them.
    assert run_python(script.format(first[::-1])).split() == ["28.0", "144.0", "36.0", "False"]


def test_predictions_for_a_few_rows_leave_nothing_behind():
    model, X = fp.models.mlp([3, 5, 2], "tanh"), np.random.default_rng(0).standard_normal((200, 3))
    expected = model.predict(X)
    found = [model.predict(X[rows]) for rows in (slice(64), slice(70, 71), slice(100, 133))]
    model.predict(X[:9], 2 * model.start)
    np.testing.assert_array_equal(np.vstack(found), expected[np.r_[:64, 70, 100:133]])
