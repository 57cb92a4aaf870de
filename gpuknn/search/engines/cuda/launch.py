"""Compiling Triton kernels, and launching them on the current stream of CuPy or of torch.

Triton's own launcher needs a C compiler at run time and takes its stream from torch, if that is
loaded. Its compiler needs neither, and CuPy or the driver can load the binary that it makes.
"""

from collections.abc import Callable, Sequence
from ctypes import c_int32, c_void_p
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.cache import get_cache_manager

from ....backend import Place, driver, hardware
from . import KernelError

_Integer = int | np.integer
#: Queues a loaded kernel, given its grid and the arguments that are not None.
Loaded = Callable[[tuple[int, ...], Sequence[Any]], None]

_WARP_THREADS = 32
_ALIGNMENT = 16
_POINTERS = {
    "uint8": "*u8", "int8": "*i8", "int32": "*i32", "int64": "*i64",
    "float16": "*fp16", "bfloat16": "*bf16", "float32": "*fp32", "float64": "*fp64",
}  # fmt: skip
# Triton gives every kernel two more pointers, to scratch space that these kernels do not use.
# Triton 3.4 gives one, and the driver then reads no further.
_SCRATCH_POINTERS = 2


class Variant(NamedTuple):
    """All that one binary of a kernel depends on."""

    arguments: tuple[tuple[str, bool], ...]  # each one's type, and whether it is aligned
    constants: tuple[tuple[str, Any], ...]
    warps: int
    stages: int
    architecture: int


def compile_kernel(kernel: Any, variant: Variant) -> Any:
    """The kernel compiled, or read from Triton's cache on disk. This needs no GPU."""
    arguments = list(zip(kernel.arg_names, variant.arguments, strict=False))
    constants = {name: None for name, (kind, _) in arguments if kind == "constexpr"}
    constants |= dict(variant.constants)
    signature = {name: kind for name, (kind, _) in arguments}
    signature |= dict.fromkeys(constants, "constexpr")
    hints = {
        (number,): [["tt.divisibility", _ALIGNMENT]]
        for number, (_, is_aligned) in enumerate(variant.arguments)
        if is_aligned
    }
    return triton.compile(
        ASTSource(kernel, {name: signature[name] for name in kernel.arg_names}, constants, hints),
        target=GPUTarget("cuda", variant.architecture, _WARP_THREADS),
        # A fused multiply-add would change the bits of a reduced distance.
        options={
            "num_warps": variant.warps,
            "num_stages": variant.stages,
            "enable_fp_fusion": False,
        },
    )


def _load_with_cupy(compiled: Any, threads: int, _ordinal: int) -> Loaded:
    path = get_cache_manager(compiled.hash).get_file(f"{compiled.name}.cubin")
    shared_bytes = compiled.metadata.shared
    function = import_module("cupy").RawModule(path=path).get_function(compiled.name)
    function.max_dynamic_shared_size_bytes = shared_bytes
    scratch = _SCRATCH_POINTERS * [np.uint64(0)]

    def run(grid: tuple[int, ...], arguments: Sequence[Any]) -> None:
        values = [np.int32(a) if isinstance(a, _Integer) else a for a in arguments]
        function(grid, (threads,), (*values, *scratch), shared_mem=shared_bytes)

    return run


def _load_for_torch(compiled: Any, threads: int, ordinal: int) -> Loaded:
    cubin, shared_bytes = compiled.asm["cubin"], compiled.metadata.shared
    function = driver.Function(ordinal, cubin, compiled.name, shared_bytes)
    cuda, scratch = import_module("torch").cuda, _SCRATCH_POINTERS * [c_void_p()]

    def run(grid: tuple[int, ...], arguments: Sequence[Any]) -> None:
        values = [
            c_int32(int(a)) if isinstance(a, _Integer) else c_void_p(a.data_ptr())
            for a in arguments
        ]
        stream = cuda.current_stream(ordinal).cuda_stream
        function.launch(grid, threads, [*values, *scratch], stream)

    return run


@cache
def _loaded(kernel: Any, variant: Variant, ordinal: int, is_cupy: bool) -> Loaded:
    compiled = compile_kernel(kernel, variant)
    load = _load_with_cupy if is_cupy else _load_for_torch
    return load(compiled, compiled.metadata.num_warps * _WARP_THREADS, ordinal)


@cache
def dtype_name(dtype: Any) -> str:
    """NumPy's name for a dtype of CuPy or torch."""
    return str(dtype).removeprefix("torch.")


class Launcher:
    """Runs kernels on the GPU of `place`, which must be active."""

    def __init__(self, place: Place) -> None:
        self.ordinal, self.is_cupy = place.ordinal, place.is_cupy
        self.architecture = hardware(place).architecture

    def _describe(self, argument: Any) -> tuple[str, bool]:
        if argument is None:
            return "constexpr", False
        if isinstance(argument, _Integer):
            return "i32", False
        address = argument.data.ptr if self.is_cupy else argument.data_ptr()
        return _POINTERS[dtype_name(argument.dtype)], address % _ALIGNMENT == 0

    def __call__(
        self,
        kernel: Any,
        grid: tuple[int, ...],
        *arguments: Any,
        warps: int = 4,
        stages: int = 1,
        **constants: Any,
    ) -> None:
        """Queue `kernel`. Its `arguments` are contiguous arrays, 32-bit integers or None."""
        kinds = tuple(map(self._describe, arguments))
        variant = Variant(kinds, tuple(constants.items()), warps, stages, self.architecture)
        try:
            run = _loaded(kernel, variant, self.ordinal, self.is_cupy)
            run(grid, [argument for argument in arguments if argument is not None])
        except Exception as error:
            # Triton's messages quote the source first, and name the fault last.
            cause = str(error).strip().rpartition("\n")[2]
            raise KernelError(
                f"the kernel {kernel.__name__!r} cannot be compiled or launched with Triton "
                f"{triton.__version__} ({type(error).__name__}: {cause})"
            ) from error
