"""What every proximable term g offers: a checked Python interface over a compiled one."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastprox import checks
from fastprox.native import Array, Struct, inline, jit, like, parallel

_EPS = float(np.finfo(np.float64).eps)
#: A streaming pass over fewer entries than this is not worth handing to another core.
ENTRIES_PER_TASK = 1 << 15


def rounding_slack(dtype: DTypeLike) -> float:
    """How far, relatively, a point of this precision may lie outside a set and count as inside."""
    return 4 * float(np.finfo(dtype).eps)  # type: ignore[arg-type]


@inline
def slack_of_sum(slack: float, terms: int) -> float:
    """`slack`, widened by what rounding can do to a float64 sum of this many terms."""
    return slack + 2 * terms * _EPS


class Proximable(ABC):
    """A function g whose proximal operator is cheap. It is immutable.

    `compile` gives a Struct with these methods, for vectors of one size and precision:

    - `prox(v, step, out)`, where `out` is not `v`, and v holds NaN if a run has diverged;
    - `value(x, slack)` and `conjugate_value(y, slack)`, which take a point within the relative
      distance `slack` of their domain as inside it;
    - optionally `conjugate_prox(v, step, out)`, a closed form to replace the Moreau identity;
    - if g is separable, `prox_at(i, v, step)` and the others of `SeparableKernel`.
    """

    #: The length of x that the parameters fix, if they do.
    size: int | None = None
    convex: bool = True
    #: Whether g is a sum of functions of one coordinate each.
    separable: bool = False
    #: Whether g is known to be finite everywhere.
    finite: bool = False
    #: Whether the conjugate's value is known, and whether it is finite everywhere.
    has_conjugate: bool = True
    conjugate_is_finite: bool = False

    __array_ufunc__ = None  # so that a NumPy number times g comes to `__rmul__`

    @abstractmethod
    def compile(self, size: int, dtype: np.dtype[Any]) -> Struct:
        """The compiled form, with scratch space of its own."""

    def closed_conjugate(self) -> Proximable | None:
        """The conjugate as a term of its own, if it is one that methods know better."""
        return None

    @property
    def coercive(self) -> bool:
        """Whether g is known to grow at least linearly in all directions, as a norm does.

        Zero then lies inside the domain of g*, so that `dual_scale` is positive.
        """
        return self.conjugate_is_finite

    def dual_scale(self, y: Array) -> float:
        """For a coercive g and a float64 y, the largest t <= 1 at which g*(t y) is finite."""
        return 1.0

    def value(self, x: ArrayLike) -> float:
        """g(x), which is infinite outside a constraint by more than rounding."""
        x = _writable(checks.vector(x, "x", self.size))
        return float(self.compile(x.size, x.dtype).value(x, rounding_slack(x.dtype)))

    def prox(self, v: ArrayLike, step: float) -> Array:
        """The x that minimises g(x) + |x - v|^2 / (2 step)."""
        if type(step) is not float or not 0.0 < step < math.inf:
            step = checks.positive(step, "step")
        # The last call's kernel is taken while in use, so that threads share no scratch space.
        last = self.__dict__.pop("_last_call", None)
        if not (
            last
            and type(v) is np.ndarray
            and v.shape == last[0]
            and v.dtype is last[1]
            and v.flags.carray
        ):
            v = _writable(checks.vector(v, "v", self.size))
            if not last or (v.shape, v.dtype) != last[:2]:
                kernel = self.compile(v.size, v.dtype)
                last = v.shape, v.dtype, kernel, getattr(kernel, "checked_prox", None)
        shape, dtype, kernel, checked_prox = last
        out = np.empty(shape, dtype)
        if not (checked_prox(v, step, out) if checked_prox else _checked(kernel, v, step, out)):
            checks.vector(v, "v", self.size)  # names the entry at fault
        self.__dict__["_last_call"] = last
        return out

    def __mul__(self, factor: float) -> Proximable:
        from fastprox.proximal.rules import Scaled  # it builds on this module

        return Scaled(self, factor)

    __rmul__ = __mul__

    def __setattr__(self, name: str, value: Any) -> None:
        # Kernels hold copies of the parameters, and would never see a change.
        if name[0] != "_":
            if name in vars(self):
                raise AttributeError(f"{name} cannot change: make a new {type(self).__name__}")
            if isinstance(value, np.ndarray):
                value = value.view()
                value.flags.writeable = False
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_last_call"}

    def __repr__(self) -> str:
        shown = {k: v for k, v in vars(self).items() if k[0] != "_" and not hasattr(Proximable, k)}
        with np.printoptions(threshold=6, edgeitems=2):
            return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in shown.items())})"


def _writable(x: Array) -> Array:
    """Kernels would compile a second time for a read-only array."""
    return x if x.flags.writeable else x.copy()


def check_term(g: object, name: str = "g") -> Proximable:
    """Refuse anything but a proximable term."""
    if not isinstance(g, Proximable):
        raise TypeError(f"{name} must be a proximable term such as L1, got {type(g).__name__}")
    return g


@jit
def all_finite(v: Array) -> bool:
    """Whether v holds no NaN and no infinity."""
    zero = probe = like(v, 0)
    for i in range(v.size):
        probe += zero * v[i]
    return probe == 0


@jit
def _checked(kernel: Any, v: Array, step: float, out: Array) -> bool:
    """The prox, and whether v is finite. A kernel's `checked_prox` does both in one pass."""
    kernel.prox(v, step, out)
    return all_finite(v)


