"""Reading a table column by column: a pandas or polars frame, an array, or a list of rows."""

from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..backend import Array, is_foreign_array, to_numpy
from .sparse import is_sparse

#: For each column, its categories in the order of their codes, or None if it holds numbers.
Categories: TypeAlias = tuple[tuple[Any, ...] | None, ...]
#: The code of a category that the training rows lack.
UNSEEN = -1

_NUMBER_KINDS = ("integer", "floating", "mixed-integer-float", "decimal", "empty")
_TIME_KINDS = ("date", "datetime", "datetime64", "timedelta", "timedelta64")


class Column(NamedTuple):
    name: Any
    values: Any  # a pandas Series
    kind: str  # "number", "time", "flag", "category" (of numbers) or "text"


def is_frame(data: object) -> bool:
    return hasattr(data, "columns") and hasattr(data, "dtypes")


def column_names(data: Any) -> list[Any] | None:
    """A frame's names as texts and numbers, which a model file can hold."""
    return [*map(_plain, data.columns)] if is_frame(data) else None


def check_column_names(data: Any, known: list[Any] | None, name: str) -> None:
    """Refuse a frame whose columns are not the `known` ones, in their order.

    Numbers as names may be pandas' defaults, so they are refused only if they changed places.
    """
    given = column_names(data)
    if given is None or known is None or given == known or len(given) != len(known):
        return
    if set(given) == set(known) or all(isinstance(each, str) for each in (*given, *known)):
        at = next(at for at, each in enumerate(given) if each != known[at])
        raise ValueError(
            f"Column {at} of {name} is {given[at]!r}, but that of the training rows is "
            f"{known[at]!r}. Pass the same columns, in the same order."
        )


def is_numeric(data: object) -> bool:
    """Whether `data` is an array whose columns can only be numbers."""
    is_plain = isinstance(data, np.ndarray) and not isinstance(data, np.ma.MaskedArray)
    return data.dtype.kind in "iuf" if is_plain else is_foreign_array(data)  # type: ignore[attr-defined]


def has_plain_numbers(frame: Any) -> bool:
    """Whether NumPy can read `frame` as it is."""
    if hasattr(frame, "iloc"):
        return all(isinstance(each, np.dtype) and each.kind in "iuf" for each in set(frame.dtypes))
    return all(each.is_integer() or each.is_float() for each in frame.dtypes)


def _named_series(data: Any) -> Iterator[tuple[Any, Any]]:
    import pandas as pd

    if hasattr(data, "iloc"):
        yield from data.items()
    elif is_frame(data):
        for series in data.get_columns():
            values = series.to_numpy()
            is_text = values.dtype == object and series.dtype.base_type().__name__ in (
                "String",
                "Categorical",
                "Enum",
            )
            yield series.name, pd.Series(values, dtype="category" if is_text else None)
    else:
        yield from ((number, pd.Series(values)) for number, values in enumerate(data.T))


def _kind(values: Any) -> str:
    from pandas.api.types import infer_dtype

    if values.dtype == "category":
        return "category" if values.cat.categories.dtype.kind in "biuf" else "text"
    # pandas skips no NaT when it looks for numbers, and calls a column of NaN floating.
    kind = infer_dtype(values.dropna() if values.dtype == object else values)
    if kind in _NUMBER_KINDS:
        return "number"
    return "time" if kind in _TIME_KINDS else "flag" if kind == "boolean" else "text"


def _native(values: Any) -> Any:
    """pandas computes in the machine's byte order only."""
    is_swapped = isinstance(values.dtype, np.dtype) and not values.dtype.isnative
    return values.astype(values.dtype.newbyteorder("=")) if is_swapped else values


def read_columns(table: Any) -> list[Column]:
    """The columns of a frame, or of a two-dimensional NumPy array."""
    return [Column(name, _native(values), _kind(values)) for name, values in _named_series(table)]


def as_table(data: Any) -> Any:
    """A frame as it is, and anything else as a NumPy array in which numbers stay numbers."""
    if is_frame(data):
        return data
    if is_sparse(data):
        raise TypeError("Sparse input is not supported by the mixed metrics. Pass a dense table.")
    if isinstance(data, np.ma.MaskedArray):
        return np.ma.filled(data.astype(object), np.nan)
    return np.array(data, object) if isinstance(data, list | tuple) else to_numpy(data)


