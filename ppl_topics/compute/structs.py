"""A sampler's whole state as one argument, so that each move can be a small compiled function.

Python and compiled code see the same attributes. Compiled code gets a pointer to a table of scalars and of array
addresses: a call costs no unpacking and no reference counting, and it cannot allocate or rebind an array.
"""

from functools import reduce
from typing import Annotated, Any, ClassVar, get_type_hints
from zlib import crc32

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, models, register_model, unbox

from ppl_topics.compute.compiling import compiler

#: Decorators for functions of a `Struct`: one that Python may call, one that is folded into its callers, and one that
#: is too large for that, since folding it would take seconds to compile.
entry_point = compiler(__file__, cached=True, nogil=True, _nrt=False, no_cfunc_wrapper=True)
inlined = compiler(__file__, _nrt=False, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)
not_inlined = compiler(__file__, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)

Flags = Annotated[np.ndarray, "bool", 1]
Ints = Annotated[np.ndarray, "int64", 1]
Floats = Annotated[np.ndarray, "float64", 1]
IntTable = Annotated[np.ndarray, "int64", 2]
FloatTable = Annotated[np.ndarray, "float64", 2]
Indices = Annotated[np.ndarray, "uint32", 1]  # unsigned, which spares the check for a negative index

_SCALARS = {int: "int64", bool: "int64", float: "float64", np.uint64: "uint64"}
_CELLS = 3  # of a field's row in the table: the value or the address, and up to two sizes
_I64 = ir.IntType(64)


class _StructType(types.Type):
    def __init__(self, fields: dict[str, tuple[str, int]]) -> None:
        self.fields = {name: (row, *kind) for row, (name, kind) in enumerate(fields.items())}
        super().__init__(name=f"Struct({fields})")

    @property
    def mangling_args(self) -> tuple[str, tuple[int]]:
        return "Struct", (crc32(self.name.encode()),)

    def type_of(self, name: str) -> Any:
        _, dtype, ndim = self.fields[name]
        element = from_dtype(np.dtype(dtype))
        return types.Array(element, ndim, "C") if ndim else element


class Struct:
    """Subclasses declare their fields as annotations. Scalars start at zero, and arrays empty."""

    _numba_type_: ClassVar[Any]

    def __init_subclass__(cls) -> None:
        hints = {name: hint for name, hint in get_type_hints(cls, include_extras=True).items() if name[0] != "_"}
        cls._numba_type_ = _StructType(
            {name: (_SCALARS[hint], 0) if hint in _SCALARS else hint.__metadata__ for name, hint in hints.items()}
        )

    def __init__(self) -> None:
        table = np.zeros((len(self._numba_type_.fields), _CELLS), np.int64)
        views = {dtype: table.view(dtype)[:, 0] for dtype in _SCALARS.values()}
        vars(self).update(_table=table, _views=views, _address=table.ctypes.data)

    def __setattr__(self, name: str, value: Any) -> None:
        row, dtype, ndim = self._numba_type_.fields[name]
        if not ndim:
            self._views[dtype][row] = value
            return
        vars(self)[name] = array = np.require(value, dtype, ["C", "W"])
        if array.ndim != ndim:
            raise ValueError(f"{name} must have {ndim} dimensions, not shape {array.shape}")
        self._table[row, : 1 + ndim] = array.ctypes.data, *array.shape

    def __getattr__(self, name: str) -> Any:
        row, dtype, ndim = self._numba_type_.fields.get(name, (0, "", 1))
        if ndim:
            raise AttributeError(name)
        return self._views[dtype].item(row)

    def zeros(self, shape: int | tuple[int, int], *names: str) -> None:
        for name in names:
            setattr(self, name, np.zeros(shape, self._numba_type_.fields[name][1]))

    def __reduce__(self) -> Any:
        raise TypeError("a Struct holds addresses, which a copy would share")


@register_model(_StructType)
class _StructModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _I64.as_pointer())


@unbox(_StructType)
def _unbox(_: Any, value: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr_string(value, "_address")
    pointer = c.builder.bitcast(c.pyapi.long_as_voidptr(address), _I64.as_pointer())
    c.pyapi.decref(address)
    return NativeValue(pointer)


@infer_getattr
class _Attributes(AttributeTemplate):
    key = _StructType

    def generic_resolve(self, struct: _StructType, name: str) -> Any:
        return struct.type_of(name) if name in struct.fields else None


def _cell(builder: Any, struct: _StructType, table: Any, name: str, column: int, kind: Any) -> Any:
    return builder.bitcast(builder.gep(table, [_I64(struct.fields[name][0] * _CELLS + column)]), kind.as_pointer())


@lower_getattr_generic(_StructType)
def _get(context: Any, builder: Any, struct: _StructType, table: Any, name: str) -> Any:
    kind = struct.type_of(name)
    if not isinstance(kind, types.Array):
        return builder.load(_cell(builder, struct, table, name, 0, context.get_value_type(kind)))
    element = context.get_data_type(kind.dtype)
    kinds = [element.as_pointer(), *[_I64] * kind.ndim]
    data, *shape = loads = [builder.load(_cell(builder, struct, table, name, *cell)) for cell in enumerate(kinds)]
    for load in loads:  # lets the compiler lift them out of loops
        load.set_metadata("invariant.load", builder.module.add_metadata([]))
    size = _I64(context.get_abi_sizeof(element))
    strides = [*(builder.mul(size, columns) for columns in shape[1:]), size]
    # numba's own helpers go through memory, which is thrice the code for LLVM to clear away at each use of a field.
    model = context.data_model_manager[kind]
    array = ir.Constant(model.get_value_type(), None)
    parts = {"data": data, "itemsize": size, "nitems": reduce(builder.mul, shape)}
    for part, value in parts.items():
        array = builder.insert_value(array, value, model.get_field_position(part))
    for part, values in (("shape", shape), ("strides", strides)):
        for axis, value in enumerate(values):
            array = builder.insert_value(array, value, [model.get_field_position(part), axis])
    return array


@lower_setattr_generic(_StructType)
def _set(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    struct, kind = signature.args[0], signature.args[0].type_of(name)
    if isinstance(kind, types.Array):
        raise TypeError(f"compiled code cannot rebind the array {name}")
    value = context.cast(builder, args[1], signature.args[1], kind)
    builder.store(value, _cell(builder, struct, args[0], name, 0, value.type))
