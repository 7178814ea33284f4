"""Latitude and longitude as unit vectors."""

import math
from typing import NamedTuple

import numpy as np

from ..._runtime.helpers import record
from ..._runtime.scratch import Scratch, empty, flat
from ..._simd.across import deinterleave
from ..._simd.block import Block
from ..._simd.lanes import bits, polynomial, round_to_integers, where
from ..._simd.memory import load, store, zeros
from ..._simd.tracing import traced
from .rows import TILE, Rows


@traced
def _sine_and_cosine(degrees: Block) -> tuple[Block, Block]:
    """Whole quarter turns come off exactly, so the poles and the date line are exact."""
    turns, quarter = round_to_integers(degrees * (1 / 90))
    x = (degrees - turns * 90) * (math.pi / 180)
    sine = x * polynomial(x * x, [(-1) ** n / math.factorial(2 * n + 1) for n in range(9)])
    cosine = polynomial(x * x, [(-1) ** n / math.factorial(2 * n) for n in range(9)])
    is_odd = (quarter & 1) == 1
    sine, cosine = where(is_odd, cosine, sine), where(is_odd, 0 - sine, cosine)
    return where((quarter & 2) == 2, 0 - sine, sine), where((quarter & 2) == 2, 0 - cosine, cosine)


@traced
def _columns(pairs: Block) -> tuple[Block, Block]:
    both = deinterleave(pairs, zeros(pairs, 2, 8))
    return both[0], both[1]


@record
class ToUnitVectors(NamedTuple):
    rows: Rows  # float64 degrees.
    chunk_size: int
    vectors: np.ndarray  # Out, (n, 3).
    is_faulty: np.ndarray  # One flag, raised by an angle out of range or NaN.

    def run(self, chunk: int, scratch: Scratch) -> None:
        (positions, matrix), parts = self.rows.open(TILE, scratch), empty(scratch, (3, TILE), np.float64)
        for start in range(chunk * self.chunk_size, min((chunk + 1) * self.chunk_size, self.rows.size), TILE):
            self.rows.span(start, positions, matrix)
            count = min(TILE, self.rows.size - start)
            pairs = flat(matrix[positions[0] : positions[0] + count])
            for at in range(0, count, 8):
                latitude, longitude = _columns(load(pairs, 2 * at, 16, len(pairs) - 2 * at))
                if bits((abs(latitude) <= 90) & (abs(longitude) <= 360)) != 255:
                    self.is_faulty[0] = True
                (height, radius), (sine, cosine) = _sine_and_cosine(latitude), _sine_and_cosine(longitude)
                store(parts, (0, at), radius * cosine + 0.0)
                store(parts, (1, at), radius * sine + 0.0)
                store(parts, (2, at), height)
            for at in range(count):
                vector = self.vectors[start + at]
                vector[0], vector[1], vector[2] = parts[0, at], parts[1, at], parts[2, at]
