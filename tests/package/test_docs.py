"""The manual's snippets print what it shows, the examples run, and the links lead somewhere."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from gpuknn.backend import config
from gpuknn.cli import main

ROOT = Path(__file__).parents[2]
PATTERNS = ("README.md", "CHANGELOG.md", "docs/*/*.md", "benchmarks/*/*.md", "examples/*/*.md")
PAGES = {
    page.relative_to(ROOT).as_posix(): page
    for pattern in PATTERNS
    for page in sorted(ROOT.glob(pattern))
}
#: A block that runs: its language, its text, and the output that a block straight after it shows.
SNIPPET = re.compile(r"^```(python|console)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.S | re.M)
SNIPPETS = {
    name: snippets
    for name, page in PAGES.items()
    if (snippets := SNIPPET.findall(page.read_text("utf-8")))
}
DECIMAL = re.compile(r"\d+\.\d*")
# A learned distance repeats on one machine only, so the scores on these pages may be a little off.
TOLERANCES = {"docs/start/embeddings.md": 0.02, "docs/start/table.md": 0.06}


def assert_prints(printed, shown, tolerance):
    """A last line of "..." stands for the rest of the output."""
    if shown.endswith("...\n"):
        shown = shown.removesuffix("...\n")
        printed = "".join(printed.splitlines(keepends=True)[: shown.count("\n")])
    assert DECIMAL.sub(" # ", printed).split() == DECIMAL.sub(" # ", shown).split(), printed
    got, expected = ([*map(float, DECIMAL.findall(text))] for text in (printed, shown))
    assert got == pytest.approx(expected, abs=tolerance), printed


def run_commands(session, tolerance):
    for step in session.split("$ gpuknn ")[1:]:
        arguments, _, shown = step.partition("\n")
        result = CliRunner().invoke(main, shlex.split(arguments), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        assert_prints(result.stdout, shown, tolerance)


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.slow] * (name in TOLERANCES)) for name in SNIPPETS],
)
def test_snippets_run_and_print_what_the_page_shows(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    # A snippet may call set_config.
    monkeypatch.setattr(config, "_defaults", dict(config._defaults))
    variables, tolerance = {"__name__": "__main__"}, TOLERANCES.get(name, 0)
    for language, code, shown in SNIPPETS[name]:
        if language == "console":
            run_commands(code, tolerance)
            continue
        exec(compile(code, name, "exec"), variables)
        printed = capsys.readouterr().out
        if shown:
            assert_prints(printed, shown, tolerance)


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.name)
def test_examples_run(path, tmp_path, monkeypatch, capsys):
    if "import torch" in path.read_text("utf-8"):
        pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    monkeypatch.setattr("sys.argv", [path.name])
    runpy.run_path(str(path), run_name="__main__")
    last_accuracy = re.findall(r"([\d.]+)%", capsys.readouterr().out)[-1]
    assert float(last_accuracy) > 85


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).replace(" ", "-").lower() for heading in headings}


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_to_files_and_headings(name):
    page, broken = PAGES[name], []
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (file or page.name)
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append((file, anchor))
    assert broken == []


def test_the_readme_lists_every_page():
    readme = PAGES["README.md"].read_text("utf-8")
    assert [name for name in PAGES if name.startswith("docs/") and name not in readme] == []


def test_the_architecture_names_every_package_and_only_real_files():
    page, package = PAGES["docs/internals/architecture.md"].read_text("utf-8"), ROOT / "gpuknn"
    assert [
        path for path in package.glob("*/__init__.py") if f"`{path.parent.name}`" not in page
    ] == []
    files = [path.as_posix() for top in (package, ROOT / "tests") for path in top.rglob("*.py*")]
    named = re.findall(r"`([\w/]+\.pyi?)`", page)
    assert [name for name in named if not any(file.endswith(f"/{name}") for file in files)] == []
