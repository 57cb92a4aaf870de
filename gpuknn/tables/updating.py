"""Adding a file's rows to a table model, and removing rows by their ids."""

import re

import numpy as np
import pandas as pd

from ..backend import Array
from .dataset import Choices, codes_among, typed_labels
from .files import DataFile
from .model import TableClassifier
from .schema import Schema
from .source import Source, listing
from .training import checked_ids, gather, read_like
from .words import categorize

_WHOLE_NUMBER = re.compile(r"(-?\d+)(\.0)?")


def updatable_schema(model: object) -> Schema:
    is_served = isinstance(model, TableClassifier) and hasattr(model.classifier_, "remove")
    schema = getattr(model, "schema_", None)
    if not is_served or schema is None or schema.id is None:
        raise ValueError("Only a model of 'gpuknn fit --id COL', by auto or knn, can be updated.")
    return schema


def _has_rows(source: Source) -> bool:
    return next(source.blocks(source.names[:1], {source.names[0]}), None) is not None


def _rows_of(model: TableClassifier, ids: Array) -> Array:
    """The model's row with each id, or -1. pandas may write the id 7 as 7.0."""
    known = pd.Index(model.ids_, object)
    rows = known.get_indexer(ids)
    for row in np.flatnonzero(rows < 0):
        if whole := _WHOLE_NUMBER.fullmatch(ids[row]):
            other = whole[1] if whole[2] else f"{whole[1]}.0"
            rows[row] = known.get_loc(other) if other in known else -1
    return rows


def listed_rows(model: TableClassifier, file: DataFile) -> list[int]:
    """The model's rows whose ids `file` lists, once or more."""
    schema = updatable_schema(model)
    source = file.table([str(schema.id)])
    if not source.has_header and len(source.names) == 1:
        source.rename([str(schema.id)])
    else:
        schema.align(source)
    (name,) = source.find(str(schema.id))
    cells = [block.cells[name] for block in source.blocks([name], {name})]
    texts = (text.strip() for column in cells for text in categorize(column).categories)
    ids = np.array([*filter(None, texts)], object)
    if ((rows := _rows_of(model, ids)) < 0).any():
        raise ValueError(f"The model has no row with the id {listing(ids[rows < 0])}.")
    return np.unique(rows).tolist()


def remove_rows(model: TableClassifier, rows: list[int]) -> None:
    classifier = model.classifier_
    classifier.remove(classifier.ids_[rows])
    if lost := np.delete(model.labels_, classifier.classes_).tolist():
        raise ValueError(
            f"That removes every row of the class {listing(lost)}. Fit a new model without it."
        )
    model.ids_, model.lines_ = (np.delete(np.asarray(a), rows) for a in (model.ids_, model.lines_))


def add_rows(model: TableClassifier, file: DataFile, leaving: list[int], notes: list[str]) -> int:
    """Add the labelled rows of `file`, and count them. New classes come after the known ones.

    They may have the ids of the rows `leaving`, which the caller then removes.
    """
    schema = updatable_schema(model)
    source = file.table([str(schema.label), *schema.names])
    if not _has_rows(source):
        return 0
    data = read_like(source, schema, Choices(schema.label, match_case=model.match_case))
    (name,) = source.find(str(schema.id))
    cells, lines = gather(source, [name], {name})
    is_labelled = np.isin(lines, data.lines_of(np.arange(len(data))))
    ids = checked_ids(source, name, cells[name][is_labelled], lines[is_labelled])
    if len(known := ids[~np.isin(_rows_of(model, ids), [-1, *leaving])]):
        raise ValueError(
            f"The model has the id {listing(known)}. To replace a row, --remove it too."
        )
    codes = codes_among(model.labels_, data.classes)
    new = data.classes[codes < 0]
    codes[codes < 0] = len(model.labels_) + np.arange(len(new))
    groups = model.classifier_._fitted().names.groups
    if groups is not None:  # Groups are saved as numbers only, so each new row starts another.
        groups = groups.classes[-1] + 1 + np.arange(len(data))
    rows = model.encoder_.encode(data.rows)
    model.classifier_.partial_fit(rows, codes[data.codes], groups=groups)
    notes += data.notes
    if len(new):
        notes.append(f"Added the new class(es) {listing(new)}.")
        labels = np.concatenate([model.labels_, new], dtype=object)
        values = None if model.classes_ is model.labels_ else typed_labels(labels)
        model.labels_, model.classes_ = labels, labels if values is None else values
    model.ids_ = np.append(np.asarray(model.ids_), ids)
    model.lines_ = np.append(np.asarray(model.lines_), lines[is_labelled])
    return len(data)
