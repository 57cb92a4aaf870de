"""`gpuknn audit`."""

from collections import defaultdict
from typing import TYPE_CHECKING, Any

import click

from .common import aligned, computing, note
from .inputs import Training, note_encoding, training
from .outputs import OUTPUT, table_separator, text_output

if TYPE_CHECKING:
    from ..estimators import LabelAudit
    from ..tables import Dataset

_NEIGHBORS_SHOWN = 5
_COPIES_SHOWN = 10


@click.command()
@training
@click.option(
    "--top", type=click.IntRange(1), default=50, show_default=True, help="Rows to print at most."
)
@click.option("-o", "--output", type=OUTPUT, help="Write all rows as CSV, worst first.")
@computing
def audit(train: Training, top: int, output: str | None) -> None:
    """List the rows whose labels are likely wrong, worst first."""
    separator = table_separator(output or "-", train.path, train.labels)
    from ..estimators import audit_labels
    from ..tables import learn_encoder

    data = train.read()
    if len(data) < 2:
        raise ValueError(f"{train.path} has one labelled row, and only other rows can judge it.")
    encoder = learn_encoder(data, train.wishes)
    note_encoding(encoder, data)
    found = audit_labels(
        encoder.encode(data.rows), data.codes, metric=train.wishes.metric_for(encoder)
    )
    conflicts = _true_conflicts(found, data)
    if output is not None:
        _write_all(found, conflicts, data, output, separator)
    if output != "-":
        click.echo(_suspects_text(found, data, top) + _conflicts_text(conflicts, data, top))
    if output is None and max(len(found.suspects), len(conflicts)) > top:
        note("--top prints more, and -o writes every row.")


def _true_conflicts(found: "LabelAudit", data: "Dataset") -> list[list[int]]:
    """The conflicts among real copies: rare categories are encoded alike, though they differ."""
    codes, groups = [column.codes for column in data.rows.words], defaultdict(list)
    for number, rows in enumerate(found.conflicts):
        for row in rows.tolist():
            groups[number, *(column[row] for column in codes)].append(row)
    return [rows for rows in groups.values() if len(set(data.codes[rows])) > 1]


def _with_labels(data: "Dataset", rows: Any) -> str:
    pairs = zip(data.names_of(rows), data.classes[data.codes[rows]], strict=True)
    return ", ".join(f"{line} ({label})" for line, label in pairs)


def _suspects_text(found: "LabelAudit", data: "Dataset", top: int) -> str:
    rows = [
        (
            data.names_of(row),
            data.classes[data.codes[row]],
            data.classes[found.suggested[row]],
            f"{found.score[row]:.3f}",
            _with_labels(data, found.neighbors[row, :_NEIGHBORS_SHOWN]),
        )
        for row in found.suspects[:top]
    ]
    header = (
        data.row_word,
        "label",
        "suggested",
        "score",
        f"nearest {data.row_word}s (their labels)",
    )
    table = aligned([header, *rows], n_left=5) + "\n\n" if rows else ""
    return f"{table}{len(found.suspects):,} of {len(data):,} rows are outvoted by their neighbours."


def _conflicts_text(conflicts: list[list[int]], data: "Dataset", top: int) -> str:
    if not conflicts:
        return ""
    lines = []
    for rows in conflicts[:top]:
        # The first row with each label comes first, so that a cut list still shows the conflict.
        firsts = set({data.codes[row]: row for row in reversed(rows)}.values())
        shown = sorted(sorted(rows, key=lambda row: row not in firsts)[:_COPIES_SHOWN])
        more = f" and {len(rows) - len(shown):,} more" if len(rows) > len(shown) else ""
        lines.append([f"{data.row_word}s {_with_labels(data, shown)}{more}"])
    title = f"{len(conflicts):,} group(s) of duplicate rows have conflicting labels:"
    return f"\n\n{title}\n{aligned(lines)}"


def _write_all(
    found: "LabelAudit", conflicts: list[list[int]], data: "Dataset", path: str, separator: str
) -> None:
    import numpy as np

    from ..backend import spans
    from ..tables import readable, write_columns, write_header

    groups = np.full(len(data), "", object)
    for number, rows in enumerate(conflicts, 1):
        groups[rows] = str(number)
    order = np.lexsort([-found.confidence, -found.score, found.suggested == data.codes])
    ranks = range(min(_NEIGHBORS_SHOWN, found.neighbors.shape[1]))
    header = [data.row_word, "label", "suggested", "score", "conflict"]
    header += [f"neighbor_{rank + 1}_{what}" for rank in ranks for what in (data.row_word, "label")]
    with text_output(path) as stream:
        write_header(stream, header, separator)
        for ids in (order[block] for block in spans(len(order), 2**14)):
            columns = [data.names_of(ids), data.classes[data.codes[ids]]]
            columns += [data.classes[found.suggested[ids]], readable(found.score[ids]), groups[ids]]
            for near in found.neighbors[ids, : len(ranks)].T:
                columns += [data.names_of(near), data.classes[data.codes[near]]]
            write_columns(stream, columns, separator)
