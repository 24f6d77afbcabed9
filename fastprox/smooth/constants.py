"""Constants such as L and mu: computed when first needed, and charged to every run that asks."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, Generic, TypeVar

from fastprox.native import work_clock

T = TypeVar("T")


@dataclass
class Bill:
    """What some work would have cost if no constant had been cached."""

    #: Seconds for each constant that was read, leaving out the constants that it read in turn.
    constants: dict[object, float] = field(default_factory=dict)
    #: Seconds that really went on computing constants, and on all the rest.
    computing: float = 0.0
    own: float = 0.0

    @property
    def seconds(self) -> float:
        return self.own + sum(self.constants.values())


_open_bill: ContextVar[Bill | None] = ContextVar("bill", default=None)


@contextlib.contextmanager
def billed() -> Iterator[Bill]:
    """Time a block, with each constant that it reads at the cost of its first computation."""
    bill = Bill()
    token = _open_bill.set(bill)
    began = work_clock()
    try:
        yield bill
    finally:
        bill.own = work_clock() - began - bill.computing
        _open_bill.reset(token)


def library(name: str) -> ModuleType:
    """Import a module that is too slow to import up front. Like compiling, that is not billed."""
    began = work_clock()
    module = importlib.import_module(name)
    if bill := _open_bill.get():
        bill.computing += work_clock() - began
    return module


class constant(Generic[T]):
    """A cached, read-only property whose cost is remembered for `billed`."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute
        self._slot = f"_{compute.__name__}_and_cost"
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        outer = _open_bill.get() or Bill()
        if self._slot not in vars(instance):
            with billed() as bill:
                value = self._compute(instance)
            outer.computing += bill.own + bill.computing
            vars(instance)[self._slot] = value, bill.constants | {object(): bill.own}
        value, costs = vars(instance)[self._slot]
        outer.constants |= costs
        return value
