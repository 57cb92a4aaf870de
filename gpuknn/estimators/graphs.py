"""Answers in scikit-learn's shapes: an array for each query, or a sparse graph."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn import get_config

from ..backend import ops
from ..backend.blocks import block_rows, run_tasks, spans
from ..backend.place import HOST, Array, Place, namespace, to_numpy
from ..backend.progress import progress
from ..search.index import MAX_RESULTS, Index
from ..search.matches import NO_ROW
from ..search.radius import Members, within

# After this many queries, their mean count can speak for the rest.
_FAIR_SAMPLE = 64


class _Runs(NamedTuple):
    """Some queries' neighbours, laid end to end."""

    queries: Array  # on the host
    counts: Array  # on the host
    distances: Array | None
    indices: Array


def check_mode(mode: object) -> None:
    if mode not in ("connectivity", "distance"):
        raise ValueError(
            f'Unsupported mode, must be one of "connectivity", or "distance" but got "{mode}" '
            "instead."
        )


def _graph(values: Array | None, indices: Array, ends: Array, n_rows: int) -> Any:
    """A CSR matrix of `values`, or of ones, in the class that scikit-learn is set to use."""
    wants_array = get_config().get("sparse_interface") == "sparray"
    values = np.ones(len(indices)) if values is None else values
    kind = sparse.csr_array if wants_array else sparse.csr_matrix
    return kind((values, indices, ends), shape=(len(ends) - 1, n_rows))


def graph_of_neighbors(distances: Array, indices: Array, n_rows: int, mode: str) -> Any:
    n_queries, k = indices.shape
    values = to_numpy(distances).ravel() if mode == "distance" else None
    return _graph(values, to_numpy(indices).ravel(), np.arange(n_queries + 1) * k, n_rows)


def _runs_of(members: Members, with_distances: bool, by_distance: bool) -> _Runs:
    xp, distances, indices = namespace(members.indices), members.distances, members.indices
    if not by_distance and with_distances:
        order = xp.argsort(indices, axis=1, stable=False)
        distances, indices = ops.take_in_rows(distances, order), ops.take_in_rows(indices, order)
    elif not by_distance:
        indices = xp.sort(indices, axis=1, stable=False)
    is_member = indices != NO_ROW
    kept = distances[is_member] if with_distances else None
    return _Runs(to_numpy(members.queries), to_numpy(members.counts), kept, indices[is_member])


def _all_runs(
    index: Index, queries: Array | None, radii: Any, with_distances: bool, by_distance: bool
) -> Iterator[_Runs]:
    n_queries = index.n_rows if queries is None else queries.shape[0]
    n_seen = n_found = 0
    with index.place.active(), progress("Searching", n_queries, "queries") as advance:
        for members in within(index, queries, radii):
            n_some, places = members.indices.shape
            n_seen, n_found = n_seen + n_some, n_found + int(index.place.xp.sum(members.counts))
            expected = n_found * n_queries // max(n_seen, _FAIR_SAMPLE)
            if max(n_found, expected // 2) > MAX_RESULTS:
                raise ValueError(
                    f"This radius takes in about {expected:,} neighbours, more than the limit of "
                    f"{MAX_RESULTS:,} results. Ask in batches, or with a smaller radius."
                )
            blocks = spans(n_some, block_rows(index.place, 32 * places, index.threads))
            yield from run_tasks(
                lambda part: _runs_of(part, with_distances, by_distance),
                [members.select(rows) for rows in blocks],
                index.threads,
                blas=False,
            )
            advance(n_some)


def find_within(
    index: Index,
    queries: Array | None,
    radii: Any,
    home: Place,
    with_distances: bool,
    by_distance: bool,
) -> Any:
    """`(distances, indices)` or the indices, as object arrays that hold arrays in `home`."""
    n_queries = index.n_rows if queries is None else queries.shape[0]
    distances, indices = np.empty(n_queries, object), np.empty(n_queries, object)
    for runs in _all_runs(index, queries, radii, with_distances, by_distance):
        ends = [0, *runs.counts.cumsum().tolist()]
        for whole, values in ((distances, runs.distances), (indices, runs.indices)):
            if values is not None:
                values = home.put(values)
                # The standard does not allow a slice to start at the end.
                parts = (values[a:b] if a < b else values[:0] for a, b in pairwise(ends))
                whole[runs.queries] = np.fromiter(parts, object, len(runs.queries))
    return (distances, indices) if with_distances else indices


def graph_within(
    index: Index, queries: Array | None, radii: Any, mode: str, by_distance: bool
) -> Any:
    with_distances = mode == "distance"
    found = list(_all_runs(index, queries, radii, with_distances, by_distance and with_distances))
    ends = np.zeros(1 + sum(len(runs.queries) for runs in found), np.int64)
    for runs in found:
        ends[runs.queries + 1] = runs.counts
    ends = ends.cumsum()
    indices = np.empty(ends[-1], np.int32 if index.n_rows < 2**31 else np.int64)
    values = np.empty(ends[-1]) if with_distances else None
    while found:
        runs = found.pop()
        shifts = ends[runs.queries + 1] - runs.counts.cumsum()
        positions = np.repeat(shifts, runs.counts) + np.arange(runs.indices.shape[0])
        indices[positions] = HOST.put(runs.indices)
        if values is not None:
            values[positions] = HOST.put(runs.distances)
    return _graph(values, indices, ends, index.n_rows)
