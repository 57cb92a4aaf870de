"""The kinds of function that Numba compiles."""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .emit import I64

#: Compiles a function that only kernels call. Numba compiles it again for each constant argument,
#: so callers wrap constants in `np.int64`.
helper = numba.njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False)

#: Marks a function that `build` gives a C signature: int64 arguments, and an int64 result or none.
kernel = helper


def by_address(function: Any) -> Any:
    """For kernels: `call(address, *arguments)` of another kernel, whose address the host gives.

    A large `helper` would be compiled again for each function on the way to it.
    """

    def emit_call(builder: Any, address: Any, *values: Any) -> Any:
        function_type = ir.FunctionType(I64, [I64] * len(values))
        return builder.call(builder.inttoptr(address, function_type.as_pointer()), values)

    return emitted(types.int64, *[types.int64] * (1 + n_arguments(function)))(emit_call)


def n_arguments(function: Any) -> int:
    return function.py_func.__code__.co_argcount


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


@emitted(types.void)
def keep_small(builder: Any) -> None:
    """Spare the calling function LLVM's unrolling, which is slow and does short loops no good."""
    builder.function.attributes.add("optsize")
