"""Dask collections as plain lists of consecutive parts, and back."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from ..backend import HOST, Array, config_context, get_config, spans, to_numpy
from ..estimators import as_vector

_VALUES_PER_MESSAGE = 2**18


def is_lazy(data: object) -> bool:
    """Whether `data` is a Dask array, data frame or series."""
    return isinstance(data, da.Array) or hasattr(data, "map_partitions")


def task(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Callable[..., Any]:
    """`function` with these arguments bound, to run anywhere under the caller's memory budget."""
    return partial(_under_budget, get_config()["max_memory"], function, *args, **kwargs)


def _under_budget(max_memory: int, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    with config_context(max_memory=max_memory, progress=False):
        return function(*args, **kwargs)


def in_partition(number: int, check: Callable[..., Any], *parts: Any) -> Any:
    """`check(*parts)`, with the partition named in any complaint about its rows."""
    try:
        return check(*parts)
    except (TypeError, ValueError) as error:
        error.args = (f"In partition {number}, which counts its rows from 0: {error}",)
        raise


class Graph:
    """One layer of tasks. A `dask.delayed` call for each would take quadratic time to optimise."""

    def __init__(self, label: str, inputs: Sequence[Delayed]) -> None:
        self.name, self.inputs = f"gpuknn-{label}-{uuid4().hex}", inputs
        self.tasks: dict[Any, Any] = {}

    def add(self, step: str, function: Callable[..., Any], *keys: Any) -> Any:
        """The key of a new task that calls `function` on the results of `keys`."""
        key = (f"{step}-{self.name}", len(self.tasks))
        self.tasks[key] = (function, *keys)
        return key

    def results(self, keys: Sequence[Any]) -> list[Delayed]:
        graph = HighLevelGraph.from_collections(self.name, self.tasks, self.inputs)
        return [Delayed(key, graph, layer=self.name) for key in keys]


@dataclass(frozen=True)
class Partitions:
    """Consecutive runs of rows, each the result of a task."""

    parts: list[Delayed]
    lengths: list[Any]  # NaN where Dask does not know yet

    @classmethod
    def of(cls, data: Any) -> "Partitions":
        """The partitions of a Dask array, data frame or series."""
        # Optimised apart, the columns of one frame would each read or shuffle it anew, and could
        # come out in different orders.
        if isinstance(data, da.Array):
            whole_rows = data.rechunk(dict.fromkeys(range(1, data.ndim), -1))
            parts = whole_rows.to_delayed(optimize_graph=False).ravel().tolist()
            return cls(parts, list(whole_rows.chunks[0]))
        parts = data.to_delayed(optimize_graph=False)
        return cls(parts, [math.nan] * len(parts))

    @classmethod
    def sent(cls, array: Array, part_rows: int = _VALUES_PER_MESSAGE) -> "Partitions":
        """The caller's own `array`, handed over in several small messages."""
        # Unlike scattered data, the data of a task outlives the worker that held it.
        blocks = spans(array.shape[0], part_rows)
        parts = [
            dask.delayed(np.array(to_numpy(array[block, ...])), f"gpuknn-input-{uuid4().hex}")
            for block in blocks
        ]
        return cls([part.persist() for part in parts], [b.stop - b.start for b in blocks])

    @property
    def n_rows(self) -> int:
        return sum(self.lengths)

    @property
    def starts(self) -> list[int]:
        return [0, *accumulate(self.lengths)][:-1]

    def map(self, function: Callable[..., Any], *others: "Partitions") -> "Partitions":
        """`function` of each part, and of the matching parts of `others`."""
        return self._map(lambda _number: function, others)

    def checked(self, check: Callable[..., Any], *others: "Partitions") -> "Partitions":
        """As `map`, for a function that may complain of a row."""
        if len(self.parts) == 1:
            return self.map(check, *others)
        return self._map(lambda number: partial(in_partition, number, check), others)

    def _map(
        self, function_for: Callable[[int], Callable[..., Any]], others: Sequence["Partitions"]
    ) -> "Partitions":
        columns = [self.parts, *(other.parts for other in others)]
        graph = Graph("map", [part for column in columns for part in column])
        keys = [
            graph.add("apply", task(function_for(number)), *(part.key for part in parts))
            for number, parts in enumerate(zip(*columns, strict=True))
        ]
        return Partitions(graph.results(keys), self.lengths)

    def persist(self) -> "Partitions":
        return Partitions(list(dask.persist(*self.parts)), self.lengths)

    def compute(self) -> list[Any]:
        return list(dask.compute(*self.parts))

    def count_nonzero(self) -> list[int]:
        return [int(count) for count in self.map(np.count_nonzero).compute()]

    def numbers(self) -> "Partitions":
        """The number of each row."""
        graph, bounds = Graph("numbers", []), pairwise([*self.starts, self.n_rows])
        keys = [graph.add("count", partial(HOST.arange, *bound)) for bound in bounds]
        return Partitions(graph.results(keys), self.lengths)

    def select(self, numbers: Sequence[int]) -> "Partitions":
        return Partitions([self.parts[n] for n in numbers], [self.lengths[n] for n in numbers])

    def without_empty(self) -> "Partitions":
        return self.select([number for number, length in enumerate(self.lengths) if length])

    def cut_like(self, other: "Partitions") -> "Partitions":
        """These NumPy vectors, cut where `other` is."""
        source = self.without_empty()
        starts, graph, keys = source.starts, Graph("cut", source.parts), []
        for start, length in zip(other.starts, other.lengths, strict=True):
            first = int(np.searchsorted(starts, start, "right")) - 1
            stop = max(first + 1, int(np.searchsorted(starts, start + length)))
            span = slice(start - starts[first], start - starts[first] + length)
            overlapping = (part.key for part in source.parts[first:stop])
            keys.append(graph.add("join", partial(_cut, span), *overlapping))
        return Partitions(graph.results(keys), other.lengths)

    def to_array(self, example: Array) -> da.Array:
        """The parts as one Dask array, whose library, dtype and later axes are `example`'s."""
        name, later_axes = f"gpuknn-result-{uuid4().hex}", tuple(example.shape[1:])
        blocks = {
            (name, number, *[0] * len(later_axes)): part.key
            for number, part in enumerate(self.parts)
        }
        graph = HighLevelGraph.from_collections(name, blocks, self.parts)
        return da.Array(graph, name, (tuple(self.lengths), *zip(later_axes)), meta=example)

    def like(self, collection: Any) -> Any:
        """The parts as the same kind of Dask array, data frame or series as `collection`."""
        if isinstance(collection, da.Array):
            return self.to_array(np.empty_like(collection._meta, shape=(0, *collection.shape[1:])))
        import dask.dataframe as dd

        return dd.from_delayed(self.parts, collection._meta, verify_meta=False)


def _cut(span: slice, *vectors: Array) -> Array:
    return vectors[0][span].copy() if len(vectors) == 1 else np.concatenate(vectors)[span].copy()


def hold(rows: Partitions, **vectors: Any) -> tuple[Partitions, dict[str, Partitions]]:
    """Compute and measure `rows` and the user's `vectors` (None aside), which must be as long.

    They are computed together, so a source that they share is read once.
    """
    lazy = [rows] + [Partitions.of(values) for values in vectors.values() if is_lazy(values)]
    parts = list(dask.persist(*(part for column in lazy for part in column.parts)))
    sizes = Partitions(parts, []).map(len).compute()
    bounds = [0, *accumulate(len(column.parts) for column in lazy)]
    measured = (Partitions(parts[a:b], sizes[a:b]) for a, b in pairwise(bounds))
    rows, held = next(measured), {}
    for name, values in vectors.items():
        if is_lazy(values):
            held[name] = next(measured)
            # A stand-in of the same length gets the usual complaint.
            as_vector(np.broadcast_to(0, held[name].n_rows), rows.n_rows, name)
        elif name == "sample_weight" and np.isscalar(values):
            held[name] = Partitions.sent(np.broadcast_to(values, rows.n_rows))
        elif values is not None or name == "y":
            held[name] = Partitions.sent(as_vector(values, rows.n_rows, name))
    return rows, held
