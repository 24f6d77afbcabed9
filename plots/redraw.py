"""Redraw every figure, and the report, from saved results. Nothing is solved again.

Usage: python plots/redraw.py [FOLDER]
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from bench import speed_figures, timings
from fastprox.study import parts, report

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, default=Path(__file__).parent / "results")
    folder = parser.parse_args().folder
    saved = [name for name in parts.PARTS if (folder / f"{name}.json").exists()]
    has_timings = (folder / timings.FILE).exists()
    if not saved and not has_timings:
        parser.error(f"{folder} holds no results: run `make bench` first")
    if has_timings:
        speed_figures.draw(folder)
    if (folder / parts.INDEX).exists():
        report.publish(folder)
    else:
        report.draw(saved, folder)
    print(f"Figures are in {folder}")
