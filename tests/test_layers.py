"""Imports point down the list in docs/architecture.md, never up."""

import ast
import re

import pytest

from tests.helpers import ROOT

PACKAGE = ROOT / "fastprox"


def layers():
    """Each top-level module's height, read from the table so that the page cannot go stale."""
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    section = page.split("## Layers")[1].split("\n## ")[0]
    names = re.findall(r"`(\w+)(?:/|\.py)`", "".join(re.findall(r"^\|[^|]*", section, re.M)))
    return {name: -place for place, name in enumerate(names)}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "the kernel cache follows absolute imports only"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


MODULES = [path for path in PACKAGE.rglob("*.py") if path != PACKAGE / "__init__.py"]


@pytest.mark.parametrize("path", MODULES, ids=lambda path: str(path.relative_to(PACKAGE)))
def test_imports_point_down(path):
    heights = layers()
    own = heights[path.relative_to(PACKAGE).parts[0].removesuffix(".py")]
    targets = {name.split(".")[1] for name in imported(path) if name.startswith("fastprox.")}
    assert {name for name in targets - {"__version__"} if heights[name] > own} == set()
