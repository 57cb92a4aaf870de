"""Reading, in a kernel, the named tuple that `native.arguments.packed` wrote."""

from collections.abc import Iterator
from itertools import count
from typing import Any, get_origin

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic

from ...native.arguments import ArrayType, members
from . import emit
from .emit import F64, I64

_SCALARS = {int: types.int64, bool: types.boolean, float: types.float64}


def _numba_type(kind: Any) -> Any:
    if isinstance(kind, ArrayType):
        return types.Array(numba.from_dtype(np.dtype(kind.dtype)), kind.ndim, "C")
    if kind in _SCALARS:
        return _SCALARS[kind]
    named = None if get_origin(kind) is tuple else kind
    return types.BaseTuple.from_types([_numba_type(each) for each in members(kind)], named)


def _read(context: Any, builder: Any, wanted: Any, words: Iterator[Any]) -> Any:
    if isinstance(wanted, types.BaseTuple):
        values = [_read(context, builder, member, words) for member in wanted]
        return context.make_tuple(builder, wanted, values)
    if isinstance(wanted, types.Array):
        array = context.make_array(wanted)(context, builder)
        data = builder.inttoptr(next(words), array.data.type)
        shape, strides = (
            [next(words) for _ in range(wanted.ndim)],
            [I64(wanted.dtype.bitwidth // 8)],
        )
        for length in reversed(shape[1:]):
            strides.insert(0, builder.mul(strides[0], length))
        context.populate_array(
            array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None
        )
        return array._getvalue()
    if wanted == types.float64:
        return builder.bitcast(next(words), F64)
    return context.cast(builder, next(words), types.int64, wanted)


def unpacker(kind: type) -> Any:
    """For kernels: a function from an address to the named tuple of `kind` that is packed there."""
    wanted = _numba_type(kind)

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        words = (
            emit.load(builder, emit.offset(builder, arguments[0], 8 * i), I64) for i in count()
        )
        return _read(context, builder, wanted, words)

    return intrinsic(lambda _typing, address: (wanted(types.int64), generate))
