"""Turns a task into a job that any number of threads can work on.

A task is a `@record` with a serial method `run(chunk, scratch)`. A job is an array that holds
queues of chunk numbers and a copy of the task. Threads call the task's `run` by its address, so
every way of running a task uses the same machine code, and one compiled `prange` loop serves
every task.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, prange, types
from numba.core import cgutils
from numba.extending import intrinsic

from .._compiler.policy import call_address, entry_address
from .._simd.block import INDEX, Block, call
from .._simd.tracing import TracedArray, traced
from .entry import cached
from .helpers import helper
from .scratch import SCRATCH, emit_release

# A job begins with these words. Each queue's next and last chunk then have a cache line to themselves.
FAILED, ENTRY, N_QUEUES, NANOSECONDS = range(4)
_QUEUES, _QUEUE_WORDS, _MOST_QUEUES = 8, 8, 32
_TASK = _QUEUES + _QUEUE_WORDS * _MOST_QUEUES
_JOB_WORDS = _TASK + 256

_WORD = ir.IntType(64)


def _word(job: TracedArray, index: int) -> ir.Value:
    return job.builder.gep(job.field("data"), [_WORD(index)])


@intrinsic
def _stage(typing_context: Any, task: Any, job: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        size, words = (
            context.get_abi_sizeof(context.data_model_manager[task].struct),
            TracedArray(context, builder, job, args[1]),
        )
        if size > 8 * (_JOB_WORDS - _TASK):
            raise TypeError(f"{task} does not fit in a job")
        builder.store(
            entry_address(context, builder, task.instance_class.run, (task, types.int64, SCRATCH)), _word(words, ENTRY)
        )
        cgutils.raw_memcpy(builder, _word(words, _TASK), args[0], _WORD(size), 1)
        return context.get_dummy_value()

    return types.none(task, job), generate


@traced
def _run_chunk(job: TracedArray, chunk: Block) -> Block:
    """Returns whether it failed."""
    builder = job.builder
    scratch, task = cgutils.alloca_once_value(builder, cgutils.voidptr_t(None)), _word(job, _TASK)
    failed = call_address(builder, builder.load(_word(job, ENTRY)), [task, chunk.rows[0], scratch])
    emit_release(builder, scratch)
    return Block(builder, bool, [failed])


@traced
def _fetch_and_add(job: TracedArray, index: Block, amount: Block) -> Block:
    return Block(
        job.builder, INDEX, [job.builder.atomic_rmw("add", job.pointers([index])[0], amount.rows[0], "monotonic")]
    )


@traced
def _nanoseconds(job: TracedArray) -> Block:
    """The clock of `time.perf_counter_ns`."""
    now = cgutils.alloca_once(job.builder, _WORD)
    call(job.builder, "PyTime_PerfCounterRaw", ir.IntType(32), now)
    return Block(job.builder, INDEX, [job.builder.load(now)])


@helper
def _empty_queues(job: np.ndarray, thread: int) -> None:
    """The thread's own comes first, since its cache may still hold those rows."""
    began = _nanoseconds(job)
    for turn in range(job[N_QUEUES]):
        queue = _QUEUES + (thread + turn) % job[N_QUEUES] * _QUEUE_WORDS
        chunk = _fetch_and_add(job, queue, 1)
        while chunk < job[queue + 1]:
            if _run_chunk(job, chunk):
                job[FAILED] = 1
            chunk = _fetch_and_add(job, queue, 1)
    _fetch_and_add(job, NANOSECONDS, _nanoseconds(job) - began)


@helper
def _fill_queues(job: np.ndarray, first: int, stop: int, n_threads: int) -> None:
    n_queues = min(n_threads, _MOST_QUEUES)
    job[FAILED], job[N_QUEUES], job[NANOSECONDS] = 0, n_queues, 0
    for queue in range(n_queues):
        job[_QUEUES + queue * _QUEUE_WORDS] = first + (stop - first) * queue // n_queues
        job[_QUEUES + queue * _QUEUE_WORDS + 1] = first + (stop - first) * (queue + 1) // n_queues


def new_job() -> np.ndarray:
    return np.empty(_JOB_WORDS, np.int64)


@cached
@njit(no_cfunc_wrapper=True, _nrt=False)
def stage(task: Any, job: np.ndarray) -> None:
    """The job does not keep alive the arrays of the task that it points to."""
    _stage(task, job)


@cached
@njit(nogil=True, no_cfunc_wrapper=True, _nrt=False)
def start(job: np.ndarray, first: int, stop: int, n_threads: int, alone: bool) -> None:
    """Queue the chunks from `first` to `stop`. If `alone`, run them too."""
    _fill_queues(job, first, stop, n_threads)
    if alone:
        _empty_queues(job, 0)


def abandon(job: np.ndarray) -> None:
    """Let no further chunk begin."""
    job[_QUEUES + 1 : _TASK : _QUEUE_WORDS] = 0


@cached
@njit(nogil=True, no_cfunc_wrapper=True, _nrt=False)
def work(job: np.ndarray, thread: int) -> None:
    _empty_queues(job, thread)


@cached
@njit(parallel=True, nogil=True, no_cfunc_wrapper=True)
def work_in_parallel(job: np.ndarray, n_threads: int) -> None:
    for thread in prange(n_threads):
        _empty_queues(job, np.int64(thread))  # type: ignore[arg-type]
