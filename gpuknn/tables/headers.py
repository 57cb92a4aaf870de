"""Finding the separator and the header of a text table, from its first lines."""

from collections import Counter
from collections.abc import Sequence, Set
from typing import NamedTuple

from .numbers import NumberReader
from .splitting import SPACES, QuoteError, count_lines, split
from .words import GAPS, fold

# A text that splits evenly at two of these was split by the earlier: "1,5;2,5".
SEPARATORS = "\t;|,"


class Row(NamedTuple):
    cells: list[str]
    line: int  # from 0

    @property
    def end(self) -> int:
        return self.line + 1 + count_lines(",".join(self.cells))


class Layout(NamedTuple):
    n_named: int  # of the expected names, in the first row
    is_whole: bool  # whether that row is about as wide as most, unlike a title
    evenness: float  # the share of rows that have the usual width
    separator: str
    rows: list[Row]  # from the header on
    above: list[Row]


def rows_of(lines: Sequence[str], separator: str) -> list[Row]:
    """The rows that are not empty, up to any quote that is not closed."""
    try:
        grids, _ = split("".join(lines), separator, "".join(lines[-1:]).count(separator) + 1)
    except QuoteError as error:
        return rows_of(lines[: min(error.line, len(lines) - 1)], separator)
    rows = [
        Row([cell.strip(" ") for cell in cells], line)
        for grid in grids
        for line, *cells in zip(grid.lines.tolist(), *grid.cells.to_pydict().values(), strict=True)
    ]
    return sorted((row for row in rows if any(map(str.strip, row.cells))), key=lambda r: r.line)


def _layout(lines: list[str], separator: str, expected: Set[str]) -> Layout:
    """The header has the most `expected` names, or else is the first row as wide as most."""
    if not (rows := rows_of(lines, separator)):
        return Layout(-1, False, 0.0, separator, [], [])
    width, count = Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0]
    fits = []
    for cells, _ in rows:
        n_named = len(expected & set(map(fold, cells))) if expected else 0
        is_whole = len(cells) > 0.8 * width and sum(map(bool, cells)) >= len(cells) / 2
        fits.append((n_named, is_whole))
        if fits[-1] == (len(expected), True):
            break
    at, evenness = fits.index(max(fits)), count / len(rows) if width > 1 else 0.5
    return Layout(*fits[at], evenness, separator, rows[at:], rows[:at])


def find_layout(lines: list[str], separator: str | None, expected: Set[str] | None) -> Layout:
    """`expected` has the folded names that the header should have, and is None if there is none."""
    names, text = expected or set(), "".join(lines)
    # Marks that do not occur all give one column, so one of them stands for the rest.
    absent = [mark for mark in SEPARATORS if mark not in text]
    marks = separator or [m for m in SEPARATORS if m not in absent[1:] or m == ","]
    best = max(
        (_layout(lines, mark, names) for mark in marks),
        # A column of "1,5" is split by nothing, and names that hold a comma are not split.
        key=lambda each: (*each[:3], each.separator == "," and _width(each) == 1),
    )
    if separator or not best.rows or (best.evenness == 1 and _width(best) > 1):
        return best
    spaced = _layout(lines, SPACES, names)
    if not spaced.rows:
        return best
    if best.separator == "\t" and _width(spaced) == _width(best) and spaced.evenness == 1:
        return spaced  # Some cells are set off by several tabs.
    is_unsplit = _width(best) == 1 and not (names and best.n_named == len(names))
    is_table = expected is None or names or all(map(_is_number, spaced.rows[0].cells))
    return spaced if is_unsplit and is_table and _width(spaced) > 1 else best


def _width(layout: Layout) -> int:
    return Counter(len(row.cells) for row in layout.rows).most_common(1)[0][0] if layout.rows else 0


def _is_number(text: str) -> bool:
    return NumberReader().fits(text) and fold(text) not in GAPS


def starts_with_data(layout: Layout, expected: Set[str]) -> bool:
    """Whether the row that was taken for the header is like the other rows."""
    first, *below = (row.cells for row in layout.rows)
    width = len(first)
    others = [row for row in (*below, *(row.cells for row in layout.above)) if len(row) == width]
    is_counting = first in ([str(start + at) for at in range(width)] for start in (0, 1))
    # Joined files repeat their header.
    others = [row for row in others if [row[0].lstrip("\ufeff"), *row[1:]] != first]
    if not others or layout.n_named > 1 or is_counting:
        return False
    fits, columns = NumberReader().fits, list(zip(first, *others, strict=True))
    numeric = [c[0] for c in columns if all(map(fits, c[1:20])) and any(map(_is_number, c[1:20]))]
    repeated = [fold(column[0]) for column in columns if column[0] and column[0] in column[1:]]
    if not (all(map(fits, numeric)) if numeric else len(repeated) > max(width / 2, 1)):
        return False
    # Years and wavelengths name columns too, but then the label's name is none of its values.
    positions = {str(at + 1) for at in range(width)}
    return not layout.n_named or bool(expected & {*repeated, *positions})
