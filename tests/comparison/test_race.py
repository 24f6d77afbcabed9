import math
import time

import numpy as np
import pytest
from scipy import optimize

import fastprox as fp
from fastprox.comparison import protocol, theory
from tests.comparison.cases import boxed, halving
from tests.helpers import random_quadratic

PG, APG, CG = fp.ProximalGradient, fp.AcceleratedProximalGradient, fp.CoordinateGradient


def test_epoch_counts_of_the_study(study_svm):
    methods = [PG(), APG(), APG(momentum="strongly-convex"), APG(restart=True)]
    first = [(3534, 9547, 17585), (421, 3707, 12805), (1354, 4409, 8605), (237, 504, 871)]
    comparison = fp.compare(
        study_svm.problem, methods, seeds=1, tol=1e-10, record="iteration", max_time=math.inf
    )
    assert comparison.metric == "distance"
    assert comparison.reference.objective == pytest.approx(-0.271673187164939, rel=1e-12)
    assert comparison.reference.residual < 1e-13
    for label, counts in zip(comparison.labels, first, strict=True):
        found = [comparison.cost(label, v, "epochs", "first").median for v in (1e-3, 1e-6, 1e-10)]
        assert found == pytest.approx(counts, rel=0.01)
    stays = [comparison.cost("APG", level, "epochs").median for level in (1e-6, 1e-10)]
    assert stays == pytest.approx([4788, 17313], rel=0.01)
    assert 0 < comparison.cost("PG", cost="rows_read").median < 17585 * study_svm.n / 2


def test_default_recording_is_within_its_resolution(study_svm):
    comparison = fp.compare(study_svm.problem, {"PG": PG()}, seeds=1)
    assert 9547 <= comparison.cost("PG", cost="epochs").median <= 9547 * 1.03
    assert len(comparison["PG"][0].error) < 300


@pytest.mark.parametrize("record", [0.03, 1, "epoch", "iteration", [0.5, 2, 7]])
def test_recording_does_not_change_a_run(record):
    x0 = np.linspace(-1, 1, 12)
    options = dict(seeds=[4], tol=0, max_epochs=7, record=record, x0=x0)
    (curve,) = fp.compare(boxed(), CG(), **options).curves
    assert (curve.outcome, curve.iterations[-1]) == ("finished", 84)
    np.testing.assert_array_equal(curve.x, fp.Run(boxed(), CG(), seed=4, x0=x0).advance(84).x)
    if record == "epoch":
        assert curve.epochs.tolist() == list(range(8))
    elif record == "iteration":
        assert curve.iterations.tolist() == list(range(85))
    elif isinstance(record, list):
        assert curve.epochs.tolist() == [0, 0.5, 2, 7]


def test_the_clock_stands_still_while_scoring():
    def slow(x):
        time.sleep(0.05)
        return 1.0

    (curve,) = fp.compare(halving(), PG(0.5), seeds=1, metric=slow, tol=0, max_epochs=8).curves
    assert np.median(np.diff(curve.seconds)) < 0.01


def test_each_metric_against_its_closed_form():
    also = ("objective", "value", "residual", lambda x: x[0])
    (curve,) = fp.compare(halving(), PG(0.5), seeds=1, tol=0, max_epochs=6, also=also).curves
    away = 0.5 ** np.arange(7)
    expected = [away, away**2, away**2 - 1, away, 1 - away]
    assert list(curve.errors) == ["distance", "objective", "value", "residual", "error"]
    np.testing.assert_allclose(list(curve.errors.values()), expected, atol=1e-12)


def test_metric_follows_the_problem():
    Q, _ = random_quadratic(12, rank=4)
    singular = fp.Problem(fp.Quadratic(Q, Q @ np.ones(12)), fp.Box(-2, 2))
    comparison = fp.compare(singular, APG(restart=True), seeds=1)
    assert (comparison.metric, comparison.curves[0].outcome) == ("objective", "reached")
    assert comparison.reference.objective == pytest.approx(-Q.sum() / 2)
    wavy = fp.Problem(fp.SmoothFunction(lambda x: np.cos(x).sum(), lambda x: -np.sin(x)))
    comparison = fp.compare(wavy, PG(0.5), seeds=1, x0=[1.0, 2.0])
    assert (comparison.metric, comparison.reference) == ("residual", None)
    np.testing.assert_allclose(comparison.curves[0].x, np.pi, rtol=1e-5)


