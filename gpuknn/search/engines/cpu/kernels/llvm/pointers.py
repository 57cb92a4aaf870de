"""Raw memory in kernels, which take addresses so that one compilation serves every dtype."""

from typing import Any

import numba
from llvmlite import ir
from numba import types

from ... import records
from . import emit
from .emit import F32, F64, I8, I32, I64
from .jit import emitted


def _pointer_to(numba_type: Any, llvm_type: Any) -> Any:
    return emitted(types.CPointer(numba_type), types.int64)(
        lambda builder, address: builder.inttoptr(address, llvm_type.as_pointer())
    )


u8s, i32s, i64s = (
    _pointer_to(types.uint8, I8),
    _pointer_to(types.int32, I32),
    _pointer_to(types.int64, I64),
)
f32s, f64s = _pointer_to(types.float32, F32), _pointer_to(types.float64, F64)


def _record_at(dtype: Any) -> Any:
    """A function that views an address as a record of the structured `dtype`."""
    record = numba.from_dtype(dtype)
    return emitted(record, types.int64)(
        lambda builder, address: builder.inttoptr(
            address, ir.ArrayType(I8, record.size).as_pointer()
        )
    )


segment_at, coding_at, call_at, scratch_at, state_at, frame_at = map(
    _record_at,
    (records.SEGMENT, records.CODING, records.CALL, records.SCRATCH, records.STATE, records.FRAME),
)


projection_at = _record_at(records.PROJECTION)


@emitted(types.int64, types.int64)
def lowest_bit(builder: Any, bits: Any) -> Any:
    return builder.cttz(bits, ir.IntType(1)(1))


@emitted(types.int32, types.float32)
def float_bits(builder: Any, value: Any) -> Any:
    return builder.bitcast(value, I32)


@emitted(types.float32, types.int32)
def bits_float(builder: Any, bits: Any) -> Any:
    return builder.bitcast(bits, F32)


@emitted(types.int64, types.float64)
def double_bits(builder: Any, value: Any) -> Any:
    return builder.bitcast(value, I64)


prefetch = emitted(types.void, types.int64)(emit.prefetch)
