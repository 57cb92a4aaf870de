"""What the command line learned about its training file."""

from typing import Any

import numpy as np

from ..inputs import SCALINGS
from ..tables import Encoder, Schema, TableClassifier
from .nodes import Node
from .parts import LABEL_KINDS


def dump_table(model: TableClassifier) -> dict[str, Any]:
    schema, encoder = model.schema, model.encoder
    return {
        "classes": model.classes_,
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
        "lines": model.lines,
        "unit": model.unit,
    }


def restore_table(node: Node, classifier: Any) -> TableClassifier:
    classes, columns, encoding, lines, unit = node.fields(
        "classes", "columns", "encoding", "lines", "unit"
    )
    names = classes.array(LABEL_KINDS, (None,))
    codes = classifier.classes_
    is_counted = isinstance(codes, np.ndarray) and codes.dtype.kind in "iu"
    classes.require(is_counted and np.array_equal(codes, range(len(names))), "the classifier's")
    schema = None if columns.is_null else _schema(columns)
    encoder = _encoder(encoding, schema)
    encoding.require(encoder.width == classifier.n_features_in_, "as wide as the classifier's rows")
    places = None if lines.is_null else lines.positions(classifier.n_samples_fit_)
    return TableClassifier(classifier, names, schema, encoder, places, unit.text("line", "row"))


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
