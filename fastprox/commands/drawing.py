"""`fastprox plot`: figures and tables from saved results, with no solving."""

from __future__ import annotations

from pathlib import Path

from fastprox.comparison import Comparison, Sweep, Table, figures
from fastprox.comparison.styles import new_figure, save_figure
from fastprox.comparison.sweep_store import INDEX_NAME

RESULTS_NAME = "results.json"
STUDY_NAME = "study.json"


def redraw(results: Path, *, out: Path | None, x: str | None, theory: bool, pdf: bool) -> None:
    """Redraw a comparison's file, or the folder of a comparison, a sweep or the study."""
    folder = results if results.is_dir() else results.parent
    names = (STUDY_NAME, INDEX_NAME, RESULTS_NAME)
    if results.is_dir():
        found = next((results / name for name in names if (results / name).exists()), None)
        if found is None:
            raise ValueError(f"{results} holds none of {', '.join(names)}")
        results = found
    results.stat()  # a missing file is named before anything else
    if results.name == STUDY_NAME:
        if out or x or theory:
            raise ValueError("the study is redrawn whole in its own folder, and takes no options")
        from fastprox.study import redraw as redraw_study

        redraw_study(folder)
        print(f"Redrew the study in {folder}")
        return
    stem = (out or folder) / results.stem
    if results.name == INDEX_NAME:
        sweep = Sweep.load(folder)
        print(table := sweep.table(), end="\n\n")
        figure = sweep.plot(cost=x or "total_seconds", ax=figures.axes_on(new_figure()))
        written = _write(stem, "profile", figure, table, sweep if pdf else None)
    else:
        print(comparison := Comparison.load(results), end="\n\n")
        written = draw_comparison(comparison, stem, x=x, theory=theory, pdf=pdf)
    print(f"Wrote {', '.join(file.name for file in written)} in {stem.parent}")


def draw_comparison(
    comparison: Comparison, stem: Path, *, x: str | None = None, theory: bool = False, pdf: bool
) -> list[Path]:
    """Write the figure and the table, and if `pdf` the report, to files that begin with `stem`."""
    if x is None:
        panels = new_figure(*figures.PANELS_SIZE)
        figure = figures.draw_panels(comparison, panels, comparison.metric, theory=theory)
    else:
        figure = comparison.plot(x, ax=figures.axes_on(new_figure()), theory=theory)
    return _write(stem, x or "convergence", figure, comparison.table(), comparison if pdf else None)


def _write(
    stem: Path, name: str, figure: figures.Figure, table: Table, report: Comparison | Sweep | None
) -> list[Path]:
    written = [Path(f"{stem}-{end}") for end in (f"{name}.png", f"{name}.pdf", "table.csv")]
    save_figure(figure, written[0])
    figure.set_layout_engine("none")  # the layout that it has found serves again
    save_figure(figure, written[1])
    table.to_csv(written[2])
    if report is not None:
        written.append(Path(f"{stem}-report.pdf"))
        report.to_pdf(written[-1])
    return written
