"""How kernels are compiled and cached, and the raw pointers that they work on.

Kernels take addresses rather than arrays, so that one compilation serves every dtype and layout.
"""

import ctypes
import hashlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
F32, F64 = ir.FloatType(), ir.DoubleType()

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}

#: Compiles a function that only kernels call. Numba compiles it again for each constant argument,
#: so callers wrap constants in `np.int64`.
helper = numba.njit(no_cpython_wrapper=True, **_OPTIONS)


def _sources_digest() -> str:
    folder = Path(__file__).parent
    sources = [*sorted(folder.glob("*.py")), folder.parent / "bound.py"]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


_DIGEST = _sources_digest()


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` on first use, to run without the GIL, and keep the code on disk."""
    # Numba's cache notices changes to the kernel's own file only, not to what it calls.
    function.__qualname__ += f"_{_DIGEST}"
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # No folder is writable: compile in each process.
        dispatcher.enable_caching()
    return dispatcher


class Routine:
    """A large function of integers that is compiled once, and that kernels call by its address.

    Numba would compile a `helper` again for each function on the way to it.
    """

    def __init__(self, function: Callable[..., Any], result: Any) -> None:
        function.__qualname__ += f"_{_DIGEST}"
        self._function, parameters = function, [types.int64] * function.__code__.co_argcount
        self._signature = result(*parameters)

        def emit_call(builder: Any, address: Any, *values: Any) -> Any:
            function_type = ir.FunctionType(
                F64 if result == types.float64 else I64, [I64] * len(values)
            )
            return builder.call(builder.inttoptr(address, function_type.as_pointer()), values)

        #: For kernels: `call(address, *arguments)`.
        self.call = emitted(result, types.int64, *parameters)(emit_call)

    @cached_property
    def _compiled(self) -> Any:
        compiler = partial(numba.cfunc, self._signature, error_model="numpy", _nrt=False)
        try:
            return compiler(cache=True)(self._function)
        except RuntimeError:  # No folder is writable.
            return compiler()(self._function)

    @property
    def address(self) -> int:
        return self._compiled.address


def emitted(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, *values)`, which writes LLVM IR, callable from kernels."""

    def wrap(emit: Callable[..., Any]) -> Any:
        def declare(_typing: Any, *arguments: Any) -> Any:
            def generate(context: Any, builder: Any, _signature: Any, packed: Any) -> Any:
                values = (
                    context.cast(builder, builder.extract_value(packed[0], i), given, wanted)
                    for i, (given, wanted) in enumerate(zip(arguments, parameters, strict=True))
                )
                value = emit(builder, *values)
                return context.get_dummy_value() if value is None else value

            return result(types.StarArgTuple.from_types(arguments)), generate

        return intrinsic(declare)

    return wrap


def call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    """Call the LLVM intrinsic `name`."""
    function_type = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), values)


def vector_call(builder: Any, name: str, *values: Any) -> Any:
    """Call an intrinsic such as "fabs", whose operands and result share one vector type."""
    vector = values[0].type
    return call(builder, f"llvm.{name}.{mangled(vector)}", vector, *values)


def mangled(vector: Any) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


def offset(builder: Any, pointer: Any, n_bytes: Any) -> Any:
    return builder.add(pointer, I64(n_bytes) if isinstance(n_bytes, int) else n_bytes)


def load(builder: Any, pointer: Any, value_type: Any) -> Any:
    return builder.load(builder.inttoptr(pointer, value_type.as_pointer()), align=1)


def store(builder: Any, value: Any, pointer: Any) -> None:
    builder.store(value, builder.inttoptr(pointer, value.type.as_pointer()), align=1)


def shuffled(builder: Any, vector: Any, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(I32, len(lanes))(list(lanes)))


def splat(builder: Any, value: Any, count: int) -> Any:
    single = builder.insert_element(ir.VectorType(value.type, 1)(None), value, I32(0))
    return shuffled(builder, single, [0] * count)


def larger(builder: Any, a: Any, b: Any) -> Any:
    """One instruction, where `maxnum` takes three to care for NaN."""
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def fold(builder: Any, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    """Combine a vector's halves until one value is left."""
    while (half := vector.type.count // 2) >= 1:
        low, high = (shuffled(builder, vector, range(at, at + half)) for at in (0, half))
        vector = combine(low, high)
    return builder.extract_element(vector, I32(0))


def loop(builder: Any, count: Any, values: list[Any], step: Callable[..., list[Any]]) -> list[Any]:
    """`for i in range(count): values = step(i, values)`."""
    slots = [cgutils.alloca_once(builder, value.type) for value in values]
    for slot, value in zip(slots, values, strict=True):
        builder.store(value, slot)
    with cgutils.for_range(builder, count) as counter:
        updated = step(counter.index, [builder.load(slot) for slot in slots])
        for slot, value in zip(slots, updated, strict=True):
            builder.store(value, slot)
    return [builder.load(slot) for slot in slots]


def over_row(
    builder: Any, vector: Any, row: Any, n_columns: Any, state: list[Any], step: Callable[..., Any]
) -> list[Any]:
    """`state = step(first column, a vector of values, state)` along a row, padded with zeros."""
    lanes, item_bytes = vector.count, I64({I8: 1, F32: 4, F64: 8}[vector.element])
    n_whole, rest = builder.udiv(n_columns, I64(lanes)), builder.urem(n_columns, I64(lanes))

    def whole(number: Any, state: list[Any]) -> list[Any]:
        first = builder.mul(number, I64(lanes))
        values = load(builder, offset(builder, row, builder.mul(first, item_bytes)), vector)
        return step(first, values, state)

    def last(_number: Any, state: list[Any]) -> list[Any]:
        first, numbers = builder.sub(n_columns, rest), ir.VectorType(I32, lanes)(list(range(lanes)))
        mask = builder.icmp_signed("<", numbers, splat(builder, builder.trunc(rest, I32), lanes))
        start = offset(builder, row, builder.mul(first, item_bytes))
        pointer, name = builder.inttoptr(start, vector.as_pointer()), f"{mangled(vector)}.p0"
        values = call(
            builder, f"llvm.masked.load.{name}", vector, pointer, I32(1), mask, vector(None)
        )
        return step(first, values, state)

    has_rest = builder.zext(builder.icmp_unsigned("!=", rest, I64(0)), I64)
    return loop(builder, has_rest, loop(builder, n_whole, state, whole), last)


def switch(builder: Any, key: Any, cases: Mapping[int, Callable[[], Any]]) -> Any:
    """The value of the case that `key` names."""
    impossible, end = builder.append_basic_block(), builder.append_basic_block()
    jump, outcomes = builder.switch(key, impossible), []
    for number, emit in cases.items():
        block = builder.append_basic_block()
        jump.add_case(number, block)
        builder.position_at_end(block)
        outcomes.append((emit(), builder.block))
        builder.branch(end)
    builder.position_at_end(impossible)
    builder.unreachable()
    builder.position_at_end(end)
    result = builder.phi(outcomes[0][0].type)
    for value, block in outcomes:
        result.add_incoming(value, block)
    return result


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


def record_at(dtype: Any) -> Any:
    """A function that views an address as a record of the structured `dtype`."""
    record = numba.from_dtype(dtype)
    return emitted(record, types.int64)(
        lambda builder, address: builder.inttoptr(
            address, ir.ArrayType(I8, record.size).as_pointer()
        )
    )


@emitted(types.int64, types.int64)
def lowest_bit(builder: Any, bits: Any) -> Any:
    return builder.cttz(bits, ir.IntType(1)(1))


@emitted(types.int32, types.float32)
def float_bits(builder: Any, value: Any) -> Any:
    return builder.bitcast(value, I32)


@emitted(types.int64, types.float64)
def double_bits(builder: Any, value: Any) -> Any:
    return builder.bitcast(value, I64)


@emitted(types.void, types.int64)
def prefetch(builder: Any, address: Any) -> None:
    pointer = builder.inttoptr(address, I8.as_pointer())
    call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, I32(0), I32(3), I32(1))


def address(array: Any) -> int:
    """Where a contiguous array starts; 0 for None. The caller keeps the array alive."""
    if array is None:
        return 0
    try:
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # Four times as fast.
    except (TypeError, ValueError):  # It is read-only or empty.
        assert array.flags.c_contiguous
        return array.ctypes.data
