"""The rounds in which a block of queries scans the rows, all scheduled before the first begins."""

import math
from collections.abc import Iterator
from typing import NamedTuple

# Refining this many values takes as long as a round's two launches.
_ROUND_VALUES = 7e7
# Listing and ranking a hit takes as long as refining this many of its values.
_VALUES_PER_HIT = 64
# A query's own threads take that long for this many hits, however few the queries are.
_ROUND_HITS = 1000
# A guess fails less than once in exp(this) queries.
_LOG_ODDS = 14


class Round(NamedTuple):
    first_tile: int
    n_tiles: int
    rank: int  # afterwards, each upper bound falls to the query's reduced distance of this rank
    n_hits: int  # for each query, if the screen were exact; the first tile aside


def guessed_rank(k: int, share: float) -> int:
    """A rank in a fair `share` of the rows whose rdist is all but surely no less than the k-th.

    Chernoff's bound gives the odds that so many of the k nearest lie in that share.
    """
    expected = k * share
    rank = math.ceil(expected + math.sqrt(2 * _LOG_ODDS * expected))
    while rank < k and rank * math.log(rank / expected) - rank + expected < _LOG_ODDS:
        rank += 1
    return min(k, rank)


def _cheap_hits(shape: tuple[int, int]) -> float:
    """The hits for each of some queries that take as long as the round's launches."""
    n_queries, n_columns = shape
    return min(_ROUND_HITS, _ROUND_VALUES / (n_queries * (n_columns + _VALUES_PER_HIT)))


def guessing_pays(k: int, shape: tuple[int, int]) -> bool:
    """Whether guesses save queries of this shape more than the wait to check them."""
    return k > 4 and 8 * k > _cheap_hits(shape)


def plan_rounds(
    total: int, longest: int, k: int, shape: tuple[int, int], guess: bool
) -> Iterator[Round]:
    """Rounds of growing size over `total` tiles, none longer than `longest`.

    A round that is n times as long as those before it has about n * rank hits for each query. With
    `guess`, upper bounds fall to where the k-th reduced distance is expected, so that little more
    than k rows are refined in all. A query that is then left short must be asked again without.
    """
    done, rank, hits = 0, k, _cheap_hits(shape)
    while done < total:
        count = min(max(1, int(max(2, hits / rank) * done)), longest, total - done)
        n_hits = rank * count // max(1, done)
        rank = guessed_rank(k, (done + count) / total) if guess else k
        yield Round(done, count, rank, n_hits)
        done += count
