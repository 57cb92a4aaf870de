"""Compiling Triton kernels, and launching them through CuPy on its current stream.

Triton's own launcher needs a C compiler at run time and takes its stream from torch, if that is
loaded. Its compiler needs neither, and CuPy can load the binary that it makes.
"""

from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from ...backend.place import Place

_Integer = int | np.integer

_WARP_THREADS = 32
_ALIGNMENT = 16
_POINTERS = {
    np.dtype(name): f"*{short}"
    for name, short in [
        ("uint8", "u8"), ("int8", "i8"), ("int32", "i32"), ("int64", "i64"),
        ("float16", "fp16"), ("float32", "fp32"), ("float64", "fp64"),
    ]
}  # fmt: skip
# Triton gives every kernel two more pointers, to scratch space that these kernels do not use.
_NO_SCRATCH = (np.uint64(0), np.uint64(0))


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
        # A fused multiply-add would change the bits of a sum.
        options={
            "num_warps": variant.warps,
            "num_stages": variant.stages,
            "enable_fp_fusion": False,
        },
    )


@cache
def _loaded(kernel: Any, variant: Variant, _ordinal: int) -> tuple[Any, int, int]:
    """The kernel on the current GPU, its threads, and its bytes of shared memory."""
    compiled = compile_kernel(kernel, variant)
    path = compiled.metadata_group[f"{compiled.name}.cubin"]
    function = import_module("cupy").RawModule(path=path).get_function(compiled.name)
    function.max_dynamic_shared_size_bytes = compiled.metadata.shared
    return function, compiled.metadata.num_warps * _WARP_THREADS, compiled.metadata.shared


def _describe(argument: Any) -> tuple[str, bool]:
    if argument is None:
        return "constexpr", False
    if isinstance(argument, _Integer):
        return "i32", False
    return _POINTERS[argument.dtype], argument.data.ptr % _ALIGNMENT == 0


class Launcher:
    """Runs kernels on the GPU of `place`, which must be active."""

    def __init__(self, place: Place) -> None:
        self.ordinal = place.ordinal
        self.architecture = int(place.device.compute_capability)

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
        kinds = tuple(map(_describe, arguments))
        variant = Variant(kinds, tuple(constants.items()), warps, stages, self.architecture)
        function, threads, shared_bytes = _loaded(kernel, variant, self.ordinal)
        values = [np.int32(a) if isinstance(a, _Integer) else a for a in arguments if a is not None]
        function(grid, (threads,), (*values, *_NO_SCRATCH), shared_mem=shared_bytes)
