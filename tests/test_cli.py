import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model, preprocessing, svm

import fastprox as fp
from fastprox import cli
from fastprox.commands import problems, racing
from tests.helpers import ROOT

rng = np.random.default_rng(0)
X = rng.standard_normal((40, 3)) * [1, 10, 1000]
SCALED = preprocessing.scale(X)
y = np.sign(SCALED @ [1, -1, 0.5] + rng.standard_normal(40))


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command beside data.csv, and gives its exit code and what it printed."""
    monkeypatch.chdir(tmp_path)
    np.savetxt("data.csv", np.column_stack([X, y]), delimiter=",", header="a,b,c,y", comments="")

    def run(command):
        code = cli.main(command.split())
        printed = capsys.readouterr()
        return code, printed.err if code else printed.out

    return run


@pytest.fixture
def undrawn(monkeypatch):
    """Spares the time of the figures."""
    monkeypatch.setattr(racing, "draw_comparison", lambda *_, **__: [])


QUICK = "compare data.csv --methods pg --seeds 1 --problem"


def test_compare_and_plot(run, tmp_path):
    code, printed = run("compare data.csv --problem lasso --methods pg,apg-restart --seeds 2")
    assert code == 0, printed
    assert "40 rows, 3 features" in printed and "labels from column 4 (y)" in printed
    comparison = fp.Comparison.load("data-lasso/results.json")
    assert comparison.labels == ["PG", "APG restart"]
    assert {curve.outcome for curve in comparison.curves} == {"reached"}
    assert str(comparison) in printed
    picture = tmp_path / "data-lasso" / "results-convergence.png"
    drawn = picture.read_bytes()
    picture.unlink()
    assert run("plot data-lasso --pdf")[0] == 0
    assert picture.read_bytes() == drawn
    assert (tmp_path / "data-lasso" / "results-report.pdf").read_bytes().startswith(b"%PDF")


def test_lasso_and_logistic_are_scikit_learns_problems(run, undrawn):
    assert run(f"{QUICK} lasso --lam 0.2")[0] == run(f"{QUICK} logistic --C 2")[0] == 0
    peers = {
        "lasso": linear_model.Lasso(0.1, fit_intercept=False, tol=1e-12),
        "logistic": linear_model.LogisticRegression(C=2, fit_intercept=False, tol=1e-12),
    }
    for kind, peer in peers.items():
        solution = fp.Comparison.load(f"data-{kind}/results.json").reference.x
        np.testing.assert_allclose(solution, peer.fit(SCALED, y).coef_.ravel(), atol=1e-6)


def test_svm_is_libsvms_problem(run, undrawn):
    assert run(f"{QUICK} svm --C 2 --gamma 0.5 --intercept")[0] == 0
    nu = fp.Comparison.load("data-svm/results.json").reference.x
    peer = svm.SVC(C=2, gamma=0.5, tol=1e-10).fit(SCALED, y)
    np.testing.assert_allclose(-80 * nu[peer.support_], abs(peer.dual_coef_[0]), atol=1e-4)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_scaling_is_scikit_learns(form):
    data = np.column_stack([X * (0.7 * X.std(0) < X), np.zeros(40), -abs(X[:, 0]) * (y > 0)])
    expected = {
        "standard": preprocessing.scale(data),
        "range": preprocessing.minmax_scale(data, (-1, 1)) * data.any(0),
        "maxabs": preprocessing.maxabs_scale(data),
    }
    for scale, values in expected.items():
        scaled, _ = problems._scaled(form(data), scale)
        assert sparse.issparse(scaled) == (scale == "maxabs" and form is sparse.csr_array)
        np.testing.assert_allclose(sparse.csr_array(scaled).toarray(), values, atol=1e-14)


def test_earlier_results_are_replaced_only_on_request(run, undrawn, tmp_path):
    run(f"{QUICK} lasso")
    before = (first := tmp_path / "data-lasso" / "results.json").read_bytes()
    assert "data-lasso-2" in run(f"{QUICK} lasso")[1]
    code, printed = run(f"{QUICK} lasso --out data-lasso")
    assert (code, first.read_bytes()) == (1, before) and "--overwrite" in printed
    assert run(f"{QUICK} lasso --out data-lasso --overwrite")[0] == 0
    assert first.read_bytes() != before


@pytest.mark.parametrize(
    ("labels", "options", "words"),
    [
        ("AABBCCDD", "", "4 classes; A, B (4 rows) against C, D (4 rows)"),
        ("AABBCCDD", "--positive D", "D (2 rows) against A, B, C (6 rows)"),
        ("11223333", "--positive 2.0", "2 (2 rows) against 1, 3 (6 rows)"),
        ("AAAAAAAA", "", "only one class"),
        ("AAaaBBBB", "", "'A' and 'a' may be one class"),
        ("AAAABBBBX", "", "one row has the label 'X'"),
        ("AABBCCDD", "--positive E", "the labels are A, B, C, D"),
        (range(10), "", "not classes"),
        ([0.5, 1, 2, 3], "", "not classes"),
    ],
)
def test_classes(run, undrawn, tmp_path, labels, options, words):
    rows = (f"{a},{b},{label}\n" for (a, b, _), label in zip(X, labels, strict=False))
    (tmp_path / "data.csv").write_text("".join(rows))
    assert words in run(f"{QUICK} logistic {options}")[1]


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("compare none.csv --problem svm", "none.csv: No such file"),
        ("compare . --problem svm", "directory"),
        (f"{QUICK} lasso --gamma 1", "--gamma does not apply"),
        (f"{QUICK} lasso --lam 1e9", "the solution is zero"),
        (f"{QUICK} lasso --label z", "no column has that name"),
        (f"{QUICK} lasso --out data.csv/x", "is a file"),
        (f"{QUICK} lasso --encoding what", "no known text encoding"),
        ("plot data.csv", "not JSON"),
        ("plot .", "holds none of"),
    ],
)
def test_a_failure_is_one_line_and_leaves_nothing(run, tmp_path, command, words):
    code, printed = run(command)
    assert code == 1 and words in printed and printed.count("\n") == 1
    assert [path.name for path in tmp_path.iterdir()] == ["data.csv"]


def test_ctrl_c_gives_no_traceback(run, monkeypatch):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(racing, "compare", interrupted)
    assert run(f"{QUICK} lasso") == (130, "fastprox: interrupted\n")


def test_the_study_is_run_and_redrawn(run, tmp_path, monkeypatch):
    calls = []

    def study(out, **options):
        calls.append(options)
        out.mkdir()
        (out / "study.json").touch()

    monkeypatch.setattr("fastprox.commands.studying.run_study", study)
    monkeypatch.setattr("fastprox.study.redraw", lambda out: calls.append(out.name))
    assert run("study --out here --full") == (0, "The study is in here\n")
    assert run("study --out here")[0] == 1
    assert run("plot here")[0] == 0
    assert calls == [{"full": True, "progress": False}, "here"]


def test_a_sweep_is_drawn(run, tmp_path):
    sample = ROOT / "tests" / "comparison" / "samples" / "sweep-1"
    assert cli.main(["plot", str(sample), "--out", "here"]) == 0
    assert "halving,distance,PG,0.01,reached" in (tmp_path / "here/sweep-table.csv").read_text()


def test_every_named_method_exists():
    assert {*racing.METHODS, "solve"} == set(cli.METHOD_NAMES)


def test_python_dash_m():
    command = [sys.executable, "-m", "fastprox", "compare", "a", "--problem", "svm", "--tol", "-1"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 2 and "--tol: must be 0 or positive" in done.stderr
