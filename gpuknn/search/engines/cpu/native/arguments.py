"""How Python's values reach a kernel, which takes nothing but int64 arguments."""

import ctypes
import struct
from collections.abc import Iterator
from functools import cache
from typing import Annotated, Any, NamedTuple, get_args, get_origin

import numpy as np

from .....backend import Array


class ArrayType(NamedTuple):
    """A C-contiguous array."""

    dtype: type[np.generic]
    ndim: int


Float32s = Annotated[Array, ArrayType(np.float32, 1)]
Float32Table = Annotated[Array, ArrayType(np.float32, 2)]
Float32Tiles = Annotated[Array, ArrayType(np.float32, 3)]
Float64s = Annotated[Array, ArrayType(np.float64, 1)]
Float64Table = Annotated[Array, ArrayType(np.float64, 2)]
Int64s = Annotated[Array, ArrayType(np.int64, 1)]
Int64Table = Annotated[Array, ArrayType(np.int64, 2)]
Int64Tiles = Annotated[Array, ArrayType(np.int64, 3)]
UInt8Table = Annotated[Array, ArrayType(np.uint8, 2)]
UInt32s = Annotated[Array, ArrayType(np.uint32, 1)]


_addressof, _from_buffer = ctypes.addressof, ctypes.c_char.from_buffer


def address(array: Any) -> int:
    """Where a contiguous array starts; 0 for None. The caller keeps the array alive."""
    if array is None:
        return 0
    try:
        return _addressof(_from_buffer(array))  # Four times as fast.
    except (TypeError, ValueError):  # It is read-only or empty.
        assert array.flags.c_contiguous
        return array.ctypes.data


@cache
def members(kind: Any) -> tuple[Any, ...]:
    """The types in a tuple or named tuple type: `int`, `bool`, `float`, `ArrayType`s and tuples."""
    hints = get_args(kind) if get_origin(kind) is tuple else kind.__annotations__.values()
    return tuple(get_args(hint)[1] if get_origin(hint) is Annotated else hint for hint in hints)


def packed(arguments: tuple[Any, ...]) -> np.ndarray:
    """A named tuple as the words that `kernels.llvm.unpacking` reads. The caller keeps it alive."""
    return np.array(list(_words(arguments, type(arguments))), np.int64)


def _words(value: Any, kind: Any) -> Iterator[int]:
    if isinstance(kind, ArrayType):
        if (value.dtype, value.ndim) != kind or not value.flags.c_contiguous:
            raise TypeError(f"A kernel takes {kind}; got {value.dtype}, strides {value.strides}.")
        yield from (address(value), *value.shape)
    elif kind is float:
        yield from struct.unpack("q", struct.pack("d", value))
    elif kind in (int, bool):
        yield int(value)
    else:
        for member, member_kind in zip(value, members(kind), strict=True):
            yield from _words(member, member_kind)
