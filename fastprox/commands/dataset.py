"""What a data file holds, and the options that say how to read one."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from fastprox.native import Array


@dataclass(frozen=True)
class ReadOptions:
    """None leaves a choice to the reader. Columns go by name, or by number from 1."""

    format: str | None = None
    encoding: str = "utf-8"
    skip: int = 0
    delimiter: str | None = None
    decimal: str = "."
    header: bool | None = None
    label: str | None = None
    drop: tuple[str, ...] = ()
    #: Whether the labels are classes, which helps to find their column.
    classes: bool = True


@dataclass
class Dataset:
    """Features, dense or sparse, and a label for each row."""

    X: Any
    #: Numbers, strings or, where rows may have several labels, tuples of numbers.
    labels: Array
    #: How it was read, with each choice that the reader made.
    remarks: list[str] = field(default_factory=list)
