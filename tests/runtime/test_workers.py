"""`Workers.run` on small tasks of its own."""

import threading
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastcluster_jit._runtime import contention, jobs, threads
from fastcluster_jit._runtime.helpers import record
from fastcluster_jit._runtime.scratch import empty
from fastcluster_jit._runtime.threads import Workers, in_order

pytestmark = pytest.mark.usefixtures("no_disk_cache")
# In the calling thread, on several threads at once, in slices, and with one chunk that is long to wait for.
each_amount = pytest.mark.parametrize("steps", [0, 1e7, 1e9, 1e12])


@record
class Visit(NamedTuple):
    counts: np.ndarray
    earlier: np.ndarray  # Out: the count that each chunk saw for the one a wave before it.
    wave: int
    n_bytes: np.ndarray  # Of scratch, for each chunk.

    def run(self, chunk, scratch):
        empty(scratch, self.n_bytes[chunk], np.uint8)[0] = 1
        self.counts[chunk] += empty(scratch, 1, np.uint8).size
        self.earlier[chunk] = self.counts[chunk - self.wave] if chunk >= self.wave else 1


def visit(n_chunks, wave=1):
    return Visit(np.zeros(n_chunks, int), np.zeros(n_chunks, int), wave, np.ones(n_chunks, int))


@each_amount
@pytest.mark.parametrize("n_threads", [1, 2, 40])
@pytest.mark.parametrize("n_chunks", [1, 7, 300])
def test_each_chunk_runs_once(steps, n_threads, n_chunks):
    task = visit(n_chunks)
    Workers(n_threads).run(task, n_chunks, steps)
    assert_array_equal(task.counts, 1)


@each_amount
def test_a_chunk_waits_for_the_wave_before(steps):
    task = visit(300, wave=4)
    Workers(3).run(task, 300, steps, wave=4)
    assert_array_equal(task.earlier, 1)


def test_another_thread_may_call():
    task = visit(50)
    thread = threading.Thread(target=Workers(2).run, args=(task, 50, 1e7))
    thread.start()
    thread.join()
    assert_array_equal(task.counts, 1)


@each_amount
def test_a_chunk_that_fails_is_reported(steps):
    task = visit(9)
    task.n_bytes[5] = 2**62
    with pytest.raises(MemoryError, match="the Visit kernel"):
        Workers(2).run(task, 9, steps)
    assert task.counts[5] == 0


def test_an_abandoned_job_begins_no_chunk():
    task, job = visit(9), jobs.new_job()
    jobs.stage(task, job)
    jobs.start(job, 0, 9, 2, False)
    jobs.abandon(job)
    jobs.work(job, 0)
    assert_array_equal(task.counts, 0)


def test_in_order_keeps_the_order_and_passes_errors_on():
    assert list(in_order(abs, range(0, -50, -1), 3)) == list(range(50))
    with pytest.raises(ZeroDivisionError):
        list(in_order(lambda number: 1 / number, [2, 1, 0, 3], 2))


def test_threads_rest_after_they_lose_time_and_for_longer_each_time(monkeypatch):
    now, account = [0], contention.Contention()
    monkeypatch.setattr(contention, "perf_counter_ns", lambda: now[0])

    def rest_after(worked, waited):
        account.record(worked, waited)
        began = now[0]
        while account.is_high:
            now[0] += 1_000_000
        return (now[0] - began) // 1_000_000

    assert [rest_after(100_000, 4_600_000) for _ in range(7)] == [128, 256, 512, 1024, 2000, 2000, 2000]
    assert rest_after(40_000_000, 20_000_000) == 0
    assert rest_after(100_000, 4_600_000) == 0  # The gain before it excuses a hiccup.
    assert rest_after(100_000, 9_600_000) == 128


@pytest.mark.parametrize(("steps", "n_pool_calls"), [(1e7, 0), (1.5e8, 1)])
def test_under_contention_no_call_waits_for_a_team(steps, n_pool_calls, monkeypatch):
    monkeypatch.setattr(contention.Contention, "is_high", True)
    monkeypatch.setattr(threads, "_work_as_team", None)
    task = visit(300)
    with mock.patch.object(threads, "_work_on_pool", wraps=threads._work_on_pool) as pool:
        Workers(2).run(task, 300, steps)
    assert pool.call_count == n_pool_calls
    assert_array_equal(task.counts, 1)
