"""Runs the engine's launches in Triton's interpreter, and checks every address that they touch.

`TRITON_INTERPRET=1` would have to be set before Triton is imported, and would leave the process
unable to compile. So the interpreter is entered here one launch at a time.
"""

from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from importlib import import_module
from itertools import product
from unittest.mock import patch

import numpy as np
import triton.language as tl
from triton.runtime import interpreter
from triton.runtime.jit import JITFunction

from gpuknn.backend import is_bfloat16_tensor
from gpuknn.search.engines.cuda import launch

builder = interpreter.interpreter_builder


@cache
def _rewritten(function):
    return interpreter.InterpretedFunction(function).rewrite()


def _memory(array):
    """A NumPy view of a CPU tensor, or of an array of the mock of CuPy."""
    if not hasattr(array, "data_ptr"):
        return array.host
    # The interpreter holds bfloat16 as its bits too.
    return (
        array.view(import_module("torch").int16) if is_bfloat16_tensor(array) else array
    ).numpy()


def _tensor(value, kind):
    dtype = tl.str_to_ty(kind, None)
    data = np.uint64([_memory(value).ctypes.data]) if dtype.is_ptr() else np.int32([value])
    return tl.tensor(interpreter.TensorHandle(data, dtype), dtype)


def _checked(access, arrays, mask_position):
    """`access`, refusing addresses that do not lie within one of the `arrays`."""
    ranges = [(array.ctypes.data, array.ctypes.data + array.nbytes) for array in arrays]

    def checked(pointers, *rest):
        used = pointers.data[rest[mask_position].data]
        if used.size:
            first, last = int(used.min()), int(used.max())
            assert any(start <= first and last < stop for start, stop in ranges), "out of bounds"
        return access(pointers, *rest)

    return checked


def _worst_product(a, b, earlier, *_options):
    """`tl.dot`, as far too low as PTX allows: each term loses a last bit of the largest total."""
    if earlier.dtype == tl.int32:
        exact = a.data.astype(np.int32) @ b.data.astype(np.int32) + earlier.data
        return interpreter.TensorHandle(exact, tl.int32)
    a, b, start = (handle.data.astype(np.float64) for handle in (a, b, earlier))
    loss = a.shape[1] * 2.0**-23 * (np.abs(a) @ np.abs(b) + np.abs(start))
    return interpreter.TensorHandle((a @ b + start - loss).astype(np.float32), tl.float32)


def interpret(kernel, variant, grid, values):
    arrays = [_memory(value) for value in values if not isinstance(value, int | np.integer)]
    assert all(array.flags.c_contiguous for array in arrays)
    values = iter(values)
    arguments = [
        None if kind == "constexpr" else _tensor(next(values), kind)
        for kind, _ in variant.arguments
    ]
    grid = (*grid, 1, 1)[:3]
    with ExitStack() as stack:
        for function in (kernel.fn, tl.sum.fn):
            stack.callback(interpreter._patch_lang(function).restore)
        for owner, name, value in [
            (JITFunction, "__call__", lambda self, *a, **k: _rewritten(self.fn)(*a, **k)),
            (builder, "options", replace(builder.options, sanitize_overflow=False)),
            (builder, "create_dot", _worst_product),
            (builder, "create_masked_load", _checked(builder.create_masked_load, arrays, 0)),
            (builder, "create_masked_store", _checked(builder.create_masked_store, arrays, 1)),
        ]:
            stack.enter_context(patch.object(owner, name, value))
        builder.set_grid_dim(*grid)
        for program in product(*map(range, grid)):
            builder.set_grid_idx(*program)
            kernel(*arguments, **dict(variant.constants))


def interpreting(launched):
    """A patch under which launches are interpreted, and their kernels' names join `launched`."""

    def loaded(kernel, variant, _ordinal, _is_cupy):
        def function(grid, values):
            launched.append(kernel.__name__)
            interpret(kernel, variant, grid, values)

        return function

    return patch.object(launch, "_loaded", loaded)
