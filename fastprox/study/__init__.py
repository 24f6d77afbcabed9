"""The six tasks: their problems, runs, figures and report."""

from __future__ import annotations

from os import PathLike
from pathlib import Path

__all__ = ["redraw", "run_study"]


def run_study(out: str | PathLike[str], *, full: bool = False, progress: bool = False) -> None:
    """Run every part, and write its results, its figures and report.pdf to the folder `out`.

    `full` adds the race on 5000 points.
    """
    from tqdm.auto import tqdm

    from fastprox.study import parts

    folder = Path(out)
    folder.mkdir(parents=True, exist_ok=True)
    wanted = [name for name, part in parts.PARTS.items() if full or not part.slow]
    names = list(filter(parts.is_available, wanted))
    if names != wanted:
        print('The races on real data need the extra "sklearn": pip install ".[sklearn]"')
    for name in (bar := tqdm(names, unit="part", disable=not progress)):
        bar.set_description(name)
        parts.run_part(name, folder)
    parts.save_index(names, folder)
    redraw(folder)


def redraw(out: str | PathLike[str]) -> None:
    """Make the figures and the report again from the results in `out`, solving nothing."""
    from fastprox.study import report

    report.publish(Path(out))
