"""Answers in scikit-learn's shapes: an array for each query, or a sparse graph."""

import threading
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn import get_config

from ...backend import HOST, Array, Place, ops, place_of, to_numpy
from ...search import MAX_RESULTS, NO_ROW, Index, Members, visit_within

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


def _by_distance(members: Members, with_distances: bool) -> tuple[Array | None, Array]:
    """The members' sums and indices, end to end."""
    is_member = members.indices != NO_ROW
    return members.rdist[is_member] if with_distances else None, members.indices[is_member]


def _by_row(members: Members, with_distances: bool, n_rows: int) -> tuple[Array | None, Array]:
    """The same, with each query's in the order of the rows."""
    place, (n_queries, places) = place_of(members.indices), members.indices.shape
    xp, bits = place.xp, places.bit_length() if with_distances else 0
    # Sorting rows with their places attached is several times faster than `argsort`.
    dtype = xp.int32 if max(n_rows << bits, n_queries * places) < 2**31 else xp.int64
    keys = xp.astype(members.indices, dtype, copy=True)
    if with_distances:
        keys <<= bits
        keys |= xp.astype(place.arange(places), dtype)
    keys = xp.sort(keys, axis=1, stable=False)
    is_member, rdist = keys >= 0, None
    if with_distances:
        cells = keys & (2**bits - 1)
        cells += xp.astype(place.arange(n_queries) * places, dtype)[:, None]
        cells = xp.astype(cells[is_member], xp.int64, copy=False)
        rdist = ops.take(xp.reshape(members.rdist, (-1,)), cells)
        keys >>= bits
    return rdist, xp.astype(keys[is_member], xp.int64, copy=False)


def _visit_runs(
    index: Index,
    queries: Array | None,
    radii: Any,
    with_distances: bool,
    by_distance: bool,
    visit: Callable[[_Runs], None],
) -> None:
    n_queries, lock = index.count_queries(queries), threading.Lock()
    n_seen = n_found = 0

    def flatten(members: Members) -> None:
        nonlocal n_seen, n_found
        counts = to_numpy(members.counts)
        with lock:
            n_seen, n_found = n_seen + len(counts), n_found + int(counts.sum())
            expected = n_found * n_queries // max(n_seen, _FAIR_SAMPLE)
        if max(n_found, expected // 2) > MAX_RESULTS:
            raise ValueError(
                f"This radius takes in about {expected:,} neighbours, more than the limit of "
                f"{MAX_RESULTS:,} results. Ask in batches, or with a smaller radius."
            )
        rdist, indices = (
            _by_distance(members, with_distances)
            if by_distance
            else _by_row(members, with_distances, index.n_rows)
        )
        distances = None if rdist is None else index.metric.to_distances(rdist)
        visit(_Runs(to_numpy(members.queries), counts, distances, indices))

    visit_within(index, queries, radii, flatten, threads=index.threads)


def find_within(
    index: Index,
    queries: Array | None,
    radii: Any,
    home: Place,
    with_distances: bool,
    by_distance: bool,
) -> Any:
    """`(distances, indices)` or the indices, as object arrays that hold arrays in `home`."""
    n_queries = index.count_queries(queries)
    distances, indices = np.empty(n_queries, object), np.empty(n_queries, object)

    # JAX may have 64-bit types on the calling thread alone, so its arrays are made there.
    where = home if home.can_compute else HOST

    def store(runs: _Runs) -> None:
        ends = [0, *runs.counts.cumsum().tolist()]
        for whole, values in ((distances, runs.distances), (indices, runs.indices)):
            if values is not None:
                values = where.put(values)
                # The standard does not allow a slice to start at the end.
                parts = (values[a:b] if a < b else values[:0] for a, b in pairwise(ends))
                whole[runs.queries] = np.fromiter(parts, object, len(runs.queries))

    _visit_runs(index, queries, radii, with_distances, by_distance, store)
    if where is not home:
        for whole in (distances, indices)[not with_distances :]:
            whole[:] = np.fromiter(map(home.put, whole), object, n_queries)
    return (distances, indices) if with_distances else indices


def graph_within(
    index: Index, queries: Array | None, radii: Any, mode: str, by_distance: bool
) -> Any:
    with_distances = mode == "distance"
    found: list[_Runs] = []
    _visit_runs(index, queries, radii, with_distances, by_distance and with_distances, found.append)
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
