"""With this folder on PYTHONPATH, a process and its children behave as if CuPy were absent."""

import sys
from importlib.machinery import PathFinder


class WithoutCupy(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        return None if name in ("cupy", "cupyx") else super().find_spec(name, path, target)


sys.meta_path[sys.meta_path.index(PathFinder)] = WithoutCupy
