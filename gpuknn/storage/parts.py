"""The parts of a fitted state. Each is restored after those that come before it in `models`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..backend import HOST, Array, ops, to_numpy
from ..estimators import (
    Features,
    GivenRows,
    IndexedState,
    Labels,
    ReducerState,
    RowNames,
    SparseCodes,
    State,
    Targets,
)
from ..inputs import is_sparse
from ..voting import WEIGHTINGS, Weighting
from .metrics import with_lost_classes
from .nodes import Node, dump_value
from .rows import dump_rows, dump_sparse, restore_rows, restore_sparse

LABEL_KINDS = "biufSUMmO"


class Part(NamedTuple):
    name: str  # in the file, and so for ever
    dump: Callable[[Any], Any]  # takes the state
    restore: Callable[[Any, Node], State]  # takes the state so far, and adds to it
    since: int = 1  # the first version of the format that has it


def with_learned(state: Any, **values: Any) -> Any:
    return replace(state, learned={**state.learned, **values})


def attribute(name: str, read: Callable[[Node, Any], Any]) -> Part:
    """The part `name`, which is the public attribute `name_`. `read` also gets the state."""

    def restore(state: State, node: Node) -> State:
        return with_learned(state, **{name + "_": read(node, state)})

    return Part(name, lambda state: dump_value(state.learned[name + "_"]), restore)


def _n_rows(state: Any) -> int:
    return (
        state.index.n_rows if isinstance(state, IndexedState) else state.learned["n_samples_fit_"]
    )


def _restore_index(state: State, node: Node) -> IndexedState:
    index = restore_rows(node)
    features = Features(index.n_columns)
    return IndexedState(parameters=state.parameters, index=index, features=features, home=HOST)


def _dump_feature_names(state: Any) -> list[str] | None:
    return None if state.features.names is None else state.features.names.tolist()


def _restore_feature_names(state: Any, node: Node) -> State:
    names = None if node.is_null else np.array(node.texts(state.features.count), object)
    return replace(state, features=replace(state.features, names=names))


def _restore_column_names(state: Any, node: Node) -> State:
    names = None if node.is_null else [item.scalar() for item in node.items(state.features.count)]
    return replace(state, features=replace(state.features, other_names=names))


def _dump_labels(state: IndexedState) -> list[dict[str, Any]]:
    def record(labels: Labels) -> dict[str, Any]:
        held, dtype = labels.codes, np.min_scalar_type(labels.n_classes)
        codes = to_numpy(held.codes if labels.is_sparse else held).astype(dtype)
        if labels.is_sparse:
            codes = {"rows": held.rows, "codes": codes, "other_code": held.other_code}
        weights = state.weights if labels is state.labels else None
        return {"classes": labels.classes, "codes": codes, "weights": weights}

    return [*map(record, state.outputs)]


def _restore_codes(node: Node, state: IndexedState, n_classes: int, may_be_sparse: bool) -> Array:
    n_rows, place = state.index.n_rows, state.index.place
    if not (may_be_sparse and "rows" in node.members()):
        return place.put(node.positions(n_rows, n_classes))
    rows, codes, other_code = node.fields("rows", "codes", "other_code")
    listed = rows.ascending_positions(None, n_rows)
    theirs = place.put(codes.positions(len(listed), n_classes))
    return SparseCodes(n_rows, place.put(listed), theirs, other_code.integer(0, n_classes - 1))


def _restore_labels(state: IndexedState, node: Node, n_outputs: int | None = 1) -> State:
    items, outputs = node.items(n_outputs), []
    node.require(items, "a list of one or more")
    for output in items:
        classes, codes, weights = output.fields("classes", "codes", "weights")
        names = classes.array(LABEL_KINDS, (None,))
        classes.require((names[1:] > names[:-1]).all(), "ascending")
        outputs.append(Labels(names, _restore_codes(codes, state, len(names), len(items) > 1)))
        if not weights.is_null:
            votes = weights.floats((state.index.n_rows,), 5e-324)
            state = replace(state, weights=state.index.place.put(votes))
    index = state.index
    if len(outputs) == 1:
        index = with_lost_classes(index, outputs[0].codes, node.loading.archive.version)
    return replace(state, index=index, outputs=tuple(outputs))


def _dump_given(state: IndexedState) -> dict[str, Any]:
    given = state.given
    return {
        "sample_weights": given.sample_weights,
        "numbers": given.numbers,
        "n_left_out": given.n_left_out,
    }


def _restore_given(state: IndexedState, node: Node) -> State:
    weights, numbers, left_out = node.fields("sample_weights", "numbers", "n_left_out")
    n_rows, n_left_out = state.index.n_rows, left_out.integer()
    numbers.require(not numbers.is_null or not n_left_out, "given, since rows were left out")
    given = GivenRows(
        None if weights.is_null else weights.floats((n_rows,), 0),
        None if numbers.is_null else numbers.ascending_positions(n_rows, n_rows + n_left_out),
        n_left_out,
    )
    return replace(state, given=given)


def _dump_row_names(state: IndexedState) -> dict[str, Any]:
    names = state.names
    groups = names.groups and {"names": names.groups.classes, "codes": names.groups.codes}
    return {
        "ids": names.ids and names.all_ids(state.n_given),
        "groups": groups,
        "n_removed": names.n_removed,
    }


def _restore_row_names(state: IndexedState, node: Node) -> State:
    ids, groups, n_removed = node.fields("ids", "groups", "n_removed")
    n_rows, labels = state.n_given, None
    values = None if ids.is_null else ids.array("iO", (n_rows,))
    ids.require(not ids.is_null or not n_removed.integer(), "given, since rows were removed")
    try:
        names = RowNames.of(n_rows, values, None)
    except ValueError as error:
        raise ids.wrong("distinct") from error
    if not groups.is_null:
        listed, codes = groups.fields("names", "codes")
        known = listed.array(LABEL_KINDS, (None,))
        listed.require((known[1:] > known[:-1]).all(), "ascending")
        labels = Labels(known, codes.positions(n_rows, len(known)))
    return replace(state, names=replace(names, groups=labels, n_removed=n_removed.integer()))


def _dump_targets(state: IndexedState) -> dict[str, Any]:
    values = state.targets.values
    values = dump_sparse(values) if is_sparse(values) else values
    return {"values": values, "is_vector": state.targets.is_vector}


def _restore_targets(state: IndexedState, node: Node) -> State:
    values, is_vector = node.fields("values", "is_vector")
    index = state.index
    if "sparse" in values.members() and not is_vector.flag():
        held = restore_sparse(values)
        is_whole = held.shape[0] == index.n_rows and np.isfinite(held.data).all()
        values.require(is_whole, "finite, with a row for each training row")
    else:
        held = index.place.put(values.floats((index.n_rows, 1 if is_vector.flag() else None)))
    return replace(state, targets=Targets(held, is_vector.flag()))


def _dump_scaling(state: IndexedState) -> dict[str, Any] | None:
    scaling = state.learned["scaling"]
    return scaling and {"lows": scaling.lows, "ranges": scaling.ranges}


def _restore_scaling(state: IndexedState, node: Node) -> State:
    from ..estimators import RangeScaling

    if node.is_null:
        return with_learned(state, scaling=None)
    (lows, ranges), shape = node.fields("lows", "ranges"), (state.features.count,)
    arrays = map(state.index.place.put, (lows.floats(shape), ranges.floats(shape, 5e-324)))
    return with_learned(state, scaling=RangeScaling(*arrays))


def _restore_radii(state: IndexedState, node: Node) -> State:
    return with_learned(state, radii=state.index.place.put(node.floats((state.index.n_rows,), 0)))


def _dump_profiles(state: IndexedState) -> dict[str, Any]:
    profiles = state.learned["profiles"]
    order, sizes = to_numpy(profiles.holders.order), to_numpy(profiles.holders.sizes)
    profile_numbers = np.empty_like(order)
    profile_numbers[order] = np.repeat(np.arange(len(sizes)), sizes)
    return {
        "classes": profiles.columns,
        "shares": ops.take(to_numpy(profiles.distinct.rows), profile_numbers),
    }


def _restore_profiles(state: IndexedState, node: Node) -> State:
    from ..voting import index_profiles

    index, n_classes = state.index, state.labels.n_classes
    classes, shares = node.fields("classes", "shares")
    columns = classes.positions(n_classes, n_classes)
    table = shares.floats((index.n_rows, n_classes), 0)
    classes.require(len(set(columns.tolist())) == n_classes, "each class once")
    shares.require(table.max() <= 1, "at most 1")
    with index.place.active():
        profiles = index_profiles(index, index.place.put(table), index.place.put(columns))
    return with_learned(state, profiles=profiles)


def _outlier_labels(node: Node, state: IndexedState) -> list[Any] | None:
    return None if node.is_null else [item.value() for item in node.items(len(state.outputs))]


def _dump_reduction(state: ReducerState) -> dict[str, int]:
    return {"n_rows": _n_rows(state), "n_columns": state.features.count}


def _restore_reduction(state: State, node: Node) -> State:
    n_rows, n_columns = (count.integer(1) for count in node.fields("n_rows", "n_columns"))
    learned = {"n_samples_fit_": n_rows, "device_": HOST.name, "engine_": "portable"}
    return ReducerState(parameters=state.parameters, features=Features(n_columns), learned=learned)


def _dump_shrinking(state: State) -> dict[str, Any]:
    curve = state.learned["curve_"]
    return {
        "method": state.learned["method_"],
        "weights": state.learned["weights_"],
        "temperature": dump_value(state.learned["temperature_"]),
        "accuracy": dump_value(state.learned["accuracy_"]),
        "full_accuracy": dump_value(state.learned["full_accuracy_"]),
        "curve": dump_value(
            [*map(list, zip(curve.sizes, curve.accuracies, curve.methods, strict=True))]
        ),
    }


def _restore_shrinking(state: State, node: Node) -> State:
    from ..estimators import SizeCurve

    method, weights, temperature, accuracy, full_accuracy, curve = node.fields(
        "method", "weights", "temperature", "accuracy", "full_accuracy", "curve"
    )
    vote = Weighting(weights.text(*WEIGHTINGS), temperature.number())
    points = (point.items(3) for point in curve.items())
    typed = [(size.integer(), float(share.value()), name.text()) for size, share, name in points]
    return with_learned(
        state,
        method_=method.text(),
        weights_=vote.rule,
        temperature_=vote.temperature,
        # With too few rows to hold any out, an accuracy is NaN.
        accuracy_=float(accuracy.value()),
        full_accuracy_=float(full_accuracy.value()),
        curve_=SizeCurve(*zip(*typed, strict=True)),
    )


ROWS = Part("rows", lambda state: dump_rows(state.index), _restore_index)
FEATURE_NAMES = Part("feature_names", _dump_feature_names, _restore_feature_names)
COLUMN_NAMES = Part(
    "column_names",
    lambda state: dump_value(state.features.other_names),
    _restore_column_names,
    since=2,
)
LABELS = Part("labels", _dump_labels, _restore_labels)
#: The labels of a classifier that may have several outputs.
OUTPUTS = LABELS._replace(restore=lambda state, node: _restore_labels(state, node, None))
GIVEN = Part("given", _dump_given, _restore_given)
ROW_NAMES = Part("row_names", _dump_row_names, _restore_row_names, since=3)
TARGETS = Part("targets", _dump_targets, _restore_targets)
SCALING = Part("scaling", _dump_scaling, _restore_scaling)
RADII = Part("radii", lambda state: state.learned["radii"], _restore_radii)
PROFILES = Part("profiles", _dump_profiles, _restore_profiles)
REDUCTION = Part("reduction", _dump_reduction, _restore_reduction)
SHRINKING = Part("shrinking", _dump_shrinking, _restore_shrinking)
OUTLIER_LABEL = attribute("outlier_label", _outlier_labels)
ALPHA = attribute("alpha", lambda node, _: node.number())
N_NEIGHBORS = attribute("n_neighbors", lambda node, state: node.integer(1, _n_rows(state)))
#: Of a reducer, and of a classifier, which has one for each row or, with computed rows, none.
KEPT_ROWS = attribute("sample_indices", lambda node, state: node.positions(None, _n_rows(state)))
SAMPLE_INDICES = attribute(
    "sample_indices", lambda node, state: None if node.is_null else node.positions(_n_rows(state))
)
