"""A user's own method: a start in plain Python, and a step that is compiled into our loop."""

from __future__ import annotations

import functools
import inspect
import math
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numba
import numpy as np
from numba.core.errors import NumbaError, UnsupportedBytecodeError

from fastprox import checks
from fastprox.methods import custom_oracles as oracles
from fastprox.methods.base import Method, State
from fastprox.methods.coordinate_gradient import require_separable
from fastprox.methods.forward_backward import forward_backward
from fastprox.native import SAMPLINGS, Array, Mutable, Sampler, Struct, UserKernel, inline
from fastprox.problem import Problem
from fastprox.smooth.finite_sum import FiniteSum

__all__ = ["CustomMethod"]

_ORACLES = ("gradient", "proximal", "coordinate", "sample")
_DRAWS_PER_BLOCK = 256
_EPOCHS_PER_REFRESH = 64


@dataclass(frozen=True, init=False)
class CustomMethod(Method):
    """A method made of `start(x, problem, **settings)` and `step(x, s, f, g)`.

    `start` runs as Python, and gives the method's memory as a dict of numbers and arrays. It also
    gets `seed` if it has such a parameter. `step` is compiled. It makes one iteration, reads and
    writes that memory as attributes of `s`, and changes x in place or returns the next x.

    g offers `prox(v, step)`, `prox_into(v, step, out)` and `prox_at(i, v, step)`. `oracle` says
    what f offers:

    - "gradient": `gradient(x)`, `gradient_into(x, out)`, `value(x)`, `value_and_gradient(x)`;
    - "proximal": `descend(x)` and `descend_into(x, out)`, PG's own step, at the setting `step`;
    - "coordinate": `draw()`, `partial(i)`, and `assign(i, value)`, the only way to change x;
    - "sample": `draw()`, `gradient(x, i)`, `add_gradient(x, i, scale, out)`.
    """

    name: str
    oracle: str
    sampling: str
    parameters: tuple[tuple[str, Any], ...]
    start_function: Callable[..., Any] = field(repr=False)
    step_kernel: UserKernel = field(repr=False)

    def __init__(
        self,
        start: Callable[..., Mapping[str, Any] | None],
        step: Callable[..., Any],
        /,
        *,
        name: str | None = None,
        oracle: str = "gradient",
        sampling: str = "random",
        **settings: Any,
    ) -> None:
        if not callable(start):
            raise TypeError(f"start must be a function, got {type(start).__name__}")
        self._set("start_function", start)
        self._set("step_kernel", UserKernel(step, "step"))
        self._set("name", str(name or step.__name__.strip("<>")))
        self._set("oracle", checks.choice(oracle, "oracle", _ORACLES))
        self._set("sampling", checks.choice(sampling, "sampling", SAMPLINGS))
        self._set("parameters", tuple(settings.items()))
        code = self.step_kernel.py_func.__code__
        if code.co_argcount != 4:
            raise TypeError("step must take the arguments (x, s, f, g)")
        if "random" in code.co_names:
            raise TypeError(
                "step may not use a global random generator, because its runs would not repeat. "
                "Call f.draw(), or draw in start from its argument seed."
            )
        try:
            inspect.signature(start).bind("x", "problem", **self._keywords(0))
        except TypeError as error:
            raise TypeError(f"start must take (x, problem) and the settings: {error}") from None

    def _keywords(self, seed: int) -> dict[str, Any]:
        wants_seed = "seed" in inspect.signature(self.start_function).parameters
        return ({"seed": seed} if wants_seed else {}) | dict(self.parameters)

    @property
    def random(self) -> bool:
        draws = self.oracle in ("coordinate", "sample") and self.sampling != "cyclic"
        return draws or "seed" in self._keywords(0)

    @property
    def noisy(self) -> bool:  # type: ignore[override]
        return self.oracle == "sample"

    @property
    def default_epochs(self) -> float:  # type: ignore[override]
        return 1000 if self.noisy else Method.default_epochs

    def start(self, problem: Problem, x: Array, seed: int) -> State:
        f, g = self._oracles(problem, x, seed)
        memory = _memory(self.start_function(f.x.copy(), problem, **self._keywords(seed)))
        fields = {"x": f.x, "step": self.step_kernel, "memory": memory, "oracle": f, "g": g}
        if f.interpreted or g.interpreted:
            return InterpretedState(**fields)
        state = CustomState(**fields)
        try:
            state.advance(0)  # compiles now, so that a fault is named before the run
        except (NumbaError, TypeError, UnsupportedBytecodeError):
            self._explain(state)
        return state

    def _oracles(self, problem: Problem, x: Array, seed: int) -> tuple[Any, oracles.Prox]:
        f, g = problem.f, problem.g.compile(x.size, x.dtype)
        if self.oracle == "gradient":
            gradients = oracles.Gradients(inner=f.gradients(x), x=x, per_epoch=1)
            return gradients, oracles.Prox(inner=g, x=x)
        if self.oracle == "proximal":
            step = dict(self.parameters).get("step")
            step = None if step is None else checks.positive(step, "step")
            rule = forward_backward(problem, x, step, growth=1.0)
            return oracles.ProximalSteps(inner=rule, x=x, per_epoch=1), oracles.Prox(inner=g, x=x)

        def drawing(count: int) -> dict[str, Any]:
            sampler = Sampler.create(count, self.sampling, seed)
            return dict(
                per_epoch=count, sampler=sampler, drawn=np.zeros(_DRAWS_PER_BLOCK, np.int64)
            )

        if self.oracle == "coordinate":
            require_separable(problem, self.name)
            period = _EPOCHS_PER_REFRESH * max(x.size, _DRAWS_PER_BLOCK)
            partials = oracles.Coordinates(
                inner=f.coordinates(x), x=x, period=period, **drawing(x.size)
            )
            return partials, oracles.Prox(inner=g, x=x)
        if not isinstance(f, FiniteSum):
            raise checks.NotApplicableError(
                f"{self.name} needs a mean over samples, and {type(f).__name__} is not one"
            )
        samples = f.samples(x, problem.g)
        w, batch = samples.w, np.zeros(1, np.int64)
        laid_out = oracles.LaidOutProx(samples=samples, kept=np.zeros_like(w))
        terms = oracles.SampleGradients(inner=samples, x=w, batch=batch, **drawing(f.sample_count))
        return terms, oracles.Prox(inner=laid_out, x=w)

    def _explain(self, state: CustomState) -> None:
        """Name the fault of a step that did not compile."""
        structs = (state.memory, state.oracle, state.g)
        types = (numba.typeof(state.x), *(struct._numba_type_ for struct in structs))
        try:
            result = self.step_kernel.check(*types)
        except TypeError as error:
            raise TypeError(
                f"{error}\nIn s, arrays are changed in place, as in s.v[:] = x, and a number is a "
                "float unless start gives it as np.int64."
            ) from None
        raise TypeError(
            f"step must return the next x or nothing, and it returns {result}"
        ) from None

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle  # slow to import, and only pickling needs it

        return _load_method, (cloudpickle.dumps(self.start_function), self._other_fields())

    def _other_fields(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "start_function"}


