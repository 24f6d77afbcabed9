"""What every proximable term g offers: a checked Python interface over a compiled one."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastprox import checks
from fastprox.native import Array, Struct, inline, jit, like, parallel
from fastprox.native.direct import direct

_EPS = float(np.finfo(np.float64).eps)
_NO_CALL: tuple[Any, ...] = (None, None, None, None)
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
        x = checks.vector(x, "x", self.size)
        x = x if x.flags.writeable else x.copy()  # or the kernel would compile a second time
        return float(self.compile(x.size, x.dtype).value(x, rounding_slack(x.dtype)))

    def prox(self, v: ArrayLike, step: float) -> Array:
        """The x that minimises g(x) + |x - v|^2 / (2 step)."""
        if type(step) is not float or not 0.0 < step < math.inf:
            step = checks.positive(step, "step")
        # The last call's kernel is taken while in use, so that threads share no scratch space.
        own = self.__dict__
        shape, dtype, kernel, call = last = own.pop("_last_call", _NO_CALL)
        if not (type(v) is np.ndarray and v.shape == shape and v.dtype is dtype and v.flags.carray):
            v = checks.vector(v, "v", self.size)
            if v.shape != shape or v.dtype != dtype:
                shape, dtype, kernel = v.shape, v.dtype, self.compile(v.size, v.dtype)
                call = _checked_prox_of(kernel, v)
                last = shape, dtype, kernel, call
        out = np.empty(shape, dtype)
        if not call(kernel, v, step, out):
            checks.vector(v, "v", self.size)  # names the entry at fault
        own["_last_call"] = last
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


@inline
def stretch(task: int, size: int) -> tuple[Any, Any]:
    """Where a task's entries begin and end. Unsigned bounds let loops be vectorised."""
    first = task * ENTRIES_PER_TASK
    return np.uint64(first), np.uint64(min(first + ENTRIES_PER_TASK, size))


@inline
def task_count(size: int) -> int:
    """How many stretches cover this many entries."""
    return -(-size // ENTRIES_PER_TASK)


@jit
def _checked(kernel: Any, v: Array, step: float, out: Array) -> bool:
    """The prox. False if v may hold NaN or infinity."""
    kernel.prox(v, step, out)
    return all_finite(v)


@jit
def _stretch_task(task: int, kernel: Any, v: Array, step: float, out: Array) -> None:
    """One stretch of a separable prox, which begins with NaN if v is not finite there."""
    own_step = like(v, step)
    zero = probe = like(v, 0)
    first, end = stretch(task, v.size)
    for i in range(first, end):
        probe += zero * v[i]
        out[i] = kernel.prox_at(np.int64(i), v[i], own_step)
    if probe != 0:
        out[first] = np.nan


@jit
def _check_task(task: int, v: Array, out: Array) -> None:
    first, end = stretch(task, v.size)
    if not all_finite(v[first:end]):
        out[first] = np.nan


@inline
def _no_stretch_failed(out: Array) -> bool:
    for first in range(0, out.size, ENTRIES_PER_TASK):
        if np.isnan(out[first]):
            return False
    return True


@jit
def _checked_in_stretches(kernel: Any, v: Array, step: float, out: Array) -> bool:
    parallel(_stretch_task, task_count(v.size), (kernel, v, step, out))
    return _no_stretch_failed(out)


@jit
def _checked_on_all_cores(kernel: Any, v: Array, step: float, out: Array) -> bool:
    kernel.prox(v, step, out)
    parallel(_check_task, task_count(v.size), (v, out))
    return _no_stretch_failed(out)


def _checked_prox_of(kernel: Struct, v: Array) -> Callable[..., bool]:
    """The fastest kernel like `_checked`, for vectors of v's length and precision."""
    if getattr(kernel, "interpreted", True):  # a user's term in plain Python
        return _checked.py_func  # type: ignore[attr-defined]
    chosen = _checked
    if v.size > ENTRIES_PER_TASK:
        shares = getattr(kernel, "shares_cores", False)
        chosen = _checked_in_stretches if shares else _checked_on_all_cores
    return direct(chosen, kernel, vector := np.empty(1, v.dtype), 1.0, vector)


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


class SeparableKernel(Struct):
    """The vector methods, from `prox_at`, `value_at` and `conjugate_at` of one coordinate."""

    #: Whether a long vector may be split among threads: `prox_at` has no scratch and never raises.
    shares_cores: ClassVar[bool] = False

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
