"""Front doors that import nothing until a name is used, to keep start-up quick."""

import ast
import pkgutil
import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any


@cache
def homes_in_stub(package: str) -> dict[str, str | None]:
    """The module from which a package's `__init__.pyi` imports each name."""
    stub = ast.parse(pkgutil.get_data(package, "__init__.pyi") or b"")
    imports = [node for node in stub.body if isinstance(node, ast.ImportFrom)]
    return {alias.name: node.module for node in imports for alias in node.names}


def names_in_stub(package: str) -> tuple[Callable[[str], Any], list[str]]:
    """A package's `__getattr__` and `__all__`, from the imports in its `__init__.pyi`.

    Whole modules are offered too, but are not listed: `help` would import them, extras and all.
    """
    homes = homes_in_stub(package)

    def load(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = import_module(f"{package}.{homes[name] or name}")
        value = getattr(module, name) if homes[name] else module
        setattr(sys.modules[package], name, value)
        return value

    return load, sorted(name for name, home in homes.items() if home)
