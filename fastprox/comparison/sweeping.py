"""`sweep`: races over many problems, saved run by run, here or on any executor."""

from __future__ import annotations

import contextlib
import pickle
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fastprox.comparison.curve import Curve
from fastprox.comparison.entrants import Entrant, Entrants, labelled, seed_list
from fastprox.comparison.environment import environment
from fastprox.comparison.judge import Judge, Metric
from fastprox.comparison.protocol import DEFAULT_MAX_TIME, DEFAULT_RESOLUTION, Protocol
from fastprox.comparison.race import (
    empty_comparison,
    judge_for,
    progress_bar,
    protocols_for,
    running_order,
)
from fastprox.comparison.results import Comparison
from fastprox.comparison.runner import Runner
from fastprox.comparison.storage import PathLike
from fastprox.comparison.sweep_results import Sweep
from fastprox.comparison.sweep_store import INDEX_NAME, Entry, Shelf, read_index, write_index
from fastprox.native.digest import digest, module_digest
from fastprox.problem import Problem

# Heats that an executor holds at once. Their problems may take up this much memory.
_MOST_PENDING = 512
_MOST_PENDING_BYTES = 2**30


@dataclass(frozen=True)
class _Heat:
    """The unfinished runs of one problem and seed. One worker times them, one after another."""

    shelf: Shelf
    seed: int
    #: The key of each method, by label, in running order.
    keys: dict[str, str]


def sweep(
    problems: Mapping[str, Problem | Callable[[], Problem]],
    methods: Entrants | Callable[[Problem], Entrants],
    folder: PathLike,
    *,
    seeds: int | Iterable[int] = 5,
    executor: Executor | None = None,
    exclusive: bool = False,
    tol: float | None = None,
    metric: Metric | None = None,
    also: Metric | Iterable[Metric] = (),
    reference: Mapping[str, Any] | None = None,
    x0: Mapping[str, Any] | None = None,
    max_time: float | Mapping[str, float] = DEFAULT_MAX_TIME,
    max_epochs: float | None = None,
    max_iterations: int | None = None,
    record: Any = DEFAULT_RESOLUTION,
    progress: bool = False,
) -> Sweep:
    """Run every method from every seed on every problem, but for the runs that `folder` holds.

    A problem may be a function that builds it, and `methods` a function of the problem. `x0` and
    `reference` go by the problem's label. Timings from an `executor` are marked as taken beside
    other work, unless `exclusive` says that each worker has a machine to itself. The other
    arguments are those of `compare`.
    """
    x0, reference = _by_problem(problems, x0, "x0"), _by_problem(problems, reference, "reference")
    if executor is not None and not hasattr(executor, "submit"):
        raise TypeError(f"executor must be a concurrent.futures executor, got {executor!r}")
    if hasattr(executor, "get_executor"):  # a Dask client
        executor = executor.get_executor(pure=False)  # type: ignore[union-attr]
    folder, chosen_seeds = Path(folder).absolute(), seed_list(seeds)
    by_problem = callable(methods) and not isinstance(methods, type)
    fixed = None if by_problem else labelled(methods)  # type: ignore[arg-type]
    limits = dict(tol=tol, max_epochs=max_epochs, max_iterations=max_iterations, record=record)
    also = (also,) if isinstance(also, str) or callable(also) else tuple(also)
    entries = read_index(folder) if (folder / INDEX_NAME).exists() else {}
    with progress_bar(0, progress) as bar, _Dispatch(executor, exclusive, bar) as dispatch:
        try:
            for done, (label, given) in enumerate(problems.items()):
                problem = given() if callable(given) else given
                if not isinstance(problem, Problem):
                    raise TypeError(f"problems[{label!r}] must be or build a Problem: {problem!r}")
                judging = dict(
                    metric=metric, also=also, x0=x0.get(label), reference=reference.get(label)
                )
                entrants = fixed or labelled(methods(problem))  # type: ignore[operator]
                protocols = protocols_for(
                    entrants, problem.start(x0.get(label)), max_time, **limits
                )
                job = _Job(problem, judging, entrants, protocols)
                entry = job.entry(chosen_seeds)
                bar.total = bar.n + dispatch.waiting
                bar.total += (len(problems) - done) * len(entrants) * len(chosen_seeds)
                heats = list(_unfinished(shelf := Shelf(folder, entry.key), entry))
                bar.update(len(entrants) * len(chosen_seeds) - sum(len(h.keys) for h in heats))
                if heats:
                    dispatch.prepare(job, shelf)
                entries[label] = entry
                for heat in heats:
                    dispatch.run(heat)
            dispatch.finish()
        except BaseException:
            with contextlib.suppress(OSError):  # what went wrong first matters more
                if entries:
                    write_index(folder, entries)
            raise
    write_index(folder, entries := {label: entries[label] for label in problems})
    return Sweep(folder, entries, dispatch.made)


def _by_problem(problems: Any, given: Any, name: str) -> Mapping[str, Any]:
    if not isinstance(problems, Mapping) or not all(isinstance(label, str) for label in problems):
        raise TypeError("problems must be a dict of problems, with strings as their labels")
    if not problems:
        raise ValueError("problems is empty")
    if given is not None and not (isinstance(given, Mapping) and given.keys() <= problems.keys()):
        raise ValueError(f"{name} must be a dict whose keys are labels of problems")
    return given or {}


