"""Adding rows to an array many times over, without copying all the earlier rows each time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import ops
from .place import Array, namespace


class _Store(np.ndarray):
    """Rows, and room for more. Those in use are never written to again."""

    #: Holds the number of rows in use. A writer claims the room by removing that number.
    open_end: set[int]


def _claim_room(array: Array, n_rows: int, dtype: Array) -> _Store | None:
    """The store whose rows in use are just `array`, if it can grow. Only one caller gets it."""
    owner = array.base
    while isinstance(owner, np.ndarray) and not isinstance(owner, _Store):
        owner = owner.base
    if not isinstance(owner, _Store) or len(owner) < n_rows or owner.dtype != dtype:
        return None
    if owner[: len(array)].__array_interface__ != array.__array_interface__:
        return None
    try:
        owner.open_end.remove(len(array))  # This is atomic, and leaves no lock held in a fork.
    except KeyError:
        return None
    return owner


def appended(array: Array, more: Array) -> Array:
    """`array` and then `more`, in a dtype that holds both. Neither of them changes.

    Any threads may append to the same array, and each gets a result of its own.
    """
    if namespace(array) is not np:
        return joined([array, more])
    dtype = _common_dtype([array, more])
    n_old, n_all = len(array), len(array) + len(more)
    if (store := _claim_room(array, n_all, dtype)) is None:
        store = _Store((n_all + n_all // 4, *array.shape[1:]), dtype)
        store[:n_old], store.open_end = array, set()
    store[n_old:n_all] = more
    store.open_end.add(n_all)
    return np.asarray(store)[:n_all]


def joined(parts: Sequence[Array]) -> Array:
    """`parts` one after another, in a dtype that holds them all."""
    xp, dtype = namespace(parts[0]), _common_dtype(parts)
    exact = map(ops.unflushed, parts) if dtype == xp.float64 else parts
    return xp.concat([ops.as_dtype(part, dtype) for part in exact])


def _common_dtype(parts: Sequence[Array]) -> Any:
    """The widest, or float32 where both kinds of 16-bit float meet."""
    xp, dtypes = namespace(parts[0]), {part.dtype for part in parts}
    if len(dtypes) == 1:
        return parts[0].dtype
    bits = {
        each: (xp.iinfo if xp.isdtype(each, "integral") else xp.finfo)(each).bits for each in dtypes
    }
    widest = [each for each in dtypes if bits[each] == max(bits.values())]
    return xp.float32 if len(widest) > 1 and bits[widest[0]] == 16 else widest[0]
