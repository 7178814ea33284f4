"""Turns a typed helper into an LLVM function. What is not handled here falls to Numba's own lowering.

Numba gives each variable a place in memory, and leaves LLVM to undo that. Here a variable is an LLVM value at once.
"""

import functools
import operator
from typing import Any

from llvmlite import ir as llvm
from numba import types
from numba.core import cgutils, ir, lowering
from numba.core.analysis import compute_cfg_from_blocks

from .._simd.tracing import TracedArray, field_of
from .builder import Builder, prototype
from .inference import Typed, signature_of
from .primitives import BUILTINS, Counter, Index, divide_by_shifting
from .records import made_by

_ARRAY_FIELDS = {"shape": "shape", "strides": "strides", "itemsize": "itemsize", "size": "nitems"}


@functools.cache
def _operator_type(context: Any, operation: Any) -> types.Type:
    return context.resolve_value_type(operation)


class Lowering(lowering.Lower):
    def __init__(self, context: Any, typed: Typed, module: llvm.Module, name: str) -> None:
        self.context, self.func_ir, self.loc = context, typed.code, typed.code.loc
        self.fndesc = typed  # Numba looks there for the types of variables and calls.
        value_type = context.get_value_type
        self.function = llvm.Function(
            module, prototype(value_type(typed.result), list(map(value_type, typed.arguments))), name
        )
        self.builder, self.fnargs = Builder(self.function.append_basic_block()), self.function.args
        self._values: dict[str, Any] = {}

    def loadvar(self, name: str) -> Any:
        return self._values[name]

    def lower(self) -> None:
        blocks, builder = self.func_ir.blocks, self.builder
        order = compute_cfg_from_blocks(blocks).topo_order()
        self._starts = {label: self.function.append_basic_block() for label in order}
        self._phis: dict[int, list[tuple[ir.Assign, llvm.PhiInstr]]] = {label: [] for label in order}
        entry = builder.block
        for label in order:
            builder.position_at_end(self._starts[label])
            for step in filter(_is_phi, blocks[label].body):
                if not isinstance(kind := self.typeof(step.target.name), types.RangeIteratorType):
                    self._values[step.target.name] = phi = builder.phi(self.context.get_value_type(kind))
                    self._phis[label].append((step, phi))
        for at, label in enumerate(order):
            builder.position_at_end(self._starts[label])
            for step in blocks[label].body[:-1]:
                self.loc = step.loc
                self._statement(step)
            self._leave(label, blocks[label].terminator, order[: at + 1])
        builder.position_at_end(entry)
        builder.branch(self._starts[order[0]])
        builder.drop_unused()

    def _leave(self, label: int, step: ir.Terminator, earlier: list[int]) -> None:
        builder, targets = self.builder, step.get_targets()
        if isinstance(step, ir.Return):
            return builder.succeed(self._cast_var(step.value, self.fndesc.result))
        for assignment, phi in (pair for target in targets for pair in self._phis[target]):
            source = assignment.value.incoming_values[assignment.value.incoming_blocks.index(label)]
            kind = self.typeof(assignment.target.name)
            phi.add_incoming(phi.type(None) if source is ir.UNDEFINED else self._cast_var(source, kind), builder.block)
        starts = [self._starts[target] for target in targets]
        if isinstance(step, ir.Branch):
            jump = builder.cbranch(self._cast_var(step.cond, types.boolean), *starts)
        else:
            jump = builder.branch(*starts)
        if any(target in earlier for target in targets):
            builder.keep_loop(jump)

    def _statement(self, step: ir.Stmt) -> None:
        if isinstance(step, ir.SetItem):
            array, index = self._indexed(step.target, step.index)
            self.context.pack_value(
                self.builder, array.type.dtype, self._cast_var(step.value, array.type.dtype), index.pointer(array)
            )
        elif not isinstance(step, ir.Assign):
            raise TypeError(f"kernel code cannot have the statement {step} at {step.loc}")
        elif step.target.name not in self._values:
            self._values[step.target.name] = self._value(self.typeof(step.target.name), step)

    def _value(self, kind: types.Type, step: ir.Assign) -> Any:
        if _is_phi(step):  # A loop's iterator, which is the same on every edge.
            return next(
                self._values[each.name]
                for each in step.value.incoming_values
                if each is not ir.UNDEFINED and each.name in self._values
            )
        if isinstance(kind, types.Dummy) and isinstance(step.value, ir.Global | ir.Const):
            return self.context.get_dummy_value()
        if isinstance(kind, types.IntegerLiteral) and isinstance(step.value, ir.Global | ir.Const):
            return self.context.get_value_type(kind)(kind.literal_value)
        return self.lower_assign(kind, step)

    def _indexed(self, array: ir.Var, index: ir.Var) -> tuple[TracedArray, Index]:
        traced = TracedArray(self.context, self.builder, self.typeof(array.name), self.loadvar(array.name))
        return traced, Index.of(traced, self.typeof(index.name), self.loadvar(index.name))

    def lower_expr(self, result: types.Type, expression: ir.Expr) -> Any:
        subject = expression._kws.get("value")
        found = subject and self._part_of(self.typeof(subject.name), self.loadvar(subject.name), expression, result)
        return super().lower_expr(result, expression) if found is None else found

    def _part_of(self, kind: types.Type, value: Any, expression: ir.Expr, result: types.Type) -> Any:
        context, builder = self.context, self.builder
        match expression.op, kind:
            case "getiter", types.RangeType():
                start, stop, step = (builder.extract_value(value, at) for at in range(3))
                return Counter(cgutils.alloca_once_value(builder, start), stop, step)
            case "iternext", types.RangeIteratorType():
                return cgutils.make_anonymous_struct(builder, value.advance(builder))
            case "pair_first" | "pair_second", _:
                return builder.extract_value(value, int(expression.op == "pair_second"))
            case "getattr", types.Array() if expression.attr in _ARRAY_FIELDS:
                return TracedArray(context, builder, kind, value).field(_ARRAY_FIELDS[expression.attr])
            case "getattr", types.BaseNamedTuple() if expression.attr in kind.fields:
                return field_of(context, builder, kind, value, kind.fields.index(expression.attr))
            case "static_getitem", types.BaseTuple() if isinstance(expression.index, int):
                return field_of(context, builder, kind, value, expression.index)
            case "getitem" | "static_getitem", types.Array():
                array, index = self._indexed(expression.value, expression._kws.get("index_var", expression.index))
                if isinstance(result, types.Array):
                    return index.view(array, result)
                return context.cast(
                    builder, context.unpack_value(builder, kind.dtype, index.pointer(array)), kind.dtype, result
                )
        return None

    def lower_binop(self, result: types.Type, expression: ir.Expr, operation: Any) -> llvm.Value:
        context, signature = self.context, self.fndesc.calltypes[expression]
        if operation is operator.pow:
            return super().lower_binop(result, expression, operation)
        operands = list(map(self._cast_var, (expression.lhs, expression.rhs), signature.args, strict=True))
        found = divide_by_shifting(self.builder, operation, *operands) if signature.args == (types.int64,) * 2 else None
        if found is None:
            function = _operator_type(context.typing_context, operation)
            found = context.get_function(function, signature_of(function, signature.args))(self.builder, operands)
        return context.cast(self.builder, found, signature.return_type, result)

    def _lower_call_normal(self, function: types.Type, expression: ir.Expr, signature: Any) -> Any:
        if cls := made_by(function):
            values = list(
                map(self._cast_var, cls(*expression.args, **dict(expression.kws)), signature.args, strict=True)
            )
            return self.context.data_model_manager[signature.return_type].make(self.builder, values)
        if emit := BUILTINS.get(getattr(function, "typing_key", None)):
            operands = list(map(self._cast_var, expression.args, signature.args, strict=True))
            if (found := emit(self.context, self.builder, signature, operands)) is not None:
                return found
        return super()._lower_call_normal(function, expression, signature)


def _is_phi(step: ir.Stmt) -> bool:
    return isinstance(step, ir.Assign) and isinstance(step.value, ir.Expr) and step.value.op == "phi"
