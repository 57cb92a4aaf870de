"""Reading a whole labelled table."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from ..backend import Array
from .columns import (
    ParsedColumn,
    as_categories,
    names_sources,
    type_text,
    unread_number,
    why_useless,
)
from .dataset import Choices, Dataset, check_classes, text_labels, typed_labels
from .numbers import AmbiguousCellError
from .schema import Rows, Schema, without_gaps
from .source import Source, listing, quoted
from .words import TOTALS, as_texts, categorize, fold, recode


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
        if cells.dtype.kind == "O" and np.isinf(source.numbers.read(as_texts(cells[:16]))).any():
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
        raise ValueError(
            f"No row of {source.title} has a label in {quoted(_label_column(source, choices))}."
        )
    if len(unlabelled):
        notes.append(
            f"Left out {len(unlabelled):,} row(s) of {source.title} with no label (written "
            f"{listing(cells[unlabelled].unique(), 3)}), the first on {source.unit} "
            f"{lines[unlabelled[0]]}; --gap says what counts as none."
        )
    return classes, codes[kept], kept


def _only(cells: Array | pd.Categorical, rows: Array) -> Array | pd.Categorical:
    is_text = isinstance(cells, pd.Categorical)
    return cells[rows].remove_unused_categories() if is_text else cells[rows]


def _refuse_totals(source: Source, name: str, cells: Array | pd.Categorical, line: int) -> None:
    is_text = isinstance(cells, pd.Categorical)
    if is_text and fold(cells[-1]) in TOTALS and (cells == cells[-1]).sum() == 1:
        raise source.fault(line, name, cells[-1], "starts a row of totals. Remove that row.")


def _label_column(source: Source, choices: Choices) -> str:
    if (name := choices.label or source.label) is None:
        raise ValueError(
            f"Name the column of labels with --label. {source.title} has "
            f"{listing(source.names, 20)}."
        )
    return source.columns(name)[0]


def read_training(source: Source, choices: Choices) -> Dataset:
    """Read `source`, deciding from its cells, and never its labels, what each column is."""
    label = _label_column(source, choices)
    keys = [name and source.columns(name)[0] for name in (choices.group, choices.id)]
    if label in keys:
        raise ValueError(f"{quoted(label)} is the label, so it cannot also be the group or the id.")
    raw, lines = _gather_features(source, choices, [label, *filter(None, keys)])
    notes = list(source.notes.values())
    classes, codes, kept = _labelled_rows(source, raw[label], lines, choices, notes)
    if label not in source.columns(*choices.categorical):
        check_classes(classes, codes, f"The column {quoted(label)} of {source.title}", label)
    if source.names[0] in raw:
        _refuse_totals(source, source.names[0], raw[source.names[0]][kept], lines[kept[-1]])
    if len(kept) < len(lines):
        raw, lines = {name: _only(cells, kept) for name, cells in raw.items()}, lines[kept]
    group, key = keys
    groups = _group_codes(without_gaps(raw[group], source.dialect.gaps)) if group else None
    ids = checked_ids(source, key, raw[key], lines) if key else None
    raw = {name: cells for name, cells in raw.items() if name not in (label, *keys)}
    rows, schema, sources = _typed(source, raw, lines, choices, notes)
    if not source.has_header:
        schema = replace(schema, positions=(len(source.names), source.names.index(label)))
    return Dataset(
        rows, classes, codes, lines, source.unit, replace(schema, label=label, id=key or None),
        notes, None if label in source.texts else typed_labels(classes),
        sources if groups is None else groups, ids,
    )  # fmt: skip


def read_features(source: Source, choices: Choices, codes: Array, classes: Array) -> Dataset:
    """Read a table whose labels are given apart from it."""
    raw, lines = _gather_features(source, choices, [])
    notes: list[str] = []
    rows, schema, sources = _typed(source, raw, lines, choices, notes)
    return Dataset(rows, classes, codes, lines, source.unit, schema, notes, groups=sources)


def _gather_features(
    source: Source, choices: Choices, others: list[str]
) -> tuple[dict[str, Array | pd.Categorical], Array]:
    """The columns `others` as text, and all the rest that are not ignored."""
    unwanted = {*others, *source.columns(*choices.ignore)}
    names = source.find(*(name for name in source.names if name not in unwanted))
    as_text = {*others, *_categorical(source, choices)}
    return gather(source, list(dict.fromkeys([*others, *names])), as_text)


def _categorical(source: Source, choices: Choices) -> set[str]:
    declared = source.nominal - set(source.columns(*choices.numeric))
    return {*declared, *source.columns(*choices.categorical)}


def _group_codes(values: Array | pd.Categorical) -> Array:
    """A row with no value is a group of its own."""
    is_text = isinstance(values, pd.Categorical)
    codes = pd.factorize(recode(values, map(str.strip, values.categories)) if is_text else values)[
        0
    ]
    return pd.factorize(np.where(codes < 0, -1 - np.arange(len(codes)), codes))[0]


def checked_ids(source: Source, name: str, cells: pd.Categorical, lines: Array) -> Array:
    ids = np.array([text.strip() for text in cells.categories], object)[cells.codes]
    for row in np.flatnonzero(pd.Index(ids, object).duplicated() | (ids == ""))[:1]:
        problem = "cannot be an id, since each row needs one of its own."
        raise source.fault(lines[row], name, ids[row], problem)
    return ids


def _typed(
    source: Source,
    raw: dict[str, Array | pd.Categorical],
    lines: Array,
    choices: Choices,
    notes: list[str],
) -> tuple[Rows, Schema, Array | None]:
    """The useful columns, which are taken out of `raw`; and the groups that a key shows."""
    categorical, numeric = _categorical(source, choices), set(source.columns(*choices.numeric))
    columns = {}
    for name in list(raw):
        cells = raw.pop(name)
        if not isinstance(cells, pd.Categorical):
            columns[name] = ParsedColumn("numbers", cells)
            continue
        if name in categorical:
            columns[name] = as_categories(cells, source.dialect.gaps, choices.match_case)
        else:
            is_numeric = name in numeric
            columns[name] = type_text(source, name, cells, lines, choices.match_case, is_numeric)
    chosen = {*source.columns(*choices.categorical), *numeric, *source.measured}
    keys = [name for name in columns if name not in chosen and names_sources(name, columns[name])]
    # Of nested keys, such as a patient's and a visit's, the widest holds the others together.
    groupings = {name: _group_codes(columns[name].values) for name in keys}
    widest = min(keys, key=lambda name: groupings[name].max(), default=None)
    if widest and choices.group is None:
        notes.append(
            f"Rows with the same {quoted(widest)} are held out together; --group names another "
            "column for that."
        )
    columns = _useful(source, columns, chosen, keys, notes)

    # Sorted, so that the order of a file's columns cannot change a sum's last bit, and so a tie.
    by_kind = defaultdict(list)
    for name in sorted(columns, key=fold):
        by_kind[columns[name].kind].append(name)
    schema = Schema(
        by_kind["numbers"], by_kind["dates"], by_kind["categories"],
        source.dialect.gaps, source.numbers.decimal, source.dates.day_first,
    )  # fmt: skip
    numbers = np.empty((len(lines), len(schema.numbers) + len(schema.dates)), order="F")
    for position, name in enumerate([*schema.numbers, *schema.dates]):
        numbers[:, position] = columns.pop(name).values
    rows = Rows(numbers, [columns[name].values for name in schema.categories])
    return rows, schema, groupings[widest] if widest else None


def _useful(
    source: Source,
    columns: dict[str, ParsedColumn],
    chosen: set[str],
    keys: list[str],
    notes: list[str],
) -> dict[str, ParsedColumn]:
    """The columns worth using, and those that the user has `chosen`."""
    aside = defaultdict(list)
    for name, column in columns.items():
        if name in keys or (name in source.index and name not in chosen):
            aside["identifiers" if name in keys else "a stored index"].append(name)
        elif name not in chosen and (reason := why_useless(name, column)):
            aside[reason].append(name)
            if text := unread_number(name, column):
                notes.append(
                    f"{quoted(name)} counts as text, since {quoted(text)} is no number or date. To "
                    "use it, write plain numbers, or dates such as 2024-01-31."
                )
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
    schema.align(source)
    label = _label_column(source, choices)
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
