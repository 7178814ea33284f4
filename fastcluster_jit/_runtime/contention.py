"""Notices when other processes hold the cores. A team of threads then waits for members that are not running."""

from time import perf_counter_ns

_MOST_CREDIT = 10_000_000  # Nanoseconds, here and below. Gains up to this excuse a hiccup on an idle machine.
_FIRST_CREDIT = 500_000
_REST_PER_LOSS = 32  # So trying again costs no more than one part in this many.
_LONGEST_REST = 2_000_000_000


class Contention:
    """Keeps account of the time that threads save. The bits of a result never depend on it."""

    def __init__(self) -> None:
        self._credit, self._rest, self._rest_ends = _FIRST_CREDIT, 0, 0

    @property
    def is_high(self) -> bool:
        return perf_counter_ns() < self._rest_ends

    def record(self, worked: int, waited: int) -> None:
        """Take note that threads `worked` so long in all, on a job that their caller `waited` for."""
        self._credit = min(self._credit + worked - waited, _MOST_CREDIT)
        if self._credit == _MOST_CREDIT:
            self._rest = 0
        elif self._credit < 0:
            self._rest = min(max(2 * self._rest, _REST_PER_LOSS * -self._credit), _LONGEST_REST)
            self._credit, self._rest_ends = _FIRST_CREDIT, perf_counter_ns() + self._rest
