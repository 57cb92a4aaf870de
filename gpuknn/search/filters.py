"""`RowFilter`: the training rows that a query may not have as neighbours."""

from dataclasses import dataclass, replace

from ..backend import Array, Place, ops


@dataclass(frozen=True, eq=False)
class RowFilter:
    """Any mix of three conditions. Arrays are int64, in the place that computes.

    Engines know of one condition only: a row in the query's group is left out. The search meets
    the other two by asking for one row more, and by searching a copy of the rows or masking them.
    """

    own_rows: Array | None = None  # (queries,): the row that each query is, which is left out
    groups: Array | None = None  # (rows,) below 2^31: rows in a query's group are left out
    query_groups: Array | None = None  # (queries,)
    among: Array | None = None  # the ascending rows that are searched, if not all

    @property
    def n_spare_places(self) -> int:
        """How many more rows than k an engine must find."""
        return int(self.own_rows is not None)

    @property
    def is_selective(self) -> bool:
        """Whether it leaves out more than each query's own row."""
        return self.groups is not None or self.among is not None

    @property
    def allows_all(self) -> bool:
        return self.own_rows is None and self.groups is None and self.among is None

    def for_queries(self, block: slice) -> "RowFilter":
        own_rows, query_groups = (
            None if each is None else each[block] for each in (self.own_rows, self.query_groups)
        )
        return replace(self, own_rows=own_rows, query_groups=query_groups)

    def groups_of(self, rows: Array | slice) -> Array | None:
        if self.groups is None:
            return None
        return self.groups[rows] if isinstance(rows, slice) else ops.take(self.groups, rows)

    def masked(self, place: Place, n_rows: int, n_queries: int) -> "RowFilter":
        """`among` as two groups: every query joins that of the rows that are not searched."""
        assert self.groups is None
        groups = ops.bincount(self.among, n_rows)
        return RowFilter(self.own_rows, groups, place.zeros(n_queries, place.xp.int64))


NO_FILTER = RowFilter()
