"""Objects that Python and kernels share: named fields in one block of memory, and methods.

A kernel receives a `Struct` as one pointer, so a call costs the same however many arrays it
holds, and no reference is counted. Unlike a jitclass, its compiled methods are cached on disk.
"""

from __future__ import annotations

import ctypes
import functools
import inspect
import struct
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, TypeVar, cast, dataclass_transform

import numpy as np
from numpy.typing import NDArray

from fastprox.native.kernel import Kernel
from fastprox.native.struct_type import FunctionKey, StructType, field_type

T = TypeVar("T")

#: Marks a number that kernels may assign to. To them, every other field is a constant.
Mutable = Annotated[T, "mutable"]

_MUTABLE_KINDS = {"Mutable[float]": float, "Mutable[int]": int, "Mutable[bool]": bool}
_NUMBER_KINDS = {float: "float64", int: "int64", bool: "bool", np.float32: "float32"}
_NUMBER_KINDS |= {np.float64: "float64", np.bool_: "bool"}
_POINTER = ctypes.c_int64.from_address


def address_of(array: NDArray[Any]) -> int:
    """`array.ctypes.data`, several times faster: in NumPy's ABI it follows the object's header."""
    return _POINTER(id(array) + object.__basicsize__).value


def _flatten(value: Any, words: list[Any]) -> Any:
    """Append the words that stand for `value`, and give its kind: None if kernels cannot use it."""
    if kind := _NUMBER_KINDS.get(type(value)):
        words.append(bool(value) if kind == "bool" else value)
        return kind
    if isinstance(value, np.ndarray):
        if not value.flags.c_contiguous:
            raise ValueError("a Struct holds C-contiguous arrays only")
        words.append(address_of(value))
        words += value.shape
        return ("array", value.dtype, value.ndim) if value.dtype.kind in "fiub" else None
    if isinstance(value, Struct):
        words.append(value._address)
        return value._numba_type_
    if isinstance(value, Kernel):
        return FunctionKey(value.key)
    if isinstance(value, tuple):
        kinds = [_flatten(item, words) for item in value]
        return ("tuple", *kinds) if all(kind is not None for kind in kinds) else None
    if isinstance(value, int | np.integer):
        return _flatten(int(value), words)
    return None


def _format(kind: Any) -> str:
    """How `struct` packs a kind of field. Each number takes eight bytes, whatever its width."""
    if isinstance(kind, FunctionKey):
        return ""
    if isinstance(kind, tuple):
        return "q" * (1 + kind[2]) if kind[0] == "array" else "".join(map(_format, kind[1:]))
    return {"float64": "d", "float32": "f4x"}.get(kind, "q")


class _MutableField:
    """Reads and writes, from Python, a number that kernels may change. These come first.

    It has no `__set__`, so that an interpreted Struct's own attribute can stand in front of it.
    """

    def __init__(self, kind: type, position: int) -> None:
        self._kind = kind
        self._format = struct.Struct("d" if kind is float else "q")
        self._offset = 8 * position

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        return self._kind(self._format.unpack_from(instance._memory, self._offset)[0])

    def write(self, instance: Any, value: Any) -> None:
        self._format.pack_into(instance._memory, self._offset, self._kind(value))


@functools.cache
def _layout(cls: Any, kinds: tuple[Any, ...]) -> tuple[StructType | None, struct.Struct]:
    """The Numba type and the packing of a Struct. An interpreted one has neither."""
    if any(kind is None for kind in kinds):
        return None, struct.Struct("")
    names = (*cls._mutable, *cls._constant)
    fields = tuple((name, field_type(kind)) for name, kind in zip(names, kinds, strict=True))
    members = {name: inspect.getattr_static(cls, name) for name in dir(cls)}
    methods = tuple((name, m.key) for name, m in members.items() if isinstance(m, Kernel))
    numba_type = StructType(cls.__name__, fields, len(cls._mutable), methods)
    return numba_type, struct.Struct("".join(map(_format, kinds)))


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
        memory = bytearray(packed or 8)
        vars(self).update(
            fields,
            _memory=memory,
            _address=ctypes.addressof(ctypes.c_char.from_buffer(memory)),
            _numba_type_=numba_type,
            interpreted=numba_type is None,
        )
        if numba_type is None:
            vars(self).update(zip(self._mutable, mutable, strict=True))

    def _pack(self, mutable: list[Any], fields: dict[str, Any]) -> tuple[StructType | None, bytes]:
        words: list[Any] = []
        values = mutable + [fields[name] for name in self._constant]
        kinds = tuple([_flatten(value, words) for value in values])
        numba_type, packing = _layout(cast(Any, type(self)), kinds)
        return numba_type, packing.pack(*(words if numba_type is not None else ()))

    if TYPE_CHECKING:

        @property
        def interpreted(self) -> bool: ...
        def __getattr__(self, name: str) -> Any: ...

    else:

        def __setattr__(self, name: str, value: Any) -> None:
            if self.interpreted:
                vars(self)[name] = value
                return
            if name in self._mutable:
                getattr(type(self), name).write(self, value)
                return
            if name in self._constant:
                # Other Structs point at this memory, so it is rewritten where it lies.
                mutable = [getattr(self, field) for field in self._mutable]
                numba_type, packed = self._pack(mutable, vars(self) | {name: value})
                if numba_type is not self._numba_type_:
                    raise TypeError(f"{type(self).__name__}.{name} cannot change its type")
                memoryview(self._memory)[: len(packed)] = packed
            super().__setattr__(name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        names = (*self._mutable, *self._constant)
        return _rebuild, (type(self), {name: getattr(self, name) for name in names})


def _rebuild(cls: type[Struct], fields: dict[str, Any]) -> Struct:
    return cls(**fields)
