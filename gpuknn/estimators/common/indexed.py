"""The state of an estimator that keeps its training rows."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ...backend import Array, Place, appended, ops, to_numpy
from ...inputs import is_sparse
from ...search import Index
from ...voting import Averager, Electorate, Voters, VoteRule
from .features import Features
from .labels import Labels, check_sample_weight
from .names import RowNames
from .state import State


@dataclass(frozen=True)
class GivenRows:
    """What the user gave for the indexed rows, on the host."""

    sample_weights: Array | None = None
    numbers: Array | None = None  # among all the rows given, if any were left out
    n_left_out: int = 0

    def extended(self, n_old: int, n_new: int, sample_weight: Any) -> "GivenRows":
        weights, numbers = self.sample_weights, self.numbers
        if weights is not None or sample_weight is not None:
            more = 1.0 if sample_weight is None else sample_weight
            more = check_sample_weight(more, n_new, may_be_zero=True)
            weights = appended(np.ones(n_old) if weights is None else weights, more)
        if numbers is not None:
            numbers = appended(numbers, np.arange(n_new) + n_old + self.n_left_out)
        return GivenRows(weights, numbers, self.n_left_out)

    def check_none_left_out(self) -> None:
        if self.n_left_out:
            raise ValueError(
                f"X=None cannot answer for the {self.n_left_out} rows of weight zero, which "
                "'fit' left out. Drop them before 'fit', or pass X."
            )

    def positions(self, numbers: Array) -> Array:
        """The indexed row that was given as each of `numbers`, or -1 if it was left out."""
        if self.numbers is None:
            return numbers
        rows = np.minimum(self.numbers.searchsorted(numbers), len(self.numbers) - 1)
        return np.where(self.numbers[rows] == numbers, rows, -1)

    def without(self, numbers: Array, rows: Array) -> "GivenRows":
        """As if the ascending `numbers`, which hold the indexed `rows`, had never been given."""
        weights = None if self.sample_weights is None else np.delete(self.sample_weights, rows)
        if self.numbers is None or not (n_left_out := self.n_left_out - len(numbers) + len(rows)):
            return GivenRows(weights)
        left = np.delete(self.numbers, rows)
        return GivenRows(weights, left - numbers.searchsorted(left), n_left_out)

    def subset(self, is_kept: Array) -> "GivenRows":
        kept = np.flatnonzero(is_kept)
        return GivenRows(
            None if self.sample_weights is None else self.sample_weights[kept],
            kept if self.numbers is None else self.numbers[kept],
            self.n_left_out + len(is_kept) - len(kept),
        )


@dataclass(frozen=True)
class Targets:
    """A regressor's y."""

    values: Array  # (rows, outputs) float64, in the place that computes; or sparse, on the host
    is_vector: bool  # whether y came with one dimension

    def subset(self, rows: Array) -> "Targets":
        values = self.values
        return replace(
            self, values=values[to_numpy(rows)] if is_sparse(values) else ops.take(values, rows)
        )

    def shaped(self, predictions: Array, home: Place) -> Array:
        return home.put(predictions[:, 0] if self.is_vector else predictions)


