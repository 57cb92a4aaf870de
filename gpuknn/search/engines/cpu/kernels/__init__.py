"""The kernels' source. It needs Numba, so only the process that compiles (`build`) imports it.

What it takes from outside `cpu` comes through `cpu.imported`, which is part of the cache's key.
"""