def test_a_zero_solution_takes_its_scale_from_the_start():
    problem = fp.Problem(fp.Quadratic(np.eye(2)))
    (curve,) = fp.compare(problem, PG(0.5), seeds=1, x0=[3e8, 4e8], also="objective").curves
    assert curve.error[:3].tolist() == pytest.approx([1, 0.5, 0.25])
    assert curve.errors["objective"][:3].tolist() == pytest.approx([1, 0.25, 0.0625])


def test_given_references():
    assert fp.compare(halving(), PG(0.5), reference=[1, 1]).cost("PG", cost="epochs") == (20,) * 3
    by_value = fp.compare(halving(), PG(0.5), reference=-1.0)
    assert (by_value.metric, by_value.cost("PG", cost="epochs").median) == ("objective", 10)
    with pytest.warns(fp.ConvergenceWarning, match="certified only to"):
        rough = fp.compare(halving(), PG(0.5), seeds=1, reference=[1, 1.01])
    assert rough.curves[0].outcome == "stalled"
    assert "no minimum" in str(fp.compare(halving(), PG(0.5), reference=-0.9))


def test_mishaps_are_rows_and_the_others_go_on():
    def broken(budget):
        raise RuntimeError("no licence")

    def slow(budget, x0):
        time.sleep(0.02)
        return x0

    methods = {
        "too long": PG(3.0),
        "needs samples": fp.StochasticGradient(0.1),
        "broken": fp.BlackBox(broken),
        "wrong shape": fp.BlackBox(lambda budget: np.zeros(3)),
        "nan": fp.BlackBox(lambda budget: [np.nan, 0]),
        "slow": fp.BlackBox(slow),
        "crawls": PG(1e-12),
        "good": PG(0.5),
    }
    comparison = fp.compare(halving(), methods, seeds=2, max_time={"slow": 0.01, "crawls": 1e-4})
    assert [comparison[label][0].outcome for label in methods] == [
        *("diverged", "not applicable", "failed", "failed", "diverged"),
        *("out of time", "out of time", "reached"),
    ]
    assert [row[2] for row in comparison.table(1e-6).rows] == [
        *("diverged", "not applicable", "failed", "failed", "diverged"),
        *("not reached", "not reached", "20"),
    ]
    assert "broken: failed. RuntimeError: no licence" in str(comparison)


def test_a_black_box_that_never_returns_is_broken_off():
    def endless(tol, x0):
        while tol < 0.05:
            time.sleep(0.01)
        return x0

    comparison = fp.compare(halving(), [fp.BlackBox(endless, "tol"), PG(0.5)], max_time=0.05)
    assert [curve.outcome for curve in comparison["endless"]] == ["out of time"]
    assert comparison.cost("PG", cost="epochs").median == 20


def test_too_long_a_step_within_bounds_is_divergence():
    assert fp.compare(boxed(), PG(50.0), seeds=1, max_epochs=900).curves[0].outcome == "diverged"


def test_cached_constants_are_charged_to_those_who_need_them(study_svm):
    assert study_svm.problem.f.lipschitz
    comparison = fp.compare(study_svm.problem, [PG(), PG(1e-5)], tol=0, max_epochs=1)
    charged, free = (min(c.setup_seconds for c in comparison[k]) for k in ("PG", "PG #2"))
    assert charged > 2 * free


def test_seeds_differ_and_repeats_are_optional():
    comparison = fp.compare(boxed(), [PG(), CG()], seeds=3, repeat=False)
    assert [len(comparison[label]) for label in ("PG", "CG")] == [1, 3]
    assert len({curve.error[1] for curve in comparison["CG"]}) == 3


def test_repeats_are_timed_anew_and_scored_once():
    scored = []

    def metric(x):
        scored.append(x)
        return abs(x[0] - 1)

    first, _, third = fp.compare(halving(), PG(0.5), seeds=3, metric=metric).curves
    assert len(scored) == len(first.error) == len(third.seconds)
    assert (third.seed, third.error.tolist()) == (2, first.error.tolist())
    assert (np.diff(third.seconds) > 0).all() and third.seconds[-1] != first.seconds[-1]


