"""A comparison or a sweep as a PDF."""

from __future__ import annotations

from importlib import resources
from typing import TYPE_CHECKING, Any

from matplotlib.figure import Figure

from fastprox.comparison import figures
from fastprox.comparison.storage import PathLike
from fastprox.comparison.styles import new_figure
from fastprox.comparison.table import Table
from fastprox.comparison.typesetting import require_typst, typeset

if TYPE_CHECKING:
    from fastprox.comparison.results import Comparison
    from fastprox.comparison.sweep_results import Sweep


def comparison_pdf(comparison: Comparison, path: PathLike) -> None:
    require_typst()
    figure = figures.draw_panels(comparison, new_figure(8.4, 3.6), comparison.metric)
    figure.suptitle("")  # the page has the title
    tables = [comparison.table()]
    if len(comparison.labels) > 1:
        tables.append(comparison.speed_ups())
    problem = comparison.problem
    facts = {
        "Problem": f"{problem['description']}, {problem['size']} variables, {problem['dtype']}"
    }
    if "data" in problem:
        facts["Data"] = problem["data"]
    for label, curves in comparison.by_label().items():
        method = curves[0].method
        settings = ", ".join(f"{name}={value}" for name, value in method["settings"].items())
        facts[f"Method {label}"] = f"{method['type']}({settings})"
    title = comparison.title or "A comparison of methods"
    _typeset(path, title, figure, tables, facts | _conditions(comparison))


def sweep_pdf(sweep: Sweep, path: PathLike) -> None:
    require_typst()
    figure = sweep.plot(ax=figures.axes_on(new_figure(7.5, 3.4)))
    facts = _conditions(next(iter(sweep.values())))
    _typeset(path, f"A sweep over {len(sweep)} problems", figure, [sweep.table()], facts)


def _conditions(comparison: Comparison) -> dict[str, str]:
    def listed(pairs: dict[str, Any]) -> str:
        return ", ".join(f"{name} {value}" for name, value in pairs.items())

    found = comparison.environment
    return {
        "Machine": f"{found['processor']}, {found['cores']} cores, {found['system']}",
        "Threads": listed(found["threads"]),
        "Versions": listed(found["versions"]),
        "Date": found["date"],
    }


def _typeset(
    path: PathLike, title: str, figure: Figure, tables: list[Table], facts: dict[str, str]
) -> None:
    shown = [{k: v for k, v in vars(table).items() if k != "records"} for table in tables]
    source = resources.files("fastprox.comparison").joinpath("report.typ").read_text("utf-8")
    data = {"title": title, "tables": shown, "facts": list(facts.items())}
    typeset(source, path, data=data, figures={"figure.svg": figure})
