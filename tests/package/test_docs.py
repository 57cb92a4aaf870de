"""The manual's snippets and the examples run, and the manual's links lead somewhere."""

import re
import runpy
from pathlib import Path

import pytest

from gpuknn.backend import config

ROOT = Path(__file__).parents[2]
PAGES = {
    page.relative_to(ROOT).as_posix(): page
    for pattern in ("README.md", "CHANGELOG.md", "docs/*/*.md", "benchmarks/results/*.md")
    for page in sorted(ROOT.glob(pattern))
}
SNIPPETS = {
    name: code
    for name, page in PAGES.items()
    if (
        code := re.findall(
            r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
        )
    )
}


@pytest.mark.parametrize("name", SNIPPETS)
def test_snippets_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    # A snippet may call set_config.
    monkeypatch.setattr(config, "_defaults", dict(config._defaults))
    exec(compile("\n".join(SNIPPETS[name]), name, "exec"), {"__name__": "__main__"})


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
