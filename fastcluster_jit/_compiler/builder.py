"""One helper's LLVM function while it is built, and how helpers call each other."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.core.callconv import CPUCallConv

_PURE = ir.InsertValue, ir.ExtractValue, ir.CastInstr, ir.GEPInstr, ir.LoadInstr


def prototype(result: ir.Type, arguments: Sequence[ir.Type]) -> ir.FunctionType:
    """A helper takes its arguments whole. It returns whether it failed, and its result."""
    return ir.FunctionType(ir.LiteralStructType([cgutils.bool_t, result]), arguments)


class Builder(ir.IRBuilder):
    """Looks through the packing of values into tuples and blocks, so that LLVM never sees most of it."""

    can_fail = False

    def extract_value(self, aggregate: ir.Value, position: Any, name: str = "") -> ir.Value:
        while isinstance(aggregate, ir.InsertValue) and isinstance(position, int) and len(aggregate.indices) == 1:
            if aggregate.indices[0] == position:
                return aggregate.value
            aggregate = aggregate.aggregate
        return super().extract_value(aggregate, position, name)

    def succeed(self, result: ir.Value) -> None:
        outcome = self.function.function_type.return_type
        self.ret(self.insert_value(outcome([cgutils.false_bit, result.type(ir.Undefined)]), result, 1))

    def fail(self) -> None:
        outcome, self.can_fail = self.function.function_type.return_type, True
        self.ret(outcome([cgutils.true_bit, outcome.elements[1](ir.Undefined)]))

    def keep_loop(self, back_edge: ir.Instruction) -> None:
        """Tell LLVM neither to unroll nor to vectorise the loop."""
        module, hints = self.module, [["llvm.loop.unroll.disable"], ["llvm.loop.isvectorized", ir.IntType(32)(1)]]
        loop = module.add_metadata([module.add_metadata(hint) for hint in hints])
        if loop.operands[0] is not loop:
            loop.operands = (loop, *loop.operands)  # LLVM wants a loop's metadata to begin with itself.
        back_edge.set_metadata("llvm.loop", loop)

    def drop_unused(self) -> None:
        pending = [step for block in self.function.blocks for step in block.instructions if not isinstance(step, _PURE)]
        used = set(map(id, pending))
        while pending:
            step = pending.pop()
            for operand in [value for value, _ in step.incomings] if isinstance(step, ir.PhiInstr) else step.operands:
                if isinstance(operand, _PURE) and id(operand) not in used:
                    used.add(id(operand))
                    pending.append(operand)
        for block in self.function.blocks:
            block.instructions[:] = [step for step in block.instructions if id(step) in used]


class CallConvention(CPUCallConv):
    """A helper that raises only reports that it failed. Numba's own functions keep their convention."""

    def return_user_exc(self, builder: ir.IRBuilder, *arguments: Any, **keywords: Any) -> None:
        if isinstance(builder, Builder):
            return builder.fail()
        super().return_user_exc(builder, *arguments, **keywords)

    def return_status_propagate(self, builder: ir.IRBuilder, status: Any) -> None:
        if isinstance(builder, Builder):
            return builder.fail()
        super().return_status_propagate(builder, status)
