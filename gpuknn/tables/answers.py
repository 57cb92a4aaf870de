"""The columns that `gpuknn predict` writes, for any saved classifier or regressor."""

from typing import Any

import numpy as np

from ..backend import HOST, Array, scratch_bytes, to_numpy
from ..estimators import Call, KNeighborsMixin, LearnedKNNClassifier, find_neighbors
from .model import TableClassifier, check_calibrated, origins, searcher_of
from .output import readable

#: Enough queries to search at full speed.
BATCH_ROWS = 2**14
_TARGET_DIGITS = 14
_EXPLAINING_ROWS = 5  # for a model without a k
_LEARNED_ROWS = 10  # A hundred vote under a learned distance, and the nearest weigh most.


class Answers:
    """Makes the columns named in `header` from batches of at most twice `batch_rows` queries."""

    def __init__(
        self, model: Any, *, proba: bool, explain: bool, confidence: float | None = None
    ) -> None:
        self._is_table, self._proba = isinstance(model, TableClassifier), proba
        self._estimator = model.classifier_ if self._is_table else model
        self._searcher = searcher_of(model)
        self._classes = getattr(model, "labels_" if self._is_table else "classes_", ())
        name = type(self._estimator).__name__
        if not hasattr(model, "predict"):
            raise ValueError(f"The model is a {name}, which does not predict.")
        if (proba or explain or confidence) and not isinstance(self._classes, np.ndarray):
            raise ValueError(
                f"--proba, --explain and --confidence need a classifier with one output, unlike "
                f"this {name}."
            )
        if confidence:
            check_calibrated(self._estimator)
        self._confidence, n_outputs = confidence, self._n_outputs()
        self.header = (
            [f"prediction_{i + 1}" for i in range(n_outputs)] if n_outputs > 1 else ["prediction"]
        )
        self.header += ["possible"] if confidence else []
        self.header += [f"proba_{label}" for label in self._classes] if proba else []
        self._n_explained = self._n_voters() if explain else 0
        if explain:
            unit, self._lines = _row_names(model)
            self._codes = to_numpy(self._searcher._state.labels.codes)
            for rank in range(1, self._n_explained + 1):
                self.header += [f"neighbor_{rank}_{what}" for what in (unit, "label", "distance")]
        row_bytes = 16 * self._searcher.n_features_in_ + 128 * len(self.header)
        self.batch_rows = max(1, min(BATCH_ROWS, scratch_bytes() // (4 * row_bytes)))

    def _n_outputs(self) -> int:
        if not len(self._classes):
            return self._searcher._state.targets.values.shape[1]
        return len(self._classes) if isinstance(self._classes, list) else 1

    def _n_voters(self) -> int:
        searcher = self._searcher
        if isinstance(searcher, KNeighborsMixin):
            k = searcher._checked_k(Call(searcher._state, (), HOST))
            return min(k, _LEARNED_ROWS) if isinstance(searcher, LearnedKNNClassifier) else k
        return min(getattr(searcher, "n_neighbors", _EXPLAINING_ROWS), searcher.n_samples_fit_)

    def columns(self, queries: Any) -> list[Array]:
        shares = [*self._estimator.predict_proba(queries).T] if self._proba else []
        if self._is_table:
            # Asking for the winners as well would search twice.
            codes = np.argmax(shares, axis=0) if shares else self._estimator.predict(queries)
            predicted = self._classes[codes]
        else:
            predicted = self._estimator.predict(queries)
        reasons = self._explain(queries) if self._n_explained else []
        columns = [*predicted.reshape(len(predicted), -1).T]
        if not len(self._classes):
            columns = [readable(column, _TARGET_DIGITS) for column in columns]
        possible = [self._possible(queries)] if self._confidence else []
        return [*columns, *possible, *map(readable, shares), *reasons]

    def _possible(self, queries: Any) -> Array:
        """The classes that cannot be ruled out, as one text for each query."""
        is_possible = self._estimator.predict_set(queries, self._confidence)
        sets, positions = np.unique(is_possible, axis=0, return_inverse=True)
        texts = [" | ".join(map(str, self._classes[marks])) for marks in sets]
        return np.array(texts, object)[positions]

    def _explain(self, queries: Any) -> list[Array]:
        state, points, _ = self._searcher._call(queries)
        index = state.index
        if scaling := state.learned.get("scaling"):
            with index.place.active():
                points = scaling.apply(index, points)
        distances, rows = find_neighbors(index, points, self._n_explained, HOST)
        lines = np.full(rows.shape, "", object) if self._lines is None else self._lines[rows]
        parts = lines, self._classes[self._codes[rows]], readable(distances)
        return [part[:, rank] for rank in range(self._n_explained) for part in parts]


def _row_names(model: Any) -> tuple[str, Array | None]:
    """What the rows that vote are named by, and their names."""
    if not isinstance(model, TableClassifier):
        return "row", origins(model)
    return (model.unit_, model.lines_) if model.ids_ is None else ("id", model.ids_)
