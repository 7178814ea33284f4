"""Working arrays for one chunk of a task. They are freed when the chunk ends."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.numpy_support import as_dtype

from .._compiler.policy import compile_helper
from .._simd.block import INDEX, Block, Literal, call
from .._simd.tracing import TracedArray, make_array, wrap

Scratch = Any  # Points to the head of a linked list of allocations.
SCRATCH = types.CPointer(types.voidptr)

_CACHE_LINE = 64


@intrinsic
def empty(typing_context: Any, scratch: Any, shape: Any, dtype: Any) -> Any:
    """An uninitialised array that starts on a cache line."""
    extents = tuple(shape) if isinstance(shape, types.BaseTuple) else (shape,)
    element = dtype.dtype if isinstance(dtype, types.DType) else dtype.instance_type
    array_type = types.Array(element, len(extents), "C")

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        head, given = args[0], cgutils.unpack_tuple(builder, args[1]) if extents != (shape,) else [args[1]]
        sizes = [wrap(context, builder, *size).astype(INDEX) for size in zip(extents, given, strict=True)]
        strides: list[Block] = [Literal(builder, as_dtype(element).itemsize)]
        for size in reversed(sizes):
            strides.insert(0, size * strides[0])
        n_bytes = (strides.pop(0) + 2 * _CACHE_LINE).rows[0]
        memory = call(builder, "malloc", cgutils.voidptr_t, n_bytes)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, memory)):
            context.call_conv.return_user_exc(builder, MemoryError, ())
        builder.store(builder.load(head), builder.bitcast(memory, head.type))
        builder.store(memory, head)
        gap = builder.and_(builder.neg(builder.ptrtoint(memory, cgutils.intp_t)), cgutils.intp_t(_CACHE_LINE - 1))
        data = builder.gep(memory, [builder.add(gap, cgutils.intp_t(_CACHE_LINE))])
        entries = builder.bitcast(data, context.get_data_type(element).as_pointer())
        return make_array(context, builder, array_type, entries, sizes, strides)

    return array_type(scratch, shape, dtype), generate


@intrinsic
def flat(typing_context: Any, matrix: Any) -> Any:
    """A 1-D view. Numba's `reshape` needs reference counts."""
    flat_type = matrix.copy(ndim=1)

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        source = TracedArray(context, builder, matrix, args[0])
        size, stride = (Block(builder, INDEX, [source.field(name)]) for name in ("nitems", "itemsize"))
        return make_array(context, builder, flat_type, source.field("data"), [size], [stride])

    return flat_type(matrix), generate


def emit_release(builder: ir.IRBuilder, head: ir.Value) -> None:
    """Emit the loop that frees every allocation on the list."""
    test, free, done = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    memory = builder.load(head)
    builder.cbranch(cgutils.is_null(builder, memory), done, free)
    builder.position_at_end(free)
    builder.store(builder.load(builder.bitcast(memory, head.type)), head)
    call(builder, "free", ir.VoidType(), memory)
    builder.branch(test)
    builder.position_at_end(done)


@intrinsic
def perform(typing_context: Any, task: Any, chunk: Any) -> Any:
    """Run one chunk of a task from within another, with scratch of its own."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> ir.Value:
        run, head = (
            compile_helper(task.instance_class.run, (task, types.int64, SCRATCH)),
            cgutils.alloca_once_value(builder, cgutils.voidptr_t(None)),
        )
        outcome = builder.call(run.declare(context, builder.module), [*args, head])
        emit_release(builder, head)
        with cgutils.if_unlikely(builder, builder.extract_value(outcome, 0)):
            builder.fail()
        return context.get_dummy_value()

    return types.none(task, types.int64), generate
