"""`Filter`: a call that may see only some rows is a call to a model of just those rows."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ...backend import Array, ops, place_of, to_numpy
from ...inputs import take_rows
from ...search import STEADY_QUERIES
from .base import Call
from .ids import read_ids
from .indexed import IndexedState
from .labels import as_array, check_same_kind
from .names import read_groups

#: Gives the state of a model that has only these ascending rows, for so many queries.
Narrow = Callable[[IndexedState, Array, int], IndexedState]


class Filter(NamedTuple):
    """A user's `among` and `within`."""

    narrow: Narrow = IndexedState.only
    among: Any = None
    within: Any = None

    @property
    def allows_all(self) -> bool:
        return self.among is None and self.within is None

    def calls(self, call: Call) -> Iterator[tuple[Array | None, Call]]:
        """Each set of queries that see the same rows (None for all), and its own call.

        Queries that see no row are passed over.
        """
        if self.allows_all:
            yield None, call
            return
        state, queries, home = call
        if queries is None:
            raise ValueError("among and within need queries. Pass X.")
        is_allowed = None if self.among is None else _mask(state, self.among)
        if self.within is None:
            if len(rows := np.flatnonzero(is_allowed)):  # type: ignore[arg-type]
                yield None, Call(self.narrow(state, rows, queries.shape[0]), queries, home)
            return
        for group, chosen in _queries_by_group(state, self.within, queries.shape[0]):
            if (narrowed := self._of_group(state, group, is_allowed, len(chosen))) is not None:
                yield chosen, Call(narrowed, _some(queries, chosen), home)

    def _of_group(
        self, state: IndexedState, group: int, is_allowed: Array | None, n_queries: int
    ) -> IndexedState | None:
        rows = state.rows_in_group(group)
        if is_allowed is not None:
            rows = rows[is_allowed[rows]]
        if not len(rows):
            return None
        if is_allowed is not None:
            return self.narrow(state, rows, n_queries)
        return state.derived(("group", group), lambda: self.narrow(state, rows, STEADY_QUERIES))

    def answers(
        self, call: Call, answer: Callable[[Call], tuple[Array, ...]]
    ) -> tuple[tuple[Array, ...], Array]:
        """The arrays of `answer`, and a host mask of the queries that see no row: they get 0."""
        place, n_queries = call.state.index.place, call.state.index.count_queries(call.queries)
        is_alone = np.ones(n_queries, bool)
        outputs: list[Array] = []
        for chosen, some in self.calls(call):
            parts = answer(some)
            if chosen is None:
                return parts, ~is_alone
            is_alone[chosen] = False
            with place.active():
                outputs = outputs or [_blank(part, n_queries) for part in parts]
                for output, part in zip(outputs, parts, strict=True):
                    ops.put(output, place.put(chosen), part)
        if not outputs:  # An answer for no query has the right types and widths.
            parts = answer(call._replace(queries=_some(call.queries, np.arange(0))))
            with place.active():
                outputs = [_blank(part, n_queries) for part in parts]
        return tuple(outputs), is_alone

    def required(
        self, call: Call, answer: Callable[[Call], tuple[Array, ...]]
    ) -> tuple[Array, ...]:
        """The arrays of `answer`. A query that sees no row is an error."""
        if self.allows_all:
            return answer(call)
        outputs, is_alone = self.answers(call, answer)
        if is_alone.any():
            raise ValueError(
                f"Row {is_alone.argmax()} of X may see no training row ({is_alone.sum()} such in "
                "all). Check among and within."
            )
        return outputs


NO_FILTER = Filter()


def _blank(like: Array, n_queries: int) -> Array:
    return place_of(like).zeros((n_queries, *like.shape[1:]), like.dtype)


def _some(queries: Any, chosen: Array) -> Array:
    with (place := place_of(queries)).active():
        return take_rows(queries, place.put(chosen))


def _mask(state: IndexedState, among: Any) -> Array:
    """Which of the indexed rows have these ids."""
    is_listed = np.zeros(state.n_given, bool)
    is_listed[state.names.rows_of(read_ids(among, "among"), state.n_given)] = True
    return is_listed if state.given.numbers is None else is_listed[state.given.numbers]


def _queries_by_group(state: IndexedState, within: Any, n_queries: int) -> list[tuple[int, Array]]:
    """The code of each group that `within` names and the model has, and its queries."""
    if (groups := state.names.groups) is None:
        raise ValueError("within needs a model whose rows have groups. Pass groups to 'fit'.")
    if not n_queries:
        return []
    if not (within := to_numpy(as_array(within))).ndim:
        within = np.full(n_queries, within)
    asked = read_groups(within, n_queries, "within")
    check_same_kind(asked.classes, groups.classes, "within", "groups")
    codes = np.minimum(groups.classes.searchsorted(asked.classes), groups.n_classes - 1)
    members = np.split(asked.codes.argsort(stable=True), asked.sizes.cumsum()[:-1])
    known = np.flatnonzero(groups.classes[codes] == asked.classes)
    return [(int(codes[at]), members[at]) for at in known]
