"""Adding rows to an array many times over, without copying all the earlier rows each time."""

import numpy as np

from . import ops
from .place import Array, namespace


class _Store(np.ndarray):
    """Rows, and room for more. Those in use are never written to again."""

    #: The number of rows in use, or nothing while someone adds more.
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
    """`array` and then `more`, in the wider of their dtypes. Neither of them changes.

    Any threads may append to the same array, and each gets a result of its own.
    """
    xp, dtype = namespace(array), array.dtype
    if more.dtype != dtype:
        dtype = max(dtype, more.dtype, key=lambda each: _bits(xp, each))
    if xp is not np:
        parts = map(ops.unflushed, (array, more)) if dtype == xp.float64 else (array, more)
        return xp.concat([xp.astype(part, dtype, copy=False) for part in parts])
    n_old, n_all = len(array), len(array) + len(more)
    if (store := _claim_room(array, n_all, dtype)) is None:
        store = _Store((n_all + n_all // 4, *array.shape[1:]), dtype)
        store[:n_old], store.open_end = array, set()
    store[n_old:n_all] = more
    store.open_end.add(n_all)
    return np.asarray(store)[:n_all]


def _bits(xp: Array, dtype: Array) -> int:
    return (xp.iinfo if xp.isdtype(dtype, "integral") else xp.finfo)(dtype).bits
