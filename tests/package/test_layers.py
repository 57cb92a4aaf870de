"""Imports point down the layers, the tests mirror them, and every public name loads."""

import ast
from importlib import import_module
from importlib.util import resolve_name
from inspect import ismodule
from pathlib import Path

import gpuknn
from gpuknn._lazy import homes_in_stub

LAYERS = [
    {"_lazy"},
    {"backend"},
    {"inputs"},
    {"metrics"},
    {"search"},
    {"voting", "reduction", "learning"},
    {"estimators"},
    {"tables"},
    {"storage", "plot", "distributed"},
    {"cli", "__main__"},
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}
ROOT = Path(gpuknn.__file__).parent
TESTS = ROOT.parent / "tests"
#: The folders of tests that belong to no one package.
CROSS_CUTTING = {"contract", "differential", "needs_gpu", "package"}


def imported_modules(path):
    package = ".".join(path.relative_to(ROOT.parent).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def offered(package):
    """The names of a front door, which a lazy one lists in its stub."""
    if (stub := ROOT / package / "__init__.pyi").exists():
        return [module.rpartition(".")[2] for module in imported_modules(stub)]
    return import_module(f"gpuknn.{package}").__all__


def test_imports_point_down():
    upward = []
    for path in set(ROOT.rglob("*.py")) - {ROOT / "__init__.py"}:
        level = LEVEL[path.relative_to(ROOT).parts[0].removesuffix(".py")]
        for module in imported_modules(path):
            top, part, *_ = [*module.split("."), ""]
            # A name taken from the package itself is a public one, which may live in any layer.
            if top == "gpuknn" and LEVEL.get(part, LEVEL["tables"]) > level:
                upward.append(f"{path.relative_to(ROOT)} imports {module}")
    assert not upward


def test_packages_are_entered_by_their_front_doors():
    trespasses = []
    for path in [*ROOT.rglob("*.py"), *ROOT.rglob("*.pyi")]:
        for module in imported_modules(path):
            top, *parts = module.split(".")
            if top != "gpuknn" or len(parts) < 2 or parts[0] == path.relative_to(ROOT).parts[0]:
                continue
            if (ROOT / parts[0]).is_dir() and not (
                len(parts) == 2 and parts[1] in offered(parts[0])
            ):
                trespasses.append(f"{path.relative_to(ROOT)} imports {module}")
    assert not trespasses


def test_the_tests_mirror_the_package():
    assert {path.name for path in TESTS.glob("*.py")} == {"__init__.py", "conftest.py"}
    folders = {path.relative_to(TESTS).parts[0] for path in TESTS.rglob("test_*.py")}
    assert folders - CROSS_CUTTING == {name for name in LEVEL if not name.startswith("_")}


def test_nothing_imports_a_test_module_or_a_conftest():
    private = {
        ".".join(path.relative_to(ROOT.parent).with_suffix("").parts)
        for path in [*TESTS.rglob("test_*.py"), *TESTS.rglob("conftest.py")]
    }
    imports = [
        f"{path.relative_to(TESTS)} imports {module}"
        for path in TESTS.rglob("*.py")
        for module in imported_modules(path)
        if {module, module.rpartition(".")[0]} & private
    ]
    assert not imports, "Move what they share to tests/support."


def test_no_lazy_name_is_a_submodule_of_its_home():
    """Such a name loads only after something else has imported it, as other tests do."""
    for stub in ROOT.rglob("__init__.pyi"):
        package = import_module(".".join(stub.parent.relative_to(ROOT.parent).parts))
        homes = homes_in_stub(package.__name__)
        assert not [name for name in homes if homes[name] and ismodule(getattr(package, name))]