def common_size(**parameters: float | Array) -> int | None:
    """The length that the parameters which are vectors share; None if all are numbers."""
    sizes = {name: p.size for name, p in parameters.items() if isinstance(p, np.ndarray)}
    if len(set(sizes.values())) > 1:
        raise ValueError(f"parameters must have the same shape, got lengths {sizes}")
    return next(iter(sizes.values()), None)


def in_precision(parameter: float | Array, dtype: np.dtype[Any]) -> Any:
    """A number or vector for a kernel. What float32 cannot hold becomes infinite."""
    if dtype == np.float64:
        return parameter
    with np.errstate(over="ignore"):
        return np.asarray(parameter, dtype)[()]


@jit
def _prox_task(task: int, kernel: Any, v: Array, step: float, out: Array) -> None:
    """One stretch of the prox. It writes NaN first in it if v is not finite there."""
    own_step = like(v, step)
    zero = probe = like(v, 0)
    first = task * ENTRIES_PER_TASK
    for i in range(np.uint64(first), np.uint64(min(first + ENTRIES_PER_TASK, v.size))):
        probe += zero * v[i]
        out[i] = kernel.prox_at(np.int64(i), v[i], own_step)
    if probe != 0:
        out[first] = np.nan


@jit
def checked_prox_on_all_cores(self: Any, v: Array, step: float, out: Array) -> bool:
    """`checked_prox` for a separable kernel whose `prox_at` never raises."""
    tasks = -(-v.size // ENTRIES_PER_TASK)
    parallel(_prox_task, tasks, (self, v, step, out))
    for first in range(0, v.size, ENTRIES_PER_TASK):
        if np.isnan(out[first]):
            return False
    return True


class SeparableKernel(Struct):
    """The vector methods, from `prox_at`, `value_at` and `conjugate_at` of one coordinate."""

    @jit
    def prox(self, v: Array, step: float, out: Array) -> None:
        own_step = like(v, step)
        for i in range(v.size):
            out[i] = self.prox_at(i, v[i], own_step)

    @inline
    def conjugate_prox_at(self, i: int, v: float, step: float) -> float:
        """The Moreau identity, for subclasses that have no closed form."""
        scaled = v / step
        return step * (scaled - self.prox_at(i, scaled, like(v, 1) / step))

    @jit
    def conjugate_prox(self, v: Array, step: float, out: Array) -> None:
        own_step = like(v, step)
        for i in range(v.size):
            out[i] = self.conjugate_prox_at(i, v[i], own_step)

    @jit
    def value(self, x: Array, slack: float) -> float:
        total = 0.0
        for i in range(x.size):
            total += self.value_at(i, x[i], slack)
        return total

    @jit
    def conjugate_value(self, y: Array, slack: float) -> float:
        total = 0.0
        for i in range(y.size):
            total += self.conjugate_at(i, y[i], slack)
        return total
