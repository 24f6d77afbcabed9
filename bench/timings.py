"""Timings of fastprox and its peers: their ratios, their targets, and the file that keeps them."""

import math
import statistics
import time
import tracemalloc
from collections import defaultdict
from dataclasses import asdict, dataclass

from fastprox.comparison.environment import environment
from fastprox.comparison.storage import read_json, write_json
from fastprox.comparison.table import Table
from fastprox.native.simd import VECTOR_BYTES
from fastprox.study.wording import duration

OURS = "fastprox"
FILE = "timings.json"
_FORMAT = {"kind": "timings", "version": 1}


@dataclass
class Timing:
    suite: str
    case: str
    solver: str
    seconds: float
    #: The ratio aimed at: against the fastest peer or, as a dict, against named peers.
    target: float | dict | None
    notes: dict


@dataclass
class Case:
    """Our time on one case, and the peers' from the same run."""

    ours: Timing
    peers: dict

    @property
    def fastest_peer(self):
        return min(self.peers, key=self.peers.get, default=None)

    @property
    def ratio(self):
        return self.peers[self.fastest_peer] / self.ours.seconds if self.peers else None

    @property
    def verdict(self):
        """Each target, and whether it was met. Empty if there is none, or its peer did not run."""
        ours = self.ours
        if limit := ours.notes.get("limit"):
            return f"{duration(limit)}: {'met' if ours.seconds <= limit else 'MISSED'}"
        named = isinstance(ours.target, dict)
        verdicts = []
        for peer, target in (ours.target if named else {self.fastest_peer: ours.target}).items():
            if target and peer in self.peers:
                ratio = self.peers[peer] / ours.seconds
                against = f" {peer} ({ratio:.1f}x)" if named else ""
                verdicts.append(f"{target:.3g}x{against}: {'met' if ratio >= target else 'MISSED'}")
        return "; ".join(verdicts)


def median_seconds(work, rounds=3):
    times = []
    for _ in range(rounds):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def peak_megabytes(work):
    """Of a second call. Kernels cannot allocate, so all our memory passes through NumPy."""
    work()
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return round(peak / 1e6, 2)


def cases(timings):
    groups = defaultdict(dict)
    for timing in timings:
        groups[timing.suite, timing.case][timing.solver] = timing
    return [
        Case(group[OURS], {name: t.seconds for name, t in group.items() if name != OURS})
        for group in groups.values()
        if OURS in group
    ]


def mean_ratio(chosen):
    """The geometric mean over the cases that have a peer."""
    ratios = [case.ratio for case in chosen if case.ratio]
    return statistics.geometric_mean(ratios) if ratios else math.nan


def _notes(timing):
    def shown(value):
        return f"{value:.3g}" if isinstance(value, float) else str(value)

    kept = {
        k: v for k, v in timing.notes.items() if k != "limit" and isinstance(v, str | int | float)
    }
    return ", ".join(f"{name.replace('_', ' ')} {shown(value)}" for name, value in kept.items())


def table(chosen, *, detailed=False):
    header = ["case", OURS, "fastest peer", "ratio", "target"]
    rows = []
    for case in chosen:
        peers = [
            f"{name} {duration(case.peers[name])}"
            for name in sorted(case.peers, key=case.peers.get)
        ]
        ratio = f"{case.ratio:.1f}x" if case.ratio else ""
        row = [case.ours.case, duration(case.ours.seconds), "".join(peers[:1]), ratio, case.verdict]
        rows.append(row + [", ".join(peers[1:]), _notes(case.ours)] * detailed)
    header += ["other peers", "notes"] * detailed
    used = [k for k in range(len(header)) if any(row[k] for row in rows)]
    return Table([header[k] for k in used], [[row[k] for k in used] for row in rows], [])


def load(path):
    """The timings in a file, and the environment that each suite ran in."""
    document = read_json(path, **_FORMAT)
    return [Timing(**fields) for fields in document["timings"]], document["environments"]


def save(measured, folder):
    """Replace the cases that were measured and keep the rest, so that `-k` loses nothing."""
    path = folder / FILE
    earlier, environments = load(path) if path.exists() else ([], {})
    replaced = {(timing.suite, timing.case) for timing in measured}
    kept = [timing for timing in earlier if (timing.suite, timing.case) not in replaced]
    conditions = environment() | {"vectors": f"{8 * VECTOR_BYTES}-bit vectors"}
    environments |= dict.fromkeys({suite for suite, _ in replaced}, conditions)
    write(kept + measured, environments, path)


def write(timings, environments, path):
    write_json(
        path, {"environments": environments, "timings": list(map(asdict, timings))}, **_FORMAT
    )
