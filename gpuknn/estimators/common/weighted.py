"""Classifiers whose rows may have weights, and may grow."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...backend import Array, to_numpy
from .indexed import GivenRows, IndexedState
from .labels import check_sample_weight, row_weights
from .outputs import MultiOutputClassifier, read_outputs
from .served_neighbors import ServedNeighbors
from .voter import MultiKVoter


class WeightedVoter(MultiKVoter, ServedNeighbors, MultiOutputClassifier):
    """Builds the states of a classifier that has `class_weight`."""

    class_weight: Any

    _fixed_at_fit = (*MultiKVoter._fixed_at_fit, "class_weight")

    def predict(self, X: Any, *, among: Any = None, within: Any = None) -> Array:
        """Predict the class of each query.

        If a filter allows fewer than k rows, those vote. If it allows none, that is an error.

        Parameters
        ----------
        $queries
        $filters

        Returns
        -------
        $output_predictions
        """
        return self._predict(self._call(X), self._filter(among, within))

    def predict_proba(self, X: Any, *, among: Any = None, within: Any = None) -> Any:
        """Give each class's share of the vote. The largest is that of the class of `predict`.

        Parameters
        ----------
        $queries
        $filters

        Returns
        -------
        $output_probabilities
        """
        return self._predict_proba(self._call(X), self._filter(among, within))

    def _rebalanced(self, state: IndexedState) -> IndexedState:
        """Only "balanced" weights depend on which rows there are."""
        is_balanced = isinstance(self.class_weight, str)
        return weighed(state, self.class_weight) if is_balanced else state

    def _narrowed(self, state: IndexedState, rows: Array, n_queries: int) -> IndexedState:
        return self._rebalanced(super()._narrowed(state, rows, n_queries))

    def _without_rows(self, state: IndexedState, numbers: Array) -> IndexedState:
        return self._rebalanced(super()._without_rows(state, numbers))

    def _first_state(self, X: Any, y: Any, classes: Any, sample_weight: Any) -> IndexedState:
        index = self._build_index(X, y=y)
        outputs = read_outputs(y, index.n_rows, index.place, classes)
        if sample_weight is not None:
            sample_weight = check_sample_weight(sample_weight, index.n_rows)
        state = self._new_state(X, index, outputs=outputs, given=GivenRows(sample_weight))
        state = weighed(state, self.class_weight)
        return state if state.index is index else state.relearnt()

    def _grown_state(self, X: Any, y: Any, classes: Any, sample_weight: Any) -> IndexedState:
        state = self._fitted()
        (index, outputs), n_old = self._with_more_rows(state, X, y, classes), state.index.n_rows
        given = state.given.extended(n_old, index.n_rows - n_old, sample_weight)
        state = replace(state, index=index, outputs=outputs, given=given)
        return weighed(state, self.class_weight).relearnt()


def weighed(state: IndexedState, class_weight: Any) -> IndexedState:
    """`state` with a weight for each row, and without the rows that have no vote."""
    if class_weight is not None and len(state.outputs) > 1:
        raise ValueError("class_weight needs a y of one column. Use sample_weight instead.")
    if isinstance(class_weight, dict) and state.names.n_removed:
        # A name that matches no class need not be misspelt: the class may have been removed.
        names = to_numpy(state.labels.classes).tolist()
        class_weight = {name: class_weight.get(name, 1.0) for name in names}
    weights = row_weights(state.labels, class_weight, state.given.sample_weights)
    if weights is None:
        return state if state.weights is None else replace(state, weights=None)
    place = state.index.place
    if weights.all():
        return replace(state, weights=place.put(weights.copy()))
    with place.active():
        kept = place.put(np.flatnonzero(weights))
        return replace(
            state,
            index=state.index.subset(kept),
            outputs=tuple(labels.subset(kept) for labels in state.outputs),
            weights=place.put(weights[weights > 0]),
            given=state.given.subset(weights > 0),
        )
