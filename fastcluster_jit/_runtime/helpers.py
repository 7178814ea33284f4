"""Helpers and records: functions and methods that only kernels call."""

import inspect
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core.typing.templates import (
    AbstractTemplate,
    AttributeTemplate,
    Signature,
    infer_getattr,
    infer_global,
)
from numba.extending import lower_builtin, typeof_impl

from .._compiler.policy import compile_helper, type_helper
from .._compiler.records import RECORD_CLASSES, RecordType, record_type


def _chosen(function: Callable[..., Any], arguments: tuple[types.Type, ...]) -> Callable[..., Any]:
    """A record that is the first argument of a helper may have a method of the same name in its place."""
    owner = arguments[0].instance_class if arguments and isinstance(arguments[0], RecordType) else None
    return getattr(owner, function.__name__, function) if function.__name__ == function.__qualname__ else function


def _template(function: Callable[..., Any]) -> type:
    class Template(AbstractTemplate):
        key = function
        this: types.Type | None = None

        def generic(self, args: tuple[types.Type, ...], kws: Any) -> Any:
            arguments = tuple(map(types.unliteral, args if self.this is None else (self.this, *args)))
            result = type_helper(_chosen(function, arguments), arguments).result
            return Signature(result, arguments[len(arguments) - len(args) :], self.this)

    @lower_builtin(function, types.VarArg(types.Any))
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        arguments = tuple(signature.args)
        return compile_helper(_chosen(function, arguments), arguments).call(context, builder, args)

    return Template


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Let kernels call `function`, with positional arguments."""
    infer_global(function, types.Function(_template(function)))
    return function


_method_templates: dict[tuple[type, str], type] = {}


@infer_getattr
class _RecordMethods(AttributeTemplate):
    key = RecordType

    def generic_resolve(self, kind: RecordType, name: str) -> types.Type | None:
        template = _method_templates.get((kind.instance_class, name))
        return template and types.BoundFunction(template, kind)


def record[Record: type](cls: Record) -> Record:
    """Let kernels take or make this `NamedTuple`, and call its methods. Each class compiles its own kernel."""
    RECORD_CLASSES.add(cls)
    typeof_impl.register(cls)(record_type)
    for name, member in vars(cls).items():
        if inspect.isfunction(member) and not name.startswith("_"):
            _method_templates[cls, name] = _template(member)
    return cls
