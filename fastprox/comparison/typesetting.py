"""Typst source, data and figures in; a PDF out."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from fastprox.comparison.storage import PathLike, atomic, plain

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def require_typst() -> ModuleType:
    """The compiler, or an error that says how to get it. Call it before any long work."""
    try:
        import typst
    except ImportError:
        raise ImportError('A PDF needs the extra "report": pip install ".[report]"') from None
    return typst


def typeset(
    source: str,
    path: PathLike,
    *,
    data: Any = None,
    figures: Mapping[str, Figure | PathLike] | None = None,
) -> None:
    """Compile `source` to a PDF at `path`, atomically.

    The source reads `data` with `json("data.json")`. Typst never takes a string for markup, so all
    that a user wrote belongs there. `figures` maps names such as "race.svg" to figures or to files.
    """
    from fastprox.comparison.styles import save_figure  # matplotlib is slow to import

    typst = require_typst()
    with tempfile.TemporaryDirectory() as folder:
        for name, figure in (figures or {}).items():
            if isinstance(figure, str | Path):
                Path(folder, name).write_bytes(Path(figure).read_bytes())
            else:
                save_figure(figure, Path(folder, name))  # type: ignore[arg-type]
        Path(folder, "data.json").write_text(json.dumps(plain(data)), encoding="utf-8")
        (main := Path(folder, "main.typ")).write_text(source, encoding="utf-8")
        document = typst.compile(str(main), root=folder)
    with atomic(path) as draft:
        draft.write_bytes(document)
