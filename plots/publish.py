"""Write docs/performance.md, and the README's figure and headline table, from saved results.

Usage: python plots/publish.py [FOLDER]
"""

import argparse
import re
import shutil
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))

from bench import performance_page, timings  # noqa: E402

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, default=ROOT / "plots" / "results")
    folder = parser.parse_args().folder
    if not (folder / timings.FILE).exists():
        parser.error(f"{folder} holds no timings: run `make bench-full` first")
    measured, environments = timings.load(folder / timings.FILE)
    environments = {suite: found | {"host": ""} for suite, found in environments.items()}
    cases, fullest = (
        timings.cases(measured),
        max(environments.values(), key=lambda e: len(e["versions"])),
    )
    timings.write(measured, environments, ROOT / "docs" / timings.FILE)
    (ROOT / "docs/performance.md").write_text(
        performance_page.page(cases, fullest), encoding="utf-8"
    )
    if (race := folder / "task2-svm.png").exists():
        shutil.copyfile(race, ROOT / "docs/race.png")
    readme = ROOT / "README.md"
    start, _, end = re.split(
        r"(?s)(?<=<!-- headline -->)(.*)(?=<!-- /headline -->)", readme.read_text("utf-8")
    )
    readme.write_text(f"{start}\n\n{performance_page.headline(cases)}\n{end}", encoding="utf-8")
