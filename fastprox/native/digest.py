"""Content hashes that change whenever the machine code of a function would."""

from __future__ import annotations

import dis
import hashlib
import re
import uuid
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_PACKAGE_PARENT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from (fastprox[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
# Their versions are part of every cache key, so their contents need no hashing.
_VERSIONED = frozenset({"numpy", "numba", "math", "cmath", "operator", "builtins"})


def digest(*parts: object) -> str:
    """A short hash of the parts' `repr`."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def in_library(module: str | None) -> bool:
    """Whether `module` names one of fastprox's own modules."""
    return (module or "").partition(".")[0] == "fastprox"


@cache
def _read(module: str) -> tuple[str, tuple[str, ...]]:
    """The hash of a module's source and the names it may import; empty if it is no module."""
    stem = _PACKAGE_PARENT.joinpath(*module.split("."))
    path = stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")
    if not path.is_file():
        return "", ()
    source = path.read_bytes()
    imports = []
    for parent, names in _IMPORT.findall(source):
        if parent != b"fastprox":
            imports.append(parent.decode())
        imports += [(parent + b"." + name).decode() for name in re.findall(rb"\w+", names)]
    return hashlib.sha256(source).hexdigest(), tuple(imports)


@cache
def module_digest(module: str) -> str:
    """A hash of a library module and of every library module that it imports, however far."""
    hashes: dict[str, str] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name not in hashes:
            hashes[name], imports = _read(name)
            waiting += imports
    return digest(sorted(item for item in hashes.items() if item[1]))


def _nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested_code(constant)


@lru_cache(maxsize=256)
def _global_names(outer: CodeType) -> list[str]:
    """Remembered, since disassembling would be most of the time of a small prediction."""
    instructions = (i for code in _nested_code(outer) for i in dis.get_instructions(code))
    return sorted({i.argval for i in instructions if i.opname == "LOAD_GLOBAL"})


def global_values(function: FunctionType) -> dict[str, Any]:
    """The globals that `function` reads, by name."""
    namespace = function.__globals__
    return {name: namespace[name] for name in _global_names(function.__code__) if name in namespace}


def function_digest(function: FunctionType) -> str:
    """A hash of a user's function and of every value that compiling it would freeze."""
    return digest(_describe(function, (), ()))


def _describe(value: Any, names: tuple[str, ...], parents: tuple[int, ...]) -> object:
    """Plain data that stands for `value`; `names` are the attributes the code may read."""
    if id(value) in parents:
        return ("cycle", parents.index(id(value)))
    parents = (*parents, id(value))
    if value is None or value is ... or isinstance(value, str | bytes | int | float | complex):
        return (type(value).__name__, value)
    if isinstance(value, np.ndarray | np.generic):
        return (str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest())
    if isinstance(value, tuple | list):
        return (getattr(value, "_fields", ()), [_describe(item, names, parents) for item in value])
    if isinstance(value, frozenset):
        return sorted(map(repr, value))
    if isinstance(value, CodeType):
        constants = _describe(value.co_consts, names, parents)
        return (value.co_code, value.co_names, value.co_varnames, value.co_freevars, constants)
    if isinstance(value, ModuleType):
        if value.__name__.partition(".")[0] in _VERSIONED:
            return value.__name__
        read = {name: vars(value)[name] for name in names if name in vars(value)}
        return [(name, _describe(item, names, parents)) for name, item in read.items()]
    if hasattr(value, "py_func"):  # compiled by us or by Numba
        options = sorted(map(repr, getattr(value, "targetoptions", {}).items()))
        return (_describe(value.py_func, names, parents), options)
    module = getattr(value, "__module__", None) or type(value).__module__
    name = getattr(value, "__qualname__", getattr(value, "__name__", None))
    if name and in_library(module):
        return (module_digest(module), name)
    if name and module.partition(".")[0] in _VERSIONED:
        return (module, name)
    if isinstance(value, FunctionType):
        names = tuple(name for code in _nested_code(value.__code__) for name in code.co_names)
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        defaults = (value.__defaults__, list((value.__kwdefaults__ or {}).items()))
        frozen = (value.__code__, defaults, cells, list(global_values(value).items()))
        return _describe(frozen, names, parents)
    return uuid.uuid4().hex  # nothing is known about it, so its code is never reused
