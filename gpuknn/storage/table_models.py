"""What the command line learned about its training file."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..inputs import SCALINGS
from ..tables import Encoder, Schema, TableClassifier
from .nodes import Node, dump_value
from .parts import LABEL_KINDS

_FIRST_FIELDS = ("classes", "columns", "encoding", "lines", "unit")
_SINCE_VERSION_3 = ("parameters", "values", "ids", "conventions", "keeps_columns")


def dump_table(model: TableClassifier) -> dict[str, Any]:
    model._check_fitted()
    schema, encoder = model.schema_, model.encoder_
    return {
        "classes": model.labels_,
        "columns": schema
        and {
            "numbers": schema.numbers,
            "dates": schema.dates,
            "categories": schema.categories,
            "gaps": schema.gaps and sorted(schema.gaps),
        },
        "encoding": {
            "scaling": encoder.scaling,
            "means": encoder.means,
            "spreads": encoder.spreads,
            "flagged": encoder.flagged,
            "categories": encoder.categories,
        },
        "lines": model.lines_,
        "unit": model.unit_,
        "parameters": {name: dump_value(value) for name, value in model.get_params().items()},
        "values": None if model.classes_ is model.labels_ else model.classes_,
        "ids": None if model.ids_ is None else model.ids_.tolist(),
        "conventions": schema
        and {
            "decimal": schema.decimal,
            "day_first": schema.day_first,
            "positions": schema.positions and list(schema.positions),
            "label": schema.label,
            "id": schema.id,
        },
        "keeps_columns": encoder.keeps_columns,
    }


def restore_table(node: Node, classifier: Any) -> TableClassifier:
    is_recent = node.loading.archive.version >= 3
    fields = node.fields(*_FIRST_FIELDS, *(_SINCE_VERSION_3 if is_recent else ()))
    classes, columns, encoding, lines, unit, *recent = fields
    names = classes.array(LABEL_KINDS, (None,))
    codes = classifier.classes_
    is_counted = isinstance(codes, np.ndarray) and codes.dtype.kind in "iu"
    classes.require(is_counted and np.array_equal(codes, range(len(names))), "the classifier's")
    schema = None if columns.is_null else _schema(columns)
    model = TableClassifier("knn")
    model.classifier_, model.schema_, model.encoder_ = (
        classifier,
        schema,
        _encoder(encoding, schema),
    )
    model.classes_ = model.labels_ = names
    model.lines_ = None if lines.is_null else lines.positions(classifier.n_samples_fit_)
    model.unit_, model.ids_, model.notes_ = unit.text("line", "row"), None, []
    if is_recent:
        _restore_recent(model, *recent)
    model._parameters_at_fit, width = model.get_params(), model.encoder_.width
    encoding.require(width == classifier.n_features_in_, "as wide as the classifier's rows")
    return model


def _restore_recent(
    model: TableClassifier,
    parameters: Node,
    values: Node,
    ids: Node,
    conventions: Node,
    keeps: Node,
) -> None:
    names = list(model.get_params())
    given = zip(names, parameters.fields(*names), strict=True)
    model.set_params(**{name: each.value() for name, each in given})
    model.encoder_ = replace(model.encoder_, keeps_columns=keeps.flag())
    are_distinct = all(len(set(words)) == len(words) for words in model.encoder_.categories)
    keeps.require(are_distinct or not keeps.flag(), "false, since a category is listed twice")
    if not values.is_null:
        model.classes_ = values.array("bif", model.labels_.shape)
    if not ids.is_null:
        model.ids_ = np.array(ids.texts(model.n_samples_fit_), object)
    if model.schema_ is not None:
        model.schema_ = _with_conventions(model.schema_, conventions)


def _with_conventions(schema: Schema, node: Node) -> Schema:
    decimal, day_first, positions, label, key = node.fields(
        "decimal", "day_first", "positions", "label", "id"
    )
    if not positions.is_null:
        width, place = positions.items(2)
        schema = replace(schema, positions=(width.integer(2), place.integer(0, width.raw - 1)))
    return replace(
        schema,
        decimal=None if decimal.is_null else decimal.text(".", ","),
        day_first=None if day_first.is_null else day_first.flag(),
        label=None if label.is_null else label.text(),
        id=None if key.is_null else key.text(),
    )


def _schema(node: Node) -> Schema:
    *names, gaps = node.fields("numbers", "dates", "categories", "gaps")
    numbers, dates, categories = (each.texts() for each in names)
    return Schema(numbers, dates, categories, None if gaps.is_null else frozenset(gaps.texts()))


def _encoder(node: Node, schema: Schema | None) -> Encoder:
    scaling, means, spreads, flagged, categories = node.fields(
        "scaling", "means", "spreads", "flagged", "categories"
    )
    n_numbers = len(schema.numbers) + len(schema.dates) if schema else None
    fills = means.floats((n_numbers,), allow_nan=True)
    return Encoder(
        scaling.text(*SCALINGS),
        fills,
        spreads.floats(fills.shape, 5e-324),
        flagged.positions(None, len(fills)),
        [each.texts() for each in categories.items(len(schema.categories) if schema else 0)],
    )