def _unfinished(shelf: Shelf, entry: Entry) -> Iterator[_Heat]:
    saved = shelf.names()
    for turn, seed in enumerate(entry.seeds):
        keys = {label: entry.methods[label] for label in running_order(entry.methods, turn)}
        if keys := {label: k for label, k in keys.items() if shelf.name(k, seed) not in saved}:
            yield _Heat(shelf, seed, keys)


@dataclass
class _Job:
    """One problem with all that its runs need."""

    problem: Problem
    judging: dict[str, Any]
    entrants: dict[str, Entrant]
    protocols: dict[str, Protocol]

    def entry(self, seeds: list[int]) -> Entry:
        from fastprox.comparison.fingerprint import fingerprint  # it imports SciPy

        copies: Counter[str] = Counter()
        keys = {}
        for label, entrant in self.entrants.items():
            key = fingerprint(entrant, self.protocols[label])
            keys[label] = digest(key, copies[key])  # a method entered twice runs twice
            copies[key] += 1
        protocol = next(iter(self.protocols.values()))
        shared = (protocol.tol, protocol.record, module_digest("fastprox.comparison.runner"))
        return Entry(fingerprint(self.problem, self.judging, shared), keys, seeds)

    def judge(self, shelf: Shelf) -> Judge:
        """The judge, with the saved reference if there is one. It saves what the runs share."""
        saved = Comparison.load(shelf.head) if shelf.head.exists() else None
        known = {"reference": saved.reference} if saved and saved.reference else {}
        judge = judge_for(self.problem, self.protocols, **self.judging | known)
        head = empty_comparison(judge, self.entrants, self.protocols, "")
        head.environment = environment()
        head.save(shelf.head)
        return judge

    def record(self, runner: Runner, heat: _Heat, label: str) -> Curve:
        return runner.record(label, self.entrants[label], self.protocols[label], heat.seed)


def _run_heat(pickled_job: bytes, verdicts: bytes, heat: _Heat, shared: bool) -> dict[str, Curve]:
    """A worker's task. Where it sees the sweep's folder, it saves each run as that ends."""
    job: _Job = pickle.loads(pickled_job)
    runner = Runner(Judge(job.problem, **job.judging | pickle.loads(verdicts)))
    sees_folder, curves = heat.shelf.head.exists(), {}
    for label, key in heat.keys.items():
        if heat.shelf.has(key, heat.seed):  # a worker that died got this far
            curves[key] = heat.shelf.load(key, heat.seed)
            continue
        curves[key] = curve = job.record(runner, heat, label)
        curve.shared |= shared
        if sees_folder:
            heat.shelf.save(key, curve)
    return curves


class _Dispatch:
    """Runs heats here, or hands them to an executor, and sees that their curves are saved."""

    def __init__(self, executor: Executor | None, exclusive: bool, bar: Any) -> None:
        self._executor, self._shared, self._bar = executor, not exclusive, bar
        self._pending: dict[Future[dict[str, Curve]], tuple[_Heat, int]] = {}
        self.made = 0

    @property
    def waiting(self) -> int:
        """The runs that the executor holds."""
        return sum(len(heat.keys) for heat, _ in self._pending.values())

    def prepare(self, job: _Job, shelf: Shelf) -> None:
        """Make `job` the one that the next heats belong to."""
        if self._executor is None:
            self._job, self._runner = job, Runner(job.judge(shelf))
            return
        import cloudpickle  # it carries functions from notebooks and scripts to the workers

        # Pickled before the judge caches any constant, so that each worker times its own.
        pickled = cloudpickle.dumps(job)
        judge = job.judge(shelf)
        verdicts = {"metric": job.judging["metric"] or judge.metric, "reference": judge.reference}
        self._pickled = pickled, cloudpickle.dumps(verdicts)

    def run(self, heat: _Heat) -> None:
        if self._executor is None:
            for label, key in heat.keys.items():
                heat.shelf.save(key, self._job.record(self._runner, heat, label))
                self._count(1)
            return
        while len(self._pending) >= _MOST_PENDING or self._pending_bytes() > _MOST_PENDING_BYTES:
            self._collect()
        future = self._executor.submit(_run_heat, *self._pickled, heat, self._shared)
        self._pending[future] = heat, len(self._pickled[0])

    def _pending_bytes(self) -> int:
        return sum({heat.shelf.path: size for heat, size in self._pending.values()}.values())

    def _collect(self) -> None:
        for future in wait(self._pending, return_when=FIRST_COMPLETED).done:
            self._save(future)

    def _save(self, future: Future[dict[str, Curve]]) -> None:
        heat, _ = self._pending[future]
        for key, curve in future.result().items():
            if not heat.shelf.has(key, heat.seed):
                heat.shelf.save(key, curve)
        del self._pending[future]
        self._count(len(heat.keys))

    def _count(self, runs: int) -> None:
        self.made += runs
        self._bar.update(runs)

    def finish(self) -> None:
        while self._pending:
            self._collect()

    def __enter__(self) -> _Dispatch:
        return self

    def __exit__(self, *_: object) -> None:
        """After an error or Ctrl-C, start nothing more, and keep what has come back."""
        finished = [future for future in self._pending if not future.cancel() and future.done()]
        for future in finished:
            if not future.cancelled() and future.exception() is None:
                with contextlib.suppress(OSError):
                    self._save(future)
