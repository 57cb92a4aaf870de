"""Imports point down the layers, and every public name loads."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

import gpuknn

LAYERS = [
    {"backend"},
    {"inputs"},
    {"metrics"},
    {"search"},
    {"voting", "reduction"},
    {"estimators"},
    {"cli", "tables", "storage", "plot", "distributed", "__main__"},
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}
ROOT = Path(gpuknn.__file__).parent


def imported_modules(path):
    package = ".".join(path.relative_to(ROOT.parent).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def test_imports_point_down():
    upward = []
    for path in set(ROOT.rglob("*.py")) - {ROOT / "__init__.py"}:
        level = LEVEL[path.relative_to(ROOT).parts[0].removesuffix(".py")]
        for module in imported_modules(path):
            top, part, *_ = [*module.split("."), ""]
            # A name taken from the package itself is a public one, which may live in any layer.
            if top == "gpuknn" and LEVEL.get(part, len(LAYERS) - 1) > level:
                upward.append(f"{path.relative_to(ROOT)} imports {module}")
    assert not upward


@pytest.mark.parametrize("name", gpuknn.__all__)
def test_every_public_name_is_documented(name):
    assert getattr(gpuknn, name).__doc__
    assert f"`{name}" in (ROOT.parent / "docs" / "api.md").read_text(encoding="utf-8")


def test_the_stub_shows_editors_every_public_name():
    stubbed = {name.removeprefix("gpuknn.") for name in imported_modules(ROOT / "__init__.pyi")}
    loaded = {f"{module}.{name}" for name, module in gpuknn._HOMES.items()}
    assert stubbed == loaded | set(gpuknn._SUBMODULES)
