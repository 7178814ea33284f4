"""Each vector operation against NumPy. test_targets.py repeats this for other CPUs."""

from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import DTYPES

from fastcluster_jit._runtime.helpers import record
from fastcluster_jit._runtime.lists import append_bits
from fastcluster_jit._runtime.threads import Workers
from fastcluster_jit._simd import across, lanes, memory
from fastcluster_jit._simd.target import DOT_DIGITS
from fastcluster_jit._simd.tracing import traced

pytestmark = pytest.mark.usefixtures("no_disk_cache")


def names(block):
    return lanes.cast(memory.row_numbers(block), np.dtype(np.int32))


def least_two_of_rows(a):
    far, nobody = memory.full_like(a[0], np.inf), memory.full_like(a[0], 0, np.dtype(np.int32))
    return across.keep_least_two(a, names(a), far, nobody, far)


def two_least(a):
    return np.sort(a, axis=0)[0], a.argmin(axis=0), np.sort(a, axis=0)[1]


def as_bits(flags):
    return flags @ (1 << np.arange(flags.shape[-1]))


# Each has the operation on two 16 by 16 blocks, and the same in NumPy.
OPERATIONS = {
    "arithmetic": (lambda a, b: (a + b) * a - b / 4, lambda a, b: (a + b) * a - b / 4),
    "broadcasting": (lambda a, b: abs(a - b[3]), lambda a, b: abs(a - b[3])),
    "where": (lambda a, b: lanes.where((a < b) & (a != 0), a, 7), lambda a, b: np.where((a < b) & (a != 0), a, 7)),
    "minimum": (lanes.minimum, np.minimum),
    "maximum": (lanes.maximum, np.maximum),
    "multiply_add": (lambda a, b: lanes.multiply_add(a, b, a), lambda a, b: a * b + a),
    "sqrt": (lambda a, b: lanes.sqrt(abs(a)), lambda a, b: np.sqrt(abs(a))),
    "exp2": (lambda a, b: lanes.exp2(abs(a) * -9), lambda a, b: np.exp2(abs(a) * -9)),
    "log": (lambda a, b: lanes.log(abs(a) * 1e5 + 0.25), lambda a, b: np.log(abs(a) * 1e5 + 0.25)),
    "round_to_integers": (lambda a, b: lanes.round_to_integers(a), lambda a, b: (a.round(), a.round())),
    "cast": (lambda a, b: lanes.cast(a, np.dtype(np.int32)), lambda a, b: np.trunc(a)),
    "bits": (lambda a, b: lanes.bits(a[0] < b[0]), lambda a, b: as_bits(a[0] < b[0])),
    "count_bits": (lambda a, b: lanes.count_bits(lanes.bits(a[0] < b[0])), lambda a, b: (a[0] < b[0]).sum()),
    "lowest_bit": (lambda a, b: lanes.lowest_bit(lanes.bits(a[0] < b[0])), lambda a, b: (a[0] < b[0]).argmax()),
    "bits_of_rows": (lambda a, b: across.bits_of_rows(a < b)[5], lambda a, b: as_bits(a < b)[5]),
    "transpose": (lambda a, b: across.transpose(a), lambda a, b: a.T),
    "deinterleave": (
        lambda a, b: across.deinterleave(a[0], memory.zeros(a, 2, 8)),
        lambda a, b: a[0].reshape(8, 2).T,
    ),
    "fold": (lambda a, b: across.fold(a[0], memory.zeros(a, 4, 4)), lambda a, b: a[0].reshape(4, 4)),
    "sum_lanes": (lambda a, b: across.sum_lanes(a[2]), lambda a, b: a[2].sum()),
    "min_lanes": (lambda a, b: across.min_lanes(a[2]), lambda a, b: a[2].min()),
    "max_lanes": (lambda a, b: across.max_lanes(a[2]), lambda a, b: a[2].max()),
    "sum_rows": (lambda a, b: across.sum_rows(a), lambda a, b: a.sum(axis=0)),
    "min_rows": (lambda a, b: across.min_rows(a), lambda a, b: a.min(axis=0)),
    "row_totals": (lambda a, b: across.row_totals(a), lambda a, b: a.sum(axis=1)),
    "row_maxima": (lambda a, b: across.row_maxima(a), lambda a, b: a.max(axis=1)),
    "least_two": (lambda a, b: across.least_two(a), lambda a, b: two_least(a)),
    "keep_least_two": (lambda a, b: least_two_of_rows(a), lambda a, b: two_least(a)),
    "keep_least": (
        lambda a, b: across.keep_least(a, names(a), b[0], memory.full_like(b[0], -1, np.dtype(np.int32))),
        lambda a, b: (np.minimum(a.min(axis=0), b[0]), np.where(a.min(axis=0) < b[0], a.argmin(axis=0), -1)),
    ),
    "numbers": (
        lambda a, b: lanes.cast(memory.lane_numbers(a), a) + lanes.cast(memory.row_numbers(a), a) * 16,
        lambda a, b: np.arange(256).reshape(16, 16),
    ),
}


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def run_traced(function, *arrays):
    """Compile and run `function` on the arrays, as a traced function of a kernel sees them."""
    body = traced(function)

    @record
    class Task(NamedTuple):
        arrays: tuple

        def run(self, chunk, scratch):
            body(self.arrays, chunk)

    Workers(1).run(Task(arrays), 1, 0)