def test_a_black_box_meets_the_same_judge():
    Q, q = random_quadratic(12)

    def lbfgsb(tol, x0):
        options = {"gtol": tol, "ftol": 0}
        return optimize.minimize(
            lambda x: (x @ Q @ x / 2 + q @ x, Q @ x + q),
            x0,
            jac=True,
            bounds=[(-0.5, 0.5)] * 12,
            options=options,
        ).x

    restarted = fp.BlackBox(lambda n, problem: fp.Run(problem, PG()).advance(n).x)
    methods = {"peer": fp.BlackBox(lbfgsb, "tol"), "restarted": restarted, "PG": PG()}
    comparison = fp.compare(boxed(), methods, seeds=1, tol=1e-5, record="iteration")
    assert comparison["peer"][0].outcome == "reached"
    assert math.isnan(comparison.cost("peer", cost="epochs").median)
    ours, theirs = (comparison.cost(k, cost="iterations").median for k in ("PG", "restarted"))
    assert ours <= theirs <= 1.07 * ours


def test_a_black_box_cannot_spoil_the_start():
    def in_place(n, x0):
        x0 += 1 - 0.5**n
        return x0

    comparison = fp.compare(halving(), [fp.BlackBox(in_place, values=[30, 10]), PG(0.5)], seeds=2)
    assert comparison["in_place"][1].error.tolist() == pytest.approx([1, 0.5**10, 0.5**30])
    assert comparison.cost("PG", cost="iterations") == (20, 20, 20)


@pytest.mark.parametrize("seed", range(5))
def test_no_run_breaks_its_guarantee(seed):
    methods = [PG(), APG(), APG(momentum="strongly-convex")]
    comparison = fp.compare(boxed(seed), methods, seeds=1, also="objective")
    for curve in comparison.curves:
        for metric, errors in curve.errors.items():
            bound = theory.guarantee(curve, comparison.problem, metric)
            assert np.isfinite(bound[1:]).all()
            assert (errors <= bound * (1 + 1e-9) + 1e-14).all()


def test_the_bound_on_distance_is_tight_where_theory_says():
    comparison = fp.compare(halving(), PG(0.5), seeds=1)
    bound = theory.guarantee(comparison.curves[0], comparison.problem, "distance")
    assert bound[:5] == pytest.approx(0.5 ** (np.arange(5) / 2))


def test_the_limit_on_a_curves_length(monkeypatch):
    with pytest.raises(ValueError, match="at most 1000000"):
        fp.compare(boxed(), CG(), tol=0, max_epochs=1e9, record="iteration")
    with pytest.raises(ValueError, match="at most 1000000"):
        fp.compare(boxed(), CG(), record=range(10**12))
    monkeypatch.setattr("fastprox.comparison.recording.MOST_POINTS", 50)
    (curve,) = fp.compare(boxed(), CG(), seeds=1, record="iteration").curves
    assert (curve.outcome, len(curve.error)) == ("out of budget", 51)
    assert str(protocol.MOST_POINTS) in curve.message


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"methods": []}, "methods is empty"),
        ({"methods": {"a": PG}}, r"Call the class: ProximalGradient\(\)"),
        ({"methods": [print]}, "BlackBox"),
        ({"seeds": 0}, "seeds"),
        ({"seeds": [1, 1]}, "no repeats"),
        ({"tol": -1}, "tol"),
        ({"metric": "loss"}, "metric must be one of"),
        ({"max_time": {"other": 1}}, "max_time names"),
        ({"record": 10}, "share of the run"),
        ({"x0": [1.0]}, "x0 must have shape"),
        ({"reference": [1.0]}, "reference must have shape"),
        ({"reference": 0.0, "metric": "distance"}, "needs a reference point"),
    ],
)
def test_bad_arguments(arguments, words):
    with pytest.raises((ValueError, TypeError), match=words):
        fp.compare(halving(), **{"methods": PG()} | arguments)


def test_an_unbounded_problem_is_refused():
    with pytest.raises(ValueError, match="no solution"):
        fp.compare(fp.Problem(fp.Quadratic(np.diag([1.0, 0.0]), np.ones(2))), PG())


def test_grid_labels_each_choice():
    methods = fp.grid(CG, step=np.array([0.1, 0.10001]), sampling="cyclic")
    assert list(methods.values()) == [CG(0.1, "cyclic"), CG(0.10001, "cyclic")]
    assert list(methods) == ["CG step=0.1", "CG step=0.10001"]
