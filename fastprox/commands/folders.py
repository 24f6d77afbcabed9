"""Where a command's results go. Earlier ones are replaced only on request."""

from __future__ import annotations

import itertools
import tempfile
from pathlib import Path


def new_folder(name: str) -> Path:
    """`name`, with a number added if that is taken."""
    names = itertools.chain([name], (f"{name}-{n}" for n in itertools.count(2)))
    return next(folder for folder in map(Path, names) if not folder.exists())


def check_folder(folder: Path, results: str, overwrite: bool) -> None:
    """Refuse, before any work, a folder that cannot be written or holds files like `results`."""
    nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not nearest.is_dir():
        raise ValueError(f"--out must name a folder, and {nearest} is a file")
    if not overwrite and (earlier := min(folder.glob(results), default=None)):
        raise ValueError(f"{earlier} exists. Name another folder with --out, or give --overwrite.")
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise ValueError(f"cannot write to {folder}: {error.strerror}") from None
