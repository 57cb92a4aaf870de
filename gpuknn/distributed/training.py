"""From a user's Dask collections to shards. Only counts and classes come to the client."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask

from ..backend import Array, config_context, setting
from ..estimators import IndexedEstimator
from ..search import Index, as_part_of
from . import labels
from .partitions import Partitions, hold, in_partition, task
from .placement import current_client, persist_evenly, shard_key
from .shard import Shard
from .shards import Shards


@dataclass(frozen=True)
class _IndexMaker:
    """Indexes a shard as `estimator` would, on the device that the worker finds."""

    estimator: IndexedEstimator
    engine: str
    n_values: int  # in all the shards
    copy: bool

    def __call__(self, rows: Any) -> Index:
        # What repays a GPU's start is the whole set, which a single shard may not.
        with as_part_of(self.n_values), config_context(engine=self.engine):
            return self.estimator._build_index(rows, copy=self.copy)


def _build(
    maker: _IndexMaker, first: int, n_queries: int, k: int, rows: Any, *vectors: Array | None
) -> Shard:
    shard = Shard(rows, maker, first, *vectors)
    if shard.weights is not None:
        shard = shard.subset(shard.weights > 0)
    return shard.prepared(n_queries, k)


@dataclass(frozen=True)
class Training:
    """A labelled training set, computed and held on the workers."""

    rows: Partitions
    labels: Partitions  # as given, in their own partitions
    classes: Array
    codes: Partitions  # this and the rest are cut like `rows`
    weights: Partitions | None
    groups: Partitions | None

    @classmethod
    def load(
        cls, X: Any, y: Any, sample_weight: Any = None, class_weight: Any = None, groups: Any = None
    ) -> "Training":
        rows, given = hold(Partitions.of(X), y=y, sample_weight=sample_weight, groups=groups)
        if not rows.n_rows:
            raise ValueError("X has 0 sample(s) while a minimum of 1 training row is required.")
        lazy_classes, codes = labels.encode(given["y"])
        classes, codes = lazy_classes.compute(), codes.cut_like(rows)
        weights = group_codes = None
        if sample_weight is not None:
            weights = labels.sample_weights(given["sample_weight"]).cut_like(rows)
        if class_weight is not None:
            weights = labels.with_class_weights(classes, codes, class_weight, weights)
        if groups is not None:
            group_codes = labels.encode(given["groups"], "groups")[1].cut_like(rows)
        return cls(rows, given["y"], classes, codes, weights, group_codes)

    def shard(self, estimator: IndexedEstimator, n_columns: int, k: int) -> Shards:
        """Index and prepare each partition as `estimator` would, less any rows of weight zero."""
        rows, lengths = self.rows, self.rows.lengths
        if self.weights is not None:
            lengths = self.weights.count_nonzero()
            if not any(lengths):
                raise ValueError("class_weight gives every row a weight of zero.")
        # A cluster's rows are its own; in this process, they may be views of the user's array.
        is_shared = current_client() is None
        maker = _IndexMaker(estimator, setting("engine"), rows.n_rows * n_columns, is_shared)
        columns, starts = (rows, self.codes, self.weights, self.groups), rows.starts

        def build(number: int) -> Any:
            work = partial(_build, maker, starts[number], sum(lengths), k)
            parts = (column and column.parts[number] for column in columns)
            return dask.delayed(task(in_partition, number, work))(*parts, dask_key_name=shard_key())

        numbers = [number for number, length in enumerate(lengths) if length]
        sources = replace(rows, lengths=lengths).select(numbers)
        shards = persist_evenly([build(n) for n in numbers], sources.parts, sources.lengths)
        return Shards(Partitions(shards, sources.lengths), n_columns)
