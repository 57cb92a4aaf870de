"""Writing LLVM IR, and declaring what Numba compiles."""
