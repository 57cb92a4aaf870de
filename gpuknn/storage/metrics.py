"""A metric and what it has learnt, which may come from more rows than the model keeps."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..backend import Array, namespace
from ..metrics import (
    METRICS,
    MIXED_METRICS,
    Mahalanobis,
    Metric,
    Minkowski,
    Mixed,
    ValueProfiles,
    Weighted,
    make_metric,
)
from ..search import Index
from .nodes import Node, dump_value


def dump_metric(metric: Metric) -> dict[str, Any]:
    if isinstance(metric, Minkowski) and metric.take_root:
        return {"name": "minkowski", "p": dump_value(metric.p)}
    if isinstance(metric, Weighted):
        p, given = dump_value(metric.base.p), metric.parameter
        return {"name": "weighted", "p": p, "weights": metric.weights, "given_as": given}
    if isinstance(metric, Mahalanobis):
        return {"name": "mahalanobis", "factor": metric.factor, "given_as": metric.parameter}
    if isinstance(metric, Mixed):
        return {
            "name": metric.name,
            "categories": [
                None if each is None else dump_value([*each]) for each in metric.categories
            ],
            "scales": metric.scales,
            "profiles": [each and each._asdict() for each in metric.profiles] or None,
        }
    for name in METRICS:
        if make_metric(name) == metric:
            return {"name": name}
    raise TypeError("A metric function cannot be saved: a model file holds data only. Use pickle.")


def restore_metric(node: Node, rows: Array) -> Metric:
    """The metric, ready to search `rows`."""
    node.require("name" in node.members(), "an object with a name")
    name, n_columns = node.members()["name"].text("weighted", *METRICS), rows.shape[1]
    if name == "minkowski":
        return make_metric(name, node.fields("name", "p")[1].number())
    if name == "weighted":
        _, p, weights, given = node.fields("name", "p", "weights", "given_as")
        metric = make_metric("minkowski", p.number(), {"w": weights.floats((n_columns,), 0)})
        return _centred(metric, rows, given)
    if name == "mahalanobis":
        _, factor, given = node.fields("name", "factor", "given_as")
        matrix = factor.floats((n_columns, None))
        factor.require(matrix.shape[1] <= n_columns, "no wider than it is long")
        return _centred(Mahalanobis(factor=matrix, parameter="VI"), rows, given)
    if name in MIXED_METRICS:
        return _restore_mixed(name, node, rows)
    node.fields("name")
    node.require(not make_metric(name).learns, "a metric with what it has learnt")
    return make_metric(name)


def _centred(metric: Any, rows: Array, given: Node) -> Metric:
    """With its map given, a metric learns only where to centre its screen."""
    given.require(isinstance(rows, np.ndarray), "a metric for sparse rows")
    with np.errstate(all="ignore"):  # rows that overflow here are refused when they are indexed
        metric = metric.learn(rows, None)
    return replace(metric, parameter=None if given.is_null else given.text("w", "V", "VI"))


def _restore_mixed(name: str, node: Node, rows: Array) -> Mixed:
    _, categories, scales, profiles = node.fields("name", "categories", "scales", "profiles")
    node.require(isinstance(rows, np.ndarray), "a metric for sparse rows")
    n_columns = rows.shape[1]
    known = tuple(
        _categories(each, rows[:, i], may_be_marked=not profiles.is_null)
        for i, each in enumerate(categories.items(n_columns))
    )
    tables = []
    if not profiles.is_null:
        for values, each in zip(known, profiles.items(n_columns), strict=True):
            tables.append(None if values is None else _profiles(each, len(values)))
        profiles.require(len({each.shares.shape[1] for each in tables if each}) == 1, "alike")
    return Mixed(name, known, scales.floats((n_columns,), 0), tuple(tables))


def _profiles(node: Node, n_values: int) -> ValueProfiles:
    shape = (n_values + 1, None)
    if node.loading.archive.version == 1:
        # Its rows carry no classes, so no size is ever read.
        return ValueProfiles(node.floats(shape, 0, allow_nan=True), np.zeros(n_values + 1))
    shares, sizes = node.fields("shares", "sizes")
    return ValueProfiles(shares.floats(shape, 0, allow_nan=True), sizes.floats(shape[:1], 0))


def with_lost_classes(index: Index, classes: Array, version: int) -> Index:
    """An index whose rows carry their classes, if HVDM's profiles come from just these rows.

    Version 1 of the format holds no classes in its rows, and gpuknn 0.2.0 rounded them off in
    large tables, which it stored in narrower types.
    """
    is_whole = version > 1 and index.rows.dtype == namespace(index.rows).float64
    if is_whole or not index.metric.knows_classes:
        return index
    again = index.learnt(classes)
    metrics: Any = index.metric, again.metric
    pairs = zip(*(metric.profiles for metric in metrics), strict=True)
    is_same = all(np.array_equal(a.shares, b.shares, equal_nan=True) for a, b in pairs if a)
    return (
        replace(again, metric=replace(metrics[1], scales=metrics[0].scales)) if is_same else index
    )


def _categories(node: Node, codes: Array, *, may_be_marked: bool) -> tuple[Any, ...] | None:
    if node.is_null:
        return None
    values = tuple(item.scalar() for item in node.items())
    node.require(len(set(values)) == len(values), "distinct")
    codes = np.floor(codes) if may_be_marked else codes
    node.require(np.isin(codes[codes == codes], np.arange(len(values))).all(), "the rows' values")
    return values
