"""Reading a whole labelled table."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from ..backend import Array
from .columns import ParsedColumn, as_categories, type_text, why_useless
from .dataset import Choices, Dataset, check_classes, text_labels
from .numbers import AmbiguousCellError
from .schema import Rows, Schema
from .source import Source, listing, quoted
from .words import TOTALS, categorize, fold


def gather(
    source: Source, names: Sequence[str], as_text: set[str]
) -> tuple[dict[str, Array | pd.Categorical], Array]:
    """Whole columns, as numbers where every cell is one and else as text, and the rows' lines."""
    parts: dict[str, list[Array]] = {name: [] for name in names}
    lines: list[Array] = []
    as_text, late = set(as_text), []
    for block in source.blocks(names, frozenset(as_text)):
        for name in list(parts):
            if name not in as_text and (values := _numbers(source, block.cells[name])) is not None:
                parts[name].append(values)
            elif name in as_text or not lines:
                as_text.add(name)
                parts[name].append(categorize(block.cells[name]))
            else:
                late.append(name)
                del parts[name]
        lines.append(block.lines)
    if not lines:
        raise ValueError(f"{source.title} has a header but no rows.")
    # The text of numbers is not kept, so a column that turns out to be text is read again.
    columns = gather(source, late, set(late))[0] if late else {}
    for name in list(parts):
        columns[name] = (union_categoricals if name in as_text else np.concatenate)(parts.pop(name))
    return {name: columns[name] for name in names}, np.concatenate(lines)


def _numbers(source: Source, cells: Array) -> Array | None:
    try:
        # The first few cells give most text away.
        if cells.dtype == object and np.isinf(source.numbers.read(cells[:16])).any():
            return None
        values = source.numbers.read(cells)
    except AmbiguousCellError:
        return None
    return None if np.isinf(values).any() else values


def _labelled_rows(
    source: Source, cells: pd.Categorical, lines: Array, choices: Choices, notes: list[str]
) -> tuple[Array, Array, Array]:
    """The classes, the codes of the rows that have one, and those rows."""
    classes, codes = text_labels(cells, source.dialect.gaps, choices.match_case, notes)
    kept, unlabelled = np.flatnonzero(codes >= 0), np.flatnonzero(codes < 0)
    if not len(kept):
        raise ValueError(f"No row of {source.title} has a label in {quoted(str(choices.label))}.")
    if len(unlabelled):
        notes.append(
            f"Left out {len(unlabelled):,} row(s) of {source.title} with no label (written "
            f"{listing(cells[unlabelled].unique(), 3)}), the first on {source.unit} "
            f"{lines[unlabelled[0]]}; --gap says what counts as none."
        )
    return classes, codes[kept], kept


def _refuse_totals(source: Source, name: str, cells: Array | pd.Categorical, line: int) -> None:
    is_text = isinstance(cells, pd.Categorical)
    if is_text and fold(cells[-1]) in TOTALS and (cells == cells[-1]).sum() == 1:
        raise source.fault(line, name, cells[-1], "starts a row of totals. Remove that row.")


def read_training(source: Source, choices: Choices) -> Dataset:
    """Read `source`, deciding from its cells, and never its labels, what each column is."""
    (label,) = source.find(str(choices.label))
    ignored, categorical, numeric = (
        set(source.find(*names)) for names in (choices.ignore, choices.categorical, choices.numeric)
    )
    names = source.find(*(name for name in source.names if name not in {label, *ignored}))
    raw, lines = gather(source, [label, *names], {label, *categorical})
    notes = list(source.notes.values())
    classes, codes, kept = _labelled_rows(source, raw[label], lines, choices, notes)
    check_classes(classes, len(codes), f"The column {quoted(label)} of {source.title}")
    if source.names[0] in raw:
        _refuse_totals(source, source.names[0], raw[source.names[0]][kept], lines[kept[-1]])

    columns, lines = {}, lines[kept]
    for name in names:
        cells = raw.pop(name)[kept]
        if not isinstance(cells, pd.Categorical):
            columns[name] = ParsedColumn("numbers", cells)
            continue
        cells = cells.remove_unused_categories()
        if name in categorical:
            columns[name] = as_categories(cells, source.dialect.gaps, choices.match_case)
        else:
            is_numeric = name in numeric
            columns[name] = type_text(source, name, cells, lines, choices.match_case, is_numeric)
    columns = _useful(source, columns, categorical | numeric, notes)

    # Sorted, so that the order of a file's columns cannot change a sum's last bit, and so a tie.
    by_kind = defaultdict(list)
    for name in sorted(columns, key=fold):
        by_kind[columns[name].kind].append(name)
    schema = Schema(**by_kind, gaps=source.dialect.gaps)
    numbers = np.empty((len(codes), len(schema.numbers) + len(schema.dates)), order="F")
    for position, name in enumerate([*schema.numbers, *schema.dates]):
        numbers[:, position] = columns.pop(name).values
    rows = Rows(numbers, [columns[name].values for name in schema.categories])
    return Dataset(rows, classes, codes, lines, source.unit, schema, notes)


def _useful(
    source: Source, columns: dict[str, ParsedColumn], chosen: set[str], notes: list[str]
) -> dict[str, ParsedColumn]:
    """The columns worth using, and those that the user has `chosen`."""
    aside = defaultdict(list)
    for name, column in columns.items():
        if name not in chosen and (reason := why_useless(name, column)):
            aside[reason].append(name)
        elif column.stray is not None:
            notes.append(f"Read {quoted(name)} as categories, since it has {quoted(column.stray)}.")
    reasons = "; ".join(f"{listing(names)} ({reason})" for reason, names in aside.items())
    useless = {name for names in aside.values() for name in names}
    if len(useless) == len(columns):
        raise ValueError(
            f"{source.title} has no column to learn from"
            + (f": {reasons}. --numeric or --categorical keeps a column." if aside else ".")
        )
    if aside:
        notes.append(f"Set aside {reasons}; --numeric or --categorical keeps a column.")
    return {name: column for name, column in columns.items() if name not in useless}


def read_like(source: Source, schema: Schema, choices: Choices) -> Dataset:
    """Read a labelled table whose columns are those of a training table."""
    (label,) = source.find(str(choices.label))
    parts = [
        (rows, categorize(block.cells[label]), block.lines)
        for rows, block in schema.read(source, [label])
    ]
    if not parts:
        raise ValueError(f"{source.title} has a header but no rows.")
    rows, cells, lines = zip(*parts, strict=True)
    notes, all_lines = list(source.notes.values()), np.concatenate(lines)
    classes, codes, kept = _labelled_rows(
        source, union_categoricals(cells), all_lines, choices, notes
    )
    return Dataset(
        Rows.join(rows).take(kept), classes, codes, all_lines[kept], source.unit, schema, notes
    )
