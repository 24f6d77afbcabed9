"""The one way to compile: `jit` and `inline`, and their twin for users' functions."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import CellType, FunctionType, MethodType
from typing import Any, TypeVar, cast

import numba
from numba.core import types
from numba.core.errors import NumbaError

from fastprox.native.cache import KernelCache
from fastprox.native.digest import digest, function_digest, global_values, in_library, module_digest
from fastprox.native.pipeline import Compiler, Dispatcher

F = TypeVar("F", bound=Callable[..., Any])

_BY_KEY: dict[str, Kernel] = {}


class Kernel:
    """A function compiled on first use, cached on disk, callable from Python and from kernels.

    Unless `allocates`, it is compiled without reference counting and cannot create arrays.
    `exact` forbids reordering of sums, which would undo compensation and rounding tricks.
    `checked` makes a slip in an index an IndexError, as users' code needs.
    """

    def __init__(
        self,
        function: Any,
        *,
        inline: bool = False,
        allocates: bool = False,
        exact: bool = False,
        checked: bool = False,
    ) -> None:
        functools.update_wrapper(self, function)
        self.py_func: FunctionType = function
        self._options = {
            # Never fastmath's other flags: they delete the checks for NaN and infinity.
            "fastmath": {"contract"} if exact else {"reassoc", "contract"},
            "error_model": "numpy",
            "forceinline": inline,
            "no_cfunc_wrapper": True,
            "_nrt": allocates,
            "boundscheck": checked or None,  # None leaves it to NUMBA_BOUNDSCHECK
        }

    @functools.cached_property
    def key(self) -> str:
        """Identifies the machine code, in this process and the next."""
        function = self.py_func
        if in_library(function.__module__) and not function.__closure__:
            content = module_digest(function.__module__)
        else:
            content = function_digest(function)
        flags = [sorted(v) if isinstance(v, set) else v for v in self._options.values()]
        key = digest(function.__module__, function.__qualname__, content, flags)
        _BY_KEY.setdefault(key, self)
        return key

    def _dispatcher(self, role: str, **options: Any) -> Any:
        source = self.py_func
        function = _copy(source, source.__globals__, source.__closure__)
        # Symbols are named after the function, and cached code from many processes shares them.
        function.__qualname__ = f"{source.__qualname__}_{role}_{self.key}"
        function.__module__ = __name__  # loading imports it, which a user's module may not allow
        options = {"nopython": True, **self._options, **options}
        dispatcher = Dispatcher(function, targetoptions=options, pipeline_class=Compiler)
        dispatcher._cache = KernelCache(function.__qualname__)
        return dispatcher

    @functools.cached_property
    def entry(self) -> Any:
        """The dispatcher that Python calls."""
        return self._dispatcher("entry", nogil=True)

    @functools.cached_property
    def callee(self) -> Any:
        """The dispatcher that other kernels call, which compiles faster for having no wrapper."""
        return self._dispatcher("callee", no_cpython_wrapper=True)

    @property
    def _numba_type_(self) -> types.Type:
        return types.Dispatcher(self.callee)

    def __call__(self, *arguments: Any) -> Any:
        return self.entry(*arguments)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        return MethodType(self.py_func if instance.interpreted else self.entry, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        return self.py_func.__qualname__


def kernel_with_key(key: str) -> Kernel:
    """The kernel whose `key` this is. Types hold keys, so that cache files hold no functions."""
    return _BY_KEY[key]


def _copy(function: FunctionType, namespace: dict[str, Any], cells: Any) -> FunctionType:
    return FunctionType(function.__code__, namespace, None, function.__defaults__, cells)


def jit(function: F) -> F:
    """Compile a function, or a method of a `Struct`. It may not allocate."""
    return cast(F, Kernel(function))


def inline(function: F) -> F:
    """Like `jit`, for a small function that its callers should absorb."""
    return cast(F, Kernel(function, inline=True))


def jit_with(**options: bool) -> Callable[[F], F]:
    """Like `jit`, with the options of `Kernel`."""
    return lambda function: cast(Any, Kernel(function, **options))


class UserKernel(Kernel):
    """A user's function as it is now: later changes to the values it reads do not reach it."""

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        plain = getattr(function, "py_func", function)
        if not isinstance(plain, FunctionType):
            raise TypeError(f"{name} must be a plain Python function, got {type(plain).__name__}")
        self._name = name
        super().__init__(_freeze(plain, {}), allocates=True, checked=True)
        self.key  # noqa: B018  (hashes the attributes of modules while they are as frozen)

    def check(self, *argument_types: types.Type) -> types.Type:
        """Compile for these arguments and give the result's type, or say plainly why not."""
        try:
            self.entry.compile(argument_types)  # a callee that calls helpers is never cached
        except (NumbaError, TypeError, numba.core.errors.UnsupportedBytecodeError) as error:
            raise TypeError(
                f"{self._name} could not be compiled. It may use numbers, math and NumPy "
                f"functions, and other functions like itself. The cause:\n{error}"
            ) from None
        return self.entry.overloads[argument_types].signature.return_type

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle  # slow to import, and only pickling needs it

        return _load_user_kernel, (cloudpickle.dumps(_thaw(self, {})), self._name)


def _load_user_kernel(pickled: bytes, name: str) -> UserKernel:
    import cloudpickle

    return UserKernel(cloudpickle.loads(pickled), name)


class _Helper(Kernel):
    """A plain function that a user's function calls."""


def _rebind(
    function: FunctionType, convert: Callable[[Any], Any], done: dict[int, FunctionType]
) -> FunctionType:
    """A copy of `function` in which each global and captured value has been converted."""
    if id(function) not in done:
        namespace = {"__name__": "user", "__builtins__": __builtins__}
        cells = tuple(CellType() for _ in function.__closure__ or ())
        done[id(function)] = _copy(function, namespace, cells)
        namespace.update({name: convert(v) for name, v in global_values(function).items()})
        for cell, original in zip(cells, function.__closure__ or (), strict=True):
            cell.cell_contents = convert(original.cell_contents)
    return done[id(function)]


def _freeze(function: FunctionType, done: dict[int, FunctionType]) -> FunctionType:
    def convert(value: Any) -> Any:
        # A user's own njit function is compiled anew, as it may hold values that have changed.
        plain = value.py_func if isinstance(value, numba.core.dispatcher.Dispatcher) else value
        if isinstance(plain, FunctionType):
            package = (plain.__module__ or "").partition(".")[0]
            if package not in ("numpy", "numba", "scipy", "fastprox"):
                return _Helper(_freeze(plain, done), allocates=True, checked=True)
        return value.copy() if hasattr(value, "__array_interface__") else value

    return _rebind(function, convert, done)


def _thaw(value: Any, done: dict[int, FunctionType]) -> Any:
    if not isinstance(value, UserKernel | _Helper):
        return value
    return _rebind(value.py_func, lambda item: _thaw(item, done), done)
