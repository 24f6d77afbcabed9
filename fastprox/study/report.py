"""From saved results to figures and report.pdf."""

from __future__ import annotations

from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from fastprox.comparison.storage import interpreting
from fastprox.comparison.styles import save_figure
from fastprox.comparison.typesetting import require_typst, typeset
from fastprox.study import curve_findings, parts, svm_findings
from fastprox.study.figures import figures_of

_FINDINGS: dict[str, Callable[[dict[str, Any]], dict[str, Any]]] = {
    "task2-svm": svm_findings.main_race,
    "task2-polynomial-kernel": svm_findings.polynomial_race,
    "task2-fairness": svm_findings.fairness,
    "task2-breast-cancer": svm_findings.other_race,
    "task2-digits": svm_findings.other_race,
    "task2-large": svm_findings.other_race,
    "start-gradient-descent": curve_findings.gradient_descent,
    "task3-constant-steps": curve_findings.constant_steps,
    "task4-decaying-steps": curve_findings.decaying_steps,
    "task5-exact-model": curve_findings.exact_model,
    "task6-network": curve_findings.network,
    "remark-adam": curve_findings.adam_and_batches,
    "remark-shuffling": curve_findings.batches_and_shuffling,
    "variance-reduction": curve_findings.variance_reduction,
}


def draw(names: list[str], out: Path) -> dict[str, Figure]:
    """Write these parts' figures beside their results."""
    figures: dict[str, Figure] = {}
    for name in names:
        results = parts.load_part(name, out)
        with interpreting(out / f"{name}.json"):
            figures |= figures_of(name, results)
    for stem, figure in figures.items():
        save_figure(figure, out / f"{stem}.png")
        figure.set_layout_engine("none")  # keeps this layout, the slow part, for the report
    return figures


def publish(out: Path) -> None:
    """Write every figure, and the report or one line on how to get it."""
    index = parts.load_index(out)
    figures = draw(index["parts"], out)
    try:
        require_typst()
    except ImportError as error:
        print(f"{error}. Then run: fastprox plot {out}")
        return
    findings = {name: _FINDINGS[name](parts.load_part(name, out)) for name in index["parts"]}
    typeset(
        (resources.files("fastprox.study") / "report.typ").read_text(encoding="utf-8"),
        out / "report.pdf",
        data={"parts": findings, "environment": index["environment"]},
        figures={f"{stem}.svg": figure for stem, figure in figures.items()},
    )
