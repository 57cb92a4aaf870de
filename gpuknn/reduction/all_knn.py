"""All-kNN (Tomek 1976): drop the rows that the vote at any of k = 1..K gets wrong."""

from ..backend import Array
from ..search import Index
from ..voting import Voters, decide
from .classes import Classes
from .judging import Judge, is_upheld


def all_knn_edit(index: Index, classes: Classes, last_k: int) -> Array:
    """Keep the rows that Wilson editing would at every k up to `last_k`, from one search."""
    judge, ks = Judge.of(index, classes), list(range(1, last_k + 1))
    codes, sizes = judge.classes.codes, judge.classes.sizes()

    def is_always_upheld(voters: Voters) -> tuple[Array]:
        voters = voters.labelled(codes, sizes)
        winners = judge.rule.winners_by_k(voters, ks)  # (rows, ks)
        return (index.place.xp.all(is_upheld(winners, voters.own_codes[:, None]), axis=1),)

    return decide(judge.electorate, None, last_k, is_always_upheld, width=last_k)[0]