@pytest.mark.parametrize("dtype", DTYPES)
def test_operations(dtype, rng):
    """They share one kernel, which compiles far sooner than one for each would."""
    # Quarters make ties, and sums that are exact in any order.
    inputs, out = (rng.integers(-20, 20, (2, 16, 16)) / 4).astype(dtype), np.full((len(OPERATIONS), 3, 16, 16), np.nan)

    def apply(arrays, zero):
        blank = memory.zeros(arrays[0], 16, 16)
        a, b = (memory.load(arrays[0], (zero + at, memory.row_numbers(blank), zero), blank) for at in range(2))
        for number, (operation, _) in enumerate(OPERATIONS.values()):
            for part, result in enumerate(as_tuple(operation(a, b))):
                memory.store(arrays[1], (zero + number, zero + part, memory.row_numbers(result), zero), result)

    run_traced(apply, inputs, out)
    for found, (name, (_, in_numpy)) in zip(out, OPERATIONS.items(), strict=True):
        for part, expected in zip(found, map(np.atleast_2d, as_tuple(in_numpy(*inputs))), strict=False):
            height, width = expected.shape
            assert_allclose(part[:height, :width], expected, rtol=4 * np.finfo(dtype).eps, err_msg=name)


@pytest.mark.parametrize("dtype", DTYPES)
def test_operations_on_part_of_a_row(dtype):
    source, out = np.arange(1, 17, dtype=dtype), np.full((2, 17, 16), -1, dtype)

    def copy(arrays, zero):
        for count in range(17):
            memory.store(arrays[1], (zero, zero + count, zero), memory.load(arrays[0], zero, 16, zero + count))
            memory.store(arrays[1], (zero + 1, zero + count, zero), memory.load(arrays[0], zero, 16), zero + count)

    run_traced(copy, source, out)
    inside = np.arange(16) < np.arange(17)[:, None]
    assert_array_equal(out, [np.where(inside, source, 0), np.where(inside, source, -1)])


@pytest.mark.parametrize("digits", DOT_DIGITS)
def test_operations_on_packed_digits(digits, rng):
    first, second = rng.integers(-100 * (digits == "int16"), 100, (2, 16, 4 // np.dtype(digits).itemsize)).astype(
        digits
    )
    words, out = np.stack([first, -second]).view(np.int32)[..., 0].copy(), np.ones(16, np.int32)

    def add_dots(arrays, zero):
        one, other = (memory.load(arrays[0], (zero + at, zero), 16) for at in range(2))
        memory.store(arrays[1], zero, lanes.add_dots(arrays[2], memory.load(arrays[1], zero, 16), one, other))

    run_traced(add_dots, words, out, np.empty(0, digits))
    assert_array_equal(out, 1 - (first.astype(int) * second).sum(axis=1))


@record
class ListBits(NamedTuple):
    masks: np.ndarray
    places: np.ndarray

    def run(self, chunk, scratch):
        count = 1
        for at in range(len(self.masks)):
            count = append_bits(self.places, count, 64 * at, self.masks[at])
        self.places[0] = count


def test_operations_that_list_bits(rng):
    flags = rng.random((4, 64)) < [[0], [0.1], [0.6], [1]]
    task = ListBits(np.packbits(flags, bitorder="little").view(np.int64), np.zeros(300, np.int32))
    Workers(1).run(task, 1, 0)
    assert_array_equal(task.places[1 : task.places[0]], np.flatnonzero(flags))
