"""Adding rows to an array many times over, without copying all the earlier rows each time."""

import numpy as np

from . import ops
from .place import Array, namespace


class _Store(np.ndarray):
    """Rows, and room for more. Those in use are never written to again."""

    n_used: int


def _store_ending_with(array: Array) -> _Store | None:
    owner = array.base
    while isinstance(owner, np.ndarray) and not isinstance(owner, _Store):
        owner = owner.base
    if not isinstance(owner, _Store):
        return None
    return owner if owner[: owner.n_used].__array_interface__ == array.__array_interface__ else None


def appended(array: Array, more: Array) -> Array:
    """`array` and then `more`, in the wider of their dtypes. Neither of them changes."""
    xp = namespace(array)
    dtype = max(array.dtype, more.dtype, key=lambda each: _bits(xp, each))
    if xp is not np:
        parts = map(ops.unflushed, (array, more)) if dtype == xp.float64 else (array, more)
        return xp.concat([xp.astype(part, dtype, copy=False) for part in parts])
    n_old, n_all = len(array), len(array) + len(more)
    store = _store_ending_with(array)
    if store is None or len(store) < n_all or store.dtype != dtype:
        store = _Store((n_all + n_all // 4, *array.shape[1:]), dtype)
        store[:n_old] = array
    store[n_old:n_all], store.n_used = more, n_all
    return np.asarray(store)[:n_all]


def _bits(xp: Array, dtype: Array) -> int:
    return (xp.iinfo if xp.isdtype(dtype, "integral") else xp.finfo)(dtype).bits
