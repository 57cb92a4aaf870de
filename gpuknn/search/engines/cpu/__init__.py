"""The tuned CPU engine: Python that lays out memory, and machine code that searches it.

| part | job |
|---|---|
| `engine`, `launch`, `packing` | Dense rows: prepare them, and run the kernel on threads |
| `scans` | The same for tables, sparse rows, and metrics with no bound |
| `records`, `rdist`, `isa`, `imported` | What Python and the kernels must agree on |
| `kernels` | The kernels' source, in Numba and LLVM IR |
| `native` | Has a child process compile and `check` that source; caches and loads the result |

Only the child imports Numba. A search loads an object file with llvmlite, and calls it by ctypes.
"""
