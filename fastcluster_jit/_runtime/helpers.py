"""Helpers and records: functions and methods that only kernels call."""

import inspect
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import boxing
from numba.core.typing.templates import (
    AbstractTemplate,
    AttributeTemplate,
    Signature,
    infer_getattr,
    infer_global,
)
from numba.extending import lower_builtin, models, register_model, typeof_impl, unbox

from .policy import compile_helper


def _template(function: Callable[..., Any]) -> type:
    class Template(AbstractTemplate):
        key = function
        this: types.Type | None = None

        def generic(self, args: tuple[types.Type, ...], kws: Any) -> Any:
            arguments = tuple(map(types.unliteral, args if self.this is None else (self.this, *args)))
            result = compile_helper(function, arguments).signature.return_type
            return Signature(result, arguments[len(arguments) - len(args) :], self.this)

    @lower_builtin(function, types.VarArg(types.Any))
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        compiled = compile_helper(function, tuple(signature.args))
        context.add_linking_libs([compiled.library])
        return context.call_internal(builder, compiled.fndesc, signature, args)

    return Template


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Let kernels call `function`, with positional arguments."""
    infer_global(function, types.Function(_template(function)))
    return function


class RecordType(types.NamedTuple):
    pass


register_model(RecordType)(models.TupleModel)
unbox(RecordType)(boxing.unbox_tuple)
_method_templates: dict[tuple[type, str], type] = {}


@infer_getattr
class _RecordMethods(AttributeTemplate):
    key = RecordType

    def generic_resolve(self, record_type: RecordType, name: str) -> types.Type | None:
        template = _method_templates.get((record_type.instance_class, name))
        return template and types.BoundFunction(template, record_type)


def _record_type(value: Any, context: Any) -> RecordType:
    kinds = [typeof_impl(field, context) for field in value]
    # A read-only input must not compile a second copy of a kernel.
    kinds = [kind.copy(readonly=False) if isinstance(kind, types.Array) else kind for kind in kinds]
    return RecordType(kinds, type(value))


def record[Record: type](cls: Record) -> Record:
    """Let kernels take this `NamedTuple` and call its methods. Each class compiles its own kernel."""
    typeof_impl.register(cls)(_record_type)
    for name, member in vars(cls).items():
        if inspect.isfunction(member) and not name.startswith("_"):
            _method_templates[cls, name] = _template(member)
    return cls
