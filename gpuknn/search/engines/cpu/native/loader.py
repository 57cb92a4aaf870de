"""Linking an object file into this process, with llvmlite alone."""

import ctypes
import os
from typing import Any

from llvmlite import binding

from .build import Build
from .target import TARGET

#: A kernel's symbol is its name after this.
PREFIX = "gpuknn_"
#: What LLVM may turn the kernels' intrinsics into.
C_FUNCTIONS = ("pow", "sin", "cos", "sqrt", "sqrtf", "floor", "rint", "memcpy", "memmove", "memset")


def load(build: Build) -> tuple[dict[str, Any], dict[str, int]]:
    """Each kernel as a function that releases the GIL, and its address. They are never unloaded."""
    binding.check_jit_execution()
    # Windows can hold several C run times, whose last bits differ; NumPy uses this one. Elsewhere
    # a missing name raises here, where LLVM would abort.
    runtime = ctypes.CDLL("ucrtbase" if os.name == "nt" else None)
    for name in C_FUNCTIONS:
        binding.add_symbol(name, ctypes.cast(runtime[name], ctypes.c_void_p).value)
    machine, empty = TARGET.machine(), binding.parse_assembly("")
    empty.triple = TARGET.triple
    # On Arm, llvmlite's memory manager keeps code and data within reach of each other.
    engine = binding.create_mcjit_compiler(empty, machine, use_lmm=TARGET.is_arm)
    engine.add_object_file(binding.ObjectFileRef.from_data(build.code))
    engine.finalize_object()
    functions, addresses = {}, {}
    for name, n_arguments in build.functions:
        addresses[name] = engine.get_function_address(PREFIX + name)
        if not addresses[name]:
            raise RuntimeError(f"the object file has no function {name!r}")
        prototype = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * n_arguments)
        functions[name] = prototype(addresses[name])
    # A daemon thread may be inside a kernel while the interpreter shuts down.
    _ENGINES.append((engine, build.code))
    engine.detach()
    return functions, addresses


# LLVM reads the object file in place, so its bytes must stay too.
_ENGINES: list[tuple[Any, bytes]] = []
