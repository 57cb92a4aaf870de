"""What a model in service needs: rows that have ids and can be removed, and an even latency."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from ...backend import Array, ops, place_of, to_numpy
from ...inputs import is_sparse
from ...search import STEADY_QUERIES
from .base import IndexedEstimator
from .deciding import side_by_side
from .ids import check_distinct, read_ids
from .indexed import IndexedState
from .names import RowNames


def named(state: IndexedState, ids: Any, groups: Any) -> IndexedState:
    """`state` with a user's ids and groups for all its rows."""
    return replace(state, names=RowNames.of(state.n_given, ids, groups))


def with_more_names(old: IndexedState, new: IndexedState, ids: Any, groups: Any) -> IndexedState:
    """`new` with a user's ids and groups for the rows that it has gained over `old`."""
    names = old.names.extended(old.n_given, new.n_given - old.n_given, ids, groups)
    return replace(new, names=names)


class ServedEstimator(IndexedEstimator):
    """An estimator whose rows have ids."""

    @property
    def ids_(self) -> Array:
        """The id of each row, read-only. `ids_[indices]` names what `kneighbors` returns."""
        state = self._latest_state()
        ids = state.names.all_ids(state.n_given).view()
        ids.flags.writeable = False
        return ids

    def remove(self, ids: Any) -> Self:
        """Forget some training rows. The row numbers of the others close up, and their ids stay.

        The model then searches as if it had been fitted on the rest.

        Parameters
        ----------
        ids : int, str or array of them
            The rows to forget. An unknown or repeated id is an error, and nothing is removed.

        Returns
        -------
        $self

        Examples
        --------
        >>> from gpuknn import KNeighborsClassifier
        >>> model = KNeighborsClassifier(1).fit([[0], [5], [9]], [0, 1, 2], ids=["a", "b", "c"])
        >>> model.remove("b").predict([[4]]).tolist(), model.ids_.tolist()
        ([0], ['a', 'c'])
        """
        check_distinct(ids := read_ids(ids, "ids"))
        with self._write_lock():
            state = self._fitted()
            if len(numbers := np.sort(state.names.rows_of(ids, state.n_given))):
                self._adopt(self._without_rows(state, numbers))
        return self

    def _without_rows(self, state: IndexedState, numbers: Array) -> IndexedState:
        """The state of a fit without the rows that were given as these ascending `numbers`."""
        return state.without(numbers).relearnt()

    def get_rows(self, ids: Any) -> tuple[Any, Any]:
        """Give copies of some training rows, and of their labels or targets.

        Parameters
        ----------
        ids : int, str or array of them
            The rows to give, in the order wanted.

        Returns
        -------
        X : array or sparse matrix of shape (len(ids), columns)
            The rows, in the dtype that the model holds; an array of objects if it has categories.
        y : array of shape (len(ids),) or (len(ids), outputs), or None
            Their labels or targets. None if the model has none.

        Examples
        --------
        >>> from gpuknn import KNeighborsClassifier
        >>> model = KNeighborsClassifier(1).fit([[0.5], [5.5]], [0, 1], ids=["a", "b"])
        >>> model.get_rows("b")
        (array([[5.5]]), array([1]))
        """
        state, ids = self._fitted(), read_ids(ids, "ids")
        rows = state.given.positions(state.names.rows_of(ids, state.n_given))
        if (rows < 0).any():
            raise ValueError(
                f"The row with the id {ids.item(rows.argmin())!r} has a weight of zero, so the "
                "model has not kept it."
            )
        with state.index.place.active():
            rows = state.index.place.put(rows)
            columns = [*map(to_numpy, outcomes_of(state, rows))]
            y = side_by_side(columns) if columns else None
            if state.targets is not None and not state.targets.is_vector:
                y = np.stack(columns, axis=1)
            return self._rows_as_given(state, rows), y

    def _rows_as_given(self, state: IndexedState, rows: Array) -> Any:
        return state.index.as_given(rows)

    def prepare(self) -> Self:
        """Do now the planning, packing and compiling that would slow some of the first calls.

        It changes no answer. Call it before serving queries, and again after `load`.

        Returns
        -------
        $self

        Examples
        --------
        >>> from gpuknn import KNeighborsClassifier
        >>> model = KNeighborsClassifier(1).fit([[0], [5]], [0, 1]).prepare()
        >>> model.predict([[4]])
        array([1])
        """
        self._prepare(state := self._fitted())
        state.names.rows_of(state.names.ids_of(np.arange(1)), state.n_given)  # Hashes the ids.
        return self

    def _prepare(self, state: IndexedState) -> None:
        state.index.prepare(STEADY_QUERIES, 1)


def outcomes_of(state: IndexedState, rows: Array) -> list[Array]:
    """On the host, the labels or targets of some indexed rows, for each output."""
    if state.targets is None:
        return [to_numpy(ls.classes)[to_numpy(ls.codes_of(rows))] for ls in state.outputs]
    values = state.targets.values
    if is_sparse(values):
        return [*values[to_numpy(rows)].toarray().T]
    return [*to_numpy(ops.take(values, place_of(values).put(rows))).T]
