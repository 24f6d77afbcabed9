"""`fastprox study`."""

from __future__ import annotations

import sys
from pathlib import Path

from fastprox.commands.drawing import STUDY_NAME
from fastprox.commands.folders import check_folder
from fastprox.study import run_study


def study(out: Path, *, full: bool, overwrite: bool) -> None:
    check_folder(out, STUDY_NAME, overwrite)
    run_study(out, full=full, progress=sys.stderr.isatty())
    print(f"The study is in {out}")
