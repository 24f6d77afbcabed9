"""A hash of all that decides what a problem or a method computes, the same in every process.

Pickles would not do: they name functions without their code, and change with what is cached. Where
in doubt this errs towards a new hash, which costs a run, and never towards a stale result.
"""

from __future__ import annotations

import functools
import hashlib
import importlib.metadata
import inspect
import logging
import sys
import uuid
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from scipy import sparse

from fastprox.native import Struct
from fastprox.native.digest import digest, global_values, in_library, module_digest
from fastprox.smooth.constants import constant

_MEMBER_KINDS = (FunctionType, property, staticmethod, classmethod, int, float, str, tuple, dict)


def fingerprint(*values: Any) -> str:
    """Changes with the values' data and settings, and with the code of users' functions."""
    return _Walk().hash(values, ())


@functools.cache
def _installed_version(package: str) -> str | None:
    """What stands for the code of an installed package. None for a user's own, editable code."""
    if package in sys.stdlib_module_names:
        return ""
    module = sys.modules.get(package)
    parts = Path(getattr(module, "__file__", None) or "").parts
    if "site-packages" not in parts and "dist-packages" not in parts:
        return None
    try:
        return str(getattr(module, "__version__", None) or importlib.metadata.version(package))
    except importlib.metadata.PackageNotFoundError:
        return ""


def _code_version(module: str | None) -> str | None:
    if module and in_library(module):
        return module_digest(module)
    return _installed_version((module or "__main__").partition(".")[0])


def _is_cache(owner: object, name: str, value: Any) -> bool:
    """Whether this attribute is only something that `owner` computed from its others."""
    constant_name = name.removesuffix("_and_cost").removeprefix("_")
    if isinstance(inspect.getattr_static(type(owner), constant_name, None), constant):
        return True
    if isinstance(inspect.getattr_static(type(owner), name, None), functools.cached_property):
        return True
    # The library keeps what it has made for each size or precision in private dicts.
    private = name.startswith("_") and in_library(type(owner).__module__)
    return private and isinstance(value, dict) and not any(isinstance(key, str) for key in value)


class _Walk:
    def __init__(self) -> None:
        # Each value is kept beside its hash, so that its id is not used again.
        self._seen: dict[Any, tuple[Any, str]] = {}

    def hash(self, value: Any, names: tuple[str, ...]) -> str:
        """`names` are the attributes that the code in hand may read from a module."""
        if value is None or isinstance(value, str | bytes | int | float | complex | np.dtype):
            return repr(value)
        key = (id(value), names) if isinstance(value, ModuleType) else id(value)
        if key not in self._seen:
            self._seen[key] = value, "cycle"
            parts = [self.hash(part, names) for part in self._parts(value, names)]
            unordered = isinstance(value, set | frozenset)
            self._seen[key] = value, digest(sorted(parts) if unordered else parts)
        return self._seen[key][1]

    def _parts(self, value: Any, names: tuple[str, ...]) -> list[Any]:
        if isinstance(value, np.ndarray | np.generic):
            if value.dtype.hasobject:
                return [value.shape, value.tolist()]
            flat = np.ascontiguousarray(value).reshape(-1).view(np.uint8)
            return [value.dtype, value.shape, hashlib.sha256(flat).hexdigest()]  # type: ignore[arg-type]
        if sparse.issparse(value):
            rows = value.tocsr()
            return [value.format, value.shape, rows.data, rows.indices, rows.indptr]
        if type(value) in (tuple, list, set, frozenset):
            return [type(value).__name__, *value]
        if type(value) is dict:
            return ["dict", *value.items()]
        if isinstance(value, CodeType):
            return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
        if isinstance(value, ModuleType):
            version = _code_version(value.__name__)
            own = [(name, vars(value)[name]) for name in names if name in vars(value)]
            return own if version is None else [value.__name__, version]
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, type):
            return self._class(value)
        return self._instance(value)

    def _function(self, function: FunctionType) -> list[Any]:
        captured = [cell.cell_contents for cell in function.__closure__ or ()]
        defaults = [function.__defaults__, function.__kwdefaults__]
        version = _code_version(function.__module__)
        if version is not None:
            # What a decorator captured is its own affair, but for the function that it wraps.
            wrapped = getattr(function, "__wrapped__", None) or captured
            return [function.__module__, function.__qualname__, version, wrapped]
        names = _names_in(function.__code__)
        read = [*captured, *defaults, *global_values(function).items()]
        # A module that the function imports itself is none of its globals.
        read += [sys.modules[name] for name in names if _is_own_module(name)]
        return [function.__code__, *(self.hash(item, names) for item in read)]

    def _class(self, cls: type) -> list[Any]:
        version = _code_version(cls.__module__)
        if version is not None:
            return [cls.__module__, cls.__qualname__, version]
        members = [
            (name, member)
            for name, member in vars(cls).items()
            if (isinstance(member, _MEMBER_KINDS) or hasattr(member, "py_func"))
            and (callable(member) or not name.startswith("__"))
        ]
        return [cls.__qualname__, cls.__bases__, members]

    def _instance(self, value: Any) -> list[Any]:
        if isinstance(value, MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, property):
            return [value.fget]
        if isinstance(value, logging.Logger):
            return ["logger"]
        if hasattr(value, "py_func"):  # compiled by us or by Numba
            return [getattr(value, "source", None) or value.py_func]
        if hasattr(value, "__wrapped__"):  # such as a function under jax.jit
            return [type(value), value.__wrapped__]
        if isinstance(value, Struct):
            return [type(value), *(getattr(value, n) for n in (*value._mutable, *value._constant))]
        ours = any(in_library(cls.__module__) for cls in type(value).__mro__)
        if ours and hasattr(value, "__dict__") and not isinstance(value, tuple):
            # What an object leaves out of its pickles is scratch.
            kept = kept if isinstance(kept := value.__getstate__(), dict) else vars(value)
            state = [(k, v) for k, v in kept.items() if not _is_cache(value, k, v)]
            return [type(value), sorted(state, key=lambda item: item[0])]
        try:
            reduced = value.__reduce_ex__(4)
        except Exception:  # nothing is known about it, so no result of it is ever reused
            return [uuid.uuid4().hex]
        if isinstance(reduced, str):
            return [type(value), reduced]
        return [*reduced[:3], *(list(items or ()) for items in reduced[3:5])]


def _names_in(code: CodeType) -> tuple[str, ...]:
    nested = (_names_in(item) for item in code.co_consts if isinstance(item, CodeType))
    return (*code.co_names, *(name for names in nested for name in names))


def _is_own_module(name: str) -> bool:
    return name in sys.modules and _code_version(name) is None
