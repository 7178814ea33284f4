"""Operations across the lanes and rows of a block."""

import operator
from collections.abc import Callable

from .block import Block, Operand, lane_count, shuffle
from .lanes import bits, maximum, minimum, where
from .memory import constant
from .tracing import traced

Combine = Callable[[Block, Block], Block]


def lane_range(block: Block, start: int, stop: int) -> Block:
    return block.with_rows([shuffle(block.builder, row, row, range(start, stop)) for row in block.rows])


def stack(blocks: list[Block]) -> Block:
    return blocks[0].with_rows([row for block in blocks for row in block.rows])


def _interleave(first: Block, second: Block, run: int) -> tuple[Block, Block]:
    """The even runs of `run` lanes from two rows in turn, and the odd runs likewise."""
    width = first.width
    even = [lane + width - run if lane & run else lane for lane in range(width)]
    odd = [lane + run for lane in even]
    picks = [shuffle(first.builder, first.rows[0], second.rows[0], lanes) for lanes in (even, odd)]
    return first.with_rows(picks[:1]), first.with_rows(picks[1:])


@traced
def transpose(square: Block) -> Block:
    """For a square, or several side by side."""
    if square.width > square.height:
        starts = range(0, square.width, square.height)
        return stack([transpose(lane_range(square, start, start + square.height)) for start in starts])
    rows = [square[row] for row in range(square.height)]
    run = square.width // 2
    while run:
        for row in range(square.height):
            if not row & run:
                rows[row], rows[row + run] = _interleave(rows[row], rows[row + run], run)
        run //= 2
    return stack(rows)


@traced
def deinterleave(row: Block, like: Block) -> Block:
    """Points that lie end to end in one row, as a block like `like`, with a point in each lane."""
    picks = [range(column, row.width, like.height) for column in range(like.height)]
    return row.with_rows([shuffle(row.builder, row.rows[0], row.rows[0], lanes) for lanes in picks])


def _reduce_lanes(combine: Combine, block: Block, width: int = 1) -> Block:
    while block.width > width:
        half = block.width // 2
        block = combine(lane_range(block, 0, half), lane_range(block, half, block.width))
    return block


@traced
def sum_lanes(block: Block, width: int = 1) -> Block:
    """Add the halves of each row together until `width` lanes are left."""
    return _reduce_lanes(operator.add, block, lane_count(width))


@traced
def min_lanes(block: Block) -> Block:
    return _reduce_lanes(minimum, block)


@traced
def max_lanes(block: Block) -> Block:
    return _reduce_lanes(maximum, block)


def _reduce_down(combine: Combine, block: Block) -> Block:
    while block.height > 1:
        block = combine(block[: block.height // 2], block[block.height // 2 :])
    return block


@traced
def sum_rows(block: Block) -> Block:
    return _reduce_down(operator.add, block)


@traced
def min_rows(block: Block) -> Block:
    return _reduce_down(minimum, block)


def _reduce_rows(combine: Combine, block: Block) -> Block:
    height = block.height
    if height > block.width:
        first, second = _reduce_rows(combine, block[: height // 2]), _reduce_rows(combine, block[height // 2 :])
        return block.with_rows([shuffle(block.builder, first.rows[0], second.rows[0], range(height))])
    rows = [block[row] for row in range(height)]
    run = 1
    while len(rows) > 1:
        rows = [combine(*_interleave(rows[row], rows[row + 1], run)) for row in range(0, len(rows), 2)]
        run *= 2
    return _reduce_lanes(combine, rows[0], height)


@traced
def row_totals(block: Block) -> Block:
    """One row whose lane `i` is the sum of row `i`. Rows share the shuffles, unlike `sum_lanes`."""
    return _reduce_rows(operator.add, block)


@traced
def row_maxima(block: Block) -> Block:
    return _reduce_rows(maximum, block)


@traced
def bits_of_rows(mask: Block) -> tuple[Block, ...]:
    return tuple(bits(mask[row]) for row in range(mask.height))


@traced
def outer(first: Block, second: Block) -> tuple[Block, Block]:
    """Both blocks with rows repeated, so that together they run through every pair of rows."""
    left = stack([first[row] for row in range(first.height) for _ in range(second.height)])
    return left, stack([second] * first.height)


@traced
def fold(row: Block, like: Block) -> Block:
    """One long row, cut into as many rows as `like` has."""
    width = row.width // like.height
    return stack([lane_range(row, start, start + width) for start in range(0, row.width, width)])


@traced
def keep_least(costs: Block, names: Block, least: Block, name: Block) -> tuple[Block, Block]:
    """Fold the rows into each lane's running minimum and its name. The earlier row wins a tie."""
    for row in range(costs.height):
        closer = costs[row] < least
        least, name = where(closer, costs[row], least), where(closer, names[row], name)
    return least, name


@traced
def keep_least_two(costs: Block, names: Block, least: Block, name: Block, runner_up: Block) -> tuple[Block, ...]:
    """As `keep_least`, and with the least of the other costs too."""
    for row in range(costs.height):
        runner_up = minimum(maximum(costs[row], least), runner_up)
        name, least = where(costs[row] < least, names[row], name), minimum(costs[row], least)
    return least, name, runner_up


@traced
def least_two(costs: Block) -> tuple[Block, Block, Block]:
    """Each lane's minimum, the first row that has it, and the least of the other rows."""
    if costs.height == 2:
        second_wins = costs[1] < costs[0]
        row: Operand = where(second_wins, constant(costs.builder, "i4", [[1] * costs.width]), 0)
        return minimum(costs[1], costs[0]), row, maximum(costs[1], costs[0])
    half = costs.height // 2
    (first, first_row, first_next), (second, second_row, second_next) = map(least_two, (costs[:half], costs[half:]))
    runner_up = minimum(maximum(first, second), minimum(first_next, second_next))
    return minimum(second, first), where(second < first, second_row + half, first_row), runner_up