def _numbers(column: Column) -> Array:
    """The float64 values, with NaN for missing values. Times count in seconds."""
    import pandas as pd

    values = column.values.infer_objects()
    if column.kind == "time":
        if values.dtype.kind != "m":
            values = pd.to_datetime(values, utc=True) - pd.Timestamp(0, unit="s", tz="UTC")
        values = values.dt.total_seconds()
    is_present, numbers = values.notna().to_numpy(), np.full(len(values), np.nan)
    numbers[is_present] = values.to_numpy()[is_present]
    return numbers


def numeric_matrix(table: Any, name: str) -> Array:
    """A table in float64, for a metric that takes numbers only."""
    columns = read_columns(table)
    if refused := [column.name for column in columns if column.kind in ("text", "time")]:
        shown = ", ".join(map(repr, refused[:10])) + (", ..." if len(refused) > 10 else "")
        raise ValueError(
            f"{name} holds text or dates in column(s) {shown}, and this metric takes numbers "
            "only. Use metric='gower', 'heom' or 'hvdm', or encode or drop those columns."
        )
    matrix = np.empty(table.shape)
    for number, column in enumerate(columns):
        matrix[:, number] = _numbers(column)
    return matrix


def blank_categories(columns: list[Column], declared: Any) -> Categories:
    """Which columns hold categories, by their kind or because their names are `declared`."""
    if isinstance(declared, str) or not isinstance(declared, Iterable):
        declared = [] if declared is None else [declared]
    names, chosen = [column.name for column in columns], set()
    for number, each in enumerate(declared := list(declared)):
        if isinstance(each, bool | np.bool_) and len(declared) == len(names):
            chosen |= {number} if each else set()
        elif each in names:
            chosen.add(names.index(each))
        elif isinstance(each, Integral) and 0 <= int(each) < len(names):
            chosen.add(int(each))
        else:
            raise ValueError(
                f"metric_params['categorical'] names {each!r}, but the columns are {names}."
            )
    return tuple(
        () if number in chosen or column.kind not in ("number", "time") else None
        for number, column in enumerate(columns)
    )


def encode(
    columns: list[Column], categories: Categories, name: str, *, extend: bool
) -> tuple[Array, Categories]:
    """A float64 matrix of numbers, codes and NaN; and the categories, with new ones if `extend`."""
    matrix, found = np.empty((len(columns[0].values), len(columns))), list(categories)
    for number, (column, known) in enumerate(zip(columns, categories, strict=True)):
        if known is not None:
            matrix[:, number], found[number] = _codes(column, known, name, extend)
        elif column.kind != "text" or column.values.isna().all():
            matrix[:, number] = _numbers(column)
        else:
            raise ValueError(
                f"Column {column.name!r} of {name} holds text, but it held numbers in the training "
                "rows. Convert it to numbers, with NaN for gaps."
            )
    return matrix, tuple(found)


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return value if type(value) in (str, int, float, bool) else str(value)


def _codes(
    column: Column, known: tuple[Any, ...], name: str, extend: bool
) -> tuple[Array, tuple[Any, ...]]:
    positions, distinct = column.values.factorize()
    values = [_plain(value) for value in distinct.tolist()]
    are_text = [{isinstance(value, str) for value in each} for each in (values, known)]
    if all(are_text) and are_text[0].isdisjoint(are_text[1]):
        raise ValueError(
            f"Column {column.name!r} of {name} holds values such as {values[0]!r}, but the "
            f"training rows hold such as {known[0]!r}. Give it the same type in both."
        )
    if extend:
        known = tuple(dict.fromkeys([*known, *values]))
    codes = {value: code for code, value in enumerate(known)}
    # pandas gives missing values the position -1.
    return np.array([*(codes.get(value, UNSEEN) for value in values), np.nan])[positions], known


def decoded_table(matrix: Array, categories: Categories) -> Array:
    """A coded host matrix with its categories in place of their codes, and None for any unknown."""
    coded = [(at, known) for at, known in enumerate(categories) if known is not None]
    table = matrix.astype(object) if coded else matrix
    for column, known in coded:
        codes = np.nan_to_num(matrix[:, column], nan=UNSEEN).astype(np.int64)
        table[:, column] = np.array([*known, None], object)[codes]
    return table
