"""Short forms for writing LLVM IR, which is how the kernels get vector instructions."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))
F32, F64 = ir.FloatType(), ir.DoubleType()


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


def load_near(builder: Any, pointer: Any, n_bytes: int, value_type: Any) -> Any:
    """`load` at a constant offset, for which LLVM then keeps no other pointer in a loop."""
    near = builder.gep(builder.inttoptr(pointer, I8.as_pointer()), [I64(n_bytes)])
    return builder.load(builder.bitcast(near, value_type.as_pointer()), align=1)


def store(builder: Any, value: Any, pointer: Any) -> None:
    builder.store(value, builder.inttoptr(pointer, value.type.as_pointer()), align=1)


def prefetch(builder: Any, address: Any) -> None:
    pointer = builder.inttoptr(address, I8.as_pointer())
    call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, I32(0), I32(3), I32(1))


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


def pair_products(builder: Any, a: Any, b: Any) -> Any:
    """The 32-bit sums of neighbouring 16-bit products, which LLVM knows as one instruction."""
    wide = ir.VectorType(I32, a.type.count)
    products = builder.mul(builder.sext(a, wide), builder.sext(b, wide))
    return builder.add(*(shuffled(builder, products, range(at, wide.count, 2)) for at in (0, 1)))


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


def when(builder: Any, condition: Any, values: list[Any], step: Callable[..., Any]) -> list[Any]:
    """`if condition: values = step(values)`."""
    before = builder.block
    with builder.if_then(condition):
        updated, after = step(values), builder.block
    merged = [builder.phi(value.type) for value in values]
    for phi, old, new in zip(merged, values, updated, strict=True):
        phi.add_incoming(old, before)
        phi.add_incoming(new, after)
    return merged


def repeat(builder: Any, values: list[Any], step: Callable[..., Any]) -> list[Any]:
    """`values, again = step(values)`, once and then for as long as `again` holds."""
    before, body, end = builder.block, builder.append_basic_block(), builder.append_basic_block()
    builder.branch(body)
    builder.position_at_end(body)
    current = [builder.phi(value.type) for value in values]
    updated, again = step(current)
    for phi, first, later in zip(current, values, updated, strict=True):
        phi.add_incoming(first, before)
        phi.add_incoming(later, builder.block)
    builder.cbranch(again, body, end)
    builder.position_at_end(end)
    return updated


def over_bits(builder: Any, bits: Any, value: Any, step: Callable[[Any, Any], Any]) -> Any:
    """`value = step(position, value)` for each set bit of an int64, lowest first."""

    def next_bit(values: list[Any]) -> tuple[list[Any], Any]:
        value = step(builder.cttz(values[1], ir.IntType(1)(1)), values[0])
        rest = builder.and_(values[1], builder.sub(values[1], I64(1)))
        return [value, rest], builder.icmp_unsigned("!=", rest, I64(0))

    has_bits = builder.icmp_unsigned("!=", bits, I64(0))
    return when(builder, has_bits, [value], lambda at: repeat(builder, [*at, bits], next_bit)[:1])[
        0
    ]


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

    def last(state: list[Any]) -> list[Any]:
        first, numbers = builder.sub(n_columns, rest), ir.VectorType(I32, lanes)(list(range(lanes)))
        mask = builder.icmp_signed("<", numbers, splat(builder, builder.trunc(rest, I32), lanes))
        start = offset(builder, row, builder.mul(first, item_bytes))
        pointer, name = builder.inttoptr(start, vector.as_pointer()), f"{mangled(vector)}.p0"
        values = call(
            builder, f"llvm.masked.load.{name}", vector, pointer, I32(1), mask, vector(None)
        )
        return step(first, values, state)

    has_rest = builder.icmp_unsigned("!=", rest, I64(0))
    return when(builder, has_rest, loop(builder, n_whole, state, whole), last)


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
