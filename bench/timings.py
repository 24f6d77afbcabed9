"""Timings of fastprox and its peers: their ratios, and the file that keeps them."""

import dataclasses
import json
from collections import defaultdict

OURS = "fastprox"


@dataclasses.dataclass
class Timing:
    suite: str
    case: str
    solver: str
    seconds: float
    target: float | dict | None
    notes: dict


def save(measured, folder):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "timings.json").write_text(json.dumps(list(map(dataclasses.asdict, measured))))


def summary(measured):
    cases = defaultdict(list)
    for timing in measured:
        cases[timing.case].append(timing)
    for case, entries in cases.items():
        ours = next((t.seconds for t in entries if t.solver == OURS), float("nan"))
        yield f"{case}: " + ", ".join(
            f"{t.solver} {t.seconds:.3g} s ({t.seconds / ours:.2f}x)" for t in entries
        )
