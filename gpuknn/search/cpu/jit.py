"""How kernels are compiled and cached."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .emit import F64, I64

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


@emitted(types.void)
def keep_small(builder: Any) -> None:
    """Spare the calling function LLVM's unrolling, which is slow and does short loops no good."""
    builder.function.attributes.add("optsize")
