"""`Judge`: whether the vote of some training rows upholds the classes of others."""

from dataclasses import dataclass, replace
from functools import cached_property

from ..backend import Array, map_blocks, ops
from ..search import Index
from ..voting import NO_CLASS, Electorate, Voters, VoteRule, Weighting, decide
from .classes import Classes, mask_of
from .shortlists import Shortlists


def is_upheld(winners: Array, own: Array) -> Array:
    """Whether the vote went to each row's `own` class. A row with no voters is not outvoted."""
    return (winners == own) | (winners == NO_CLASS)


@dataclass(frozen=True, eq=False)
class Judge:
    """Votes as a `KNeighborsClassifier` would, if it were fitted on the rows of `electorate`."""

    electorate: Electorate
    classes: Classes  # numbered as in `classes_`
    rule: VoteRule

    @classmethod
    def of(cls, index: Index, classes: Classes, weighting: Weighting | None = None) -> "Judge":
        codes = classes.codes if classes.sorted_codes is None else classes.sorted_codes
        rule = VoteRule(index.metric, weighting or Weighting())
        return cls(Electorate(index, lambda: [codes]), Classes(codes, classes.n_classes), rule)

    def only(self, rows: Array) -> "Judge":
        """With just these ascending rows to vote."""
        return replace(self, electorate=self.electorate.only(rows))

    @cached_property
    def _class_sizes(self) -> Array:
        among = self.electorate.among
        return (self.classes if among is None else self.classes.take(among)).sizes()

    def _labelled(self, voters: Voters) -> Voters:
        return voters.labelled(self.classes.codes, self._class_sizes)

    def winners(self, rows: Array | None, k: int, *, are_voters: bool) -> Array:
        """The class of each of `rows`, or of all. Rows that `are_voters` leave themselves out."""
        queries = None if are_voters else self.electorate.index.own(rows)

        def elect(voters: Voters) -> tuple[Array]:
            return (self.rule.winners(self._labelled(voters)),)

        def is_decided(voters: Voters) -> Array:
            return self.rule.is_decided(self._labelled(voters))

        own_rows = rows if are_voters else None
        return decide(self.electorate, queries, k, elect, own_rows, is_decided=is_decided)[0]

    def upholds(self, rows: Array | None, k: int, *, are_voters: bool) -> Array:
        """Whether each of `rows` wins its vote, or has no voters."""
        winners = self.winners(rows, k, are_voters=are_voters)
        own = self.classes if rows is None else self.classes.take(rows)
        return is_upheld(winners, own.codes)

    def upholds_listed(self, lists: Shortlists, rows: Array, k: int, *, are_voters: bool) -> Array:
        """`upholds`, with a search only for the rows whose lists may not hold all their voters."""
        may_vote = mask_of(lists.index, self.electorate.among)

        def from_lists(some: Array) -> tuple[Array, Array]:
            voters, is_open = lists.voters(some, k, may_vote)
            voters = self._labelled(replace(voters, own_rows=some) if are_voters else voters)
            return is_upheld(self.rule.winners(voters), ops.take(self.classes.codes, some)), is_open

        upheld, is_open = map_blocks(from_lists, rows, width=2 * lists.width)
        if (opened := ops.flatnonzero(is_open)).shape[0]:
            ops.put(upheld, opened, self.upholds(ops.take(rows, opened), k, are_voters=are_voters))
        return upheld
