"""A sweep's folder: one file for each finished run, named by all that the run depended on.

    sweep.json                            the labels and keys of the latest sweep
    runs/<problem key>/problem.json       the reference, and all else that its runs share
    runs/<problem key>/<method key>-<seed>.json

Files appear whole or not at all, so any number of workers may write, and any may be killed.
"""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path

from fastprox.comparison.curve import Curve
from fastprox.comparison.results import FORMAT_VERSION, Comparison
from fastprox.comparison.storage import interpreting, read_json, write_json

INDEX_NAME = "sweep.json"


@dataclass(frozen=True)
class Entry:
    """One problem of a sweep: its key, its methods' keys by label, and the seeds."""

    key: str
    methods: dict[str, str]
    seeds: list[int]


def write_index(folder: Path, entries: dict[str, Entry]) -> None:
    problems = {label: vars(entry) for label, entry in entries.items()}
    write_json(folder / INDEX_NAME, {"problems": problems}, kind="sweep", version=FORMAT_VERSION)


def read_index(folder: Path) -> dict[str, Entry]:
    document = read_json(path := folder / INDEX_NAME, kind="sweep", version=FORMAT_VERSION)
    with interpreting(path):
        entries = {label: Entry(**fields) for label, fields in document["problems"].items()}
        for entry in entries.values():
            for part in (entry.key, *entry.methods.values(), *entry.seeds):
                if not re.fullmatch(r"[0-9a-f]+", str(part)):  # they become parts of paths
                    raise ValueError(f"{part!r} is no key")
    return entries


class Shelf:
    """The saved runs of one problem."""

    def __init__(self, folder: Path, key: str) -> None:
        self.path = folder / "runs" / key
        self.head = self.path / "problem.json"

    @staticmethod
    def name(method_key: str, seed: int) -> str:
        return f"{method_key}-{seed}.json"

    def names(self) -> set[str]:
        return set(os.listdir(self.path)) if self.path.is_dir() else set()

    def has(self, method_key: str, seed: int) -> bool:
        return (self.path / self.name(method_key, seed)).is_file()

    def save(self, method_key: str, curve: Curve) -> None:
        path = self.path / self.name(method_key, curve.seed)
        write_json(path, curve.to_dict(), kind="run", version=FORMAT_VERSION)

    def load(self, method_key: str, seed: int) -> Curve:
        path = self.path / self.name(method_key, seed)
        document = read_json(path, kind="run", version=FORMAT_VERSION)
        with interpreting(path):
            return Curve.from_dict(document)

    def comparison(self, title: str, entry: Entry) -> Comparison:
        """The runs of `entry` that are finished."""
        comparison, saved = Comparison.load(self.head), self.names()
        comparison.title = title
        for label, key in entry.methods.items():
            for seed in entry.seeds:
                if self.name(key, seed) in saved:
                    comparison.curves.append(curve := self.load(key, seed))
                    curve.label = label
        if missing := len(entry.methods) * len(entry.seeds) - len(comparison.curves):
            comparison.notes.append(f"{missing} runs are not finished: run the sweep again.")
        return comparison
