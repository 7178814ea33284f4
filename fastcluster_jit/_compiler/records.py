"""Records: named tuples that kernels reach through a pointer.

Numba passes a tuple as all its scalars, which are hundreds for a task, and LLVM is slow to sort those out.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.pythonapi import NativeValue
from numba.extending import models, register_model, typeof_impl, unbox

from .._simd.block import I32

RECORD_CLASSES: set[type] = set()


class RecordType(types.NamedTuple):
    pass


@register_model(RecordType)
class RecordModel(models.PrimitiveModel):
    """A record within a record lies inside it, so a task is one piece of memory."""

    def __init__(self, manager: Any, kind: RecordType) -> None:
        super().__init__(manager, kind, cgutils.voidptr_t)
        self._fields = [manager[field] for field in kind]
        parts = (field.struct if isinstance(field, RecordModel) else field.get_value_type() for field in self._fields)
        self.struct: ir.Type = ir.LiteralStructType(list(parts))

    def place(self, builder: ir.IRBuilder, record: ir.Value, position: int) -> ir.Value:
        struct = builder.bitcast(record, self.struct.as_pointer())
        return builder.gep(struct, [I32(0), I32(position)], inbounds=True)

    def get(self, builder: ir.IRBuilder, record: ir.Value, position: int) -> ir.Value:
        place, nested = self.place(builder, record, position), isinstance(self._fields[position], RecordModel)
        return builder.bitcast(place, cgutils.voidptr_t) if nested else builder.load(place)

    def make(self, builder: ir.IRBuilder, values: list[ir.Value]) -> ir.Value:
        """It lasts until the helper that makes it returns."""
        record = cgutils.alloca_once(builder, self.struct)
        for position, (field, value) in enumerate(zip(self._fields, values, strict=True)):
            is_record = isinstance(field, RecordModel)
            whole = builder.load(builder.bitcast(value, field.struct.as_pointer())) if is_record else value
            builder.store(whole, self.place(builder, record, position))
        return builder.bitcast(record, cgutils.voidptr_t)


def _fill(kind: RecordType, value: ir.Value, record: ir.Value, unboxing: Any) -> None:
    """The dispatcher has checked every field's type, so nothing here can fail."""
    builder, model = unboxing.builder, unboxing.context.data_model_manager[kind]
    for position, field in enumerate(kind):
        item, place = unboxing.pyapi.tuple_getitem(value, position), model.place(builder, record, position)
        if isinstance(field, RecordType):
            _fill(field, item, place, unboxing)
        elif isinstance(field, types.Array):
            unboxing.pyapi.numba_array_adaptor(item, builder.bitcast(place, cgutils.voidptr_t))
        else:
            builder.store(unboxing.unbox(field, item).value, place)


@unbox(RecordType)
def _unbox(kind: RecordType, value: ir.Value, unboxing: Any) -> NativeValue:
    record = cgutils.alloca_once(unboxing.builder, unboxing.context.data_model_manager[kind].struct)
    _fill(kind, value, record, unboxing)
    return NativeValue(unboxing.builder.bitcast(record, cgutils.voidptr_t))


def record_type(value: Any, context: Any) -> RecordType:
    kinds = [typeof_impl(field, context) for field in value]
    # A read-only input must not compile a second copy of a kernel.
    kinds = [kind.copy(readonly=False) if isinstance(kind, types.Array) else kind for kind in kinds]
    return RecordType(kinds, type(value))


def made_by(function: Any) -> Any:
    """The class of record that a call of this type makes, if any."""
    return (
        function.instance_class
        if isinstance(function, types.NamedTupleClass) and function.instance_class in RECORD_CLASSES
        else None
    )
