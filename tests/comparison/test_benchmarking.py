import json

import numpy as np
import pytest

import fastprox as fp
from tests.comparison.cases import halving
from tests.helpers import run_python


class Fixture:
    """The part of pytest-benchmark's fixture that the helper uses."""

    def __init__(self):
        self.extra_info, self.answers = {}, []

    def __call__(self, function):
        self.answers.append(function())
        return self.answers[-1]


@pytest.mark.parametrize(
    "method", [fp.ProximalGradient(0.5), fp.BlackBox(lambda n: np.full(2, 1 - 0.5**n))]
)
def test_times_just_the_work_that_reaches_tol(method):
    fixture = Fixture()
    fp.time_to_accuracy(fixture, halving(), method, tol=1e-6)
    np.testing.assert_array_equal(fixture.answers, [[1 - 0.5**20] * 2])
    info = json.loads(json.dumps(fixture.extra_info, allow_nan=False))
    assert info["iterations"] == 20
    assert info["error"] == pytest.approx(0.5**20)
    assert info["curve"]["error"][:3] == pytest.approx([1, 0.5, 0.25])


def test_a_method_that_falls_short_fails_the_test_untimed():
    fixture = Fixture()
    with pytest.raises(AssertionError, match="did not reach 1e-06: out of budget"):
        fp.time_to_accuracy(fixture, halving(), fp.ProximalGradient(0.5), max_epochs=5)
    assert not fixture.answers


def test_benchmark_compare_works_in_a_users_project(tmp_path):
    (tmp_path / "test_speed.py").write_text(
        "import fastprox as fp\n"
        "from tests.comparison.cases import halving\n"
        "def test_pg(benchmark):\n"
        "    fp.time_to_accuracy(benchmark, halving(), fp.ProximalGradient(0.5), rounds=3)\n"
    )
    code = """
        import os, pytest
        os.environ.pop("PYTEST_XDIST_WORKER", None)  # which would turn the timing off
        assert pytest.main(["-q", "--benchmark-save=first"]) == 0
        assert pytest.main(["-q", "--benchmark-compare=0001"]) == 0
    """
    assert "test_pg (0001_first)" in run_python(code, cwd=tmp_path)
    (saved,) = tmp_path.glob(".benchmarks/*/*.json")
    info = json.loads(saved.read_text())["benchmarks"][0]["extra_info"]
    assert info["curve"]["error"][1] == pytest.approx(0.5)
