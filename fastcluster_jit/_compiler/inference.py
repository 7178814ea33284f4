"""Numba's front end, with only the passes that kernel code needs."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from numba import types
from numba.core import bytecode, errors, interpreter, ir, typeinfer
from numba.core.ir_utils import build_definitions
from numba.core.registry import cpu_target
from numba.core.rewrites.static_getitem import RewriteConstGetitems
from numba.core.ssa import reconstruct_ssa

from .records import RecordType, made_by

_SCALARS = types.Number, types.Boolean


class Typed(NamedTuple):
    code: ir.FunctionIR  # In static single assignment form.
    arguments: tuple[types.Type, ...]
    result: types.Type
    typemap: dict[str, types.Type]
    calltypes: dict[Any, Any]


class _Typing:
    """Numba's typing context, with a memory. Inference asks it the same questions many times."""

    def __getattr__(self, name: str) -> Any:
        return getattr(cpu_target.typing_context, name)

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        if cls := made_by(function):
            fields = [types.unliteral(kind) for kind in cls(*arguments, **keywords)]
            return RecordType(fields, cls)(*fields)
        if keywords:
            raise errors.TypingError("kernel code passes arguments by position")
        return signature_of(function, tuple(arguments))

    resolve_getattr = staticmethod(functools.cache(lambda *key: cpu_target.typing_context.resolve_getattr(*key)))
    unify_pairs = staticmethod(functools.cache(lambda *key: cpu_target.typing_context.unify_pairs(*key)))


@functools.cache
def signature_of(function: Any, arguments: tuple[types.Type, ...]) -> Any:
    context = cpu_target.typing_context
    if getattr(function, "typing_key", None) in (min, max) and all(isinstance(kind, _SCALARS) for kind in arguments):
        # Numba's own would each be compiled as a function.
        common = context.unify_types(*map(types.unliteral, arguments))
        return common(*[common] * len(arguments))
    return context.resolve_function_type(function, arguments, {})


@functools.cache
def _translated(function: Callable[..., Any]) -> ir.FunctionIR:
    identity = bytecode.FunctionIdentity.from_function(function)
    code = interpreter.Interpreter(identity).interpret(bytecode.ByteCode(identity))
    constant_indices = RewriteConstGetitems()
    for label, block in code.blocks.items():
        if constant_indices.match(code, block, None, None):
            code.blocks[label] = constant_indices.apply()
    code = reconstruct_ssa(code)
    code._definitions = build_definitions(code.blocks)
    return code


def _propagate(constraints: list[Any], inferer: typeinfer.TypeInferer) -> list[Exception]:
    """As Numba's, which takes longer to set up a filter of warnings for each constraint than to apply it."""
    failures: list[Exception] = []
    for constraint in constraints:
        try:
            constraint(inferer)
        except errors.TypingError as failure:
            failures.append(errors.TypingError(str(failure), loc=constraint.loc))
    return failures


def infer(function: Callable[..., Any], arguments: tuple[types.Type, ...]) -> Typed:
    code = _translated(function)
    if len(arguments) != code.arg_count:
        raise errors.TypingError(f"{function.__qualname__} takes {code.arg_count} arguments, not {len(arguments)}")
    inferer = typeinfer.TypeInferer(_Typing(), code, errors.WarningsFixer(errors.NumbaWarning))  # type: ignore[attr-defined]
    for place, (name, kind) in enumerate(zip(code.arg_names, arguments, strict=True)):
        inferer.seed_argument(name, place, kind)
    inferer.build_constraint()
    inferer.constraints.propagate = functools.partial(_propagate, inferer.constraints.constraints)
    inferer.propagate()
    typemap, result, calltypes = inferer.unify()
    return Typed(code, arguments, result, typemap, calltypes)
