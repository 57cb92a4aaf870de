"""What the two learned estimators share: from a user's parameters and table to a mapping."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from ...backend import HOST, Array, Place, ops, place_of, thread_count, to_numpy
from ...inputs import Categories, MappedRows, coded_rows
from ...learning import LabeledRows, Mapping, Settings, learn_mapping
from ..adaptive.copies import groups_of_copies
from ..common.base import check_count
from ..common.labels import check_labels, encode_labels
from ..common.state import FittedAttribute, StatefulEstimator


class Learner(StatefulEstimator):
    """Its state has `features`, and has learned a "mapping" and the columns' "categories"."""

    n_components: int
    hidden_units: int | None
    max_steps: int | None
    random_state: Any
    n_jobs: int | None
    device: str | None

    _fixed_at_fit: ClassVar[tuple[str, ...]] = (
        "n_components", "hidden_units", "max_steps", "random_state", "device",
    )  # fmt: skip

    n_features_in_ = FittedAttribute("features.count")
    feature_names_in_ = FittedAttribute("features.names_in")

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the distances between rows."""
        return self._latest_state().learned["mapping"].importances.copy()

    @property
    def is_learned_(self) -> bool:
        """False if learning did not beat the plain distance, which was then kept."""
        return self._latest_state().learned["mapping"].network is not None

    @property
    def n_steps_(self) -> int:
        """The training steps taken."""
        return self._latest_state().learned["mapping"].n_steps

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.input_tags.allow_nan = tags.input_tags.string = True
        # Any library may go in, but the tag also promises that each trains to the same bits.
        tags.array_api_support = tags.input_tags.sparse = False
        return tags

    def _settings(self) -> Settings:
        units = self.hidden_units
        return Settings(
            check_count(self.n_components, "n_components"),
            None if units is None else check_count(units, "hidden_units", 0),
            None if self.max_steps is None else check_count(self.max_steps, "max_steps"),
        )

    def _threads(self, place: Place) -> int:
        return thread_count(place, self.n_jobs)

    def _group_codes(self, groups: Any, rows: Array, weights: Array | None = None) -> Array | None:
        """A user's groups or, failing those, any sets of copies among the rows that have weight."""
        if groups is not None:
            return codes_of(groups, rows.shape[0], "groups")
        place = place_of(rows)
        if weights is None or weights.all():
            return groups_of_copies(rows, self._threads(place))
        kept = np.flatnonzero(weights)
        with place.active():
            some = (
                rows.subset(kept)
                if isinstance(rows, MappedRows)
                else ops.take(rows, place.put(kept))
            )
        if (copies := groups_of_copies(some, self._threads(place))) is None:
            return None
        codes = np.zeros(len(weights), np.int64)
        codes[kept] = copies
        return codes

    def _learn(
        self,
        data: LabeledRows,
        categories: Categories,
        settings: Settings,
        rng: np.random.Generator,
    ) -> Mapping:
        counts = np.array([-1 if known is None else len(known) for known in categories])
        return learn_mapping(data, counts, settings, rng, self._threads(data.place))

    def _coded(self, state: Any, X: Any) -> Array:
        state.features.check(X, self)
        return coded_rows(X, state.learned["categories"], self._threads(place_of(X)))


def codes_of(labels: Any, n_rows: int, name: str) -> Array:
    """On the host, a user's labels or groups, numbered as met so that names cannot matter."""
    labels = check_labels(labels, n_rows, name)
    return ops.numbered_as_met(encode_labels(to_numpy(labels), HOST).codes)


def plain_and_learned_points(model: Any, X: Any) -> tuple[Array, Array]:
    """On the host, the rows `X` under the plain distance, and under that of a fitted `model`."""
    if not isinstance(model, Learner):
        raise TypeError(f"model must be a LearnedDistance or LearnedKNNClassifier; got {model!r}.")
    state = model._fitted()
    rows, mapping = model._coded(state, X), state.learned["mapping"]
    return replace(mapping, network=None, projection=None)(rows, HOST), mapping(rows, HOST)
