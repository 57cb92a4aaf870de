"""The state of an estimator that keeps its training rows."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property, partial
from typing import Any

import numpy as np

from ...backend import Array, Place, appended
from ...search import Index
from ...voting import Averager, Electorate, Voters, VoteRule
from .features import Features
from .labels import Labels, check_sample_weight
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

    def electorate(self, shares_ties: bool = True) -> Electorate:
        if shares_ties not in self._prepared:
            labellings = partial(map, Labels.all_codes, self.outputs)
            made = Electorate(self.index, labellings, self.weights, shares_ties=shares_ties)
            self._prepared[shares_ties] = made
        return self._prepared[shares_ties]

    def averager(self, shares_ties: bool) -> Averager:
        """A regressor's targets, for the voters of `electorate(shares_ties)`."""
        if (key := (Averager, shares_ties)) not in self._prepared:
            entries = self.electorate(shares_ties).entries
            self._prepared[key] = Averager.of(self.targets.values, entries)
        return self._prepared[key]

    def votes(
        self, rule: VoteRule, count: Callable[[VoteRule, Voters], Array], voters: Voters
    ) -> list[Array]:
        """What `count` makes of the voters, for each output. They are weighed only once."""
        if len(self.outputs) > 1 and not rule.balance:
            rule, voters = rule.settled(voters)
        return [count(rule, labels.of_voters(voters)) for labels in self.outputs]
