"""The report says what its results say, whichever way they fall."""

import shutil
import sys

import numpy as np
import pypdf
import pytest

from fastprox import study
from fastprox.study import curve_findings, curve_runs, fairness, parts, problems, wording


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """A whole study, with few seeds and with one polynomial standing in for the other models."""
    out, patch = tmp_path_factory.mktemp("study"), pytest.MonkeyPatch()

    class Parabola(problems.CurveFit):
        def __init__(self, order, dtype=None):
            super().__init__(2)

    patch.setattr(curve_runs, "CurveFit", Parabola)
    patch.setattr(curve_runs, "POLYNOMIAL_SEEDS", 3)
    patch.setattr(fairness, "_first_uses", lambda *_: (9.0, 0.5))
    patch.setattr(fairness, "LEVEL", 0.3)
    patch.setattr(parts, "is_available", lambda name: name in parts.REQUIRED)
    try:
        study.run_study(out)
    finally:
        patch.undo()
    return out


def test_the_report_quotes_this_runs_numbers(results):
    pages = pypdf.PdfReader(results / "report.pdf").pages
    text = " ".join(" ".join(page.extract_text() for page in pages).split())
    assert all(f"Task {task}:" in text for task in range(1, 7))
    assert "0.27167318716493" in text
    assert (
        curve_findings.constant_steps(parts.load_part("task3-constant-steps", results))["mean"][1]
        in text
    )
    saved = parts.load_part("task5-exact-model", results)
    best, runs = curve_findings.exact_model(saved)["best"], saved["runs"]
    assert f"Which performs best? {best}" in text
    runs["GD, float32"]["distance"] = np.full((3, 26), 1e-9 if best == "SG" else 1e9)
    assert curve_findings.exact_model(saved)["best"] != best
    assert {path.stem for path in results.glob("*.png")} >= parts.REQUIRED


def test_without_typst_the_figures_are_written_and_one_line_says_why(
    results, tmp_path, monkeypatch, capsys
):
    shutil.copy(results / "task4-decaying-steps.json", tmp_path)
    parts.save_index(["task4-decaying-steps"], tmp_path)
    monkeypatch.setitem(sys.modules, "typst", None)
    study.redraw(tmp_path)
    (line,) = capsys.readouterr().out.splitlines()
    assert '".[report]"' in line
    assert [path.name for path in tmp_path.glob("*.p*")] == ["task4-decaying-steps.png"]


def test_the_curve_fits_have_the_reference_constants():
    parabola, quintic = problems.CurveFit(2), problems.CurveFit(5)
    assert (parabola.lipschitz, quintic.lipschitz) == pytest.approx((7.7734, 212.99), rel=1e-4)
    np.testing.assert_allclose(parabola.solution, [-3.636717, -1.374653, 1.829374], atol=1e-6)
    np.testing.assert_allclose(quintic.solution, np.roll(problems.QUINTIC, -1), atol=1e-12)


@pytest.mark.parametrize(
    ("value", "digits", "text"),
    [(37916.005, 3, "37,900"), (0.0996, 2, "0.1"), (1e-6, 2, "10⁻⁶"), (0, 2, "0"), (10, 2, "10")],
)
def test_numbers_in_sentences(value, digits, text):
    assert wording.number(value, digits) == text
