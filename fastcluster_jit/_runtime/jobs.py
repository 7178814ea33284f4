"""Turns a task into a job that any number of threads can work on.

A task is a `@record` with a serial method `run(chunk, scratch)`. A job is an array that holds
queues of chunk numbers and a copy of the task. Threads call the task's worker function by its
address, so every way of running a task uses the same machine code, and one compiled `prange`
loop serves every task.
"""

import ctypes
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, prange, types
from numba.core import cgutils
from numba.extending import intrinsic

from .entry import cached
from .helpers import helper
from .policy import compile_helper
from .scratch import SCRATCH, emit_release

# A job begins with these words. Each queue's next and last chunk then have a cache line to themselves.
FAILED, WORKER, N_QUEUES = range(3)
_QUEUES, _QUEUE_WORDS, _MOST_QUEUES = 8, 8, 32
_TASK = _QUEUES + _QUEUE_WORDS * _MOST_QUEUES
_JOB_WORDS = _TASK + 256

_WORD = ir.IntType(64)
_WORKER_TYPE = ir.FunctionType(ir.VoidType(), [_WORD.as_pointer(), _WORD])


def _word(builder: ir.IRBuilder, job: ir.Value, index: int) -> ir.Value:
    return builder.gep(job, [_WORD(index)])


def _define_worker(context: Any, module: ir.Module, task_type: Any, run: Any) -> ir.Function:
    """`worker(job, thread)` empties the thread's own queue, whose rows its cache may still hold, then the others."""
    worker = ir.Function(module, _WORKER_TYPE, module.get_unique_name("worker"))
    worker.linkage = "internal"
    worker.attributes.add("noinline")
    builder = ir.IRBuilder(worker.append_basic_block())
    job, thread = worker.args
    scratch = cgutils.alloca_once_value(builder, cgutils.voidptr_t(None))
    task = builder.load(builder.bitcast(_word(builder, job, _TASK), context.get_value_type(task_type).as_pointer()))
    n_queues = builder.load(_word(builder, job, N_QUEUES))
    with cgutils.for_range(builder, n_queues) as turn:
        number = builder.urem(builder.add(thread, turn.index), n_queues)
        queue = builder.gep(_word(builder, job, _QUEUES), [builder.mul(number, _WORD(_QUEUE_WORDS))])
        claim, compute, done = (worker.append_basic_block() for _ in range(3))
        builder.branch(claim)

        builder.position_at_end(claim)
        chunk = builder.atomic_rmw("add", queue, _WORD(1), "monotonic")
        builder.cbranch(builder.icmp_signed("<", chunk, builder.load(_word(builder, queue, 1))), compute, done)

        builder.position_at_end(compute)
        status, _ = context.call_internal_no_propagate(builder, run.fndesc, run.signature, [task, chunk, scratch])
        with cgutils.if_unlikely(builder, status.is_error):
            builder.store(_WORD(1), _word(builder, job, FAILED))
        emit_release(builder, scratch)
        builder.branch(claim)

        builder.position_at_end(done)
    builder.ret_void()
    return worker


@intrinsic
def _stage(typing_context: Any, task: Any, job: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        if context.get_abi_sizeof(args[0].type) > 8 * (_JOB_WORDS - _TASK):
            raise TypeError(f"{task} does not fit in a job")
        run = compile_helper(task.instance_class.run, (task, types.int64, SCRATCH))
        context.add_linking_libs([run.library])
        words = context.make_array(job)(context, builder, args[1]).data
        worker = _define_worker(context, builder.module, task, run)
        builder.store(builder.ptrtoint(worker, _WORD), _word(builder, words, WORKER))
        builder.store(args[0], builder.bitcast(_word(builder, words, _TASK), args[0].type.as_pointer()))
        return context.get_dummy_value()

    return types.none(task, job), generate


@intrinsic
def _work(typing_context: Any, job: Any, thread: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        words = context.make_array(job)(context, builder, args[0]).data
        address = builder.load(_word(builder, words, WORKER))
        builder.call(builder.inttoptr(address, _WORKER_TYPE.as_pointer()), [words, args[1]])
        return context.get_dummy_value()

    return types.none(job, types.int64), generate


def new_job() -> np.ndarray:
    return np.empty(_JOB_WORDS, np.int64)


@helper
def _fill_queues(job: np.ndarray, first: int, stop: int, n_threads: int) -> None:
    n_queues = min(n_threads, _MOST_QUEUES)
    job[FAILED], job[N_QUEUES] = 0, n_queues
    for queue in range(n_queues):
        job[_QUEUES + queue * _QUEUE_WORDS] = first + (stop - first) * queue // n_queues
        job[_QUEUES + queue * _QUEUE_WORDS + 1] = first + (stop - first) * (queue + 1) // n_queues


@cached
@njit(nogil=True, no_cfunc_wrapper=True, _nrt=False)
def start(task: Any, job: np.ndarray, first: int, stop: int, n_threads: int, alone: bool) -> None:
    """Queue the chunks from `first` to `stop`. If `alone`, run them too."""
    _fill_queues(job, first, stop, n_threads)
    _stage(task, job)
    if alone:
        _work(job, 0)


def abandon(job: np.ndarray) -> None:
    """Let no further chunk begin."""
    job[_QUEUES + 1 : _TASK : _QUEUE_WORDS] = 0


def work(job: np.ndarray, thread: int, task: Any) -> None:
    """Join in from a Python thread. Holding `task` keeps alive the arrays that the job points to."""
    ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(int(job[WORKER]))(job.ctypes.data, thread)


@cached
@njit(parallel=True, nogil=True, no_cfunc_wrapper=True)
def work_in_parallel(job: np.ndarray, n_threads: int) -> None:
    for thread in prange(n_threads):
        _work(job, thread)
