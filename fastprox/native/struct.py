"""Objects that Python and kernels share: named fields in one block of memory, and methods.

A kernel receives a `Struct` as one pointer, so a call costs the same however many arrays it
holds, and no reference is counted. Unlike a jitclass, its compiled methods are cached on disk.
"""

from __future__ import annotations

import functools
import inspect
import struct
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, TypeVar, dataclass_transform

import numpy as np

from fastprox.native.kernel import Kernel
from fastprox.native.struct_type import FunctionKey, StructType, field_type

T = TypeVar("T")

#: Marks a number that kernels may assign to. To them, every other field is a constant.
Mutable = Annotated[T, "mutable"]

_MUTABLE_KINDS = {"Mutable[float]": float, "Mutable[int]": int, "Mutable[bool]": bool}
# Each number takes eight bytes, whatever its width.
_FORMATS = {"float64": "d", "float32": "f4x", "int64": "q", "bool": "q"}


def _flatten(value: Any, words: list[Any]) -> tuple[Any, str] | None:
    """Append the words that stand for `value`. Gives its kind and format; None if it has none."""
    if isinstance(value, np.ndarray):
        if value.dtype.kind not in "fiub":
            return None
        if not value.flags.c_contiguous:
            raise ValueError("a Struct holds C-contiguous arrays only")
        words += (value.ctypes.data, *value.shape)
        return ("array", value.dtype, value.ndim), "q" * (1 + value.ndim)
    if isinstance(value, Struct):
        words.append(value._address)
        return None if value.interpreted else (value._numba_type_, "q")
    if isinstance(value, Kernel):
        return FunctionKey(value.key), ""
    if isinstance(value, tuple):
        parts = [_flatten(item, words) for item in value]
        known = [part for part in parts if part]
        if len(known) < len(parts):
            return None
        return ("tuple", *(kind for kind, _ in known)), "".join(form for _, form in known)
    if isinstance(value, bool | np.bool_):
        kind = "bool"
    elif isinstance(value, int | np.integer):
        kind = "int64"
    elif isinstance(value, float | np.float32):
        kind = "float32" if isinstance(value, np.float32) else "float64"
    else:
        return None
    words.append(int(value) if kind == "bool" else value)
    return kind, _FORMATS[kind]


class _MutableField:
    """Reads and writes, from Python, a number that kernels may change. These come first."""

    def __init__(self, kind: type, position: int) -> None:
        self._kind = kind
        self._format = struct.Struct("d" if kind is float else "q")
        self._offset = 8 * position

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        return self._kind(self._format.unpack_from(instance._memory, self._offset)[0])

    def __set__(self, instance: Any, value: Any) -> None:
        self._format.pack_into(instance._memory, self._offset, self._kind(value))


@functools.cache
def _struct_type(cls: type[Struct], kinds: tuple[Any, ...]) -> StructType:
    names = (*cls._mutable, *cls._constant)
    fields = tuple((name, field_type(kind)) for name, kind in zip(names, kinds, strict=True))
    members = {name: inspect.getattr_static(cls, name) for name in dir(cls)}
    methods = tuple((name, m.key) for name, m in members.items() if isinstance(m, Kernel))
    return StructType(cls.__name__, fields, len(cls._mutable), methods)


@dataclass_transform(kw_only_default=True)
class Struct:
    """Base of classes whose annotated fields, and `jit` or `inline` methods, work in kernels.

    A field holds a number, a C-contiguous array, another Struct, a `Kernel`, or a tuple of numbers
    and arrays. If one holds anything else the Struct is `interpreted`: its methods run as Python.
    Pickling copies each array, so two fields must not be different views of one buffer.
    """

    _mutable: ClassVar[dict[str, type]] = {}
    _constant: ClassVar[tuple[str, ...]] = ()
    _defaults: ClassVar[dict[str, Any]] = {}

    def __init_subclass__(cls) -> None:
        cls._mutable, cls._defaults = dict(cls._mutable), dict(cls._defaults)
        for name, annotation in inspect.get_annotations(cls).items():
            if name in vars(cls):
                cls._defaults[name] = vars(cls)[name]
            if getattr(annotation, "__metadata__", None) == ("mutable",):
                cls._mutable[name] = annotation.__origin__
            elif annotation in _MUTABLE_KINDS:
                cls._mutable[name] = _MUTABLE_KINDS[annotation]
            elif "ClassVar" in str(annotation):
                cls._defaults.pop(name, None)
            elif name not in cls._constant:
                cls._constant = (*cls._constant, name)
        for position, (name, kind) in enumerate(cls._mutable.items()):
            setattr(cls, name, _MutableField(kind, position))

    def __init__(self, **fields: Any) -> None:
        fields = self._defaults | fields
        mutable = [kind(fields.pop(name)) for name, kind in self._mutable.items()]
        if fields.keys() != set(self._constant):
            raise TypeError(f"{type(self).__name__} takes {self._constant}, got {tuple(fields)}")
        numba_type, packed = self._pack(mutable, fields)
        memory = np.frombuffer(bytearray(packed), np.uint8)
        vars(self).update(
            fields,
            _memory=memory,
            _address=memory.ctypes.data,
            _numba_type_=numba_type,
            interpreted=numba_type is None,
        )

    def _pack(self, mutable: list[Any], fields: dict[str, Any]) -> tuple[StructType | None, bytes]:
        words: list[Any] = []
        values = (*mutable, *(fields[name] for name in self._constant))
        parts = [part for value in values if (part := _flatten(value, words))]
        numba_type = None
        if len(parts) == len(values):
            numba_type = _struct_type(type(self), tuple(kind for kind, _ in parts))
        else:
            parts, words = parts[: len(mutable)], words[: len(mutable)]
        return numba_type, struct.pack("".join(form for _, form in parts), *words)

    if TYPE_CHECKING:

        @property
        def interpreted(self) -> bool: ...
        def __getattr__(self, name: str) -> Any: ...

    else:

        def __setattr__(self, name: str, value: Any) -> None:
            if name in self._constant and not self.interpreted:
                # Other Structs point at this memory, so it is rewritten where it lies.
                mutable = [getattr(self, field) for field in self._mutable]
                numba_type, packed = self._pack(mutable, vars(self) | {name: value})
                if numba_type is not self._numba_type_:
                    raise TypeError(f"{type(self).__name__}.{name} cannot change its type")
                self._memory[:] = np.frombuffer(packed, np.uint8)
            super().__setattr__(name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        names = (*self._mutable, *self._constant)
        return _rebuild, (type(self), {name: getattr(self, name) for name in names})


def _rebuild(cls: type[Struct], fields: dict[str, Any]) -> Struct:
    return cls(**fields)
