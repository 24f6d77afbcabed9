"""How Numba sees a `Struct`: its type, and the code that reads its fields and calls its methods."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numba
from llvmlite import ir
from numba.core import cgutils, imputils, types
from numba.core.typing import templates
from numba.extending import NativeValue, lower_builtin, models, register_model, unbox
from numba.np.arrayobj import populate_array

from fastprox.native.digest import digest
from fastprox.native.kernel import kernel_with_key

_WORD = ir.IntType(64)


class FunctionKey(NamedTuple):
    """A field that holds a kernel. It is known when compiling, and takes no memory."""

    key: str


def field_type(kind: Any) -> Any:
    """The Numba type for a kind of field, as `Struct` describes it."""
    if isinstance(kind, StructType | FunctionKey):
        return kind
    if isinstance(kind, str):
        return types.boolean if kind == "bool" else getattr(types, kind)
    if kind[0] == "array":
        return types.Array(numba.from_dtype(kind[1]), kind[2], "C")
    return types.Tuple([field_type(item) for item in kind[1:]])


def _word_count(field: Any) -> int:
    if isinstance(field, FunctionKey):
        return 0
    if isinstance(field, types.BaseTuple):
        return sum(map(_word_count, field))
    return 1 + field.ndim if isinstance(field, types.Array) else 1


class StructType(types.Type):
    """Named by its content, so that no two definitions of a class are ever confused."""

    def __init__(
        self,
        label: str,
        fields: tuple[tuple[str, Any], ...],
        mutable_count: int,
        methods: tuple[tuple[str, str], ...],
    ) -> None:
        self.fields = dict(fields)
        self.mutable_fields = frozenset(name for name, _ in fields[:mutable_count])
        self.methods = dict(methods)
        layout = [(name, str(field)) for name, field in fields]
        super().__init__(f"{label}_{digest(layout, mutable_count, methods)}")

    def offset(self, name: str) -> int:
        """Where a field begins, in words."""
        earlier = list(self.fields.values())[: list(self.fields).index(name)]
        return sum(map(_word_count, earlier))


@register_model(StructType)
class _StructModel(models.PrimitiveModel):
    def __init__(self, manager: Any, struct_type: StructType) -> None:
        super().__init__(manager, struct_type, _WORD.as_pointer())


@unbox(StructType)
def _unbox(struct_type: StructType, instance: Any, c: Any) -> NativeValue:
    address = c.pyapi.object_getattr_string(instance, "_address")
    pointer = c.builder.bitcast(c.pyapi.long_as_voidptr(address), _WORD.as_pointer())
    c.pyapi.decref(address)
    return NativeValue(pointer)


@functools.cache
def _register_method(name: str) -> None:
    @lower_builtin((StructType, name), StructType, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        method = kernel_with_key(signature.args[0].methods[name])._numba_type_
        return context.get_function(method, signature)(builder, arguments)


@templates.infer_getattr
class _Attributes(templates.AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct_type: StructType, name: str) -> Any:
        if name in struct_type.fields:
            field = struct_type.fields[name]
            is_kernel = isinstance(field, FunctionKey)
            return kernel_with_key(field.key)._numba_type_ if is_kernel else field
        if name not in struct_type.methods:
            return None
        _register_method(name)
        method = kernel_with_key(struct_type.methods[name])._numba_type_

        class Method(templates.AbstractTemplate):
            key = (StructType, name)

            def generic(self, arguments: Any, keywords: Any) -> Any:
                plain = (struct_type, *map(types.unliteral, arguments))
                return method.get_call_type(self.context, plain, keywords).as_method()

        return types.BoundFunction(Method, struct_type)


def _slot(context: Any, builder: Any, base: Any, offset: int, field: Any) -> Any:
    word = builder.gep(base, [_WORD(offset)], inbounds=True)
    stored = _WORD if field == types.boolean else context.get_value_type(field)
    return builder.bitcast(word, stored.as_pointer())


def _load(context: Any, builder: Any, base: Any, offset: int, field: Any, constant: bool) -> Any:
    def read(offset: int, field: Any) -> Any:
        return _load(context, builder, base, offset, field, constant)

    if isinstance(field, FunctionKey):
        return context.get_dummy_value()
    if isinstance(field, types.BaseTuple):
        starts = [offset + sum(map(_word_count, field.types[:i])) for i in range(len(field))]
        return context.make_tuple(builder, field, list(map(read, starts, field)))
    if isinstance(field, types.Array):
        shape = [read(offset + 1 + axis, types.intp) for axis in range(field.ndim)]
        strides = [_WORD(context.get_abi_sizeof(context.get_data_type(field.dtype)))]
        for extent in shape[:0:-1]:
            strides.insert(0, builder.mul(strides[0], extent))
        array = context.make_array(field)(context, builder)
        data = read(offset, types.CPointer(field.dtype))
        populate_array(array, data, shape, strides, strides[-1], meminfo=None)
        return array._getvalue()
    value = builder.load(_slot(context, builder, base, offset, field))
    if constant:  # lets LLVM keep it in a register across stores to arrays
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return cgutils.as_bool_bit(builder, value) if field == types.boolean else value


@imputils.lower_getattr_generic(StructType)
def _get_field(context: Any, builder: Any, struct_type: StructType, base: Any, name: str) -> Any:
    constant = name not in struct_type.mutable_fields
    field = struct_type.fields[name]
    return _load(context, builder, base, struct_type.offset(name), field, constant)


@imputils.lower_setattr_generic(StructType)
def _set_field(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    struct_type, given = signature.args
    if name not in struct_type.mutable_fields:
        raise TypeError(f"a kernel assigns to the field {name}, which is not marked Mutable")
    field = struct_type.fields[name]
    value = context.cast(builder, arguments[1], given, field)
    if field == types.boolean:
        value = builder.zext(value, _WORD)
    builder.store(value, _slot(context, builder, arguments[0], struct_type.offset(name), field))
