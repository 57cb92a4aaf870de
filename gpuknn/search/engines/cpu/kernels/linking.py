"""Turning a library's kernels into one object file, which needs nothing of Numba to run."""

from collections.abc import Sequence
from typing import Any

from llvmlite import binding, ir
from numba import types

from ..native.build import Build, key_for
from ..native.loader import C_FUNCTIONS, PREFIX
from ..native.target import TARGET
from .llvm.emit import I64
from .llvm.jit import n_arguments
from .packing import pack, project, splits
from .scans import best_lists, hamming, mixed, ratios, sparse
from .search import candidates, sorting, tiles, walk

_SCANNING = [best_lists.write_out, sorting.sort_into]
KERNELS = {
    "dense": [
        *(project.project, pack.write_codes, pack.fill_panels, splits.split),
        *(walk.locate, walk.search),
        *(tiles.screen_leaf, candidates.settle, candidates.refine, sorting.sort_into),
    ],
    "mixed": [mixed.search, mixed.fill_table, hamming.search_hamming, *_SCANNING],
    "sparse": [sparse.search, *_SCANNING],
    "ratios": [ratios.search, *_SCANNING],
}


def _c_wrapper(kernel: Any, compiled: Any) -> Any:
    """A module with a C function that returns the kernel's result, or 0, or -1 if it raised."""
    module, description = ir.Module(), compiled.fndesc
    convention, integers = compiled.target_context.call_conv, [I64] * n_arguments(kernel)
    inner_type = convention.get_function_type(description.restype, description.argtypes)
    inner = ir.Function(module, inner_type, description.llvm_func_name)
    outer = ir.Function(module, ir.FunctionType(I64, integers), PREFIX + kernel.__name__)
    builder = ir.IRBuilder(outer.append_basic_block())
    status, result = convention.call_function(
        builder, inner, description.restype, description.argtypes, outer.args
    )
    result = I64(0) if description.restype == types.none else result
    builder.ret(builder.select(status.is_error, I64(-1), result))
    return binding.parse_assembly(str(module))


def linked_module(kernels: Sequence[Any]) -> Any:
    """The optimised IR of `kernels`, in which only their C wrappers are visible."""
    machine, module = TARGET.machine(), binding.parse_assembly("")
    module.triple, module.data_layout = TARGET.triple, str(machine.target_data)
    for kernel in kernels:
        signature = (types.int64,) * n_arguments(kernel)
        kernel.compile(signature)
        wrapper = _c_wrapper(kernel, kernel.overloads[signature])
        wrapper.triple, wrapper.data_layout = module.triple, module.data_layout
        module.link_in(binding.parse_assembly(kernel.inspect_llvm(signature)))
        module.link_in(wrapper)
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and not value.name.startswith((PREFIX, "llvm.")):
            value.linkage = "internal"
    passes = binding.create_new_module_pass_manager()
    passes.add_global_dead_code_eliminate_pass()
    passes.run(module, binding.create_pass_builder(machine, binding.PipelineTuningOptions()))
    module.verify()
    needed = {
        value.name
        for value in (*module.functions, *module.global_variables)
        if value.is_declaration
    }
    if foreign := [name for name in needed - set(C_FUNCTIONS) if not name.startswith("llvm.")]:
        raise RuntimeError(f"the kernels need {foreign}, which only Numba can provide")
    return module


def compile_library(name: str) -> Build:
    """The build of one of `native.library.LIBRARIES`, which has yet to be checked."""
    kernels = KERNELS[name]
    code = TARGET.machine().emit_object(linked_module(kernels))
    functions = tuple((kernel.__name__, n_arguments(kernel)) for kernel in kernels)
    return Build(key_for(name), "", code, functions)
