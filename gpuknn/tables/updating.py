"""Adding a file's rows to a table model, and removing rows by their ids."""

import numpy as np
import pandas as pd

from ..backend import Array
from .dataset import Choices, codes_among, typed_labels
from .files import DataFile
from .model import TableClassifier
from .schema import Schema
from .source import Source, listing
from .training import checked_ids, gather, read_like


def updatable_schema(model: object) -> Schema:
    is_served = isinstance(model, TableClassifier) and hasattr(model.classifier_, "remove")
    schema = getattr(model, "schema_", None)
    if not is_served or schema is None or schema.id is None:
        raise ValueError("Only a model of 'gpuknn fit --id COL', by auto or knn, can be updated.")
    return schema


def _ids_in(source: Source, name: str) -> tuple[Array, Array]:
    """The ids of a file's rows, and their lines."""
    (column,) = source.find(name)
    cells, lines = gather(source, [column], {column})
    return checked_ids(source, column, cells[column], lines), lines


def remove_rows(model: TableClassifier, file: DataFile) -> int:
    """Remove the rows whose ids `file` lists, and count them."""
    schema, classifier = updatable_schema(model), model.classifier_
    source = file.table([str(schema.id)])
    if not source.has_header and len(source.names) == 1:
        source.rename([str(schema.id)])
    else:
        schema.align(source)
    ids, _ = _ids_in(source, str(schema.id))
    rows = pd.Index(model.ids_, object).get_indexer(ids)
    if (rows < 0).any():
        raise ValueError(f"The model has no row with the id {listing(ids[rows < 0])}.")
    classifier.remove(classifier.ids_[rows])
    if len(classifier.classes_) < len(model.classes_):
        raise ValueError(f"{file.title} lists every row of a class. Fit a new model without it.")
    model.ids_, model.lines_ = (np.delete(np.asarray(a), rows) for a in (model.ids_, model.lines_))
    return len(rows)


def add_rows(model: TableClassifier, file: DataFile, notes: list[str]) -> int:
    """Add the labelled rows of `file`, and count them. New classes come after the known ones."""
    schema = updatable_schema(model)
    source = file.table([str(schema.label), *schema.names])
    data = read_like(source, schema, Choices(schema.label, match_case=model.match_case))
    ids, lines = _ids_in(source, str(schema.id))
    ids = ids[np.isin(lines, data.lines_of(np.arange(len(data))))]
    if len(known := ids[pd.Index(ids, object).isin(model.ids_)]):
        raise ValueError(
            f"The model has the id {listing(known)}. To replace a row, --remove it too."
        )
    codes = codes_among(model.labels_, data.classes)
    new = data.classes[codes < 0]
    codes[codes < 0] = len(model.labels_) + np.arange(len(new))
    model.classifier_.partial_fit(model.encoder_.encode(data.rows), codes[data.codes])
    notes += data.notes
    if len(new):
        notes.append(f"Added the new class(es) {listing(new)}.")
        labels = np.concatenate([model.labels_, new], dtype=object)
        values = None if model.classes_ is model.labels_ else typed_labels(labels)
        model.labels_, model.classes_ = labels, labels if values is None else values
    model.ids_ = np.append(np.asarray(model.ids_), ids)
    model.lines_ = np.append(np.asarray(model.lines_), data.lines_of(np.arange(len(data))))
    return len(data)
