"""The parts of a learned distance: its categories, features and network."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..backend import Array
from ..estimators import DistanceState, Features, IndexedState, State, TrainingSet
from ..inputs import UNSEEN, Categories, TableEncoder, coded_training_rows
from ..learning import CODE_SHIFT, FeatureMap, Mapping, Network
from .nodes import Node, Shape, dump_value
from .parts import Part, with_learned
from .rows import dump_dense, restore_dense


def _dump_categories(state: State) -> list[Any]:
    return [None if each is None else dump_value([*each]) for each in state.learned["categories"]]


def _restore_categories(state: State, node: Node) -> State:
    def known(column: Node) -> tuple[Any, ...]:
        values = tuple(item.scalar() for item in column.items())
        column.require(len(set(values)) == len(values), "distinct")
        return values

    categories = tuple(None if each.is_null else known(each) for each in node.items())
    node.require(categories, "a list of one or more")
    features = Features(len(categories))
    if isinstance(state, IndexedState):
        return with_learned(replace(state, features=features), categories=categories)
    learned = {"categories": categories}
    return DistanceState(parameters=state.parameters, features=features, learned=learned)


def _dump_features(features: FeatureMap) -> dict[str, Any]:
    encoder = features.encoder
    return {
        "means": encoder.means,
        "spreads": encoder.spreads,
        "flagged": encoder.flagged,
        "one_hot": encoder.categories,
        "bin_columns": features.bin_columns,
        "bin_edges": features.bin_edges,
        "target_columns": features.target_columns,
        "target_tables": [table[-1] for table in features.target_tables],
    }


def _float32(node: Node, shape: Shape) -> Array:
    values = node.floats(shape)
    node.require(np.abs(values).max(initial=0) <= np.finfo(np.float32).max, "within float32")
    return values.astype(np.float32)


def _restore_features(node: Node, categories: Categories) -> FeatureMap:
    means, spreads, flagged, one_hot, bin_columns, bin_edges, target_columns, tables = node.fields(
        "means", "spreads", "flagged", "one_hot", "bin_columns", "bin_edges", "target_columns",
        "target_tables",
    )  # fmt: skip
    is_category = np.array([each is not None for each in categories])
    n_columns, n_numbers = len(categories), int(np.count_nonzero(~is_category))
    marked = one_hot.items(n_columns - n_numbers)
    encoder = TableEncoder(
        "standard",
        means.floats((n_numbers,)),
        spreads.floats((n_numbers,), 5e-324),
        flagged.positions(None, n_numbers),
        [[code.integer(0, 2**31 - 1) for code in column.items()] for column in marked],
    )
    binned = bin_columns.positions(None, n_columns)
    edges = bin_edges.floats((2, len(binned)))
    bin_edges.require((edges[0] < edges[1]).all(), "ascending within each bin")
    targeted = target_columns.positions(None, n_columns)
    target_columns.require(is_category[targeted].all(), "columns of categories")
    encodings = [
        _float32(table, (len(categories[column] or ()) + CODE_SHIFT, None))[None]
        for column, table in zip(targeted, tables.items(len(targeted)), strict=True)
    ]
    return FeatureMap(is_category, encoder, binned, edges, targeted, encodings)


def _restore_network(node: Node, n_features: int) -> Network:
    gains, linear, hidden, bias, output = node.fields(*Network._fields)
    biases, weights = _float32(bias, (None,)), _float32(linear, (n_features, None))
    return Network(
        _float32(gains, (n_features,)),
        weights,
        _float32(hidden, (n_features, len(biases))),
        biases,
        _float32(output, (len(biases), weights.shape[1])),
    )


def _dump_mapping(state: State) -> dict[str, Any]:
    mapping = state.learned["mapping"]
    return {
        "features": _dump_features(mapping.features),
        "network": mapping.network and mapping.network._asdict(),
        "projection": mapping.projection,
        "importances": mapping.importances,
        "n_steps": mapping.n_steps,
    }


def _restore_mapping(state: State, node: Node) -> State:
    described, network, projection, importances, n_steps = node.fields(
        "features", "network", "projection", "importances", "n_steps"
    )
    features = _restore_features(described, state.learned["categories"])
    mapping = Mapping(
        features,
        None if network.is_null else _restore_network(network, features.width),
        None if projection.is_null else projection.floats((features.encoder.width, None)),
        importances.floats(features.is_category.shape, 0),
        n_steps.integer(),
    )
    node.require(mapping.width, "a map to one or more columns")
    if isinstance(state, IndexedState):
        node.require(mapping.width == state.index.n_columns, "as wide as the rows")
    return with_learned(state, mapping=mapping)


def _dump_training_set(state: State) -> dict[str, Any]:
    given = state.learned["training_set"]
    rows = None if given.rows is None else dump_dense(given.rows)
    return {"rows": rows, "groups": given.groups, "judged": given.judged, "seed": given.seed}


def _restore_training_set(state: IndexedState, node: Node) -> State:
    values, groups, judged, seed = node.fields("rows", "groups", "judged", "seed")
    n_rows, rows = state.index.n_rows + state.given.n_left_out, None
    values.require(values.is_null or not state.given.n_left_out, "null if rows were left out")
    if not values.is_null:
        rows = coded_training_rows(restore_dense(values), 1, copy=False)[0]
        values.require(rows.shape == (n_rows, state.features.count), "the training rows")
        for column, known in enumerate(state.learned["categories"]):
            if known is not None:
                codes = np.nan_to_num(rows[:, column], nan=UNSEEN)
                values.require(UNSEEN <= codes.min() <= codes.max() < len(known), "known codes")
    training_set = TrainingSet(
        n_rows, rows, None if groups.is_null else groups.positions(n_rows, n_rows),
        judged.ascending_positions(None, n_rows), seed.integer(),
    )  # fmt: skip
    return with_learned(state, training_set=training_set)


CATEGORIES: Part = Part("categories", _dump_categories, _restore_categories)
MAPPING: Part = Part("mapping", _dump_mapping, _restore_mapping)
TRAINING_SET: Part = Part("training_set", _dump_training_set, _restore_training_set)
