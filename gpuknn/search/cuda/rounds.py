"""The rounds in which a block of queries meets the rows, all settled before the first begins."""

import math
from collections.abc import Iterator
from typing import NamedTuple

# A round has about (growth - 1) * k hits for each query, and costs two launches.
_GROWTH = 5
# A guess lies this many standard deviations, and this many rows, beyond its expected rank.
_DEVIATIONS, _SPARE_ROWS = 6, 16


class Round(NamedTuple):
    first_tile: int
    n_tiles: int
    rank: int  # afterwards, each ceiling falls to the query's sum of this rank


def guessed_rank(k: int, share: float) -> int:
    """A rank in a fair `share` of the rows whose sum is all but surely no less than the k-th."""
    expected = k * share
    return min(k, math.ceil(expected + _DEVIATIONS * math.sqrt(expected) + _SPARE_ROWS))


def plan_rounds(total: int, longest: int, k: int, guess: bool) -> Iterator[Round]:
    """Rounds of growing size over `total` tiles, none longer than `longest`.

    With `guess`, ceilings fall to where the k-th sum is expected, so that a large k refines little
    more than k rows. A query that is then left short must be asked again without.
    """
    done = 0
    while done < total:
        count = min(max(1, (_GROWTH - 1) * done), longest, total - done)
        rank = guessed_rank(k, (done + count) / total) if guess else k
        yield Round(done, count, rank)
        done += count
