"""The parts of a fitted estimator. Each is restored after those that come before it in `models`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..backend import ops
from ..backend.place import HOST, to_numpy
from ..estimators.classifier import GivenRows
from ..estimators.labels import Labels
from ..estimators.regressor import Targets
from ..voting.weights import RULES, Weighting
from .metrics import with_lost_classes
from .nodes import Node, dump_value
from .rows import dump_rows, restore_rows

LABEL_KINDS = "biufSUMmO"


class Part(NamedTuple):
    name: str  # in the file, and so for ever
    dump: Callable[[Any], Any]
    restore: Callable[[Any, Node], None]
    since: int = 1  # the first version of the format that has it


def attribute(name: str, read: Callable[[Node, Any], Any]) -> Part:
    """The part `name`, which is the public attribute `name_`. `read` also gets the model."""

    def restore(model: Any, node: Node) -> None:
        setattr(model, name + "_", read(node, model))

    return Part(name, lambda model: dump_value(getattr(model, name + "_")), restore)


def _restore_feature_names(model: Any, node: Node) -> None:
    if not node.is_null:
        model.feature_names_in_ = np.array(node.texts(model.n_features_in_), object)


def _dump_feature_names(model: Any) -> list[str] | None:
    return model.feature_names_in_.tolist() if hasattr(model, "feature_names_in_") else None


def _restore_column_names(model: Any, node: Node) -> None:
    if not node.is_null:
        model._column_names = [item.scalar() for item in node.items(model.n_features_in_)]


def _dump_labels(model: Any) -> list[dict[str, Any]]:
    def record(labels: Labels) -> dict[str, Any]:
        codes = to_numpy(labels.codes).astype(np.min_scalar_type(labels.n_classes))
        return {"classes": labels.classes, "codes": codes, "weights": labels.weights}

    return [*map(record, getattr(model, "_outputs", [model._labels]))]


def _restore_labels(model: Any, node: Node) -> None:
    n_rows, place, has_outputs = (
        model._index.n_rows,
        model._index.place,
        hasattr(type(model), "_outputs"),
    )
    outputs = []
    for output in node.items(None if has_outputs else 1):
        classes, codes, weights = output.fields("classes", "codes", "weights")
        names = classes.array(LABEL_KINDS, (None,))
        classes.require((names[1:] > names[:-1]).all(), "ascending")
        votes = None if weights.is_null else place.put(weights.floats((n_rows,), 5e-324))
        outputs.append(Labels(names, place.put(codes.positions(n_rows, len(names))), votes))
    node.require(outputs, "a list of one or more")
    model._index = with_lost_classes(model._index, outputs[0].codes, node.loading.archive.version)
    if has_outputs:
        model._adopt_outputs(outputs)
    else:
        model._adopt_labels(outputs[0])


def _dump_given(model: Any) -> dict[str, Any]:
    given = model._given
    return {
        "sample_weights": given.sample_weights,
        "numbers": given.numbers,
        "n_left_out": given.n_left_out,
    }


def _restore_given(model: Any, node: Node) -> None:
    weights, numbers, left_out = node.fields("sample_weights", "numbers", "n_left_out")
    n_rows, n_left_out = model._index.n_rows, left_out.integer()
    model._given = GivenRows(
        None if weights.is_null else weights.floats((n_rows,), 0),
        None if numbers.is_null else numbers.positions(n_rows, n_rows + n_left_out),
        n_left_out,
    )


def _restore_targets(model: Any, node: Node) -> None:
    values, is_vector = node.fields("values", "is_vector")
    shape = (model._index.n_rows, 1 if is_vector.flag() else None)
    model._targets = Targets(model._index.place.put(values.floats(shape)), is_vector.flag())


def _dump_scaling(model: Any) -> dict[str, Any] | None:
    scaling = model._scaling
    return scaling and {"lows": scaling.lows, "ranges": scaling.ranges}


def _restore_scaling(model: Any, node: Node) -> None:
    from ..estimators.scaling import RangeScaling

    model._scaling, shape, place = None, (model.n_features_in_,), model._index.place
    if not node.is_null:
        lows, ranges = node.fields("lows", "ranges")
        arrays = lows.floats(shape), ranges.floats(shape, 5e-324)
        model._scaling = RangeScaling(*map(place.put, arrays))


def _dump_profiles(model: Any) -> dict[str, Any]:
    profiles = model._profiles
    order, sizes = to_numpy(profiles.holders.order), to_numpy(profiles.holders.sizes)
    kinds = np.empty_like(order)
    kinds[order] = np.repeat(np.arange(len(sizes)), sizes)
    return {
        "classes": profiles.columns,
        "shares": ops.take(to_numpy(profiles.distinct.rows), kinds),
    }


def _restore_profiles(model: Any, node: Node) -> None:
    from ..voting.fusion import index_profiles

    index, n_classes = model._index, model._labels.n_classes
    classes, shares = node.fields("classes", "shares")
    columns = classes.positions(n_classes, n_classes)
    table = shares.floats((index.n_rows, n_classes), 0)
    classes.require(len(set(columns.tolist())) == n_classes, "each class once")
    shares.require(table.max() <= 1, "at most 1")
    with index.place.active():
        model._profiles = index_profiles(index, index.place.put(table), index.place.put(columns))


def _outlier_labels(node: Node, model: Any) -> list[Any] | None:
    return None if node.is_null else [item.value() for item in node.items(len(model._outputs))]


def _dump_reduction(model: Any) -> dict[str, int]:
    return {"n_rows": model.n_samples_fit_, "n_columns": model.n_features_in_}


def _restore_reduction(model: Any, node: Node) -> None:
    model.n_samples_fit_, model.n_features_in_ = (
        count.integer(1) for count in node.fields("n_rows", "n_columns")
    )
    model._home, model._device_name, model._engine_name = HOST, HOST.name, "portable"


def _dump_shrinking(model: Any) -> dict[str, Any]:
    curve = model.curve_
    return {
        "method": model.method_,
        "weights": model.weights_,
        "temperature": dump_value(model.temperature_),
        "accuracy": dump_value(model.accuracy_),
        "full_accuracy": dump_value(model.full_accuracy_),
        "curve": dump_value(
            [*map(list, zip(curve.sizes, curve.accuracies, curve.methods, strict=True))]
        ),
    }


def _restore_shrinking(model: Any, node: Node) -> None:
    from ..shrinking import SizeCurve

    method, weights, temperature, accuracy, full_accuracy, curve = node.fields(
        "method", "weights", "temperature", "accuracy", "full_accuracy", "curve"
    )
    vote = Weighting(weights.text(*RULES), temperature.number())
    model.method_, model.weights_, model.temperature_ = method.text(), vote.rule, vote.temperature
    # With too few rows to hold any out, an accuracy is NaN.
    model.accuracy_, model.full_accuracy_ = float(accuracy.value()), float(full_accuracy.value())
    points = (point.items(3) for point in curve.items())
    typed = [(size.integer(), float(share.value()), name.text()) for size, share, name in points]
    model.curve_ = SizeCurve(*zip(*typed, strict=True))


ROWS = Part("rows", dump_rows, restore_rows)
FEATURE_NAMES = Part("feature_names", _dump_feature_names, _restore_feature_names)
COLUMN_NAMES = Part(
    "column_names", lambda model: dump_value(model._column_names), _restore_column_names, since=2
)
LABELS = Part("labels", _dump_labels, _restore_labels)
GIVEN = Part("given", _dump_given, _restore_given)
TARGETS = Part(
    "targets",
    lambda model: {"values": model._targets.values, "is_vector": model._targets.is_vector},
    _restore_targets,
)
SCALING = Part("scaling", _dump_scaling, _restore_scaling)
PROFILES = Part("profiles", _dump_profiles, _restore_profiles)
REDUCTION = Part("reduction", _dump_reduction, _restore_reduction)
SHRINKING = Part("shrinking", _dump_shrinking, _restore_shrinking)
OUTLIER_LABEL = attribute("outlier_label", _outlier_labels)
ALPHA = attribute("alpha", lambda node, _: node.number())
N_NEIGHBORS = attribute("n_neighbors", lambda node, model: node.integer(1, model.n_samples_fit_))
CV_SCORES = attribute("cv_scores", lambda node, _: node.floats((None,), 0))
#: Of a reducer, and of a classifier, which has one for each row or, with computed rows, none.
KEPT_ROWS = attribute(
    "sample_indices", lambda node, model: node.positions(None, model.n_samples_fit_)
)
SAMPLE_INDICES = attribute(
    "sample_indices",
    lambda node, model: None if node.is_null else node.positions(model.n_samples_fit_),
)