def _load_method(start: bytes, fields: dict[str, Any]) -> CustomMethod:
    import cloudpickle

    method = object.__new__(CustomMethod)
    vars(method).update(fields, start_function=cloudpickle.loads(start))
    return method


class _Memory(Struct):
    """Base of the classes made for each start's dict."""

    def __reduce__(self) -> tuple[Any, ...]:
        fields = {name: getattr(self, name) for name in self._constant}
        for name, kind in self._mutable.items():
            fields[name] = np.int64(getattr(self, name)) if kind is int else getattr(self, name)
        return _memory, (fields,)


@functools.cache
def _memory_class(kinds: tuple[tuple[str, Any], ...]) -> type[_Memory]:
    return type("Memory", (_Memory,), {"__annotations__": dict(kinds)})


def _memory(given: Any) -> _Memory:
    """What `start` returned, as a Struct. Each array is copied, so that no two share memory."""
    if not isinstance(given := {} if given is None else given, Mapping):
        raise TypeError(f"start must return a dict of numbers and arrays, got {given!r}")
    fields: dict[str, Any] = {}
    kinds: dict[str, Any] = {}
    for name, value in given.items():
        usable = isinstance(name, str) and name.isidentifier() and name[0] != "_"
        if not usable or name in ("self", "interpreted"):
            raise ValueError(f"start returned the key {name!r}, which cannot name an attribute")
        if isinstance(value, np.ndarray) and value.ndim == 0:
            value = value[()]
        if isinstance(value, bool | np.bool_):
            kinds[name] = Mutable[bool]
        elif isinstance(value, numbers.Real):
            # Were Python's 1 an integer here, s.t = 1.6 would silently round.
            kinds[name] = Mutable[int] if isinstance(value, np.integer) else Mutable[float]
        elif isinstance(value, np.ndarray) and value.dtype.kind in "fiub":
            kinds[name], value = "Array", np.array(value, order="C")
        else:
            raise TypeError(f"start must return numbers and arrays, and {name!r} is {value!r}")
        fields[name] = value
    return _memory_class(tuple(sorted(kinds.items())))(**fields)


@inline
def _adopt(returned: Any, f: Any) -> None:
    if returned is not None:
        f.adopt(returned)


class CustomState(State):
    step: Any
    memory: _Memory
    oracle: oracles.Oracle
    g: oracles.Prox

    @oracles.allocating
    def advance(self, count: int) -> None:
        for _ in range(count):
            _adopt(self.step(self.x, self.memory, self.oracle, self.g), self.oracle)
            self.oracle.finish_iteration()
            self.iterations += 1

    @property
    def f(self) -> Any:
        inner = self.oracle.inner
        return inner.f if isinstance(self.oracle, oracles.ProximalSteps) else inner

    def point(self) -> Array:
        return self.oracle.point()

    def epochs(self) -> float:
        # An iteration counts as one call at least, so that every budget ends.
        return max(self.oracle.calls, self.iterations) / self.oracle.per_epoch

    def iterations_within(self, epochs: float) -> int:
        if not self.iterations:  # the cost of an iteration is not known yet
            return int(epochs > 0)
        return math.floor(epochs * self.iterations / self.epochs() + 1e-6)


class InterpretedState(CustomState):
    """Where f is plain Python, the step runs as Python too."""

    def advance(self, count: int) -> None:
        for _ in range(count):
            returned = self.step.py_func(self.x, self.memory, self.oracle, self.g)
            if returned is not None:
                self.x[:] = returned
            self.iterations += 1