@dataclass(frozen=True, eq=False, kw_only=True)
class IndexedState(State):
    index: Index
    features: Features
    home: Place  # where the training rows came from, which is where answers about them go
    outputs: tuple[Labels, ...] = ()  # a classifier's, one for each column of y
    weights: Array | None = None  # (rows,) float64 factors on their votes, in `index.place`
    given: GivenRows = GivenRows()
    targets: Any = None  # a regressor's `Targets`
    names: RowNames = field(default_factory=RowNames)
    is_filtered: bool = False  # whether it stands for the rows that one call may see

    @property
    def n_given(self) -> int:
        """The indexed rows, and those of weight zero."""
        return self.index.n_rows + self.given.n_left_out

    @property
    def labels(self) -> Labels:
        """The first output, which for most classifiers is the only one."""
        return self.outputs[0]

    @property
    def classes(self) -> Any:
        classes = [labels.classes for labels in self.outputs]
        return classes if len(classes) > 1 else classes[0]

    @cached_property
    def _prepared(self) -> dict[Any, Any]:
        """What votes have derived from this state. It is neither copied nor pickled."""
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def derived(self, key: Any, make: Callable[[], Any]) -> Any:
        """What `make` gives, which is kept for as long as this state."""
        if key not in self._prepared:
            made = make()
            self.index.place.wait()  # The next call may come on another CUDA stream.
            self._prepared[key] = made
        return self._prepared[key]

    def rows_in_group(self, group: int) -> Array:
        """On the host, the ascending indexed rows that have this code in `names.groups`."""

        def sort() -> tuple[Array, Array]:
            groups: Any = self.names.groups
            codes = groups.codes if self.given.numbers is None else groups.codes[self.given.numbers]
            ends = np.bincount(codes, minlength=groups.n_classes).cumsum()
            # NumPy sorts up to 16 bits by radix.
            order = codes.astype(np.min_scalar_type(groups.n_classes)).argsort(stable=True)
            return order, np.append(0, ends)

        order, starts = self.derived("groups", sort)
        return order[starts[group] : starts[group + 1]]

    def _with_rows(self, rows: Array, **changes: Any) -> "IndexedState":
        weights = None if self.weights is None else ops.take(self.weights, rows)
        targets = self.targets and self.targets.subset(rows)
        return replace(self, weights=weights, targets=targets, **changes)

    def only(self, rows: Array, n_queries: int) -> "IndexedState":
        """For so many queries that may see just these ascending host rows. Names stay whole."""
        weights, numbers = self.given.sample_weights, self.given.numbers
        given = GivenRows(
            None if weights is None else weights[rows],
            rows if numbers is None else numbers[rows],
            self.n_given - len(rows),
        )
        with (place := self.index.place).active():
            index, rows = self.index.only(rows, n_queries), place.put(rows)
            outputs = tuple(labels.subset(rows) for labels in self.outputs)
            return self._with_rows(
                rows, index=index, outputs=outputs, given=given, is_filtered=True
            )

    def without(self, numbers: Array) -> "IndexedState":
        """Without the rows given as these ascending `numbers`. The metric has yet to learn anew."""
        rows = self.given.positions(numbers)
        if len(rows := rows[rows >= 0]) == self.index.n_rows:
            raise ValueError("A model needs at least one row, so these cannot all be removed.")
        with (place := self.index.place).active():
            state = replace(
                self,
                index=self.index.without(rows),
                outputs=tuple(labels.without(rows) for labels in self.outputs),
                given=self.given.without(numbers, rows),
                names=self.names.without(numbers, self.n_given),
            )
            if self.weights is None and self.targets is None:
                return state
            return state._with_rows(place.put(np.delete(np.arange(self.index.n_rows), rows)))

    def relearnt(self) -> "IndexedState":
        """With a metric that has learnt from the rows and classes that there are now."""
        if not self.index.metric.learns:
            return self
        classes = self.labels.codes if len(self.outputs) == 1 else None
        return replace(self, index=self.index.learnt(classes))

    def electorate(self, shares_ties: bool = True) -> Electorate:
        if shares_ties not in self._prepared:
            labellings = partial(map, Labels.all_codes, self.outputs)
            made = Electorate(self.index, labellings, self.weights, shares_ties=shares_ties)
            self._prepared[shares_ties] = made
        return self._prepared[shares_ties]

    def averager(self, shares_ties: bool) -> Averager:
        """A regressor's targets, for the voters of `electorate(shares_ties)`."""
        return self.derived(
            (Averager, shares_ties),
            lambda: Averager.of(self.targets.values, self.electorate(shares_ties).entries),
        )

    def votes(
        self, rule: VoteRule, count: Callable[[VoteRule, Voters], Array], voters: Voters
    ) -> list[Array]:
        """What `count` makes of the voters, for each output. They are weighed only once."""
        if len(self.outputs) > 1 and not rule.balance:
            rule, voters = rule.settled(voters)
        return [count(rule, labels.of_voters(voters)) for labels in self.outputs]
